"""Builds the plan for each mode.

Every mode is reduced to a keyed bag of rows. The plan gives the key, and the transforms that turn
each side's stored rows into the rows that are compared.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from recon_assets.canonical.types import INSTANTS, WORDS, Kind, Type, common_type, own_type
from recon_assets.compare.plan.aggregate import Measures, aggregate_of
from recon_assets.compare.plan.column_names import ColumnMatch
from recon_assets.compare.plan.column_types import Pairing
from recon_assets.compare.plan.model import SIDES, Pair, Plan, SideName
from recon_assets.compare.plan.transforms import (
    Distinct,
    InWindow,
    Latest,
    Live,
    MarkDeleted,
    Numbered,
    SidePlan,
    Signed,
    Skip,
    SortColumn,
    Transform,
)
from recon_assets.engines.protocol import Field, Selection, Span
from recon_assets.engines.scanning.reader import in_nanoseconds
from recon_assets.spec.profile import Mode, Order
from recon_assets.spec.request import Rules
from recon_assets.spec.value_rule import NORMALISING, PAIRWISE, READING
from recon_assets.support.errors import InputError

_HAS_AN_ORDER = WORDS | {Kind.TEXT, Kind.BINARY, Kind.VARIANT}


@dataclass(frozen=True)
class Roles:
    """The columns that play each role in a comparison."""

    compared: Sequence[ColumnMatch]  # the key first
    key: Sequence[ColumnMatch]  # in mode `aggregate`, the grouping columns
    version: ColumnMatch | None
    marker: ColumnMatch | None  # says that a row is deleted
    window: ColumnMatch | None
    order: Sequence[ColumnMatch]
    left_out: tuple[str, ...]
    excluded: tuple[str, ...]  # the fields of documents that need no pair
    consulted: Mapping[str, ColumnMatch]  # the columns that rules refer to, by their name there
    measures: Measures | None


def make_plan(rules: Rules, roles: Roles, pairing: Pairing) -> Plan:
    """Build the plan for the rules' mode, from columns that have passed the pre-check."""
    stored, key_count = _stored_pairs(rules, roles, pairing)
    pairs, last = stored, list[Transform]()
    if rules.mode == Mode.ORDERED:
        pairs, key_count = [Pair.made("#", Type(Kind.INTEGER)), *stored], 1
    elif rules.mode == Mode.AGGREGATE:
        columns = dict(zip(roles.compared[key_count:], stored[key_count:], strict=True))
        aggregate, pairs = aggregate_of(stored[:key_count], columns, roles.measures)
        last.append(aggregate)
    version = None
    if roles.version:
        _check_version(pairing.pair(roles.version))
        version = roles.compared.index(roles.version) if roles.version in roles.compared else None
    source, target = (
        _SidePlanner(side, rules, roles, pairing, stored=stored, key_count=key_count).build(
            pairs, last
        )
        for side in SIDES
    )
    plan = Plan(
        rules=rules,
        pairs=tuple(pairs),
        key_count=key_count or 1,
        source=source,
        target=target,
        version=version,
        left_out=roles.left_out,
    )
    if not rules.mode.keyed:
        return plan
    unwindowed = make_plan(replace(rules, window=None), roles, pairing) if rules.window else None
    return replace(plan, changed=_last_changed_pair(roles, pairing), unwindowed=unwindowed)


def _last_changed_pair(roles: Roles, pairing: Pairing) -> Pair | None:
    """Pick the column that says when a row last changed: the version or the window column.

    One that is declared as a date or a timestamp is preferred. A sensitive one is never used.
    """
    matches = (
        match for match in (roles.version, roles.window) if match and match.source and match.target
    )
    pairs = [pair for pair in map(pairing.pair, matches) if not pair.sensitive]
    declared = (pair for pair in pairs if pair.common.kind in INSTANTS)
    return next(declared, None) or next(filter(None, map(_as_instants, reversed(pairs))), None)


def _as_instants(pair: Pair) -> Pair | None:
    if pair.common.kind in INSTANTS:
        return pair
    readable = all(Kind.TIMESTAMP in side.type.readable_as for side in (pair.source, pair.target))
    return replace(pair, common=Type(Kind.TIMESTAMP, 6)) if readable else None


def _stored_pairs(rules: Rules, roles: Roles, pairing: Pairing) -> tuple[list[Pair], int]:
    """Return the pairs that are read from the tables, with shadows last, and the key's length."""
    whole_rows = rules.mode in (Mode.BAG, Mode.SET)
    keyless = whole_rows or rules.mode == Mode.AGGREGATE
    pairs = []
    for match in roles.compared:
        pair = pairing.pair(match, key=match in roles.key, early=keyless)
        if pair.rule.only(PAIRWISE) and (keyless or match in roles.key):
            if pairing.own_rule(match).only(PAIRWISE) or (keyless and not rules.many_tables):
                where = f"in mode {rules.mode}" if keyless else "on a key"
                if not pair.tolerance:
                    raise InputError(
                        f"{match.name!r} has unavailable_values, which cannot apply {where}: rows "
                        "are matched by this value. Exclude it, or match by another key."
                    )
                raise InputError(
                    f"{match.name!r} has a tolerance, which cannot apply {where}: rows are matched "
                    "by this value. Round it with `scale` or `time_unit`, or match by a key."
                )
            pair = replace(pair, rule=pair.rule.only(pair.rule.settings.keys() - PAIRWISE))
        pairs.append(pair)
    key_count = len(pairs) if whole_rows else len(roles.key)
    shadows = [
        replace(pair, rule=pair.rule.only(READING), normalised_early=False, shadow_of=place)
        for place, pair in enumerate(pairs)
        if pair.normalised_early and rules.mode != Mode.AGGREGATE
    ]
    return pairs + shadows, key_count


def _check_version(pair: Pair) -> None:
    if pair.common.kind not in _HAS_AN_ORDER:
        raise InputError(
            f"The version column {pair.name!r} is {pair.source.native}, whose values have no "
            "order. Name a time or a number."
        )


class _SidePlanner:
    """Builds one `SidePlan`: the fields to read from the engine, and the transforms to apply."""

    def __init__(
        self,
        side: SideName,
        rules: Rules,
        roles: Roles,
        pairing: Pairing,
        stored: Sequence[Pair],
        key_count: int,
    ) -> None:
        self._side, self._rules, self._roles, self._pairing = side, rules, roles, pairing
        self._fields = [pair.field(side) for pair in stored]
        self._width, self._key_count = len(stored), key_count

    def build(self, pairs: Sequence[Pair], last: Sequence[Transform]) -> SidePlan:
        """Plan how this side produces `pairs`. `last` has the final transforms of both sides."""
        window, transforms = self._window(), list[Transform]()
        if window and window.field.rule:  # an engine cannot filter on a field that has a rule
            transforms.append(InWindow(self._add_field(in_nanoseconds(window.field)), window))
            window = None
        transforms += self._mode_transforms()
        transforms = [*self._skips(), *self._signs(), *transforms, *last]
        selection = Selection(
            tuple(self._fields),
            self._key_count,
            window,
            self._roles.excluded,
            only_these=bool(self._rules.columns or self._roles.measures),
        )
        if not transforms:
            return SidePlan(selection, selection)
        fields = tuple(pair.field(self._side) for pair in pairs)
        return SidePlan(selection, Selection(fields, self._key_count or 1), tuple(transforms))

    def _mode_transforms(self) -> list[Transform]:
        mode, roles, deleted = self._rules.mode, self._roles, self._rules.profile.deleted
        transforms: list[Transform] = []
        marker = None
        if deleted and (field := self._own_field(roles.marker)):
            marker = self._add_field(field)
            transforms.append(MarkDeleted(marker, field.column.name, field.common, deleted.values))
        if mode == Mode.KEYED_LATEST and (field := self._own_field(roles.version)):
            version = self._add_field(field)
            return [
                *transforms,
                Latest(self._key_count, self._width, version, field.common, marker),
            ]
        if marker is not None:
            transforms.append(Live(marker))
        if mode == Mode.SET:
            transforms.append(Distinct(self._key_count, self._width))
        elif mode == Mode.ORDERED:
            terms = map(Order.parse, self._rules.profile.order_by or ())
            transforms.append(
                Numbered(tuple(map(self._sort_column, roles.order, terms)), self._width)
            )
        return transforms

    def _skips(self) -> Iterator[Skip]:
        """Yield a transform for each of the profile's rows to skip whose columns the table has."""
        for row in getattr(self._rules.profile, f"{self._side}_skip_rows") or ():
            if row.keys() <= self._roles.consulted.keys():
                fields = zip(map(self._consulted_field, row), row.values(), strict=True)
                yield Skip(tuple((self._add_field(f), f.common, text) for f, text in fields))

    def _signs(self) -> Iterator[Signed]:
        """Yield a transform for each field that takes its sign from another column."""
        for place, amount in enumerate(list(self._fields)):
            if not (sign := amount.rule.sign):
                continue
            column, rule = self._consulted_field(sign.column), amount.rule
            self._fields[place] = replace(amount, rule=rule.only(READING))
            yield Signed(
                side=self._side,
                amount=place,
                amount_type=amount.common,
                column=self._add_field(column),
                column_type=column.common,
                sign=sign,
                normalising=rule.only(NORMALISING),
            )

    def _consulted_field(self, name: str) -> Field:
        """Return the field for a column that a rule reads. It holds the values as stored."""
        match = self._roles.consulted[name]
        column = getattr(match, self._side)
        if not column or not common_type(column.type, column.type):
            problem = f"is {column.native} there" if column else "has no such column"
            raise InputError(f"The profile reads {name!r} in the {self._side}, which {problem}.")
        is_variant = column.type.kind == Kind.VARIANT
        return Field(column, Type(Kind.TEXT) if is_variant else own_type(column.type))

    def _add_field(self, field: Field) -> int:
        self._fields.append(field)
        return len(self._fields) - 1

    def _own_field(self, match: ColumnMatch | None) -> Field | None:
        """Return this side's field for a version or marker column, which the other may lack."""
        if not match or not getattr(match, self._side):
            return None
        if any(self._pairing.problems(match)):
            column = getattr(match, self._side)
            match = (
                match
                if None in (match.source, match.target)
                else ColumnMatch(match.name, column, column)
            )
        field = self._pairing.pair(match).field(self._side)
        return (
            replace(field, common=Type(Kind.TEXT)) if field.common.kind == Kind.VARIANT else field
        )

    def _sort_column(self, match: ColumnMatch, order: Order) -> SortColumn:
        field = self._pairing.pair(match, early=True).field(self._side)
        compared = match in self._roles.compared
        return SortColumn(self._add_field(field), order, compared)

    def _window(self) -> Span | None:
        if not (window := self._rules.window) or not self._roles.window:
            return None
        pair = self._pairing.pair(self._roles.window)
        if not (instants := _as_instants(pair)):
            raise InputError(
                f"The window column {pair.name!r} is {pair.source.native} in the source and "
                f"{pair.target.native} in the target. Name a date or a timestamp."
            )
        if instants.common.kind == Kind.DATE and window.end - window.start < timedelta(hours=12):
            raise InputError(
                f"The window column {pair.name!r} is a date, which cannot place a row within a day."
            )
        return Span(instants.field(self._side), window.start, window.end)
