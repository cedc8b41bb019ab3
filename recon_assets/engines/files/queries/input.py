"""Prepares a query's input: reads the files with Recon's own readers, and spools their rows.

Each column gets one type that DuckDB can read with no loss.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from tempfile import TemporaryFile, gettempdir
from typing import Any, Protocol, cast
from uuid import UUID

import pyarrow as pa
import sqlglot
from sqlglot import exp

from recon_assets.canonical import values
from recon_assets.canonical.arrow_types import is_binary, is_list, is_text, whole
from recon_assets.canonical.documents import Element, Members, ObjectId
from recon_assets.canonical.types import UNDECLARED_TEXT, Kind, Type
from recon_assets.engines.documents.table import PARSED_SIZE, DocumentTable
from recon_assets.engines.files.csv.grid import GridTable
from recon_assets.engines.protocol import Column, Field, Table
from recon_assets.engines.scanning.reader import Scannable
from recon_assets.spec import limits
from recon_assets.support import pulse
from recon_assets.support.errors import InconclusiveError, InputError

_DATES = exp.DataType.TEMPORAL_TYPES - {exp.DType.TIME, exp.DType.TIMETZ, exp.DType.TIME_NS}


_SURVEY_BYTES = 1 << 19
_MOST_DIGITS, _INTEGER_DIGITS, _DOUBLE_DIGITS = 38, 18, 15
_OF_ONE_CLASS = {
    **dict.fromkeys((str, Element, ObjectId), pa.large_string()),
    bool: pa.bool_(),
    bytes: pa.large_binary(),
    UUID: pa.uuid(),
    datetime: pa.timestamp("us", "UTC"),
}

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


class ColumnUses:
    """Records whether a query casts each column to a number or a date, or uses it as text."""

    def __init__(self, query: str) -> None:
        self._kinds: dict[str, set[Kind]] = defaultdict(set)
        self._stars: list[set[str]] = []  # for each `*`, the columns that it leaves out
        with suppress(sqlglot.errors.SqlglotError, RecursionError):  # DuckDB will report it
            self._find(sqlglot.parse_one(query, "duckdb"))

    def names(self, column: str) -> bool:
        return column.lower() in self._kinds

    def kinds(self, column: str) -> set[Kind]:
        is_starred = any(column.lower() not in left_out for left_out in self._stars)
        named = self._kinds.get(column.lower(), set())
        if {Kind.DECIMAL, Kind.TIMESTAMP} <= named:
            return {Kind.TEXT}
        return named | {Kind.TEXT} if is_starred or not named else named

    def _find(self, query: exp.Expr) -> None:
        for star in query.find_all(exp.Star, exp.Columns):
            if not isinstance(star.parent, exp.Count):
                others = (node for node in star.iter_expressions() if node.arg_key != "rename")
                self._stars.append({node.alias_or_name.lower() for node in others})
        for column in query.find_all(exp.Column):
            if not isinstance(column.parent, exp.Star):
                self._kinds[column.name.lower()].add(_kind(column.parent))


def _kind(around: exp.Expr | None) -> Kind:
    if isinstance(around, exp.Cast) and around.to.is_type(*exp.DataType.NUMERIC_TYPES):
        return Kind.DECIMAL
    is_a_date = isinstance(around, exp.Cast) and around.to.is_type(*_DATES)
    return Kind.TIMESTAMP if is_a_date else Kind.TEXT


class Spool:
    """Batches on disk that can be read any number of times. Each has its own schema.

    The file has no name, so a crash leaves nothing behind.
    """

    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="recon-")  # noqa: SIM115
        self._sizes: list[int] = []
        self.rows = self.row_bytes = 0  # `row_bytes` is the highest mean of any batch

    def add(self, batch: pa.RecordBatch) -> None:
        start = self._file.tell()
        try:
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self._file.flush()
        except OSError as error:
            raise InconclusiveError(
                "spill_failed",
                f"A query's rows could not be spilled to {gettempdir()}: {error.strerror}. Free "
                "some space there, or point TMPDIR at a larger disk.",
            ) from None
        self._sizes.append(self._file.tell() - start)
        self.rows += len(batch)
        self.row_bytes = max(self.row_bytes, batch.nbytes // max(1, len(batch)))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        start = 0
        for size in self._sizes:
            yield from pa.ipc.open_stream(os.pread(self._file.fileno(), size, start))
            start += size

    def close(self) -> None:
        with suppress(OSError):  # closing repeats a flush that has already failed in `add`
            self._file.close()


class InputRows(Protocol):
    """Every row of a table, which can be read more than once."""

    @property
    def columns(self) -> Sequence[Column]: ...

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        """Yield each batch's columns by name, with None for one that has no type in SQL."""


def rows_of(table: Table, uses: ColumnUses) -> InputRows:
    if isinstance(table, DocumentTable):
        return _DocumentRows(table)
    return _GridRows(table, uses) if isinstance(table, GridTable) else _TypedRows(table)


class _TypedRows:
    """Columns that declare their types, as Parquet's do."""

    def __init__(self, table: Table) -> None:
        self._table, self.columns = cast(Scannable, table), table.columns

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        fields = [Field(column, column.type) for column in self.columns]
        for arrays in self._table.batches(fields, batch_bytes):
            yield {c.name: whole(array) for c, array in zip(self.columns, arrays, strict=True)}


class _GridRows:
    """The cells of CSV files or sheets, as text.

    DuckDB would cast `1.234` wrongly in a file with decimal commas. So each column that the query
    casts is first rewritten to the plain format, as it would be for a comparison.
    """

    def __init__(self, table: GridTable, uses: ColumnUses) -> None:
        self._table, self.columns = table, table.columns
        self._fields = [
            Field(column, Type(kind))
            for column in table.columns
            for kind in sorted(uses.kinds(column.name))
        ]

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        for arrays in self._table.batches(self._fields, batch_bytes):
            columns: dict[str, pa.Array] = {}
            for field, texts in zip(self._fields, arrays, strict=True):
                name = field.column.name
                if name in columns and not columns[name].fill_null("").equals(texts.fill_null("")):
                    raise InputError(
                        f"The query casts column {name!r} of {self._table.label} and also takes it "
                        "as text, and its cells are in a locale's format. Cast it wherever the "
                        "query uses it, and name the columns in place of any `*`."
                    )
                if name not in columns or field.common.kind == Kind.TEXT:
                    columns[name] = texts
            yield columns


class _Shape:
    """The classes and sizes of the values seen in one field, which decide its SQL type."""

    def __init__(self) -> None:
        self.classes: set[type] = set()
        self.whole_digits: float = 1
        self.scale = 0
        self.is_json = True

    def add(self, value: Any) -> None:
        self.classes.add(type(value))
        self.is_json = self.is_json and _is_json(value)
        if type(value) in (int, Decimal):
            exponent = (number := Decimal(value)).as_tuple().exponent
            if isinstance(exponent, int):
                self.whole_digits = max(self.whole_digits, number.adjusted() + 1)
                self.scale = max(self.scale, -exponent)
            else:  # NaN or an infinity
                self.whole_digits = math.inf

    def arrow(self) -> pa.DataType | None:
        classes = self.classes or {str}
        if len(classes) == 1 and (own := _OF_ONE_CLASS.get(*classes)):
            return own
        if classes == {int} and self.whole_digits <= _INTEGER_DIGITS:
            return pa.int64()
        if classes <= {int, Decimal} and self.whole_digits + self.scale <= _MOST_DIGITS:
            return pa.decimal128(_MOST_DIGITS, self.scale)
        if classes <= {int, float} and self.whole_digits <= _DOUBLE_DIGITS:
            return pa.float64()
        return pa.json_(pa.large_string()) if self.is_json else None


class _DocumentRows:
    """The top-level fields of documents, as columns. A field that a document lacks is NULL."""

    def __init__(self, table: DocumentTable) -> None:
        shapes: dict[str, _Shape] = defaultdict(_Shape)
        for documents in table.documents(_SURVEY_BYTES):
            pulse.beat()
            for document in documents:
                for name, value in document.items():
                    shape = shapes[name]
                    if value is not None:
                        shape.add(value)
            limits.check_columns(len(shapes), table.label)
        self._table = table
        self._types = {name: shape.arrow() for name, shape in shapes.items()}
        self.columns = [
            Column(name, UNDECLARED_TEXT, "partition folder")
            if shape.classes == {Element}
            else table.assume(name)
            for name, shape in shapes.items()
        ]

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        most_rows = 1 + batch_bytes // (8 * len(self._types))  # an absent field takes room too
        for documents in self._table.documents(1 + batch_bytes // PARSED_SIZE):
            for start in range(0, len(documents), most_rows):
                some = documents[start : start + most_rows]
                yield {
                    name: _array([document.get(name) for document in some], arrow)
                    for name, arrow in self._types.items()
                }


def _array(found: list[Any], arrow: pa.DataType | None) -> pa.Array | None:
    if arrow is None:
        return None
    try:
        if isinstance(arrow, pa.JsonType):
            found = [None if one is None else values.literal(one).decode() for one in found]
        return pa.array([one.hex() if type(one) is ObjectId else one for one in found], arrow)
    except UnicodeError:  # half of a surrogate pair
        return None


def _is_json(value: Any, depth: int = 0) -> bool:
    if depth > limits.NESTING:
        return False
    if type(value) is list:
        return all(_is_json(item, depth + 1) for item in value)
    if type(value) in (dict, Members):
        members = value.items() if type(value) is dict else value
        return all(_is_json(member, depth + 1) for _, member in members)
    return value is None or type(value) in (str, Element, bool, int, float, Decimal)


class QueryInput:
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
    """Return a type that DuckDB reads and that may hold both types' values, or None."""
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
    """Replace the types that DuckDB would truncate or refuse. Casts check each value later."""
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
