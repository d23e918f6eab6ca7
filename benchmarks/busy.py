"""Tasks with work on every 10-second tick, beside an empty Airflow task: costs, and how many keep up."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.busy_tasks import EMPTY_TASK, TASKS, Window, our_tasks, peer_tasks
from benchmarks.figures import Figure

MOST = 160
TICKS = 3


def figures(
    *, busy: int = TASKS, bare: bool = False, postgres: bool = False, costs: bool = False
) -> Iterator[Figure]:
    most, ticks = (busy, 2) if costs else (max(busy, MOST), TICKS)
    with peer_tasks("empty", most, EMPTY_TASK, bare=bare, postgres=postgres) as peer:
        empty = peer.measure(busy, ticks)
        empty_most = 0 if costs else peer.most_sustained(empty, ticks)
    with our_tasks(most, bare=bare, postgres=postgres) as kinds:
        # The costs come first, while the database is as small as the peer's was.
        windows = {kind: tasks.measure(busy, ticks) for kind, tasks in kinds.items()}
        for kind, window in windows.items():
            yield from _costs(kind, window, empty)
            if not costs:
                count = kinds[kind].most_sustained(window, ticks)
                share = count / max(empty_most, 1)
                work = f"{kind}: most tasks sustained"
                yield Figure(work, f"{count}, {share:.0%}", f"Empty: {empty_most}", "70%", share >= 0.7)


def _costs(kind: str, ours: Window, empty: Window) -> Iterator[Figure]:
    yield Figure(
        f"{kind}: ticks run, of {ours.tasks} tasks",
        f"{ours.share_run:.0%}, p95 {ours.lag:.1f} s",
        f"Empty: {empty.share_run:.0%}, p95 {empty.lag:.1f} s",
        "100%",
        ours.share_run == 1,
    )
    if not (ours.is_exact and empty.is_exact):
        yield Figure(f"{kind}: runs were under way at an end, so CPU and database are rough", "")
    millis = [Counter({name: 1000 * time for name, time in window.cpu.items()}) for window in (ours, empty)]
    yield from _with_parts(f"{kind}: CPU a tick, ms", *millis, target=1.3)
    yield from _with_parts(f"{kind}: database a run, bytes", ours.tables, empty.tables, target=1.5)
    for unit in ("bytes", "inodes"):
        yield _ratio(f"{kind}: logs a run, {unit}", ours.logs[unit], empty.logs[unit], target=1.5)
    stored = (window.tables.total() + window.logs["bytes"] for window in (ours, empty))
    yield _ratio(f"{kind}: database and logs a run, bytes", *stored, target=1.5)


def _with_parts(work: str, ours: Counter[str], empty: Counter[str], target: float) -> Iterator[Figure]:
    yield _ratio(work, ours.total(), empty.total(), target)
    for part, _ in ours.most_common():
        if round(ours[part]) or round(empty[part]):
            yield Figure(f"- {part}", f"{ours[part]:,.0f}", f"{empty[part]:,.0f}")


def _ratio(work: str, ours: float, empty: float, target: float) -> Figure:
    ratio = ours / empty
    return Figure(
        work,
        f"{round(ours, 1):,g}, {ratio:.2f}x",
        f"Empty: {round(empty, 1):,g}",
        f"{target}x",
        ratio <= target,
    )
