"""Writes the statement that mends a break, guarded to do nothing if the row has changed since."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from recon_assets.canonical.types import Kind
from recon_assets.engines.protocol import Table
from recon_assets.repair.changes import Copies, RowChange, RowTexts, event_of
from recon_assets.repair.links import Links, token
from recon_assets.repair.order import Detour, Link, Repair, Role, Step
from recon_assets.repair.table import CountQuery, NoStatementError, TargetTable
from recon_assets.spec import names
from recon_assets.support.visible import visible

# A guard on one of these can match values that Recon tells apart, such as 0.0 and -0.0.
_LOOSELY_GUARDED = Kind.FLOAT, Kind.DECIMAL, Kind.JSON
_OTHER_DAYS = "the key may also stand for a row of the target outside the window"


class Repairer:
    """Writes a guarded INSERT, UPDATE or DELETE for each break of one target table."""

    def __init__(self, source: Table, target: TargetTable) -> None:
        self.target, self.links = target, Links(target)
        self._unfiltered = Repairer(source, replace(target, filter=None)) if target.filter else None
        self._plan, self._sql, self._structure = target.plan, target.sql, target.structure
        columns = {column.name for column in target.table.columns}
        own = columns - {column.name for column in source.columns}
        self._omits_data = not own.issuperset(self._plan.left_out)  # a source column is left out
        self._stored = [n for name, n in target.places.items() if name not in target.computed]
        self._primary_key = target.places_of(self._structure.primary_key)
        numbered = {one.column for one in self._structure.counters if one.refuses_values}
        self._numbered = {n for name, n in target.places.items() if name in numbered}
        # A lookup has no window, and a key that is unique in one may have other rows outside it.
        is_windowed = bool(self._plan.rules.time_column)
        self._repeats_keys = is_windowed and self._plan.keyed and not self.links.key_is_unique
        self._can_roll_back = target.name not in target.effects.cannot_roll_back
        self._or_abort = " OR ABORT" if target.name in target.effects.may_replace_rows else ""
        self._triggers = {
            event: target.effects.trigger_on(target.name, event)
            for event in ("INSERT", "UPDATE", "DELETE")
        }
        self._hides_row_id = self._sql.dialect.row_id in {name.lower() for name in columns}
        self._obstacle_to_replacing = None
        if lost := sorted(columns - target.computed - set(target.places)):
            self._obstacle_to_replacing = (
                "it may be the damaged form of a missing row, which would lose its "
                + visible(names.listed(lost))
            )
        elif not self._can_roll_back:
            self._obstacle_to_replacing = (
                "it may be the damaged form of a missing row, and the table has no transactions"
            )

    def repair(self, change: RowChange) -> Repair:
        _, _, old, new, copies = change
        unwritten = Step(None, self.links.of(old, new))
        repair = self._paired(change, Repair(str(self.target.name), change.event, unwritten))
        try:
            repair = replace(repair, step=self._step(old, new, copies))
        except NoStatementError as reason:
            return replace(repair, obstacle=str(reason))
        if old and not new and self.links.holds_itself(old):
            repair = replace(repair, step=repair.step._replace(sql=None))
        check = None if old else f"{self._count_of_key(change.row)} >= {copies.source}"
        return replace(repair, check=check, detour=self._detour(change))

    def advances(self, *, inserts: bool) -> Iterator[tuple[str | None, str | None]]:
        """Yield the SQL that moves each sequence past the keys, or else why there is none."""
        template = self._sql.dialect.advance
        for counter in self._structure.counters:
            may_fall_behind = inserts and (counter.next_values or not counter.readable)
            if not counter.sql_name or not (counter.is_behind or may_fall_behind):
                continue
            if not template:
                yield None, f"this engine cannot move {visible(counter.sql_name)} by a query"
                continue
            column, ascends = self._sql.quoted(counter.column), counter.step > 0
            sql = template.format(
                name=self._sql.dialect.text(counter.sql_name.encode()),
                sequence=counter.sql_name,
                table=self.target.sql_name,
                last=f"{'max' if ascends else 'min'}({column})",
                step=counter.step,
                reaches=">=" if ascends else "<=",
            )
            yield sql, None

    def _paired(self, change: RowChange, repair: Repair) -> Repair:
        """Tie a DELETE to the repair of every missing row that it may be a damaged form of.

        With no key, that is any missing row of the table. With a key, it is any row that has the
        same key, one of the same unique values, or the same values in all other columns.
        """
        table, plan = self.target.name, self._plan
        of_key = token(table, change.key if plan.keyed else None)
        if change.event == "UPDATE":
            return replace(repair, supplies=[of_key] if max(change.copies) > 1 else [])
        pools = [of_key, *self.links.unique_values(change.row)]
        others = [value for n, value in change.row.shown.items() if n not in plan.key]
        alike = [token(table, others)] if others else []
        if change.event == "INSERT":
            return replace(repair, supplies=pools + alike)
        relies_on = dict.fromkeys(pools, self._obstacle_to_replacing) | dict.fromkeys(alike)
        return replace(repair, relies_on=relies_on)

    def _detour(self, change: RowChange) -> Detour | None:
        _, _, old, new, copies = change
        if self._unfiltered:  # as a row can leave the filter between the two steps
            has_whole_key = all(change.row.shown[n] is not None for n in self._plan.key)
            is_identified = self.links.key_is_unique and has_whole_key
            return self._unfiltered._detour(change) if is_identified else None
        if max(copies) == 1 and self._can_roll_back and (between := self.links.between(old, new)):
            with suppress(NoStatementError):
                steps = self._step(old, between, copies), self._step(between, new, copies)
                where = self.target.where(between, self._plan.key)
                return Detour(*steps, f"{self._sql.count(self.target.own_rows, where)} = 0")
        return None

    def _step(self, old: RowTexts | None, new: RowTexts | None, copies: Copies) -> Step:
        if trigger := self._triggers[event_of(old, new)]:
            raise NoStatementError(f"{visible(trigger)} could change other rows or values")
        if max(copies) > 1 and ((old and new) or self._plan.shadows):
            raise NoStatementError("the key has several rows")
        if not old:
            assert new, "a break has a row on one side"
            return Step(self._insert(new, copies.source), self.links.of(old, new))
        sql = self._update(old, new) if new else self._delete(old, copies)
        links = self.links.of(old, new, self._finding(old, copies))
        if self._repeats_keys and copies.target > 1:
            links.append(self._unlike(old))
        return Step(sql, links)

    def _unlike(self, old: RowTexts) -> Link:
        """Return a link that blocks the change if other rows of the key have different values."""
        target = self.target
        where = f"{target.where_key(old)} AND ({target.where(old, self._plan.key)}) IS NOT TRUE"
        others = CountQuery(target.own_rows, where)
        return Link(Role.VACATES, token(others), question=others, obstacle=_OTHER_DAYS)

    def _insert(self, new: RowTexts, wanted: int) -> str:
        """Write an INSERT, guarded so that the key gets no more rows than it has in the source."""
        written, dialect = self._values(new, self._stored), self._sql.dialect
        rows = f"FROM {self.target.sql_name} WHERE {self.target.where_key(new)}"
        if wanted > 1 and self.links.key_is_unique:
            raise NoStatementError("the key has several rows, and the target allows one")
        self._check_other_columns()
        absent = (
            f"NOT EXISTS (SELECT 1 {rows})"
            if wanted == 1
            else f"(SELECT count(*) {rows}) < {wanted}"
        )
        must_override = any(counter.refuses_values for counter in self._structure.counters)
        overriding = dialect.overriding if must_override else ""
        return (
            f"INSERT{self._or_abort} INTO {self.target.sql_name} ({', '.join(written)}){overriding}"
            f"\nSELECT {', '.join(written.values())}{dialect.no_table}\nWHERE {absent};"
        )

    def _delete(self, old: RowTexts, copies: Copies) -> str:
        """Write a DELETE. Of several copies, it removes one if the target has too many."""
        target = self.target
        if not copies.source or copies.target == 1:
            where = self._guarded(target.where(old, self._plan.key), old, None, copies)
            return f"DELETE FROM {target.own_rows}\nWHERE {where};"
        where = self._guarded(self._finding(old, copies), old, None, copies)
        if self._primary_key:
            return f"DELETE FROM {target.own_rows}\nWHERE {where};"
        if self._omits_data:
            raise NoStatementError("its copies may differ in columns that are not compared")
        if self._hides_row_id:
            raise NoStatementError("a column hides the row id that tells its copies apart")
        return self._sql.dialect.delete_one.format(table=target.own_rows, where=where)

    def _update(self, old: RowTexts, new: RowTexts) -> str:
        differing = [n for n in self._stored if old.shown[n] != new.shown[n]]
        if not differing:
            raise NoStatementError("only computed columns differ, or values that look alike")
        if set(differing) & self._numbered:
            raise NoStatementError("the target does not let an UPDATE set an identity column")
        if self._repeats_keys and set(differing) & set(self._primary_key):
            raise NoStatementError(_OTHER_DAYS)
        # MySQL would otherwise set a column that is declared ON UPDATE.
        kept = (self._sql.quoted(x.column) for x in self._structure.defaults if x.when == "update")
        written = {name: name for name in kept} | self._values(new, differing)
        changes = ", ".join(f"{name} = {value}" for name, value in written.items())
        where = self.target.where(old, [*self._plan.key, *differing])
        return (
            f"UPDATE{self._or_abort} {self.target.own_rows} SET {changes}\n"
            f"WHERE {self._guarded(where, old, new, Copies(0, 1))};"
        )

    def _finding(self, old: RowTexts, copies: Copies) -> str:
        """Return the shortest condition that separates a row from the rows that must stay."""
        if copies.source and copies.target > 1:
            return self.target.where(old, list(self.target.places.values()))
        return self.target.where_key(old)

    def _guarded(self, where: str, old: RowTexts, new: RowTexts | None, copies: Copies) -> str:
        """Add guards that keep the statement from changing any other row, in any table."""
        guards = [where, *self.links.guards(old, new, self._finding(old, copies))]
        staying = copies.source if copies.target > 1 else 0
        if staying or any(type_.kind in _LOOSELY_GUARDED for type_ in self._plan.key_types):
            guards.append(f"{self._count_of_key(old)} BETWEEN {staying + 1} AND {copies.target}")
        return "\n  AND ".join(guards)

    def _count_of_key(self, row: RowTexts) -> str:
        return self._sql.count(self.target.sql_name, self.target.where_key(row))

    def _values(self, row: RowTexts, columns: Sequence[int]) -> dict[str, str]:
        pairs = self._plan.pairs
        found = {n: self._sql.value(pairs[n], row.exact[n]) for n in columns if n in row.exact}
        self.target.require([n for n in columns if not found.get(n)])
        empty = (pairs[n].target.name for n in columns if row.exact[n] is None)
        if nulls := [name for name in empty if name in self._structure.not_null]:
            raise NoStatementError(f"the target allows no NULL in {visible(names.listed(nulls))}")
        if lost := [pairs[n].name for n in columns if not self._sql.fits(pairs[n], row.exact[n])]:
            raise NoStatementError(f"the target cannot hold its {visible(names.listed(lost))}")
        return {self._sql.name(pairs[n]): str(value) for n, value in found.items()}

    def _check_other_columns(self) -> None:
        """Refuse an INSERT that would omit a required column, or one that the source has."""
        filled = {
            *(x.column for x in self._structure.defaults),
            *(x.column for x in self._structure.counters),
        }
        required = set(self._structure.not_null) - filled - set(self.target.places)
        if required or self._omits_data:
            raise NoStatementError("the columns that are not compared would have no values")
