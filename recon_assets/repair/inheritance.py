"""Finds the breaks of a PostgreSQL table that belong to its parent, heirs or other partitions.

An heir is a table that inherits from another. A parent shows its heirs' rows too, so one fault is a
break in both. A row that seems missing or surplus in an heir may just be stored in another table
of the tree. The same is true of a partition that is compared by itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from recon_assets.engines.protocol import Table
from recon_assets.repair.changes import RowChange
from recon_assets.repair.side_effects import SideEffects, TableName
from recon_assets.repair.table import CountQuery, NoStatementError, TargetTable, answer

_IN_AN_HEIR = "a table that inherits from this one has such a row, so it is mended there"
_ELSEWHERE = "the two sides keep such a row in different tables of the inheritance tree"
_IN_ANOTHER_PARTITION = "one side may keep such a row in another partition"
_UNKNOWN = "it is not known which table of its inheritance tree should hold the row"


class Relatives(NamedTuple):
    """One side's table, with its database's catalog."""

    table: Table
    name: TableName
    effects: SideEffects

    def roots(self) -> list[TableName]:
        above = self.effects.inheritance.above
        return sorted((x for x in above(self.name) if not above(x)), key=lambda x: x.name)

    def exist(self) -> bool:
        return bool(self.roots() or self.effects.inheritance.below(self.name))

    def partitioned_table(self) -> TableName | None:
        """Return the topmost table of which this is a partition."""
        above = self.effects.partitions.above
        return next((x for x in above(self.name) if not above(x)), None)


def obstacles(
    target: TargetTable, source: Relatives | None, changes: Sequence[RowChange]
) -> list[str | None]:
    """Return, for each change, the reason not to make it in this table, or None."""
    own = Relatives(target.table, target.name, target.effects)
    found = _counted(target, own, own, changes)
    is_alike = source and source.exist() and len(source.roots()) == len(own.roots())
    wanted = _counted(target, own, source, changes) if source and is_alike else None

    def obstacle(place: int) -> str | None:
        here, there = found[place], wanted and wanted[place]
        if here and here[0]:
            return _IN_AN_HEIR
        if here and changes[place].event == "UPDATE":
            return None
        if not (here and there):
            return _UNKNOWN
        return _IN_AN_HEIR if there[0] else _ELSEWHERE if here != there else None

    return list(map(obstacle, range(len(changes))))


def partition_obstacles(
    target: TargetTable, source: Relatives | None, changes: Sequence[RowChange]
) -> list[str | None]:
    """Refuse an INSERT or DELETE unless the key has as many rows in both sides' other parts."""
    if not (source and source.partitioned_table()):
        return [None] * len(changes)
    own = Relatives(target.table, target.name, target.effects)
    here, there = (_in_other_partitions(target, side, changes) for side in (own, source))
    return [
        None if change.event == "UPDATE" or (a is not None and a == b) else _IN_ANOTHER_PARTITION
        for change, a, b in zip(changes, here, there, strict=True)
    ]


def _in_other_partitions(
    target: TargetTable, side: Relatives, changes: Sequence[RowChange]
) -> list[int | None]:
    tables = [target.sql.quoted(*name) for name in (side.partitioned_table(), side.name) if name]

    def questions(change: RowChange) -> Iterator[CountQuery]:
        with suppress(NoStatementError):
            guards = target.guards(change.row, target.plan.key, only_these=True)
            yield from (CountQuery(table, " AND ".join(guards)) for table in tables)

    found = _answered(side, [list(questions(change)) for change in changes], len(tables))
    return [counts[0] - counts[1] if counts else None for counts in found]


def _counted(
    target: TargetTable, own: Relatives, side: Relatives, changes: Sequence[RowChange]
) -> list[list[int] | None]:
    """Count each change's key on one side: in the table's heirs, and then under each root."""
    sql, key = target.sql, list(target.plan.key)
    elsewhere = f"tableoid <> {sql.dialect.literal(sql.quoted(*side.name))}::regclass"
    regions = [(side.name, key)]
    for root, own_root in zip(side.roots(), own.roots(), strict=True):
        columns = own.effects.inherited_columns.get(own_root, ())
        shared = [n for name, n in target.places.items() if name in columns]
        regions.append((root, [n for n in key if n in shared] or shared))

    def questions(change: RowChange) -> Iterator[CountQuery]:
        with suppress(NoStatementError):
            for table, places in regions:
                guards = target.guards(change.row, places, only_these=True)
                yield CountQuery(sql.quoted(*table), " AND ".join([elsewhere, *guards]))

    return _answered(side, [list(questions(change)) for change in changes], len(regions))


def _answered(
    side: Relatives, asked: Sequence[list[CountQuery]], each: int
) -> list[list[int] | None]:
    """Run each list of counts. Return None for a list that gets fewer than `each` answers."""
    answers = answer(side.table, (question for some in asked for question in some))
    counts = ([answers[question] for question in some if question in answers] for some in asked)
    return [some if len(some) == each else None for some in counts]
