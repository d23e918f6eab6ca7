"""A reader who does what the tutorial's code blocks say, and expects to see what they show.

| Block       | The reader                                                                    |
|-------------|-------------------------------------------------------------------------------|
| sql, python | Saves it as the file that its first line names                                |
| diff        | Changes the line marked `-`, in the one file that has it, to that marked `+`  |
| console     | Types the command after `$`, and compares its output with the other lines     |
| text        | Looks for it in the terminal of `up`, after pressing Ctrl-C if it starts `^C` |

In any output, a line `...` stands for lines that the page leaves out.
"""

import os
import re
import shlex
import subprocess
import sysconfig
import time

import psutil

from tests.live.rehearsal import Rehearsal

SHOWN_FOLDER = "/home/you/shop"
# This only keeps a broken test from hanging.
PATIENCE_SECONDS = 180

_UP = re.compile(r"airflow-maxcompute up ")
# Only these have no effect, and so may be repeated while the tasks catch up.
_QUERY = re.compile(r'airflow-maxcompute sql .*-e "(SELECT|SHOW|DESC) [^;]*"')
_VARYING = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d": "TIME",
    r"\b\d{17}[a-z0-9]+": "INSTANCE",
    r"\b[0-9a-f]{32}\b": "PASSWORD",
    r"(?<=127\.0\.0\.1:)\d+": "PORT",
    r"(?<=\| )\d+\.\d{3}\b|(?<=passed in ).*": "SECONDS",
    r"(?<=SQL:   ).*/(?=airflow-maxcompute sql)": "SCRIPTS/",
    # A box is as wide as its longest path.
    r" +": " ",
    r"-{3,}": "---",
}


def _steady(text):
    for pattern, replacement in _VARYING.items():
        text = re.sub(pattern, replacement, text)
    return [line.rstrip() for line in text.splitlines()]


def matches(shown, output):
    """Tell whether the page shows this output, but for what differs from one reader to the next."""
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(f"{line}\n") for line in _steady(shown))
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in _steady(output))) is not None


class Reader:
    """Works in `folder`, as a user whose home directory is `home`."""

    def __init__(self, folder, home):
        self._folder = folder
        self._home = home
        self._files = set()
        self._up = None
        self._settings = {
            "HOME": str(home),
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            # A command that lacks `--home` would write here.
            "AIRFLOW__MAXCOMPUTE__HOME": str(home / "maxcompute"),
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self._up:
            try:
                self._up.stop()
            finally:
                self._up.process.kill()  # Its parts do not outlive it.

    def follow(self, block):
        steps = {
            "sql": self._save,
            "python": self._save,
            "diff": self._edit,
            "console": self._type,
            "text": self._watch_up,
        }
        steps[block.language](block.text)

    def _save(self, text):
        file = self._folder / re.match(r"(?:--|#) (\S+)\n", text)[1]
        self._files.add(file)
        self._write(file, text)

    def _edit(self, text):
        old, new = re.fullmatch(r"-(.*\n)\+(.*\n)", text).groups()
        [file] = [file for file in self._files if old in file.read_text(encoding="utf-8")]
        self._write(file, file.read_text(encoding="utf-8").replace(old, new))

    def _write(self, file, text):
        """In one step, so that `up` never reads half a file."""
        draft = self._folder / ".draft"
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)

    def _type(self, text):
        command, shown = re.fullmatch(r"\$ (.*)\n((?s:.*))", text).groups()
        if _UP.match(command):
            # Any free port, since another program may be about to take 8080.
            arguments = [*shlex.split(command), "--port", "0"]
            self._up = Rehearsal(arguments, self._home, self._settings, self._folder, patience=400)
            self._expect(shown, lambda: self._up.output, PATIENCE_SECONDS)
        else:
            self._expect(shown, lambda: self._run(command), PATIENCE_SECONDS if _QUERY.match(command) else 0)

    def _run(self, command):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        return subprocess.run(
            command,
            shell=True,
            cwd=self._folder,
            env=inherited | self._settings | {"NO_COLOR": "1", "PY_COLORS": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout

    def _watch_up(self, text):
        if text.startswith("^C"):
            processes = self._up.processes()
            assert self._up.stop() == 0, self._up.output
            psutil.wait_procs(processes, timeout=30)
            assert [process for process in processes if _is_alive(process)] == []
        self._expect(f"...\n{text.removeprefix('^C')}", lambda: self._up.output, PATIENCE_SECONDS)

    def _expect(self, shown, look, seconds):
        deadline = time.monotonic() + seconds
        while not matches(shown, output := look().replace(str(self._folder), SHOWN_FOLDER)):
            assert time.monotonic() < deadline, f"The page shows:\n{shown}\nThe reader sees:\n{output}"
            time.sleep(1)


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
