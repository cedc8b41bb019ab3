"""Decides which of one table's lost guarantees can be restored, and writes their DDL."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from recon_assets.canonical.types import Kind
from recon_assets.compare.structure.constraints import DefaultGuarantee
from recon_assets.compare.structure.matching import Match, TableMatching
from recon_assets.compare.structure.model import Finding, Standing
from recon_assets.engines.structure import Counter, ForeignKey, Ignored, Index, Structure
from recon_assets.repair.structure.ddl import Guarded, TableDdl, columns_of, refuse_if
from recon_assets.repair.structure.porting import UNCERTAIN, Porter
from recon_assets.repair.table import NoStatementError
from recon_assets.spec.structure import Aspect
from recon_assets.support.visible import visible

REPLACES = "the target has another form of it, and the script drops nothing"
# A key needs its NOT NULL, and a sequence needs its key.
_IN_ORDER = (
    *(Aspect.NOT_NULL, Aspect.PRIMARY_KEY, Aspect.UNIQUE, Aspect.INDEX, Aspect.DEFAULT),
    *(Aspect.SEQUENCE, Aspect.FOREIGN_KEY),
)
_LATER = "Recon can check it only once the rows are mended"
Loss = tuple[Aspect, tuple[str, ...], str | None, str | None]  # a finding within its table


def loss_of(finding: Finding) -> Loss:
    return finding.kind, finding.columns, finding.source, finding.target


def title_of(finding: Finding) -> str:
    said = finding.source or finding.target or finding.kind
    return visible(f"{finding.table}, {said}" if finding.table else said)


@dataclass(frozen=True)
class RowsAfter:
    """What the script does to the rows of a table."""

    are_changed: bool = False
    are_withheld: bool = False  # some faults get no statement, or there is no verdict
    # Answers whether the target will then have every row of the source, and no other in the way.
    is_complete: Callable[[], bool] = lambda: True


class Parent(NamedTuple):
    """The table that a foreign key refers to. Its two sides are no longer open."""

    sides: Porter
    rows: RowsAfter


UniqueKey = tuple[str, frozenset[str]]  # a table's SQL name, and the columns of one of its keys


class PendingKey(NamedTuple):
    """A foreign key, which is restored if its parent has or gets the key that it `needs`."""

    finding: Finding
    ddl: Guarded
    needs: UniqueKey | None


def unique_keys(table: str, structure: Structure) -> Iterator[UniqueKey]:
    """Yield the keys of a table that a foreign key can refer to."""
    if structure.primary_key and not structure.key_index:
        yield table, frozenset(structure.primary_key)
    for one in filter(None, (structure.key_index, *structure.indexes)):
        is_whole = all(part.column and not part.prefix for part in one.parts) and not one.predicate
        if one.unique and one.valid and is_whole and not one.deferrable:
            yield table, frozenset(columns_of(one))


class TableRestorer:
    """Restores what one table lost. `after` is the target's structure with the additions so far."""

    def __init__(
        self,
        sides: Porter,
        ddl: TableDdl,
        rows: RowsAfter,
        matching: Callable[[Structure], TableMatching],
        parent_of: Callable[[ForeignKey], Parent],
    ) -> None:
        self._sides, self._source, self._target = sides, sides.source, sides.target
        self._ddl, self._rows, self._matching, self._parent_of = ddl, rows, matching, parent_of
        self.after = sides.target.structure
        self.obstacles: dict[Loss, str] = {}
        self.foreign_keys: list[PendingKey] = []

    def restore(self, lost: Collection[Finding]) -> tuple[list[Finding], list[Finding]]:
        """Write the DDL. Return the findings that it ends, and those that it starts.

        One can lead to another: a primary key comes back, but no longer ignores case.
        """
        wanted, before = {loss_of(one): one for one in lost}, self._matching(self.after)
        matches = (x for x in before.matches if x.standing == Standing.LOST)
        found = [(x, wanted.get(loss_of(x.finding(None)))) for x in matches]
        for kind in _IN_ORDER:
            for match, finding in found:
                if finding and match.own.kind == kind:
                    self._attempt(finding, self._add, match)
        for finding in lost:
            if finding.kind == Aspect.SEQUENCE and not finding.source:
                self._attempt(finding, self._advance_own, None)
        was, now = (
            {loss_of(one): one for one in matching.result().lost}
            for matching in (before, self._matching(self.after))
        )
        ended = [one for loss, one in wanted.items() if loss in was and loss not in now]
        return ended, [one for loss, one in now.items() if loss not in was]

    def _attempt(self, finding: Finding, add: Callable[..., None], match: Match | None) -> None:
        try:
            add(finding, match)
        except NoStatementError as reason:
            self.obstacles[loss_of(finding)] = str(reason)

    def _add(self, finding: Finding, match: Match) -> None:
        own, title = match.own, title_of(finding)
        match own.fact:
            case Index() as index:
                self._add_index(finding, match, index)
            case Counter() as counter if match.counterpart:
                assert isinstance(match.counterpart.fact, Counter)
                self._advance(title, counter, match.counterpart.fact)
            case Counter() as counter:
                self._add_counter(title, counter)
            case _ if own.kind == Aspect.NOT_NULL:
                self._add_not_null(title, own.columns[0])
            case _ if match.counterpart:
                raise NoStatementError(REPLACES)
            case ForeignKey() as key:
                self.foreign_keys.append(self._foreign_key(finding, key))
            case _ if isinstance(own, DefaultGuarantee):
                default = self._sides.default(own)
                self._check_has_no_default(default.column, default.when)
                self._ddl.add_default(title, default)
                self.after = replace(self.after, defaults=[*self.after.defaults, default])

    def _asks_source(self, columns: Sequence[str], *others: RowsAfter) -> bool:
        """Choose the side whose rows show if a constraint will hold once the script has run.

        That is the target if the script leaves its rows alone. Otherwise it is the source, provided
        that the script makes the target's values exactly the source's.
        """
        every = self._rows, *others
        refuse_if(any(x.are_withheld for x in every), "some rows must be mended first")
        if not any(x.are_changed for x in every):
            return False
        refuse_if(any(self._sides.pair(name).rule.settings for name in columns), _LATER)
        refuse_if(
            not all(x.is_complete() for x in every), "rows that may break it were not compared"
        )
        return True

    def _check_no_nulls(self, columns: Sequence[str]) -> None:
        if not self._asks_source(columns):
            has_nulls = self._target.has_nulls(self._sides.copies(columns))
        else:  # SQLite's primary key can hold NULL
            structure = self._source.structure
            is_sure = {*columns} <= {*structure.not_null} - {*structure.unvalidated_not_null}
            has_nulls = not is_sure and self._source.has_nulls(columns)
        refuse_if(has_nulls, "the target would still have a NULL")

    def _add_not_null(self, title: str, column: str) -> None:
        self._check_no_nulls([column])
        [copy] = self._sides.copies([column])
        self._ddl.add_not_null(title, copy)
        self._mark_not_null([copy])

    def _mark_not_null(self, columns: Collection[str]) -> None:
        unvalidated = {*self.after.unvalidated_not_null} - {*columns}
        not_null = list(dict.fromkeys([*self.after.not_null, *columns]))
        self.after = replace(self.after, not_null=not_null, unvalidated_not_null=unvalidated)

    def _add_index(self, finding: Finding, match: Match, own: Index) -> None:
        is_primary = match.own.kind == Aspect.PRIMARY_KEY
        refuse_if(is_primary and self.after.primary_key, REPLACES)
        if is_primary:
            self._check_no_nulls(match.own.columns)
        plain = self._sides.index(own)
        lowered = self._sides.on_lower(own) if own.unique and not is_primary else None
        # A foreign key or an upsert can use only the plain key, so that stays beside its port.
        is_there = finding.kind == Aspect.COLLATION
        indexes = list(filter(None, [None if is_there else plain, lowered]))
        after = replace(self.after, indexes=[*self.after.indexes, *indexes])
        if is_primary:
            after = replace(self.after, primary_key=columns_of(plain), key_index=plain)
        elif match.counterpart:
            still_lost = map(loss_of, self._matching(after).result().lost)
            refuse_if(loss_of(finding) in still_lost, UNCERTAIN if is_there else REPLACES)
        if own.unique:
            self._check_no_duplicates(own, match.own.columns, indexes[-1])
        for index in indexes:
            self._ddl.add_index(title_of(finding), index, is_primary=is_primary)
        self.after = after
        self._mark_not_null(after.primary_key if is_primary else ())

    def _check_no_duplicates(self, own: Index, columns: Sequence[str], copy: Index) -> None:
        source, target = self._source, self._target
        if not self._asks_source(columns):
            refuse_if(target.has_duplicates(copy), "the target has rows that would break it")
            return
        # The source's key holds, but the target may take more texts as equal.
        copies = dict(zip(columns, self._sides.copies(columns), strict=True))
        looser = {
            x: extra for x in columns if (extra := target.ignores(copies[x]) - source.ignores(x))
        }
        for column, extra in looser.items():
            is_foldable = extra <= {Ignored.CASE, Ignored.TRAILING_SPACES}
            is_known = column in columns_of(own) and (is_foldable or source.is_ascii(column))
            refuse_if(not is_known, _LATER)
        if looser or not own.valid:
            refuse_if(source.has_duplicates(own, looser), "the target would have duplicates")

    def _check_has_no_default(self, column: str, when: str = "insert") -> None:
        defaults = (x for x in self.after.defaults if x.when in (when, "always"))
        is_filled = any(
            x.column == column and not x.sql.upper().startswith("NULL") for x in defaults
        )
        refuse_if(is_filled or any(x.column == column for x in self.after.counters), REPLACES)

    def _add_counter(self, title: str, own: Counter) -> None:
        pair = self._sides.pair(own.column)
        refuse_if(own.inside_default, "its number is only a part of a default")
        refuse_if(own.schema, "it is in another schema")
        refuse_if(pair.target.type.kind not in (Kind.INTEGER, Kind.DECIMAL), UNCERTAIN)
        self._check_has_no_default(pair.target.name)
        refuse_if(pair.target.name not in self.after.not_null, "the target's column takes NULL")
        wanted = next_value(own, pair.target.capacity.highest)
        counter = replace(own, column=pair.target.name, last_key=None, is_implicit=False)
        made = self._ddl.add_counter(title, counter, is_native=self._sides.is_one_dialect)
        made = replace(made, next_values=(wanted, wanted))
        self.after = replace(self.after, counters=[*self.after.counters, made])

    def _advance(self, title: str, own: Counter, copy: Counter) -> None:
        refuse_if((own.step, own.schema) != (copy.step, copy.schema), REPLACES)
        room = None if copy.inside_default else self._target.columns[copy.column].capacity.highest
        self._move(title, copy, next_value(own, copy.limit, room))

    def _advance_own(self, finding: Finding, _: None) -> None:
        """Move a counter that only the target has past its keys."""
        for counter in self.after.counters:
            if (counter.column,) in (finding.columns, self._sides.copies(finding.columns)):
                self._move(title_of(finding), counter, None)

    def _move(self, title: str, counter: Counter, wanted: int | None) -> None:
        moved = moved_to(counter, wanted)
        self._ddl.advance(title, counter, wanted)
        counters = [moved if one == counter else one for one in self.after.counters]
        self.after = replace(self.after, counters=counters)

    def _foreign_key(self, finding: Finding, own: ForeignKey) -> PendingKey:
        refuse_if(own.period or own.rest or own.enforced is False, UNCERTAIN)
        sides, parent = self._sides, self._parent_of(own)
        copy = replace(
            own,
            columns=sides.copies(own.columns),
            referred=parent.sides.copies(own.referred),
            set_columns=sides.copies(own.set_columns),
        )
        if "SET NULL" in (own.on_delete, own.on_update) and self.after.dialect == "mysql":
            refuse_if({*copy.columns} & {*self.after.not_null}, "it would set a NOT NULL to NULL")
        ddl = self._ddl.foreign_key(title_of(finding), copy, parent.sides.target)
        self._check_no_orphans(own, copy, parent)
        referred = parent.sides.target
        needs = referred.sql_name, frozenset(copy.referred)
        is_met = needs in unique_keys(referred.sql_name, referred.structure)
        return PendingKey(finding, ddl, None if is_met else needs)

    def _check_no_orphans(self, own: ForeignKey, copy: ForeignKey, parent: Parent) -> None:
        child, referred, key = self._target, parent.sides.target, copy
        exact: list[str] = []
        # The source's key may not hold: MySQL and SQLite let a session switch it off.
        if self._asks_source(own.columns, parent.rows):
            refuse_if(any(parent.sides.pair(x).rule.settings for x in own.referred), _LATER)
            child, referred, key = self._source, parent.sides.source, own
            exact = [x for x in own.columns if child.ignores(child.column_named(x))]
        if own.validated or self.after.dialect != "postgres":
            links = dict(zip(key.columns, key.referred, strict=True))
            found = child.has_orphans(
                referred.sql_name, links, exact=exact, match_full=key.match_full
            )
            refuse_if(found, "the target would have rows that refer to nothing")


def next_value(counter: Counter, *limits: int | None) -> int:
    """Return the number that the source gives next, if a counter with these limits can give it."""
    if not counter.next_values:
        raise NoStatementError("the source's next value is unknown")
    wanted, ends = counter.next_values[-1], (x for x in (counter.limit, *limits) if x is not None)
    is_past = any(wanted > end for end in ends) if counter.step > 0 else False
    refuse_if(is_past, "the target's has no room for the source's next value")
    return wanted


def moved_to(counter: Counter, wanted: int | None) -> Counter:
    """Return a counter as it will be once it is moved, if it is behind and has room."""
    sign, now = (1 if counter.step > 0 else -1), counter.next_values
    refuse_if(counter.cycles or not now, REPLACES)
    assert now
    past_keys = None if counter.last_key is None else counter.last_key + counter.step
    position = sign * max(sign * x for x in (now[0], wanted, past_keys) if x is not None)
    refuse_if(position == now[0], REPLACES)
    is_used_up = counter.limit is not None and sign * position > sign * counter.limit
    refuse_if(is_used_up, "the target's has no room for its next value")
    return replace(counter, next_values=(position, position), last_key=None)
