"""Runs the named benchmarks, or all. A benchmark is a module with a `figures` generator."""

import argparse
import inspect
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from tabulate import tabulate


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


parser = argparse.ArgumentParser(
    prog="make bench",
    description=__doc__,
    epilog="A benchmark ignores the options that it has no use for.",
    argument_default=argparse.SUPPRESS,
)
parser.add_argument("names", metavar="NAME", nargs="*", default=[])
parser.add_argument("--bare", action="store_true", help="run Airflow without service conditions")
parser.add_argument("--postgres", action="store_true", help="run Airflow on PostgreSQL")
parser.add_argument("--costs", action="store_true", help="take only the CPU and storage figures of busy")
parser.add_argument("--minutes", type=_positive, help="of the main part of cluster, held, idle and service")
parser.add_argument(
    "--idle", type=_positive, help="how many tasks are never fed, in cluster, idle and service"
)
parser.add_argument(
    "--busy", type=_positive, help="how many tasks have work, in busy, cluster, idle and service"
)
parser.add_argument("--tasks", type=_positive, help="how many the warehouse has, in pages and rehearsed_week")
options = vars(parser.parse_intermixed_args())

known = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
names = options.pop("names") or [name for name in known if not name.startswith("_")]
if unknown := set(names) - set(known):
    parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
if len(names) > 1:
    words = [word for word in sys.argv[1:] if word not in names]
    # Each in its own process: one that imports Airflow would turn on logging for those after it.
    for name in names:
        subprocess.run([sys.executable, "-m", "benchmarks", name, *words], check=True)
elif figures := getattr(import_module(f"benchmarks.{names[0]}"), "figures", None):
    wanted = {name: value for name, value in options.items() if name in inspect.signature(figures).parameters}
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [(*figure[:-1], verdicts[figure.met]) for figure in figures(**wanted)]
    table = tabulate(rows, [names[0], "Measured", "Peer", "Target", ""], "github", disable_numparse=True)
    print(table, end="\n\n", flush=True)
