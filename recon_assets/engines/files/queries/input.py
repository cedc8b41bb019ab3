"""Spools a query's input, and gives each column a type that DuckDB takes with no loss."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from recon_assets.canonical.arrow_types import is_binary, is_list, is_text
from recon_assets.canonical.types import Kind
from recon_assets.engines.files.queries.rows import InputRows
from recon_assets.engines.files.queries.spool import Spool
from recon_assets.engines.protocol import Column
from recon_assets.support import pulse
from recon_assets.support.errors import InputError

BATCH_BYTES = 4_000_000
# For a column with no values. Any other kind is given as text.
_OF_KIND = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.INTEGER: pa.int64(),
    Kind.DECIMAL: pa.decimal128(38, 9),
    Kind.FLOAT: pa.float64(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIME: pa.time64("us"),
    Kind.BINARY: pa.large_binary(),
    Kind.UUID: pa.uuid(),
    Kind.JSON: pa.json_(),
}


class Input:
    """A table's rows as an Arrow stream that can be read again, with one type for each column."""

    def __init__(self, rows: InputRows, label: str, spool: Spool) -> None:
        _check_spellings(rows.columns, label)
        self.label, self._spool = label, spool
        self.unfit: set[str] = set()  # the columns that no type holds, which are given as NULL
        types = {column.name: pa.null() for column in rows.columns}
        for columns in rows.batches(BATCH_BYTES):
            pulse.beat()
            for name, array in columns.items():
                if array is None or (wider := _wider(types[name], array.type)) is None:
                    self.unfit.add(name)
                else:
                    types[name] = wider
            length = max((len(one) for one in columns.values() if one is not None), default=0)
            arrays = [pa.nulls(length) if one is None else one for one in columns.values()]
            spool.add(pa.record_batch(arrays, list(columns)))
        for batch in spool:
            pulse.beat()
            self.unfit |= {name for name, arrow in types.items() if not _fits(batch[name], arrow)}
        self.row_bytes = spool.row_bytes
        self.schema = pa.schema(
            (c.name, _OF_KIND.get(c.type.kind, pa.large_string()))
            if c.name in self.unfit or types[c.name] == pa.null()
            else (c.name, types[c.name])
            for c in rows.columns
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = map(self._fitted, self._spool)
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__()

    def _fitted(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [
            pa.nulls(len(batch), field.type)
            if field.name in self.unfit or array.type == pa.null()
            else array.cast(field.type)
            for field, array in zip(self.schema, batch.columns, strict=True)
        ]
        return pa.record_batch(arrays, schema=self.schema)


def _check_spellings(columns: Sequence[Column], label: str) -> None:
    for name, times in Counter(column.name.lower() for column in columns).most_common(1):
        if times > 1:
            raise InputError(
                f"{label} spells the column {name!r} in {times} ways, which SQL cannot tell apart. "
                "Rename all but one.",
                quoting=[repr(name)],
            )


def _fits(array: pa.Array, arrow: pa.DataType) -> bool:
    try:
        if array.type != pa.null():
            array.cast(arrow, safe=True)
    except pa.ArrowException:
        return False
    return True


def _wider(a: pa.DataType, seen: pa.DataType) -> pa.DataType | None:
    """Return a type that DuckDB takes and that may hold the values of both, if there is one."""
    b = _for_duckdb(seen)
    if a == b or pa.null() in (a, b):
        return b if a == pa.null() else a
    if _is_instant(a) and _is_instant(b):
        unit = "ns" if "ns" in (getattr(one, "unit", None) for one in (a, b)) else "us"
        return _for_duckdb(pa.timestamp(unit, getattr(a, "tz", None) or getattr(b, "tz", None)))
    try:
        schemas = [pa.schema([("", one)]) for one in (a, b)]
        wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None
    if str(wider).count("decimal") < max(str(one).count("decimal") for one in (a, b)):
        return None  # a float would round the decimal, and a safe cast does not check that
    return (
        pa.decimal128(38, min(38, wider.scale))
        if pa.types.is_decimal(wider)
        else _for_duckdb(wider)
    )


def _is_instant(arrow: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(arrow) or pa.types.is_date(arrow))


def _for_duckdb(arrow: pa.DataType) -> pa.DataType:
    """Replace the types that DuckDB would cut or refuse. A safe cast then checks each value."""
    if pa.types.is_dictionary(arrow):
        return _for_duckdb(arrow.value_type)
    if is_text(arrow) or is_binary(arrow):
        return pa.large_string() if is_text(arrow) else pa.large_binary()
    if pa.types.is_struct(arrow):
        return pa.struct([(field.name, _for_duckdb(field.type)) for field in arrow])
    if pa.types.is_map(arrow):
        return pa.map_(_for_duckdb(arrow.key_type), _for_duckdb(arrow.item_type))
    if is_list(arrow):
        return pa.large_list(_for_duckdb(arrow.value_type))
    if pa.types.is_timestamp(arrow):  # DuckDB has no nanoseconds with a zone
        return pa.timestamp("ns") if arrow.unit == "ns" else pa.timestamp("us", arrow.tz and "UTC")
    if pa.types.is_duration(arrow):
        return pa.duration("us")
    if pa.types.is_decimal(arrow) and (arrow.bit_width != 128 or arrow.scale < 0):
        return pa.decimal128(38, min(38, max(0, arrow.scale)))
    return pa.float32() if pa.types.is_float16(arrow) else arrow
