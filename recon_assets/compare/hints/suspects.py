"""Suspects: the causes that could explain a column's breaks, each with the rule that accepts it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from recon_assets.canonical import decimals, identities, times, values
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.types import ARITHMETIC, INSTANTS, NESTED, Kind
from recon_assets.compare.plan.model import SIDES, Pair, SideName
from recon_assets.spec.value_rule import NANOSECONDS, TRANSFORMING, Epoch, Rounding, ValueRule
from recon_assets.support.diagnostics import counted

LONGEST_QUOTE = 40  # characters of a value that a hint repeats

_QUARTER_HOUR = 900 * times.SECOND
_ROUNDINGS: dict[Rounding, str] = {"half_up": "rounded", "half_even": "rounded", "down": "cut"}
_DEBEZIUM = "__debezium_unavailable_value"
_STAND_IN = re.compile(
    r"\\N|[(<]?(null|none|nil|n/?a|nan|nat)[)>]?|#N/A|-| +"
    r"|(0000-00-00|0001-01-01|1753-01-01|1899-12-30|1900-01-01|1970-01-01|9999-12-31)([T ][0:.]+)?",
    flags=re.IGNORECASE,
)
_EPOCHS: dict[Epoch, tuple[str, str]] = {
    "spreadsheet": ("serial_date", "Being a spreadsheet's serial date"),
    "spreadsheet_1904": ("serial_date", "Being a spreadsheet's serial date from 1904"),
    "d": ("epoch", "Being a count of days since 1970"),
    "s": ("epoch", "Being a count of seconds since 1970"),
    "ms": ("epoch", "Being a count of milliseconds since 1970"),
    "us": ("epoch", "Being a count of microseconds since 1970"),
    "ns": ("epoch", "Being a count of nanoseconds since 1970"),
}
_UNIT = re.compile(r"[^-+\u2212\d.,()\s][^-+\u2212\d()\s]{0,7}")
_MOST_UNITS, _MOST_CODES = 5, 30


@dataclass(frozen=True)
class Suspect:
    """A possible cause of a column's breaks, and the rule that would accept them."""

    cause: str
    label: str
    rule: ValueRule
    one_sided: bool = False  # for lost precision: the rule may change only one side's value
    remark: str = ""


def plain_texts(cells: Cells, pair: Pair) -> list[str | None]:
    """Return each value as a profile would write it."""
    literals = values.literals(cells, pair.common).fill_null(b"null").to_pylist()
    texts = (identities.texts(literal)[0] for literal in literals)
    is_time = pair.common.kind in INSTANTS
    return [text.removesuffix("T00:00:00") if text and is_time else text for text in texts]


def is_quotable(text: str) -> bool:
    return text.isprintable() and len(text) <= LONGEST_QUOTE


def placeholders(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    """Yield the suspects for well-known placeholders. One such value is enough evidence."""
    yield Suspect(
        "unavailable_value",
        "Debezium's placeholder for a large value that an update left unchanged",
        ValueRule(unavailable_values=(*(pair.rule.unavailable_values or ()), _DEBEZIUM)),
        remark="The copy lacks those values, and the setting leaves them unchecked.",
    )
    sides = plain_texts(source, pair), plain_texts(target, pair)
    lone = [(a or b, "" in (a, b)) for a, b in zip(*sides, strict=True) if not (a and b)]
    found = [(text, is_empty) for text, is_empty in lone if text and _STAND_IN.fullmatch(text)]
    if stand_ins := sorted({text for text, _ in found if is_quotable(text)}):
        rule = ValueRule(
            null_values=(*(pair.rule.null_values or ()), *stand_ins),
            empty_is_null=any(is_empty for _, is_empty in found) or None,
        )
        shown = ", ".join(text.strip() or "spaces" for text in stand_ins)
        yield Suspect("null_stand_in", f"A stand-in for NULL ({shown})", rule)


def suspects(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    """Yield the suspects for the column's type, the narrowest first."""
    kind = pair.common.kind
    yield Suspect("null_or_empty", "NULL against an empty value", ValueRule(empty_is_null=True))
    if kind == Kind.TEXT:
        yield from _text_suspects(pair, source, target)
    if kind in (Kind.TIMESTAMP, Kind.TIME):
        yield from _time_suspects(pair, source, target)
    if kind in ARITHMETIC:
        yield from _number_suspects(pair, source, target)
        yield from _unit_suspects(pair, source, target)
        yield from _factor_suspects(pair, source, target)
    if kind in NESTED:
        yield Suspect("order", "The order of list elements", ValueRule(unordered=True))
    if kind in INSTANTS and not pair.rule.epoch:
        yield from _epoch_suspects(pair)


def recodings(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    """Yield maps of codes: one that is one-to-one, and then those that merge codes."""
    kinds = (Kind.TEXT, Kind.INTEGER, Kind.BOOLEAN)
    if pair.common.kind not in kinds or pair.common.notation or pair.rule.only(TRANSFORMING):
        return
    texts = zip(plain_texts(source, pair), plain_texts(target, pair), strict=True)
    seen = Counter((a, b) for a, b in texts if a and b and is_quotable(a) and is_quotable(b))
    likeliest_last = [both for both, _ in reversed(seen.most_common())]
    of_source, of_target = dict(likeliest_last), {b: a for a, b in likeliest_last}
    one_to_one = {b: a for b, a in of_target.items() if of_source[a] == b}
    for side, codes in (("target", one_to_one), ("source", of_source), ("target", of_target)):
        # Values must repeat, or any two columns would map. Any column also maps to a constant.
        repeats = 0 < len(codes) <= min(_MOST_CODES, (seen.total() + 1) // 2) and seen.total() > 2
        if repeats and (codes is one_to_one or len(set(codes.values())) > 1):
            rule = {f"{side}_codes": dict(sorted(codes.items()))}
            yield Suspect("recoding", "A consistent recoding", ValueRule(**rule))  # type: ignore[arg-type]


def _unit_suspects(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    misfits = [_misfits_with_digits(side, pair) for side in (source, target)]
    texts = [text for side in misfits for text in side]
    source_units, target_units = (
        Counter(unit for text in side for unit in _UNIT.findall(text) if is_quotable(unit))
        for side in misfits
    )
    seen = source_units + target_units
    if source_units and target_units and len(seen) > 1:
        return  # the setting would accept `5 kg` for `5 g`, or `Room 1` for `Flat 1`
    units = sorted(unit for unit, _ in seen.most_common(_MOST_UNITS) if unit not in "'\u2019")
    signs = ValueRule(
        bracketed_negatives=any("(" in text for text in texts) or None,
        trailing_minus=any(re.search(r"\d\D*-\D*$", text) for text in texts) or None,
    )
    if units:
        rule = ValueRule(units=(*(pair.rule.units or ()), *units)) | signs
        remark = "The setting does not compare the units." if len(rule.units or ()) > 1 else ""
        yield Suspect("unit", f"A currency sign or unit ({', '.join(units)})", rule, remark=remark)
    elif signs:
        where = "in brackets" if signs.bracketed_negatives else "with the minus last"
        yield Suspect("negative_format", f"Writing negative numbers {where}", signs)


def _misfits_with_digits(cells: Cells, pair: Pair) -> list[str]:
    """Return the texts that contain a digit but are not numbers."""
    texts = filter(None, plain_texts(cells.filter(cells.is_escape()), pair))
    return [text for text in texts if re.search(r"\d", text) and decimals.parse(text) is None]


def _factor_suspects(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    numbers = set(zip(*(decimals.of(side, pair.common) for side in (source, target)), strict=True))
    ratios = Counter(
        Fraction(a) / Fraction(b) for a, b in numbers if a and b and a.is_finite() and b.is_finite()
    )
    for ratio, distinct_pairs in ratios.most_common(1):
        for side, factor in (("target", ratio), ("source", 1 / ratio)):
            is_short = max(abs(factor.numerator), factor.denominator) <= 10**18
            is_decimal = 10**18 % factor.denominator == 0
            if distinct_pairs > 1 and is_short and is_decimal and not pair.rule.only(TRANSFORMING):
                digits = Decimal(int(factor * 10**18)).scaleb(-18, decimals.UNROUNDED)
                number = Decimal(f"{digits.normalize(decimals.UNROUNDED):f}")
                rule = ValueRule(**{f"{side}_factor": number})  # type: ignore[arg-type]
                yield Suspect("factor", f"Multiplying the {side} by a factor of {number:f}", rule)


def _epoch_suspects(pair: Pair) -> Iterator[Suspect]:
    for epoch, (cause, label) in _EPOCHS.items():
        yield Suspect(cause, label, ValueRule(epoch=epoch))
        if cause == "serial_date" and pair.common.kind == Kind.TIMESTAMP:
            for unit in ("1ms", "1s"):  # a fraction of a day is seldom exact
                rounded = ValueRule(epoch=epoch, time_unit=unit, time_rounding="nearest")
                yield Suspect(cause, label, rounded)


def _text_suspects(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    yield Suspect("trailing_space", "Trailing space", ValueRule(trim="right"))
    yield Suspect("surrounding_space", "Leading or trailing space", ValueRule(trim="both"))
    yield Suspect("case", "Letter case", ValueRule(case_fold=True))
    yield Suspect("unicode_form", "The Unicode form", ValueRule(unicode="NFC"))
    yield Suspect("unicode_form", "Unicode compatibility forms", ValueRule(unicode="NFKC"))
    yield Suspect(
        "mojibake", "UTF-8 that was read as Windows-1252", ValueRule(repair_mojibake=True)
    )
    source_texts, target_texts = (
        values.show(side, pair.common).to_pylist() for side in (source, target)
    )
    shorter = Counter(
        min(len(a), len(b)) for a, b in zip(source_texts, target_texts, strict=True) if a and b
    )
    for length, _ in () if pair.common.notation else shorter.most_common(1):
        label = f"Truncation to {counted(length, 'character')}"
        yield Suspect("truncation", label, ValueRule(max_length=length), one_sided=True)


def _number_suspects(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    def places(cells: Cells) -> int:
        exponents = (
            n.as_tuple().exponent for n in decimals.of(cells, pair.common) if n is not None
        )
        return max((-e for e in exponents if isinstance(e, int)), default=0)

    scale = min(places(source), places(target), 1000)
    for mode, done in _ROUNDINGS.items():
        label = f"Being {done} to {counted(scale, 'decimal place')}"
        yield Suspect("rounding", label, ValueRule(scale=scale, rounding=mode), one_sided=True)


def _time_suspects(pair: Pair, source: Cells, target: Cells) -> Iterator[Suspect]:
    for unit, name in (
        ("us", "microseconds"),
        ("ms", "milliseconds"),
        ("s", "seconds"),
        ("d", "days"),
    ):
        cut = ValueRule(time_unit=f"1{unit}")
        yield Suspect("lost_fractions", f"Being cut to whole {name}", cut, one_sided=True)
        if unit != "d":
            rounded = replace(cut, time_rounding="nearest")
            yield Suspect("lost_fractions", f"Being rounded to {name}", rounded, one_sided=True)
    source_times, target_times = (times.moments(side, pair.common) for side in (source, target))
    offsets = Counter(
        b - a
        for a, b in zip(source_times, target_times, strict=True)
        if a is not None and b is not None
    )
    for offset, rows in offsets.most_common(1):
        if (
            rows > 1
            and 2 * rows >= len(source_times)
            and (suspect := _offset_suspect(pair, offset, rows))
        ):
            yield suspect


def _offset_suspect(pair: Pair, offset: int, rows: int) -> Suspect | None:
    size = times.clock_text(abs(offset))
    label = f"The target being {size} {'ahead' if offset > 0 else 'behind'}"
    like_a_zone = offset % _QUARTER_HOUR == 0 and abs(offset) <= 14 * NANOSECONDS["h"]
    sides = _sides_with_no_zone(pair) if pair.common.kind == Kind.TIMESTAMP else []
    if like_a_zone and sides:
        sign = "+" if (offset > 0) == (sides[0] == "target") else "-"
        rule = ValueRule(**{f"{sides[0]}_timezone": sign + size[:5]})  # type: ignore[arg-type]
        is_declared = getattr(pair, sides[0]).type.kind in INSTANTS
        remark = "" if is_declared else "The setting applies to the times that name no zone."
        return Suspect("time_offset", label, rule, remark=remark)
    seconds, fraction = divmod(abs(offset), times.SECOND)
    if (rows < 2 and not like_a_zone) or seconds >= 10**9:
        return None
    limit = f"{seconds}.{fraction:09}".rstrip("0").rstrip(".")
    return Suspect("time_offset", label, ValueRule(time_tol=f"{limit}s"))


def _sides_with_no_zone(pair: Pair) -> list[SideName]:
    """Return the sides with no known zone. A text side comes last: its values may name a zone."""
    open_sides = (
        side
        for side in reversed(SIDES)
        if not (getattr(pair, side).type.zoned or pair.field(side).rule.timezone)
    )
    return sorted(open_sides, key=lambda side: getattr(pair, side).type.kind not in INSTANTS)
