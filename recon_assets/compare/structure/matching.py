"""Finds the counterpart of each guarantee of the source, and records what became of it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from recon_assets.compare.plan.model import Pair
from recon_assets.compare.structure.guarantees import UNPAIRED, Guarantees, PairFacts, SharedNames
from recon_assets.compare.structure.judging import Gap, Guarantee, lost, unproven
from recon_assets.compare.structure.model import Finding, Standing, StructureResult
from recon_assets.compare.structure.sequences import CounterGuarantee
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Table
from recon_assets.engines.structure import Counter, Structure
from recon_assets.spec import names
from recon_assets.spec.structure import Aspect
from recon_assets.support.diagnostics import Diagnostic

_BEST_FIRST = Standing.KEPT, Standing.UNPROVEN, Standing.LOST


@dataclass(frozen=True)
class Match:
    """A guarantee with its counterpart, and the gaps between them."""

    own: Guarantee
    counterpart: Guarantee | None
    gaps: Sequence[tuple[Standing, Gap]] = ()  # those that are not kept, the worst first

    @classmethod
    def judged(
        cls, own: Guarantee, other: Guarantee | None, gaps: Iterable[Gap], *, is_one_engine: bool
    ) -> "Match":
        found = [(gap.standing(is_one_engine=is_one_engine), gap) for gap in gaps]
        worst_first = Standing.LOST, Standing.UNPROVEN
        return cls(own, other, [x for wanted in worst_first for x in found if x[0] == wanted])

    @property
    def standing(self) -> Standing:
        return self.gaps[0][0] if self.gaps else Standing.KEPT

    def finding(self, table: str | None) -> Finding:
        """Return the finding of the worst gap. A match that is kept has none."""
        return next(self.findings(table))[1]

    def findings(self, table: str | None) -> Iterator[tuple[Standing, Finding]]:
        """Yield a finding for each kind of gap, so that a waiver accepts only what it was shown."""
        by_kind = defaultdict(list)
        for standing, gap in self.gaps:
            by_kind[gap.kind or self.own.kind].append((standing, gap.why))
        columns = _plain(self.own.columns)
        copy = self.counterpart.text if self.counterpart else None
        for kind, found in by_kind.items():
            why = "; ".join(dict.fromkeys(why for _, why in found if why)) or None
            yield found[0][0], Finding(table, kind, columns, self.own.text, copy, why=why)


def _badness(match: Match) -> int:
    return _BEST_FIRST.index(match.standing)


def _plain(columns: Iterable[str]) -> tuple[str, ...]:
    return tuple(name.removeprefix(UNPAIRED) for name in columns)


def _is_paired(one: Guarantee) -> bool:
    return not any(name.startswith(UNPAIRED) for name in one.columns)


class TableMatching:
    """The guarantees of a source and a target, matched on the paired columns.

    `renamed` has the target's name for a `table` or `table.column` that a foreign key may refer to.
    """

    def __init__(
        self,
        tables: tuple[Table, Table],
        structures: tuple[Structure, Structure],
        pairs: Sequence[Pair],
        renamed: Mapping[str, str],
        *,
        is_live: bool = False,
        has_secrets: bool = False,
    ) -> None:
        (source, target), (of_source, of_target) = tables, structures
        own = {f"{of_source.name}.{pair.name}": pair.target.name for pair in pairs}
        renamed = {**renamed, **own, of_source.name: of_target.name}
        self._is_one_engine = of_source.dialect == of_target.dialect
        by_name = {pair.name: pair for pair in pairs}
        pairing = PairFacts(by_name, self._is_one_engine, is_live, has_secrets)
        named = _names if of_source.declarations or of_target.declarations else _field_names
        source_names = named(source, of_source, {x.name: x.name for x in pairs}, renamed)
        target_names = named(target, of_target, {x.target.name: x.name for x in pairs}, {})
        self._source = Guarantees(of_source, source.columns, source_names, pairing)
        self._target = Guarantees(of_target, target.columns, target_names, pairing)
        self.matches = self._match(self._source, self._target)

    def result(self) -> StructureResult:
        result, table = StructureResult(), self._source.table.name
        # A check is matched one condition at a time, and counts as one guarantee.
        kept = {(match.own.kind, id(match.own.fact), match.own.text) for match in self.matches}
        lost_keys = (
            x.own for x in self.matches if x.own.kind == Aspect.PRIMARY_KEY and not x.counterpart
        )
        told = {(name,) for key in lost_keys for name in key.columns}
        # A check gives one finding for all its conditions. Two checks can have the same words.
        found = dict[Hashable, tuple[Standing, Finding]]()
        for match in self.matches:
            if match.standing != Standing.KEPT:
                own, is_lost = match.own, match.standing == Standing.LOST
                kept.discard((own.kind, id(own.fact), own.text))
                if not (is_lost and own.kind == Aspect.NOT_NULL and own.columns in told):
                    found |= {(id(own.fact), one): one for one in match.findings(table)}
        _record(result, found.values())
        result.kept = len(kept)
        self._add_target_alone(result)
        self._add_target_counters(result)
        result.unproven += self._columns_out_of_order()
        return result

    def _match(self, source: Guarantees, target: Guarantees) -> list[Match]:
        matched = {
            one: list(filter(one.is_matched_by, target.near(one))) if _is_paired(one) else []
            for one in source.own
        }
        spare = set(target.own).difference(*matched.values())
        return [
            min(self._options(one, found, target, spare), key=_badness)
            for one, found in matched.items()
        ]

    def _options(
        self,
        one: Guarantee,
        matched: Sequence[Guarantee],
        target: Guarantees,
        spare: Collection[Guarantee],
    ) -> list[Match]:
        """Return each way to account for a guarantee. `spare` are those that match nothing."""
        judged = partial(Match.judged, one, is_one_engine=self._is_one_engine)
        if not _is_paired(one):
            return [judged(None, [unproven("it is on a column that is not compared")])]
        options = [judged(other, one.gaps(other)) for other in matched]
        for other in target.near(one):
            if other in spare and (gap := one.gap_to_changed(other)):
                options.append(judged(other, [gap]))
        if one.kind in target.table.aspects or one.kind == Aspect.COLLATION:
            return options or [judged(None, [one.gap_if_absent])]
        return options or [judged(None, [unproven("the target's engine declares no such thing")])]

    def _add_target_alone(self, result: StructureResult) -> None:
        """List what the target has and the source lacks, or has in a weaker form."""
        explained = {x.counterpart for x in self.matches if x.standing != Standing.KEPT}
        for one in self._target.own:
            matched = list(filter(one.is_matched_by, self._source.near(one)))
            if one in explained or (matched and not self._is_stronger(one, matched)):
                continue
            finding = Finding(
                self._source.table.name, one.kind, _plain(one.columns), None, one.text
            )
            if one.is_listed and finding not in result.only_in_target:
                result.only_in_target.append(finding)
            if not matched and _is_paired(one) and (why := one.doubt_if_added):
                result.unproven.append(replace(finding, why=why))

    def _is_stronger(self, one: Guarantee, matched: Sequence[Guarantee]) -> bool:
        """Return True if, within one engine, the target's guarantee has more than the source's."""
        if not self._is_one_engine or one.kind == Aspect.SEQUENCE:  # being ahead is no news
            return False
        found = (Match.judged(one, x, one.gaps(x), is_one_engine=True) for x in matched)
        return all(match.standing != Standing.KEPT for match in found)

    def _add_target_counters(self, result: StructureResult) -> None:
        """Check that each of the target's counters was read, and is past its own keys."""
        judged = {match.counterpart for match in self.matches}
        for one in self._target.own:
            if not isinstance(one, CounterGuarantee):
                continue
            result.sequences += filter(None, [name := one.fact.sql_name])
            if not one.fact.readable:
                message = f"The sequence {name} cannot be read. The user needs SELECT on it."
                result.problems.append(Diagnostic("unreadable", message))
            elif one not in judged:
                match = Match.judged(one, one, one.gaps_to_rows(), is_one_engine=False)
                _record(result, match.findings(self._source.table.name), source=None)

    def _columns_out_of_order(self) -> Iterator[Finding]:
        """Yield a finding if `SELECT *`, or an INSERT with no names, would mean other columns."""
        own, copy = (
            [x.columns for x in side.own if x.kind == Aspect.TYPE and _is_paired(x)]
            for side in (self._source, self._target)
        )
        if own != copy and set(own) == set(copy):
            table, why = self._source.table.name, "the target has them in another order"
            yield Finding(table, Aspect.SETTING, (), "the order of the columns", None, why=why)


def _record(
    result: StructureResult, findings: Iterable[tuple[Standing, Finding]], **changed: Any
) -> None:
    for standing, finding in findings:
        found = result.lost if standing == Standing.LOST else result.unproven
        found.append(replace(finding, **changed))


def _names(
    table: Table, structure: Structure, paired: Mapping[str, str], renamed: Mapping[str, str]
) -> SharedNames:
    known = {column.name for column in table.columns} or paired

    @cache
    def column(name: str) -> str:
        """Return the source's name for a column, which SQL may spell in another case."""
        found = [name] if name in structure.exact_names else names.matches(name, known)
        return paired[found[0]] if len(found) == 1 and found[0] in paired else UNPAIRED + name

    def referred(table: str, column: str) -> tuple[str, str]:
        in_target = renamed.get(table, table), renamed.get(f"{table}.{column}", column)
        return names.loose(in_target[0]), names.loose(in_target[1])

    return SharedNames(column, referred)


def _field_names(
    table: Table, structure: Structure, paired: Mapping[str, str], renamed: Mapping[str, str]
) -> SharedNames:
    """Name the fields of two document stores. They can index a path that no document has."""

    def path(name: str) -> str:
        field, dot, inner = name.partition(".")
        return paired.get(name, paired.get(field, field) + dot + inner)

    return replace(_names(table, structure, paired, renamed), column=path)


def compare_sequences(source: Inventory, target: Inventory, *, is_live: bool) -> StructureResult:
    """Compare the sequences that no column draws on. Callers know these by their names."""
    own, copies = source.sequences_by_name, target.sequences_by_name
    result, paired = StructureResult(), names.pair(own, copies)
    hidden = target.hidden.get(Aspect.SEQUENCE)

    def guarantee(name: str, one: Counter) -> CounterGuarantee:
        # The columns that draw on a sequence are compared with their tables.
        alone = replace(one, is_shared=False, refuses_values=False, last_key=None)
        return CounterGuarantee(Aspect.SEQUENCE, (), f"sequence {name}", alone, is_live=is_live)

    for name, one in ((name, guarantee(name, x)) for name, x in own.items() if not x.column):
        other = guarantee(paired[name], copies[paired[name]]) if name in paired else None
        gaps = one.gaps(other) if other else [unproven(hidden) if hidden else lost(None)]
        match = Match.judged(one, other, gaps, is_one_engine=source.product == target.product)
        result.kept += match.standing == Standing.KEPT
        _record(result, match.findings(None), name=name)
    taken = set(paired.values())
    result.only_in_target += (
        Finding(None, Aspect.SEQUENCE, (), None, f"sequence {name}", name)
        for name, one in copies.items()
        if not one.column and name not in taken
    )
    return result
