"""Converts the values that an engine returns to canonical cells, under the field's rules."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.arrow_types import capacity_of, logical_type, plain
from recon_assets.canonical.cells import Cells, Convert
from recon_assets.canonical.notations import each_distinct, wkb
from recon_assets.canonical.rules import normalising, reading, transforming
from recon_assets.canonical.types import ANY_KIND, GEOMETRY, PRINTABLE, Kind, Notation, Type
from recon_assets.canonical.values import TEXT_AS, Converter
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.geoarrow import geometry_type
from recon_assets.spec.type_names import Cast

Raw: TypeAlias = pa.Array | Sequence[Any]
"""One column of one batch as the engine returns it: Arrow values or Python objects."""

Read: TypeAlias = Callable[[Raw, Field], Cells]


def read_cells(raw: Raw, field: Field, text_as: frozenset[Kind] = TEXT_AS) -> Cells:
    """Convert one column of one batch to cells of the field's common type."""
    rule, declared = field.rule, field.column.type
    common = field.common if field.is_respelled else field.common.plain
    if rule.cast == Cast.TEXT and declared.engine_prints:
        declared = PRINTABLE
    convert: Convert = partial(values.convert, common=common)
    if rule:
        convert = partial(reading.read, declared=declared, common=common, rule=rule)
    if not isinstance(raw, Sequence):
        cells = convert(_with_srid(raw, declared, common))
    else:
        spelled = rule.cast or rule.binary or rule.true_values or rule.false_values or rule.epoch
        cells = Converter(common, ANY_KIND if spelled else text_as, convert)(raw)
        if rule.cast == Cast.TEXT and cells.escapes is not None:
            cells = Cells(values.show(cells, Type(Kind.TEXT)).cast(common.storage))
    if not rule:
        return cells
    cells = transforming.transform(cells, field.common, rule)
    cells = normalising.normalise(cells, field.common, rule)
    return reading.keep_nans_apart(cells, common, field.side) if rule.nan_equal is False else cells


def _with_srid(array: pa.Array, declared: Type, common: Type) -> pa.Array:
    """Give each geometry the SRID of its column, if the other side has one for each value."""
    if declared.notation != Notation.GEOMETRY or common.spelling != GEOMETRY.spelling:
        return array
    srid = int(declared.detail) if declared.detail.isdigit() else 0
    return each_distinct(plain(array), partial(wkb.with_srid, srid=srid)) if srid else array


def arrow_column(field: pa.Field) -> Column:
    native = str(field.type).replace("large_", "")
    if geometry := geometry_type(field):
        return Column(field.name, geometry, native)
    return Column(field.name, logical_type(field.type), native, capacity_of(field.type))
