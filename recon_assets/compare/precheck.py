"""The schema pre-check. It reads no row, and lists every problem at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from recon_assets import names
from recon_assets.canonical.types import INSTANTS, WORDS, Kind, Type, common_type
from recon_assets.compare.plan import Pair, Plan
from recon_assets.diagnostics import Diagnostic
from recon_assets.engines.protocol import Column, Table
from recon_assets.errors import InputError
from recon_assets.spec.request import Mode, Rules

UNSUPPORTED_TYPE = "unsupported_type"
_ORDERED = WORDS | {Kind.TEXT, Kind.BINARY, Kind.VARIANT}


@dataclass(frozen=True)
class Precheck:
    """A plan, or the problems that stand in the way of one."""

    plan: Plan | None
    problems: tuple[Diagnostic, ...] = ()
    notes: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class _Slot:
    """A column as it stands on the two sides. One of them may lack it."""

    name: str
    source: Column | None
    target: Column | None


def precheck(source: Table, target: Table, rules: Rules) -> Precheck:
    """A name that neither side has is a wrong call. What only one side has is drift."""
    slots = _slots(source.columns, target.columns)
    key = _key(slots, source, target, rules)
    version = _find(slots, [rules.version_column or ""], "version column")
    window = _find(slots, [rules.window.column if rules.window else ""], "window column")
    sensitive = _find(slots, rules.sensitive, "sensitive column")
    excluded = _find(slots, rules.exclude, "excluded column")
    if needed := [slot.name for slot in (*key, *version) if slot in excluded]:
        raise InputError(
            f"{needed[0]!r} is the key or the version column, so it cannot be excluded."
        )
    chosen = {*_find(slots, rules.columns, "column"), *version} if rules.columns else set(slots)
    chosen -= {*key, *excluded}
    compared = [*key, *(slot for slot in slots if slot in chosen)]
    if not compared:
        raise InputError("Every column is excluded, so there is nothing to compare.")

    if problems := tuple(_problems(dict.fromkeys([*compared, *window]))):
        return Precheck(None, problems)
    pairs = tuple(_pair(slot, slot in key, slot in sensitive) for slot in compared)
    plan = Plan(
        rules,
        pairs,
        key_count=len(key) or len(pairs),
        version=_version_place(pairs, compared.index(version[0])) if version else None,
        window=_window_pair(window[0]) if window else None,
        left_out=tuple(slot.name for slot in slots if slot not in chosen and slot not in key),
    )
    return Precheck(plan, notes=tuple(_notes(plan)))


def _slots(source: Sequence[Column], target: Sequence[Column]) -> list[_Slot]:
    unpaired = {column.name: column for column in target}
    paired = names.pair([column.name for column in source], list(unpaired))
    slots = [
        _Slot(
            column.name,
            column,
            unpaired.pop(paired[column.name]) if column.name in paired else None,
        )
        for column in source
    ]
    return slots + [_Slot(name, None, column) for name, column in unpaired.items()]


def _find(slots: Sequence[_Slot], wanted: Iterable[str], role: str) -> list[_Slot]:
    """The columns that these names mean, by either side's spelling."""
    known = {slot.name: slot for slot in slots}
    exact = {slot.target.name: slot for slot in slots if slot.target} | known
    found = []
    for name in filter(None, wanted):
        meant = [exact[name]] if name in exact else [known[n] for n in names.matches(name, known)]
        if len(meant) != 1:
            problem = "is ambiguous" if meant else "is on neither side"
            raise InputError(f"The {role} {name!r} {problem}. {names.suggestion(name, known)}")
        found.append(meant[0])
    return list(dict.fromkeys(found))


def _key(slots: Sequence[_Slot], source: Table, target: Table, rules: Rules) -> list[_Slot]:
    if rules.mode == Mode.BAG:
        if rules.key or rules.version_column:
            raise InputError("Mode bag has no key and no version column. Drop them, or the mode.")
        return []
    if key := rules.key or source.primary_key or target.primary_key:
        return _find(slots, key, "key column")
    raise InputError(
        "Neither side has a primary key. Name the columns that identify a row with --key, or "
        "compare whole rows with --mode bag."
    )


def _problems(slots: Iterable[_Slot]) -> Iterator[Diagnostic]:
    for slot in slots:
        source, target = slot.source, slot.target
        if source is None or target is None:
            has, lacks = ("source", "target") if source else ("target", "source")
            yield Diagnostic(
                "unpaired_column",
                f"Column {slot.name!r} is in the {has} and not in the {lacks}. Add it there, or "
                "exclude it.",
            )
        elif unknown := [c.native for c in (source, target) if c.type.kind == Kind.UNSUPPORTED]:
            yield Diagnostic(
                UNSUPPORTED_TYPE,
                f"Column {slot.name!r} is of type {unknown[0]}, which has no equality rule. "
                "Exclude it, or compare a view that casts it.",
            )
        elif common_type(source.type, target.type) is None:
            yield Diagnostic(
                "incompatible_types",
                f"Column {slot.name!r} is {source.native} in the source and {target.native} in the "
                "target. Exclude it, or compare a view that casts one to the other.",
            )


def _pair(slot: _Slot, key: bool = False, sensitive: bool = False) -> Pair:
    assert slot.source and slot.target, "problems were listed first"  # noqa: PT018
    common = common_type(slot.source.type, slot.target.type, key=key)
    assert common, "problems were listed first"
    return Pair(slot.source, slot.target, common, sensitive)


def _version_place(pairs: Sequence[Pair], place: int) -> int:
    if (pair := pairs[place]).common.kind not in _ORDERED:
        raise InputError(
            f"The version column {pair.name!r} is {pair.source.native}, which has no older and "
            "newer. Name a time or a number."
        )
    return place


def _window_pair(slot: _Slot) -> Pair:
    pair = _pair(slot)
    if pair.common.kind in INSTANTS:
        return pair
    if all(Kind.TIMESTAMP in side.type.readable_as for side in (pair.source, pair.target)):
        return Pair(pair.source, pair.target, Type(Kind.TIMESTAMP, 6))
    raise InputError(
        f"The window column {pair.name!r} is {pair.source.native} in the source and "
        f"{pair.target.native} in the target. Name a date or a timestamp."
    )


def _notes(plan: Plan) -> Iterator[Diagnostic]:
    assumed = [
        pair.name for pair in plan.pairs if _meets_a_zone(pair.source.type, pair.target.type)
    ]
    if assumed:
        yield Diagnostic(
            "assumed_utc",
            f"Only one side declares a time zone for {names.listed(assumed)}. A value with no "
            "zone is taken as UTC.",
        )
    if plan.left_out:
        yield Diagnostic("columns_left_out", f"Not compared: {names.listed(plan.left_out)}.")


def _meets_a_zone(source: Type, target: Type) -> bool:
    return (source.element or source).zoned != (target.element or target).zoned
