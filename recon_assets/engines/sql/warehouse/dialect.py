"""The base of each warehouse's dialect: its connection, its catalog and its known answers."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self, TypeVar

import pyarrow as pa

from recon_assets.engines.catalog import (
    CANNOT_TELL,
    check_distinct,
    find_schema,
    find_table,
    subquery,
)
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import public, scrub
from recon_assets.engines.protocol import Field
from recon_assets.engines.scanning.reader import cut
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.dialect import (
    Purpose,
    Relation,
)
from recon_assets.engines.sql.edge_values import ROW_NUMBER, Specimen
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.warehouse.checksums import GroupingDialect
from recon_assets.spec import names
from recon_assets.spec.options import Options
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
UNPINNED = "none; each statement reads the table as it is then"
_LONGEST_REASON = 400

T = TypeVar("T")


class Lender(Protocol):
    """Holds a driver's connection that SQLAlchemy has made. See `SqlalchemyClient`."""

    name: str
    url: str

    @property
    def driver(self) -> Any: ...

    def open(self) -> Self: ...

    def close(self) -> None: ...

    def schema(self, named: str | None) -> str | None: ...

    def call(self, work: Callable[[], T]) -> T: ...

    def each(self, items: Generator[T]) -> Generator[T]: ...


class Warehouse(GroupingDialect):
    """A warehouse's connection and SQL. A subclass supplies a client, forms and checksum SQL."""

    lost: ClassVar[tuple[type[Exception], ...]] = ()  # the errors that mean a lost connection
    schema: str | None = None  # the default, from the URL
    listed_schema: str | None = None  # set by a database, which has already resolved the name

    def __init__(self, endpoint: Endpoint, lender: Lender | None = None) -> None:
        """Connect to the endpoint, or else use the driver's connection that `lender` holds."""
        self._lender = lender
        self._calls: Deadline | Lender
        if lender:
            self._calls, self._url, self.name = lender.open(), lender.url, lender.name
        else:
            self._url, self.name = endpoint.location, public(endpoint.location)
            self._calls = Deadline(self.name, endpoint.load_limits.deadline(), self._try_to_cancel)
        try:
            self.call(lambda: self.use(lender.driver) if lender else self.connect(endpoint))
        except BaseException as error:
            self.close()
            if isinstance(error, ReadError):
                raise ConnectError(self.name, error.reason) from None
            raise

    # The client. Only `cancel` is called from another thread than the one that connected.

    @abstractmethod
    def connect(self, endpoint: Endpoint) -> None: ...

    def use(self, connection: Any) -> None:
        """Read through an open connection of the engine's DB-API driver, in place of `connect`."""
        raise NotImplementedError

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

    def temporary_tables(self) -> Mapping[str, str]:
        """Return the `objects` that only the caller's session has. Their schema is empty text."""
        return {}

    def hidden_tables(self, schema: str) -> str | None:
        """See `Database.hidden_tables`."""
        return CANNOT_TELL

    def table(self, schema: str, name: str) -> Relation[FormAttribute]:
        """Describe a table, pinned to one version if the engine can."""
        return self.relation(".".join(map(self.quote, filter(None, (schema, name)))))

    # What the shared SQL layer asks for.

    def close(self) -> None:
        def disconnect() -> None:
            with suppress(Exception):  # it may never have connected
                self.disconnect()

        if isinstance(self._calls, Deadline):
            self._calls.close(disconnect)
        else:
            self._calls.close()

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        batches = list(self._calls.each(self._batches(sql)))
        columns = ((column.to_pylist() for column in batch.columns) for batch in batches)
        return [row for batch in columns for row in zip(*batch, strict=True)]

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[pa.Array]]:
        with closing(self._calls.each(self._batches(sql))) as batches:
            for batch in filter(len, batches):
                yield from (part.columns for part in cut(batch, batch_bytes))

    def call(self, work: Callable[[], Any]) -> Any:
        """Run a function that uses the client, under the deadline and with its errors redacted."""
        return self._calls.call(self._errors()(work))

    def describe(self, endpoint: Endpoint) -> Relation[FormAttribute]:
        label = f"{self.name} (query)"
        try:
            if endpoint.query:
                return replace(self.relation(subquery(endpoint.query)), label=label)
            label = self.name
            schema, name = self._find(endpoint)
            label = f"{self.name} {'.'.join(filter(None, (schema, name)))}"
            return replace(self.table(schema, name), label=label)
        except RetryableReadError:
            raise
        except ReadError as refusal:
            raise InputError(f"Cannot read {label}: {refusal.reason}.") from None

    def relation(self, sql: str, snapshot: str = UNPINNED) -> Relation[FormAttribute]:
        columns = self.native_columns(sql)
        check_distinct((name for name, _ in columns), self.name)
        attributes = {name: self.form(native).attribute(name, native) for name, native in columns}
        return Relation("", sql, attributes, snapshot)

    def pinned(
        self, table: str, version: Callable[[], tuple[str, str] | None]
    ) -> Relation[FormAttribute]:
        """Describe a table at its current version, if it has versions.

        `version` returns the clause that selects the version, and a description. A version whose
        columns differ from the table's current columns is not used.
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
        if self.listed_schema:
            return self.listed_schema
        named = self._lender.schema(endpoint.schema) if self._lender else endpoint.schema
        if not (wanted := named or self.schema):
            raise InputError(f"Name a schema of {self.name}, in its URL or with {Options.schema}.")
        return find_schema(wanted, self.schemas(), self.name)

    def specimen(self, attribute: FormAttribute, field: Field) -> Specimen[FormAttribute]:
        form = (attribute.form.proven_by or attribute.form).compared_as(field.common)
        own = form.attribute("", attribute.base)
        return Specimen.of(own, own.column, field, form.edges())

    def edge_relation(
        self, specimens: Mapping[str, Specimen[FormAttribute]], rows: int
    ) -> Relation[FormAttribute]:
        """Build the literals in descending order, so that the proof covers the lanes' sorting."""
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
        number = FormAttribute(ROW_NUMBER, "bigint", forms.integer(64, ""))
        return Relation("edges", f"(SELECT {named} FROM {sql}) AS named", {"n": number})

    def _find(self, endpoint: Endpoint) -> tuple[str, str]:
        schema, dot, table = (endpoint.table or "").rpartition(".")
        if dot and not endpoint.schema and names.matches(schema, self.schemas()):
            endpoint = replace(endpoint, schema=schema, table=table)
        schema = self.schema_of(endpoint)
        locations = {name: (schema, name) for name in self.objects(schema)}
        if not endpoint.schema:
            locations |= {name: ("", name) for name in self.temporary_tables()}
        return find_table(endpoint.table, locations, self.name)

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
        except Exception as error:  # a vendor's client can raise anything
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
