"""Sets up a PostgreSQL of one's own, on loopback."""

import os
import shutil
import subprocess
from pathlib import Path

# Debian keeps PostgreSQL's server programs off the PATH.
PATH = os.pathsep.join([*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), os.environ["PATH"]])

_AS_POSTGRES = (
    ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] if os.geteuid() == 0 else []
)


def prepare_server(data, user, password_file, port, environment):
    """Make a database named after `user` in the empty folder `data`. Return the command that serves it."""
    if _AS_POSTGRES:
        shutil.chown(data, "postgres")
    options = {"env": environment, "cwd": data, "text": True, "capture_output": True, "check": True}
    initdb = [
        "initdb",
        "-A",
        "scram-sha-256",
        "-E",
        "UTF8",
        "-U",
        user,
        "--pwfile",
        password_file,
        "-N",
        data,
    ]
    subprocess.run([*_AS_POSTGRES, *initdb], input="", **options)
    single = ["postgres", "--single", "-D", data, "postgres"]
    subprocess.run([*_AS_POSTGRES, *single], input=f"CREATE DATABASE {user}", **options)
    return [*_AS_POSTGRES, "postgres", "-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
