"""The `Dialect` whose client is SQLAlchemy. It fetches every row, and checks what arrives."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import suppress
from datetime import time
from typing import Any, TypeVar

import sqlalchemy as sa

from recon_assets.canonical.cells import Cells
from recon_assets.engines.catalog import (
    CANNOT_TELL,
    check_distinct,
    find_schema,
    find_table,
    subquery,
)
from recon_assets.engines.sql.dialect import (
    NO_SNAPSHOT,
    A,
    ColumnSql,
    Dialect,
    InexactFetchError,
    Purpose,
    Relation,
)
from recon_assets.engines.sql.sqlalchemy.client import BorrowedClient, SqlalchemyClient, raw_sql
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import (
    InputError,
    ReadError,
    SnapshotLostError,
    row_level_security,
)

T = TypeVar("T")
Location = tuple[str | None, str]  # a table's schema, or None for the default, and its name

ONE_TRANSACTION = "one read transaction"
_EXACT, _NULL, _ALTERED = range(3)  # what a guard says of a value


class SqlalchemyDialect(Dialect[A, None]):
    """Finds tables through SQLAlchemy's inspector. A subclass describes and fetches the columns."""

    true = "1 = 1"
    output_name = "recon_{}"
    orders_times = False
    has_schemas = True  # whether a database can have other schemas than its default
    temporary_schema: str | None = None
    database_sql: str | None = None  # a query for the database's name, to label a borrowed side
    location: Location | None = None  # of the table that was described. A query has none.

    def __init__(
        self, client: SqlalchemyClient, endpoint: Endpoint, known: Location | None = None
    ) -> None:
        """Open the client. `known` is the table's location, if a listing has already found it."""
        self.client, self._known = client.open(), known
        driver = f"{client.dialect.name}+{client.dialect.driver}"
        message = f"values were fetched through the driver {driver}."
        self.notes = (Diagnostic("generic_reader", message),)

    # What a subclass supplies, with `column_sql` and `specimen`.

    def start(self) -> str:
        """Prepare a transaction for reading, and describe its snapshot."""
        return NO_SNAPSHOT

    @abstractmethod
    def table_attributes(self, location: Location, sql: str) -> Mapping[str, A]: ...

    @abstractmethod
    def query_attributes(self, sql: str, codes: Mapping[str, Any]) -> Mapping[str, A]:
        """Describe a query's columns, given the driver's type code for each name."""

    @abstractmethod
    def is_untyped(self, attribute: A) -> bool:
        """Return True if the column is compared by the type of each value, as in a document.

        A query's ordinary columns are, and their digests depend on that.
        """

    def hidden_tables(self, schema: str | None) -> str | None:
        """See `Database.hidden_tables`."""
        return None if self.client.dialect.name == "duckdb" else CANNOT_TELL

    # The catalog.

    def inspect(self, ask: Callable[[Any], T]) -> T:
        """Call a function of SQLAlchemy's inspector."""
        return self.client.call(lambda: ask(sa.inspect(self.client.connection)))

    def schemas(self) -> list[str]:
        listed = self._names("get_schema_names")
        return [name for name in listed if name != "information_schema"]

    def relations(self, schema: str | None) -> dict[str, str]:
        """Return the kind of each object of a schema that has rows, by its name."""
        kinds = "table", "view", "materialized view", "foreign table"
        methods = {kind: f"get_{kind.replace(' ', '_')}_names" for kind in kinds}
        return {name: kind for kind in kinds for name in self._names(methods[kind], schema)}

    def objects(self, schema: str | None) -> dict[str, str]:
        sequences = self._names("get_sequence_names", schema)
        return self.relations(schema) | dict.fromkeys(sequences, "sequence")

    def primary_key(self, location: Location, sql: str) -> list[str]:
        found = self.inspect(lambda inspector: inspector.get_pk_constraint(*reversed(location)))
        return list(found["constrained_columns"])

    def temporary_tables(self, wanted: str | None = None) -> dict[str, Location]:
        """Locate the caller's temporary tables. A dialect that cannot list them finds `wanted`."""
        if not self.client.is_borrowed:
            return {}

        def located(inspector: sa.Inspector) -> dict[str, Location]:
            with suppress(NotImplementedError):
                names = *inspector.get_temp_table_names(), *inspector.get_temp_view_names()
                return {name: (self.temporary_schema, name) for name in names}
            schema = self.client.schema(None)
            has_it = wanted and inspector.has_table(wanted, schema)
            return {wanted: (schema, wanted)} if wanted and has_it else {}

        return self.inspect(located)

    # What the shared SQL layer asks for.

    def begin(self) -> str:
        """Prepare the transaction, unless that has been done, and describe its snapshot."""
        client = self.client
        if not client.snapshot:
            own = self.start()
            client.snapshot = "the caller's transaction" if client.in_callers_transaction else own
            if isinstance(client, BorrowedClient) and self.database_sql:
                client.name_database(self.rows(self.database_sql)[0][0])
        return client.snapshot

    def close(self) -> None:
        self.client.end_table()
        self.client.close()

    def describe(self, endpoint: Endpoint) -> Relation[A]:
        client = self.client
        client.end_table()
        client.label = client.name
        try:
            snapshot, key = self.begin(), list[str]()
            if endpoint.query:
                client.label, sql = f"{client.name} (query)", subquery(endpoint.query)
                attributes = self.query_attributes(sql, self._type_codes(sql))
            else:
                self.location = schema, name = self._known or self._find(endpoint)
                client.label = f"{client.name} {'.'.join(filter(None, self.location))}"
                sql = self._table_sql(schema, name)
                self.rows(f"SELECT 1 FROM {sql} WHERE 1 = 0")
                attributes = self.table_attributes(self.location, sql)
                key = self.primary_key(self.location, sql)
        except SnapshotLostError:
            raise
        except ReadError as error:
            if "row-level security" in error.reason:
                raise row_level_security(client.label) from None
            raise InputError(f"Cannot read {client.label}: {error.reason}.") from None
        untyped = {name for name, one in attributes.items() if self.is_untyped(one)}
        return Relation(client.label, sql, attributes, snapshot, primary_key=key, untyped=untyped)

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        return self.client.rows(sql)

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[Any]]:
        return self.client.stream(sql, batch_bytes)

    def quote(self, name: str) -> str:
        return _undoubled(self.client.dialect.identifier_preparer.quote(name), name)

    def check_filter(self, relation: Relation[A], where: str) -> None:
        """Do nothing, since LIMIT is not standard SQL. A bad filter fails the read instead."""

    def checked(
        self,
        name: str,
        fetch: str,
        decode: Callable[[Sequence[Any]], Cells],
        trusted: Collection[type],
        guard: str | None = None,
    ) -> ColumnSql[None]:
        """Return a column's SQL, with checks for the losses that no edge value can show.

        The driver must return only `trusted` classes. If there is a `guard`, each value must meet
        that condition, and only NULL may arrive as None.
        """

        def check_and_decode(values: Sequence[Any], flags: Sequence[int] | None = None) -> Cells:
            if flags and _ALTERED in flags:
                raise InexactFetchError(name, self.client.label, "would alter some of them")
            if flags and sum(value is None for value in values) != flags.count(_NULL):
                raise InexactFetchError(name, self.client.label, "returns some of them as NULL")
            classes = set(map(type, values))
            if memoryview in classes or bytearray in classes:
                values = [bytes(v) if isinstance(v, memoryview | bytearray) else v for v in values]
                classes = set(map(type, values))
            lossy = classes.difference(trusted, [type(None)])
            if time in classes and any(isinstance(v, time) and v.tzinfo for v in values):
                lossy.add(time)
            if lossy:
                how = f"returns them as {lossy.pop().__name__}"
                raise InexactFetchError(name, self.client.label, how)
            return decode(values)

        cases = f"WHEN {self.quote(name)} IS NULL THEN {_NULL} WHEN {guard} THEN {_EXACT}"
        flags = guard and f"CASE {cases} ELSE {_ALTERED} END"
        return ColumnSql(fetch, check_and_decode, flags=flags)

    def _names(self, method: str, *schema: str | None) -> list[str]:
        """Call one of the inspector's listings. A listing that the dialect lacks is empty."""

        def listed(inspector: sa.Inspector) -> list[str]:
            with suppress(NotImplementedError):
                return list(getattr(inspector, method, lambda *_: ())(*schema))
            return []

        return self.inspect(listed)

    def _find(self, endpoint: Endpoint) -> Location:
        """Look the name up in the endpoint's schema, or else as `table` or `schema.table`."""
        given, _, wanted = (endpoint.table or "").rpartition(".")
        schema = self.client.schema(given or None)
        if endpoint.schema:
            named = self.client.schema(endpoint.schema) or endpoint.schema
            schema = find_schema(named, self._names("get_schema_names"), self.client.name)
            wanted = endpoint.table or ""
        locations = {name: (schema, name) for name in self.relations(schema)}
        if not (given or endpoint.schema):
            locations |= self.temporary_tables(wanted)
        return find_table(wanted or None, locations, self.client.name)

    def _table_sql(self, schema: str | None, name: str) -> str:
        sql = self.client.dialect.identifier_preparer.format_table(sa.table(name, schema=schema))
        return _undoubled(sql, f"{schema}.{name}")

    def _type_codes(self, sql: str) -> dict[str, Any]:
        def described() -> list[tuple[str, Any]]:
            no_rows = raw_sql(f"SELECT * FROM {sql} WHERE 1 = 0")
            with self.client.connection.execute(no_rows) as result:
                codes = (entry[1] for entry in result.cursor.description)
                return list(zip(result.keys(), codes, strict=True))

        columns = self.client.call(described)
        check_distinct((name for name, _ in columns), self.client.label)
        return dict(columns)


def _undoubled(sql: str, name: str) -> str:
    """Undo a dialect's doubling of `%` in a quoted name, since `raw_sql` doubles it again."""
    return sql.replace("%%", "%") if sql.count("%") > name.count("%") else sql
