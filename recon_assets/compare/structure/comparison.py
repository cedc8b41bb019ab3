"""Finds each guarantee of the source in the target, and checks the target's sequences."""

from collections.abc import Mapping, Sequence
from functools import partial

from recon_assets.compare.plan.model import Pair
from recon_assets.compare.structure import guarantees
from recon_assets.compare.structure.guarantees import Guarantee, Guarantees, Names
from recon_assets.compare.structure.model import Finding, StructureResult
from recon_assets.engines.protocol import Table
from recon_assets.engines.structure import Aspect, Counter, Structure
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic

_UNPAIRED = "\0"  # starts the name of a column that is not compared


def compare_structure(
    source: Table, target: Table, pairs: Sequence[Pair], renamed: Mapping[str, str]
) -> StructureResult:
    """Compare the structure on the paired columns.

    `renamed` has the target's name for a `table` or `table.column` that a foreign key may refer to.
    """
    of_source, of_target = source.structure(), target.structure()
    if not of_source or not of_target:
        message = (
            f"{(target if of_source else source).label} has no structure that can be compared. "
            "That takes a table of PostgreSQL, MySQL, SQLite, DuckDB or MongoDB on each side."
        )
        return StructureResult(problems=[Diagnostic("unsupported_structure", message)])
    own = {f"{of_source.name}.{pair.name}": pair.target.name for pair in pairs}
    renamed = {**renamed, **own, of_source.name: of_target.name}
    source_names = Names(
        partial(_shared_name, source, of_source, {pair.name: pair.name for pair in pairs}),
        partial(_referred, renamed),
    )
    target_names = Names(
        partial(_shared_name, target, of_target, {pair.target.name: pair.name for pair in pairs}),
        partial(_referred, {}),
    )
    by_name = {pair.name: pair for pair in pairs}
    comparison = _Comparison(of_source, of_target)
    comparison.match(
        Guarantees(of_source, source_names, by_name), Guarantees(of_target, target_names, by_name)
    )
    sensitive = {pair.name for pair in pairs if pair.sensitive}
    for counter in of_target.counters:
        column = target_names.column(counter.column)
        comparison.check_counter(counter, column, show_values=column in by_name.keys() - sensitive)
    return comparison.result


def _shared_name(table: Table, structure: Structure, paired: Mapping[str, str], name: str) -> str:
    """Return the source's name for a column, which SQL or a document may spell in another case."""
    known = [column.name for column in table.columns] or paired
    found = [name] if name in structure.exact_names else names.matches(name, known)
    return paired[found[0]] if len(found) == 1 and found[0] in paired else _UNPAIRED + name


def _referred(renamed: Mapping[str, str], table: str, column: str) -> tuple[str, str]:
    in_target = renamed.get(table, table), renamed.get(f"{table}.{column}", column)
    return names.loose(in_target[0]), names.loose(in_target[1])


class _Comparison:
    def __init__(self, source: Structure, target: Structure) -> None:
        self._source, self._target = source, target
        self.result = StructureResult()

    def match(self, source: Guarantees, target: Guarantees) -> None:
        """Sort each guarantee that the other side does not keep into one of the result's lists."""
        keepers = [self._key_keeper(one, target) or _keeper(one, target) for one in source.own]
        spare, lost_key = [one for one in target.own if one not in keepers], set[str]()
        explained: list[Guarantee] = []
        for one, keeper in zip(source.own, keepers, strict=True):
            if isinstance(keeper, guarantees.ForeignKeyGuarantee) and keeper.enforced is None:
                said = f"whether {one.text} is enforced, which each connection decides"
                self._add(self.result.not_compared, one, said, keeper.text)
            if keeper or (one.kind == Aspect.NOT_NULL and lost_key.issuperset(one.columns)):
                continue
            alike = [other for other in spare if other.kind == one.kind and _is_like(one, other)]
            found = self.result.lost if self._is_lost(one, alike) else self.result.not_compared
            self._add(found, one, one.text, "; ".join(dict.fromkeys(x.text for x in alike)) or None)
            explained += alike
            lost_key.update(one.columns if one.kind == Aspect.PRIMARY_KEY else ())
        for one in spare:
            if one not in explained and not _keeper(one, source):
                self._add(self.result.only_in_target, one, None, one.text)

    def check_counter(self, counter: Counter, column: str, *, show_values: bool) -> None:
        """Check that a sequence of the target would not give a number that is already taken."""
        wanted = Guarantee(
            Aspect.SEQUENCE, (column,), f"the next {counter.column} is past every key"
        )
        self.result.sequences += filter(None, [counter.sql_name])
        if not counter.readable:
            message = (
                f"The sequence {counter.sql_name} cannot be read. The user needs SELECT on it."
            )
            self.result.problems.append(Diagnostic("unreadable", message))
        elif counter.is_behind is None:
            self._add(self.result.not_compared, wanted, wanted.text, "its next value is in a cache")
        elif counter.is_behind and counter.next_values:
            figures = f"gives {counter.next_values[-1]} next, and the keys reach {counter.last_key}"
            said = f"{counter.sql_name} {figures if show_values else 'is behind the keys'}"
            self._add(self.result.lost, wanted, wanted.text, said)

    def _key_keeper(self, one: Guarantee, target: Guarantees) -> Guarantee | None:
        """A document store's primary key is always `_id`, so a unique index may stand for one."""
        if one.kind != Aspect.PRIMARY_KEY or Aspect.NOT_NULL in self._target.aspects:
            return None
        whole = (
            x for x in target.own if isinstance(x, guarantees.UniqueGuarantee) and not x.predicate
        )
        return next((other for other in whole if set(other.columns) == set(one.columns)), None)

    def _is_lost(self, one: Guarantee, alike: Sequence[Guarantee]) -> bool:
        """Whether the target surely lacks a guarantee, and holds it in no form unknown here."""
        if one.kind not in self._target.aspects or any(
            c.startswith(_UNPAIRED) for c in one.columns
        ):
            return False
        if self._source.dialect == self._target.dialect:
            return True
        if (
            isinstance(one, guarantees.DefaultGuarantee) and one.when == "update"
        ):  # elsewhere it is a trigger
            return False
        if isinstance(one, guarantees.UniqueGuarantee) and not one.predicate and one.is_portable:
            return True  # whatever the predicate of a partial index says, it is weaker
        return not alike or all(x.is_portable for x in (one, *alike))

    def _add(
        self, found: list[Finding], one: Guarantee, source: str | None, target: str | None
    ) -> None:
        columns = tuple(name.removeprefix(_UNPAIRED) for name in one.columns)
        finding = Finding(self._source.name, one.kind, columns, source, target)
        if not any((x.kind, x.source, x.target) == (one.kind, source, target) for x in found):
            found.append(finding)


def _keeper(one: Guarantee, other_side: Guarantees) -> Guarantee | None:
    if any(column.startswith(_UNPAIRED) for column in one.columns):
        return None
    same_kind = (x for x in (*other_side.own, *other_side.implied) if x.kind == one.kind)
    return next(filter(one.is_kept_by, same_kind), None)


def _is_like(one: Guarantee, other: Guarantee) -> bool:
    return one.kind == Aspect.PRIMARY_KEY or one.resembles(other)
