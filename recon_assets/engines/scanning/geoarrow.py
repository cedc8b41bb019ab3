"""Finds the geometry columns that GeoArrow and GeoParquet declare, and their coordinate systems."""

import json
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa

from recon_assets.canonical.arrow_types import is_binary
from recon_assets.canonical.types import GEOMETRY, NO_SRID, Type

_NAME, _DETAILS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_WKB = b"geoarrow.wkb"
_LONGITUDE_LATITUDE = "OGC:CRS84"  # GeoParquet's default
_WGS_84 = "4326"  # the same system, as WKB has longitude first whatever its system says


def geometry_type(field: pa.Field) -> Type | None:
    """Return the type of a field that holds WKB, or None for any other."""
    arrow, metadata = field.type, field.metadata or {}
    if isinstance(arrow, pa.ExtensionType):  # a library has registered it
        serialized = arrow.__arrow_ext_serialize__()
        metadata = {_NAME: arrow.extension_name.encode(), _DETAILS: serialized}
        arrow = arrow.storage_type
    if metadata.get(_NAME) != _WKB or not is_binary(arrow):
        return None
    return replace(GEOMETRY, detail=_srid(_object(metadata.get(_DETAILS)).get("crs")))


def marked(schema: pa.Schema) -> pa.Schema:
    """Mark as GeoArrow's the WKB columns that a GeoParquet file lists in its own metadata."""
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
    """Return a coordinate system's EPSG code, or else a text that tells it from others."""
    if isinstance(crs, dict) and isinstance(known := crs.get("id"), dict):
        crs = f"{known.get('authority')}:{known.get('code')}"
    if crs == _LONGITUDE_LATITUDE:
        return _WGS_84
    code = re.fullmatch(r"(?:EPSG:|srid:)?([0-9]{1,9})", str(crs or NO_SRID))
    return str(int(code[1])) if code else json.dumps(crs, sort_keys=True)
