"""Trino's dialect."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import trino

from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.trino.forms import form_of
from recon_assets.engines.sql.trino.options import connection_arguments
from recon_assets.engines.sql.trino.settings import check_session
from recon_assets.engines.sql.warehouse.dialect import Warehouse, literal
from recon_assets.engines.sql.warehouse.forms import Attribute, Form
from recon_assets.spec.request import Endpoint

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 16, 16_384, 4_000_000
_ARRAY_ITEMS = 250  # the most that one array can be made of


class Trino(Warehouse):
    """The SQL dialect for Trino."""

    lost = (trino.exceptions.TrinoConnectionError,)

    def connect(self, endpoint: Endpoint) -> None:
        given = connection_arguments(endpoint.location) | {"timezone": "UTC"}
        self.schema, self._cursor = given["schema"], None
        self._connection = trino.dbapi.connect(**given)
        check_session(lambda sql: self._connection.cursor().execute(sql).fetchall(), self.name)

    def disconnect(self) -> None:
        self._connection.close()

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        self._cursor = cursor = self._connection.cursor(legacy_primitive_types=True)
        cursor.execute(sql)
        types, size = [column.type_code for column in cursor.description], _FIRST_ROWS
        while rows := cursor.fetchmany(size):
            arrays = list(map(_array, zip(*rows, strict=True), types))
            yield (batch := pa.record_batch(arrays, names=list(map(str, range(len(arrays))))))
            size = max(1, min(size * _BATCH_BYTES // (batch.nbytes + 1), 8 * size, _MOST_ROWS))

    def cancel(self) -> None:
        if self._cursor:
            self._cursor.cancel()

    def reason(self, error: Exception) -> str:
        return str(getattr(error, "message", error))

    def schemas(self) -> list[str]:
        return [name for (name,) in self.rows("SHOW SCHEMAS") if name != "information_schema"]

    def objects(self, schema: str) -> dict[str, str]:
        kind = "CASE table_type WHEN 'BASE TABLE' THEN 'table' ELSE lower(table_type) END"
        own = f"information_schema.tables WHERE table_schema = {literal(schema)}"
        return dict(self.rows(f"SELECT table_name, {kind} FROM {own}"))

    def table(self, schema: str, name: str) -> Relation[Attribute]:
        def version() -> tuple[str, str] | None:
            references = f"{self.quote(schema)}.{self.quote(f'{name}$refs')}"
            found = self.rows(f"SELECT snapshot_id FROM {references} WHERE name = 'main'")
            return next(((f"FOR VERSION AS OF {n}", f"snapshot {n}") for (n,) in found), None)

        return self.pinned(f"{self.quote(schema)}.{self.quote(name)}", version)

    def native_columns(self, relation: str) -> list[tuple[str, str]]:
        def described() -> list[tuple[str, str]]:
            cursor = self._connection.cursor().execute(f"SELECT * FROM {relation} LIMIT 0")
            cursor.fetchall()
            return [(column.name, column.type_code) for column in cursor.description]

        return list(self.call(described))

    def form(self, native: str) -> Form:
        return form_of(native)

    def word(self, x: str) -> str:
        return f"to_hex(to_big_endian_64({x}))"

    def length(self, x: str) -> str:
        return f"to_hex(to_big_endian_32(CAST({x} AS integer)))"

    def body(self, x: str) -> str:
        return f"coalesce(to_hex({x}), '')"

    def long_value(self, x: str) -> str:
        return f"to_utf8(lower(to_hex(sha256({x}))))"

    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        """Gather each range in a map. Trino 434's `array_agg` can lose 1,024 rows in silence."""
        every = f"map_agg(ROW({', '.join(keys)}), ROW({', '.join(cells)})) AS every"
        grouped = f"SELECT {', '.join(totals)}, {every} FROM {rows} GROUP BY recon_range"
        ordered = "transform(array_sort(map_keys(every)), key -> every[key]) AS ordered"
        lanes = (
            f"array_join(transform(ordered, cells -> cells[{n}]), '') AS {cell}_lane"
            for n, cell in enumerate(cells, 1)
        )
        return (
            f"SELECT *, cardinality(ordered) AS distinct_keys, {', '.join(lanes)}\n"
            f"FROM (SELECT *, {ordered} FROM ({grouped}))"
        )

    def digest(self, lane: str) -> str:
        return f"to_hex(sha256(from_hex({lane})))"

    def numbers(self, count: int) -> str:
        return f"SELECT m FROM UNNEST(sequence(0, {count - 1})) AS numbers (m)"

    def range_number(self, key: Sequence[str], bounds: Sequence[Sequence[str]]) -> str:
        """Search an array, since Trino cannot compile an expression for each of many bounds."""
        items = [f"ROW({', '.join(bound)})" if len(key) > 1 else bound[0] for bound in bounds]
        parts = (
            items[start : start + _ARRAY_ITEMS] for start in range(0, len(items), _ARRAY_ITEMS)
        )
        arrays = [f"ARRAY[{', '.join(part)}]" for part in parts]
        listed = f"concat({', '.join(arrays)})" if len(arrays) > 1 else arrays[0]
        if all(item.lstrip("-").isdigit() and abs(int(item)) < 2**53 for item in items):
            return f"width_bucket(CAST({key[0]} AS double), CAST({listed} AS array(double)))"
        own = f"ROW({', '.join(key)})" if len(key) > 1 else key[0]
        steps = ", ".join(str(2**n) for n in reversed(range(len(bounds).bit_length())))
        further = f"element_at({listed}, recon_at + recon_step) <= {own}"
        step = f"(recon_at, recon_step) -> recon_at + IF({further}, recon_step, 0)"
        return f"reduce(ARRAY[{steps}], 0, {step}, recon_at -> recon_at)"


def _array(values: Sequence[Any], native: str) -> pa.Array:
    """Convert a column as JSON has it, where NaN is text and bytes are in base64."""
    if native == "double":
        return pa.array([None if v is None else float(v) for v in values], pa.float64())
    if native == "varbinary":
        return pa.array(
            [None if v is None else base64.b64decode(v) for v in values], pa.large_binary()
        )
    return pa.array(values)
