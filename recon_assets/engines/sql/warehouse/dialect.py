"""The `Dialect` that each warehouse builds on. It supplies a client, its types and some SQL."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa

from recon_assets.engines.catalog import check_distinct, find_schema, find_table, subquery
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import public, scrub
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.reader import cut
from recon_assets.engines.sql.clauses import quoted, spelled_out
from recon_assets.engines.sql.dialect import ColumnSql, Dialect, Purpose, Relation
from recon_assets.engines.sql.edge_values import edge_values
from recon_assets.engines.sql.select import Select
from recon_assets.engines.sql.specimen import ROW_NUMBER, Specimen
from recon_assets.engines.sql.warehouse import expressions, forms
from recon_assets.engines.sql.warehouse.expressions import Lanes
from recon_assets.engines.sql.warehouse.forms import Attribute, Form
from recon_assets.engines.sql.warehouse.queries import WarehouseQueries
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import (
    ConnectError,
    InputError,
    ReadError,
    ReconError,
    RetryableReadError,
    SnapshotLostError,
)

TAG = "recon"
NO_SNAPSHOT = "none; each statement reads the table as it is then"
_LONGEST_REASON = 400


class Warehouse(Dialect[Attribute, Lanes]):
    """A warehouse's connection and SQL. The defaults are standard SQL, with lanes in hex."""

    always_groups = True
    spread: ClassVar[int] = 2  # characters of a lane for each byte
    lost: ClassVar[tuple[type[Exception], ...]] = ()  # the errors of a connection that has gone
    schema: str | None = None  # that the URL names

    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self.name = endpoint.location, public(endpoint.location)
        self._deadline = Deadline(self.name, endpoint.load_limits.deadline(), self._try_to_cancel)
        try:
            self.call(lambda: self.connect(endpoint))
        except BaseException as error:
            self.close()
            if isinstance(error, ReadError):
                raise ConnectError(self.name, error.reason) from None
            raise

    # The client. Only `cancel` is called from another thread than the one that connected.

    @abstractmethod
    def connect(self, endpoint: Endpoint) -> None: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def run(self, sql: str) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def cancel(self) -> None: ...

    # The catalog.

    @abstractmethod
    def schemas(self) -> Sequence[str]: ...

    @abstractmethod
    def objects(self, schema: str) -> Mapping[str, str]:
        """Return the kind of each object in a schema, such as `table` or `view`."""

    @abstractmethod
    def native_columns(self, relation: str) -> Sequence[tuple[str, str]]: ...

    @abstractmethod
    def form(self, native: str) -> Form: ...

    def table(self, schema: str, name: str) -> Relation[Attribute]:
        """Describe a table, pinned to one version if the engine can."""
        return self.relation(f"{self.quote(schema)}.{self.quote(name)}")

    # The SQL of checksums.

    @abstractmethod
    def word(self, x: str) -> str:
        """Return a 64-bit integer as its part of a lane. `length` does the same for 32 bits."""

    @abstractmethod
    def length(self, x: str) -> str: ...

    @abstractmethod
    def body(self, x: str) -> str:
        """Return bytes as their part of a lane, which for NULL is empty."""

    @abstractmethod
    def long_value(self, x: str) -> str:
        """Return the bytes of the SHA-256 of a value, in lower-case hex."""

    @abstractmethod
    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        """Return a query that groups the rows by `recon_range`.

        It has the `totals`, `distinct_keys`, and `CELL_lane` for each cell, in the keys' order.
        """

    @abstractmethod
    def digest(self, lane: str) -> str:
        """Return the SHA-256 of a lane, in hex."""

    @abstractmethod
    def numbers(self, count: int) -> str:
        """Return a query for the numbers below `count`, as `m`."""

    def range_number(self, key: Sequence[str], bounds: Sequence[Sequence[str]]) -> str | None:
        """Return a quicker form of `Queries.range_number`, if the engine has one for this key."""
        return None

    def cast(self, x: str, standard_type: str) -> str:
        return f"CAST({x} AS {standard_type})"

    def divided(self, x: str, divisor: int) -> str:
        """Divide an integer that leaves no remainder."""
        return f"({x}) / {divisor}"

    def bytes_literal(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    # What the shared SQL layer asks for.

    def close(self) -> None:
        def disconnect() -> None:
            with suppress(Exception):  # it may never have connected
                self.disconnect()

        self._deadline.close(disconnect)

    def server_id(self) -> str | None:
        return None

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        batches = list(self._deadline.each(self._batches(sql)))
        columns = ((column.to_pylist() for column in batch.columns) for batch in batches)
        return [row for batch in columns for row in zip(*batch, strict=True)]

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[pa.Array]]:
        with closing(self._deadline.each(self._batches(sql))) as batches:
            for batch in filter(len, batches):
                yield from (part.columns for part in cut(batch, batch_bytes))

    def call(self, work: Callable[[], Any]) -> Any:
        """Use the client in another way than for a query."""
        return self._deadline.call(self._errors()(work))

    def describe(self, endpoint: Endpoint) -> Relation[Attribute]:
        label = f"{self.name} (query)"
        try:
            if endpoint.query:
                return replace(self.relation(subquery(endpoint.query)), label=label)
            label = self.name
            schema, name = self._find(endpoint)
            label = f"{self.name} {schema}.{name}"
            return replace(self.table(schema, name), label=label)
        except RetryableReadError:
            raise
        except ReadError as refusal:
            raise InputError(f"Cannot read {label}: {refusal.reason}.") from None

    def relation(self, sql: str, snapshot: str = NO_SNAPSHOT) -> Relation[Attribute]:
        columns = self.native_columns(sql)
        check_distinct((name for name, _ in columns), self.name)
        attributes = {name: _attribute(name, native, self.form(native)) for name, native in columns}
        return Relation("", sql, attributes, snapshot)

    def pinned(
        self, table: str, version: Callable[[], tuple[str, str] | None]
    ) -> Relation[Attribute]:
        """Describe a table at the version that it has now, if it has versions.

        `version` gives the clause that selects it and a description. A version whose columns are
        not the current ones is not used.
        """
        current = self.relation(table)
        try:
            found = version()
            fixed = found and self.relation(f"{table} {found[0]}", found[1])
        except RetryableReadError:
            raise
        except ReadError:
            return current
        return fixed if fixed and fixed.attributes == current.attributes else current

    def schema_of(self, endpoint: Endpoint) -> str:
        if not (wanted := endpoint.schema or self.schema):
            raise InputError(f"Name a schema of {self.name}, in its URL or with --schema.")
        return find_schema(wanted, self.schemas(), self.name)

    def column_sql(self, attribute: Attribute, field: Field) -> ColumnSql[Lanes]:
        return expressions.column_sql(
            self, self.quote(attribute.column.name), attribute.form, field
        )

    def queries(self, select: Select[Attribute, Lanes]) -> WarehouseQueries:
        return WarehouseQueries(select, self)

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        return f"({spelled_out(key, operator, bound)})"

    def specimen(self, attribute: Attribute, field: Field) -> Specimen[Attribute]:
        form = (attribute.form.proven_by or attribute.form).compared_as(field.common)
        edges = [*edge_values(form.type, form.room), *form.extremes]
        if form.is_padded:
            edges = [edge for edge in edges if not edge.endswith(" ")]
        own = _attribute("", attribute.base, form)
        return Specimen.of(own, own.column, field, edges)

    def edge_relation(
        self, specimens: Mapping[str, Specimen[Attribute]], rows: int
    ) -> Relation[Attribute]:
        """The rows descend, so that the proof covers the order of the lanes too."""
        columns = ["n"]
        for name, one in specimens.items():
            edges = ((n, e) for n, e in enumerate(one.edges, 1) if e is not None)
            cases = " ".join(f"WHEN {n} THEN {literal(edge)}" for n, edge in edges)
            text = f"(CASE {one.index_sql()} {cases} END)"
            columns.append(f"{one.native.form.parse.format(text)} AS {name}")
        n = self.cast(f"{rows - 1} - m", "BIGINT")
        numbers = f"SELECT {n} AS n FROM ({self.numbers(rows)}) AS ascending"
        sql = f"(SELECT {', '.join(columns)} FROM ({numbers}) AS descending) AS edges"
        named = ", ".join(f"{name} AS {self.quote(name)}" for name in ("n", *specimens))
        number = Attribute(ROW_NUMBER, "bigint", forms.integer(64, ""))
        return Relation("edges", f"(SELECT {named} FROM {sql}) AS named", {"n": number})

    def _find(self, endpoint: Endpoint) -> tuple[str, str]:
        schema, dot, table = (endpoint.table or "").rpartition(".")
        if dot and not endpoint.schema and names.matches(schema, self.schemas()):
            endpoint = replace(endpoint, schema=schema, table=table)
        schema = self.schema_of(endpoint)
        return schema, find_table(endpoint.table, {n: n for n in self.objects(schema)}, self.name)

    def _batches(self, sql: str) -> Generator[pa.RecordBatch]:
        with self._errors():
            try:
                yield from self.run(f"/* {TAG} */ {sql}")
            except GeneratorExit:
                self._try_to_cancel()
                raise

    def _try_to_cancel(self) -> None:
        with suppress(Exception):  # the query may have ended, or the server may be gone
            self.cancel()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ReconError:
            raise
        except Exception as error:  # a maker's client can raise anything
            said = " ".join(scrub(self.reason(error), self._url).split())[:_LONGEST_REASON]
            kind = SnapshotLostError if isinstance(error, self.lost) else ReadError
            raise kind(self.name, said.rstrip(".")) from None

    def reason(self, error: Exception) -> str:
        return str(error)


def literal(text: str) -> str:
    """Quote text that has no backslash, which some engines would take for an escape."""
    if "\\" in text:
        raise InputError(f"The name {text!r} has a backslash, which cannot be sent to this engine.")
    return quoted(text, "'")


def _attribute(name: str, native: str, form: Form) -> Attribute:
    return Attribute(Column(name, form.type, native, form.room), native, form)
