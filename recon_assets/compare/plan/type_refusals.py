"""Says why two columns have no common type, and what the user can do about it."""

import json

from recon_assets.canonical.types import (
    ARITHMETIC,
    INSTANTS,
    Kind,
    Notation,
    Type,
    after_cast,
    common_type,
)
from recon_assets.engines.protocol import Column
from recon_assets.spec import names
from recon_assets.spec.value_rule import Cast
from recon_assets.support.diagnostics import Diagnostic

# The kinds that may be printed as another type is. A cast of any others to text breaks every row.
_LIKE_TEXT = {Kind.TEXT, Kind.VARIANT, Kind.JSON, Kind.UNSUPPORTED}


def type_refusal(
    name: str, columns: tuple[Column, Column], read_as: tuple[Type, Type]
) -> Diagnostic:
    """Return the refusal for the source's and the target's column, given the types after casts."""
    source, target = columns
    advice = _advice(name, source.type, target.type)
    for column, type_ in zip(columns, read_as, strict=True):
        if type_.kind == Kind.UNSUPPORTED:
            other = target if column is source else source
            reach = f" against {other.native} on the other side" if type_.notation else ""
            return Diagnostic(
                "unsupported_type",
                f"Column {name!r} is of type {column.native}, which has no equality rule{reach}. "
                f"{advice}",
            )
    systems = all(type_.notation == Notation.GEOMETRY for type_ in read_as)
    return Diagnostic(
        "incompatible_types",
        f"Column {name!r} is {source.native} in the source and {target.native} in the target"
        f"{', and their coordinate systems differ' if systems else ''}. {advice}",
    )


def working_cast(a: Type, b: Type) -> Cast | None:
    """Return the cast that best gives two types a common one, or None if no cast does."""
    wanted = []
    if a.notation == b.notation == Notation.GEOMETRY:
        wanted.append(Cast.WKB)
    for text, typed in ((a, b), (b, a)):
        if text.kind == Kind.TEXT and not text.notation:
            kind = Kind.DECIMAL if typed.kind == Kind.FLOAT else typed.kind
            wanted += (cast for cast in Cast if cast.value == kind.value)
    facing_a_notation = [other for one, other in ((a, b), (b, a)) if one.notation]
    if {a.kind, b.kind} & _LIKE_TEXT and all(one.kind in _LIKE_TEXT for one in facing_a_notation):
        wanted.append(Cast.TEXT)
    working = (c for c in wanted if common_type(after_cast(a, c), after_cast(b, c)))
    return next(working, None)


def _advice(name: str, a: Type, b: Type) -> str:
    exclude = f"--exclude {names.as_argument(name)}"
    if common_type(a, b):
        return (
            f"Remove its cast or reading rule, or leave it out with {exclude} unless it is a key."
        )
    kinds, cast = {a.kind, b.kind}, working_cast(a, b)
    if kinds & INSTANTS and kinds & (ARITHMETIC) and not (a.notation or b.notation):
        column, unit = json.dumps(name, ensure_ascii=False), "d" if Kind.DATE in kinds else "s"
        remedy = (
            "If the numbers count from 1970, give their unit (d, s, ms, us or ns) in a profile, "
            f"as in `columns: {{{column}: {{epoch: {unit}}}}}`"
        )
    elif Kind.BINARY in kinds and (a.may_name_objects or b.may_name_objects):
        remedy = "To compare the bytes of its large objects, select lo_get of it in a query"
    elif cast:
        what = {Cast.TEXT: "the text that each prints", Cast.WKB: "coordinates alone"}
        flag = f"--cast {names.as_argument(f'{name}={cast}')}"
        remedy = f"Compare {what.get(cast, f'it as {cast}')} with {flag}"
        if Kind.TEXT in kinds and kinds & {Kind.INTEGER, Kind.BOOLEAN}:
            remedy += ", or map codes with `source_codes` or `target_codes` in a profile"
    else:
        remedy = "Convert it to another type in a query or a view"
    return f"{remedy}, or leave it out with {exclude} unless it is a key."
