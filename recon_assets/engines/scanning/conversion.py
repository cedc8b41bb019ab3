"""Converts the values that an engine returns to canonical cells, under the field's rules."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.arrow_types import capacity_of, is_binary, logical_type, plain
from recon_assets.canonical.cells import Cells, Convert
from recon_assets.canonical.notations import each_distinct, wkb
from recon_assets.canonical.rules import normalising, reading, transforming
from recon_assets.canonical.types import (
    ANY_KIND,
    GEOMETRY,
    NO_SRID,
    PRINTABLE,
    Kind,
    Notation,
    Type,
)
from recon_assets.canonical.values import TEXT_AS, Converter
from recon_assets.engines.protocol import Column, Field
from recon_assets.spec.value_rule import Cast

Raw: TypeAlias = pa.Array | Sequence[Any]
"""One column of one batch as the engine returns it: Arrow values or Python objects."""

ReadCells: TypeAlias = Callable[[Raw, Field], Cells]

_NAME, _DETAILS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_WKB = b"geoarrow.wkb"
_LONGITUDE_LATITUDE = "OGC:CRS84"  # GeoParquet's default
_WGS_84 = "4326"  # the same system, since WKB always puts longitude first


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
    """Give each geometry its column's SRID, if the other side stores an SRID in each value."""
    if declared.notation != Notation.GEOMETRY or common.spelling != GEOMETRY.spelling:
        return array
    srid = int(declared.detail) if declared.detail.isdigit() else 0
    return each_distinct(plain(array), partial(wkb.with_srid, srid=srid)) if srid else array


def arrow_column(field: pa.Field) -> Column:
    native = str(field.type).replace("large_", "")
    if geometry := geometry_type(field):
        return Column(field.name, geometry, native)
    return Column(field.name, logical_type(field.type), native, capacity_of(field.type))


def geometry_type(field: pa.Field) -> Type | None:
    """Return the type of a field that GeoArrow declares as WKB, or None for any other field."""
    arrow, metadata = field.type, field.metadata or {}
    if isinstance(arrow, pa.ExtensionType):  # a library has registered it
        serialized = arrow.__arrow_ext_serialize__()
        metadata = {_NAME: arrow.extension_name.encode(), _DETAILS: serialized}
        arrow = arrow.storage_type
    if metadata.get(_NAME) != _WKB or not is_binary(arrow):
        return None
    return replace(GEOMETRY, detail=_srid(_object(metadata.get(_DETAILS)).get("crs")))


def with_geoparquet_columns(schema: pa.Schema) -> pa.Schema:
    """Add GeoArrow's metadata to the WKB columns that a GeoParquet file lists in its own."""
    listed = _object((schema.metadata or {}).get(b"geo")).get("columns")

    def mark(field: pa.Field) -> pa.Field:
        column = listed.get(field.name) if isinstance(listed, dict) else None
        if not isinstance(column, dict) or column.get("encoding") != "WKB":
            return field
        details = json.dumps({"crs": column.get("crs", _LONGITUDE_LATITUDE)})
        return field.with_metadata({_NAME: _WKB, _DETAILS: details})

    return pa.schema(map(mark, schema), schema.metadata)


def _object(serialized: bytes | None) -> dict[str, Any]:
    try:
        parsed = json.loads(serialized or b"{}")
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _srid(crs: Any) -> str:
    """Return a coordinate system's EPSG code, or its definition as text if it has no code."""
    if isinstance(crs, dict) and isinstance(known := crs.get("id"), dict):
        crs = f"{known.get('authority')}:{known.get('code')}"
    if crs == _LONGITUDE_LATITUDE:
        return _WGS_84
    code = re.fullmatch(r"(?:EPSG:|srid:)?([0-9]{1,9})", str(crs or NO_SRID))
    return str(int(code[1])) if code else json.dumps(crs, sort_keys=True)
