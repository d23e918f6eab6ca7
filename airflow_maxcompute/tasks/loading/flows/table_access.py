"""What each file of a flow does to each table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from functools import cached_property

from airflow_maxcompute.sql.analysis.lineage import may_be_among, outside_reads, short_name
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use


class Activity(Enum):
    SCHEDULED = auto()
    IDLE = auto()
    """The file is a dry run, or runs only by hand."""
    FROZEN = auto()


@dataclass(frozen=True)
class Footprint:
    """One file's uses of tables, with its parameters filled in."""

    uses: Sequence[Use]
    excluded_inputs: Collection[str] = ()
    """What `--@exclude_input` names. In DataWorks that only ends a suggestion, so the edge may be real."""
    excluded_outputs: Collection[str] = ()
    ignored_inputs: Collection[str] = ()
    """What `not_after` names."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Each table's name as the file spells it, by its filled-in name."""
    activity: Activity = Activity.SCHEDULED

    @cached_property
    def reads(self) -> list[Use]:
        """The file's reads, except those that `not_after` names."""
        reads = (use for use in self.uses if use.action is Action.READ)
        return [use for use in reads if not may_be_among(use.table, self.ignored_inputs)]


def footprint_of(
    uses: Sequence[Use],
    directives: Mapping[str, Collection[str]],
    resolve: Callable[[str], str],
    not_after: Collection[str] = (),
) -> Footprint:
    tables = {table: resolve(table) for table in sorted({use.table for use in uses})}
    return Footprint(
        [use._replace(table=tables[use.table]) for use in uses],
        [*map(resolve, directives["exclude_input"])],
        [*map(resolve, directives["exclude_output"])],
        [resolve(name.lower()) for name in not_after],
        {resolved: table for table, resolved in tables.items()},
    )


def lasting_writes(footprint: Footprint) -> list[Use]:
    writes: list[Use] = []
    for use in footprint.uses:
        if use.action is Action.DROP:
            writes = [write for write in writes if write.table != use.table]
        elif use.action in WRITES:
            writes.append(use)
    return writes


def without_frozen_work(files: Mapping[str, Footprint]) -> dict[str, Footprint]:
    """Leave each frozen file only the writes that no other file replaces, since those alone go missing."""
    frozen = {name: file for name, file in files.items() if file.activity is Activity.FROZEN}
    live = (file for file in files.values() if frozen and file.activity is Activity.SCHEDULED)
    replaced = {target for file in live for target in _filled_afresh(file)}
    return {**files} | {
        name: replace(file, uses=[use for use in lasting_writes(file) if _target(use) not in replaced])
        for name, file in frozen.items()
    }


def _filled_afresh(file: Footprint) -> set[tuple[str, frozenset[str]]]:
    """Return the tables and partitions that a file empties and fills, without reading them."""
    read = {short_name(use.table) for use in outside_reads(file.uses)}
    # A CLEAR of no partition is a DELETE.
    emptying = (
        use
        for use in file.uses
        if use.action is Action.RESET or (use.action is Action.CLEAR and use.partition)
    )
    written = (use for use in lasting_writes(file) if short_name(use.table) not in read)
    return {*map(_target, emptying)} & {*map(_target, written)}


def _target(use: Use) -> tuple[str, frozenset[str]]:
    return use.table, use.partition


class Role(IntEnum):
    """What a file does to a table. The members are in the order in which such files should run."""

    DROPPER = 0
    """Drops the table, which another file creates."""
    DEFINER = 1
    CLEARER = 2
    """Empties the table for a file that writes its rows."""
    PRODUCER = 3
    APPENDER = 4
    AMENDER = 5
    """Reads what other files wrote to the table, and writes to it too."""
    REFERRER = 6
    CONSUMER = 7
    REMOVER = 8


@dataclass
class Access:
    """What one file does to one table."""

    first: Use
    actions: set[Action]
    read: Use | None = None
    """A read of rows that the file has not replaced with its own."""
    leaves_rows: bool = False
    ends_dropped: bool = False
    role: Role = Role.REFERRER

    def add(self, use: Use) -> None:
        if use.action is Action.READ and not self.destroys:
            self.read = self.read or use
        self.actions.add(use.action)
        self.ends_dropped = use.action is Action.DROP
        self.leaves_rows = use.action in WRITES or (self.leaves_rows and not self.ends_dropped)

    @property
    def writes(self) -> bool:
        return not self.actions.isdisjoint(WRITES)

    @property
    def destroys(self) -> bool:
        return Action.RESET in self.actions or Action.DROP in self.actions

    @property
    def manner(self) -> tuple[Role, bool, bool, bool]:
        """All that `should_follow` looks at."""
        return self.role, self.destroys, self.writes, Action.DEFINE in self.actions

    @property
    def needs_it_alone(self) -> bool:
        return self.destroys or self.role is Role.AMENDER


def accesses_by_table(files: Mapping[str, Footprint]) -> list[dict[str, Access]]:
    """Return the users of each table that several share. `t` counts for every `project.t` that is named."""
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    for file in files.values():
        for use in file.uses:
            spellings[short_name(use.table)][use.table] = None
    tables: dict[str, dict[str, Access]] = defaultdict(dict)
    for name, file in files.items():
        for use in file.uses:
            if use.action in (Action.READ, Action.REFER) and may_be_among(use.table, file.ignored_inputs):
                continue
            longer = [other for other in spellings[short_name(use.table)] if other.endswith(f".{use.table}")]
            for table in longer or [use.table]:
                tables[table].setdefault(name, Access(use, set())).add(use)
    shared = [accesses for accesses in tables.values() if len(accesses) > 1]
    for accesses in shared:
        done = {action for access in accesses.values() for action in access.actions}
        for access in accesses.values():
            access.role = _role(access, done)
    return shared


def _role(access: Access, done_by_any: set[Action]) -> Role:
    """Return a file's role for a table. If it could come first or last, it goes where no rows are lost."""
    actions = access.actions
    if access.ends_dropped:
        is_made_again = actions == {Action.DROP} and Action.DEFINE in done_by_any
        return Role.DROPPER if is_made_again else Role.REMOVER
    if access.read:
        return Role.AMENDER if access.writes else Role.CONSUMER
    if access.writes:
        return (
            Role.APPENDER if actions.isdisjoint((Action.RESET, Action.CLEAR, Action.WRITE)) else Role.PRODUCER
        )
    if Action.DEFINE in actions:
        return Role.DEFINER
    if actions == {Action.REFER}:
        return Role.REFERRER
    return Role.REMOVER if done_by_any.isdisjoint(WRITES) else Role.CLEARER


def should_follow(later: Access, earlier: Access) -> bool:
    """Tell whether two files must keep the order of their roles, though no rows flow between them."""
    match earlier.role:
        case Role.DROPPER | Role.CLEARER:
            return True
        case Role.DEFINER:
            return earlier.destroys or Action.DEFINE not in later.actions
        case Role.REFERRER | Role.CONSUMER:
            return later.role is Role.REMOVER and later.destroys
    if later.role is Role.REMOVER:
        return not later.writes
    if later.role is Role.REFERRER:
        return Action.DEFINE in earlier.actions
    return later.role in (Role.APPENDER, Role.AMENDER)
