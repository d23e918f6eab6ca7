"""`make soak`: prints what a run of faults cost, and exits with 1 if it cost anything."""

import argparse
import tempfile
from pathlib import Path

from tests.cluster.soak.trial import run_trial

parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
parser.add_argument("--faults", type=int, default=500)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--bare", action="store_true", help="without service conditions")
arguments = parser.parse_args()

output = Path(tempfile.mkdtemp(prefix="soak-"))
print(f"The services print to {output}, where the logs of the tasks are put at the end")
found = run_trial(arguments.faults, arguments.seed, output, arguments.bare)
print(f"Faults: {found.faults.total()} {dict(found.faults)}; as a write was accepted: {found.at_a_write}")
print(f"Source rows: {found.rows}. Stamps: {found.stamps}. Instances: {found.instances}")
print(f"Dated ticks: {found.ticks}. Reported as failed, and cleared: {len(found.failed_ticks)}")
print(f"Instances that a later try or run found still running: {found.awaited_orphans}")
print(f"Runs: {dict(found.runs)}")
if not found.stalled:
    print(f"Every task had a new successful run {found.seconds_to_recover:.0f} s after the last fault")
print(f"Lost: {len(found.lost)}. Duplicated: {len(found.duplicated)}. Overlapping: {len(found.overlaps)}")
for name, harm in found.harm.items():
    print(f"{name}: {harm[:20]}")
raise SystemExit(bool(found.harm))
