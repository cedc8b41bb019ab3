"""The dialect that warehouses build on. They have no index, so their checksums are grouped."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol, Self, TypeVar

import pyarrow as pa

from recon_assets.canonical import encoding, times
from recon_assets.canonical.cells import LARGEST_WORD, SMALLEST_WORD
from recon_assets.canonical.encoding import LONGEST_INLINE, NULL_LENGTH, checksum_of_lanes
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Type
from recon_assets.engines.catalog import (
    CANNOT_TELL,
    Catalog,
    Database,
    check_distinct,
    find_schema,
    find_table,
    subquery,
)
from recon_assets.engines.connections.credentials import with_password
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import public, scrub
from recon_assets.engines.protocol import Field, RangeChecksum
from recon_assets.engines.scanning.reader import cut
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.clauses import Ordering, quoted, spelled_out
from recon_assets.engines.sql.dialect import (
    ColumnSql,
    Dialect,
    Grouping,
    Purpose,
    Queries,
    Relation,
    Select,
)
from recon_assets.engines.sql.edge_values import ROW_NUMBER, Specimen
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable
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
_COLUMNS_PER_QUERY = 48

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


@dataclass(frozen=True)
class WarehouseLanes:
    """The SQL for one value's word, or else for its bytes.

    The word is NULL for a value that must be escaped. That column of that range is then fetched.
    """

    word: str | None = None
    data: str | None = None


def column_sql(dialect: "Warehouse", x: str, form: Form, field: Field) -> ColumnSql[WarehouseLanes]:
    common = field.common
    form = form.compared_as(common)
    decode = partial(form.read, field=field)
    fetch, kinds = form.fetch.format(x), {form.type.kind, common.kind}
    if field.rule or not form.value:
        return ColumnSql(fetch, decode)
    value, lanes, ordering = form.value.format(x), None, None
    if kinds == {Kind.FLOAT}:
        lanes = _words(x, value)
    elif kinds <= NUMBERS - {Kind.FLOAT}:
        lanes, ordering = _number(dialect, x, value, form, common.scale or 0)
    elif kinds <= INSTANTS or kinds == {Kind.TIME}:
        lanes, ordering = _time(dialect, x, value, form, common)
    elif kinds in ({Kind.TEXT}, {Kind.BINARY}, {Kind.UUID}):
        lanes, ordering = WarehouseLanes(data=value), _ordering(x, value, "", dialect.bytes_literal)
    return ColumnSql(fetch, decode, lanes, ordering=ordering)


def _number(
    dialect: "Warehouse", x: str, value: str, form: Form, scale: int
) -> tuple[WarehouseLanes, Ordering | None]:
    room, conditions = form.room, []
    may_overflow = ((room.highest or 0) + 1) * 10**scale > LARGEST_WORD
    if may_overflow:  # with a scale, this leaves out a few values that would fit
        lowest, highest = -(-SMALLEST_WORD // 10**scale), LARGEST_WORD // 10**scale
        conditions.append(f"{value} BETWEEN {lowest} AND {highest}")
    if (room.fraction or 0) > scale:
        conditions.append(f"{value} = round({value}, {scale})")
    fits = " AND ".join(conditions)
    # An engine may compute both branches, so the one that is not taken must not overflow.
    is_bigint = not scale and (room.lowest, room.highest) == (-(2**63), 2**63 - 1)
    word = f"CASE WHEN {fits} THEN {value} ELSE 0 END" if fits and not is_bigint else value
    if scale:
        exact = f"DECIMAL(19, {scale})" if form.type.kind == Kind.DECIMAL else "BIGINT"
        word = f"{dialect.cast(word, exact)} * {10**scale}"
    word = dialect.cast(word, "BIGINT")
    word = f"CASE WHEN {fits} THEN {word} END" if fits else word
    is_whole = form.type.kind == Kind.INTEGER and not scale  # then the engine can skip data by it
    ordering = _ordering(x, value if is_whole else word, fits, str)
    return _words(x, word), None if may_overflow and scale else ordering


def _time(
    dialect: "Warehouse", x: str, ticks: str, form: Form, common: Type
) -> tuple[WarehouseLanes, Ordering]:
    own = times.DAY if form.type.kind == Kind.DATE else 10 ** (9 - (form.room.fraction or 0))
    wanted = times.tick(common)
    epoch = 0 if common.kind == Kind.TIME else -times.UNIX_EPOCH // own
    factor, divisor = max(1, own // wanted), max(1, wanted // own)
    # Stay within what both a word and the arithmetic on the way to it can hold.
    lowest, highest = (
        SMALLEST_WORD // factor + 1 + epoch,
        min(LARGEST_WORD // factor + epoch, 2**63 - 1),
    )
    fits = f"{ticks} BETWEEN {lowest} AND {highest}" if divisor == 1 else f"{ticks} % {divisor} = 0"
    since = dialect.cast(ticks, "BIGINT") if divisor == 1 else dialect.divided(ticks, divisor)
    word = f"{since} - {epoch // divisor}"
    word = word if factor == 1 else f"({word}) * {factor}"
    word = dialect.cast(f"CASE WHEN {fits} THEN {word} END", "BIGINT")
    return _words(x, word), _ordering(x, word, fits, str)


def _words(x: str, word: str) -> WarehouseLanes:
    return WarehouseLanes(word=f"CASE WHEN {x} IS NULL THEN {encoding.NULL_WORD} ELSE {word} END")


def _ordering(x: str, value: str, fits: str, bound: Callable[..., str]) -> Ordering:
    if not fits:
        return Ordering(value, f"{x} IS NOT NULL", f"{x} IS NULL", bound)
    return Ordering(value, fits, f"{x} IS NULL OR NOT ({fits})", bound)


class Warehouse(Dialect[FormAttribute, WarehouseLanes]):
    """A warehouse's connection and SQL. A subclass supplies a client, forms and checksum SQL."""

    always_groups = True
    spread: ClassVar[int] = 2  # characters of a lane for each byte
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

        The query selects the `totals`, `distinct_keys`, and for each cell `CELL_lane` in key order.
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

    def column_sql(self, attribute: FormAttribute, field: Field) -> ColumnSql[WarehouseLanes]:
        return column_sql(self, self.quote(attribute.column.name), attribute.form, field)

    def queries(self, select: Select[FormAttribute, WarehouseLanes]) -> "WarehouseQueries":
        return WarehouseQueries(select, self)

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        return f"({spelled_out(key, operator, bound)})"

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


class WarehouseQueries(Queries):
    """A warehouse's grouped checksum query, which has three levels.

    The innermost gives each row's range, key and cells. The dialect's `joined` turns the cells of
    each range into lanes, in key order. The outermost measures and hashes the lanes.
    """

    can_group = True

    def __init__(self, select: Select[FormAttribute, WarehouseLanes], dialect: "Warehouse") -> None:
        super().__init__(select)
        self._dialect = dialect

    def range_number(self, bounds: Sequence[Sequence[str]], first: int = 0) -> str:
        key = [ordering.expression for ordering in self.select.orderings]
        return self._dialect.range_number(key, bounds) or super().range_number(bounds)

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        found: dict[int, RangeChecksum] = {}
        for some in self._in_queries():
            for number, rows, keys, *digests in self._dialect.rows(self._query(grouping, some)):
                earlier = found.get(number, RangeChecksum(rows, {}))
                if rows == keys == earlier.rows:
                    columns = {**earlier.columns, **_checksums(some, iter(digests))}
                    found[number] = RangeChecksum(rows, columns)
        return found

    def grouped_sql(self, grouping: Grouping) -> str:
        return ";\n".join(self._query(grouping, some) for some in self._in_queries())

    def _in_queries(self) -> Iterator[dict[int, WarehouseLanes]]:
        every = [(n, sql.lanes) for n, sql in enumerate(self.select.columns) if sql.lanes]
        for start in range(0, len(every), _COLUMNS_PER_QUERY):
            yield dict(every[start : start + _COLUMNS_PER_QUERY])

    def _query(self, grouping: Grouping, columns: Mapping[int, WarehouseLanes]) -> str:
        """Build the query. It checks each lane's length, as aggregates may skip or cut values."""
        dialect, cells, sizes = self._dialect, dict[str, str](), dict[str, str]()
        for n, lanes in columns.items():
            head, body = f"recon_h{n}", f"recon_b{n}"
            if lanes.word:
                cells[head], sizes[head] = dialect.word(lanes.word), f"{8 * dialect.spread} * n"
                continue
            size = f"length({lanes.data})"
            long = f"{size} > {LONGEST_INLINE} THEN {dialect.long_value(str(lanes.data))}"
            cells[head] = dialect.length(f"coalesce({size}, {NULL_LENGTH})")
            cells[body] = dialect.body(f"CASE WHEN {long} ELSE {lanes.data} END")
            sizes |= {head: f"{4 * dialect.spread} * n", body: f"{body}_size"}
        keys = {f"recon_k{n}": one.expression for n, one in enumerate(self.select.orderings)}
        # ClickHouse would finish the groups of a narrower type on one thread, all in one block.
        named = {"recon_range": dialect.cast(grouping.number, "BIGINT"), **keys, **cells}
        listed = ",\n    ".join(f"{sql} AS {name}" for name, sql in named.items())
        totals = ["recon_range", "count(*) AS n"]
        totals += (f"sum(length({c})) AS {c}_size" for c in cells if c.startswith("recon_b"))
        joined = dialect.joined(
            f"(SELECT {listed}\n  {grouping.rows}) AS cells", totals, [*keys], [*cells]
        )
        digests = ",\n  ".join(
            f"CASE WHEN length({lane}_lane) = {size} THEN {dialect.digest(f'{lane}_lane')} END "
            f"AS {lane}_digest"
            for lane, size in sizes.items()
        )
        return f"SELECT recon_range, n, distinct_keys,\n  {digests}\nFROM ({joined}) AS lanes"


def _checksums(
    columns: Mapping[int, WarehouseLanes], digests: Iterator[str | None]
) -> dict[int, bytes]:
    found = {}
    for n, lanes in columns.items():
        heads, bodies = next(digests), "" if lanes.word else next(digests)
        if heads and bodies is not None:
            found[n] = checksum_of_lanes(heads, bodies)
    return found


class WarehouseDatabase(Database):
    """One schema of a warehouse. Its tables share the results of the proof."""

    def __init__(self, connect: Callable[[Endpoint], Warehouse], endpoint: Endpoint) -> None:
        self._connect, self._findings = connect, Findings[FormAttribute]()
        with ExitStack() as opening:
            self._dialect = own = opening.enter_context(closing(connect(endpoint)))
            try:
                self._schema = own.schema_of(endpoint)
                others = ((f"{name}.*", "schema") for name in own.schemas() if name != self._schema)
                self._temporary = {} if endpoint.schema else own.temporary_tables()
                kinds = {**own.objects(self._schema), **self._temporary}
                catalog = Catalog.of([*kinds.items(), *others])
            except ReadError as error:
                raise InputError(f"Cannot list the tables of {own.name}: {error.reason}.") from None
            opening.pop_all()
        super().__init__(f"{own.name} {self._schema}", catalog)

    def open_table(self, endpoint: Endpoint) -> SqlTable:
        def connect(located: Endpoint) -> Warehouse:
            dialect = self._connect(located)
            dialect.listed_schema = self._schema
            return dialect

        schema = None if endpoint.table in self._temporary else self._schema
        located = replace(with_password(endpoint), schema=schema)
        return SqlTable(connect, located, self._findings)

    def hidden_tables(self) -> str | None:
        return self._dialect.hidden_tables(self._schema)

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        with suppress(ReadError):
            every = {
                s: Catalog.of(self._dialect.objects(s).items()) for s in self._dialect.schemas()
            }
            return {schema: [*own.tables, *own.views] for schema, own in every.items()}
        return {}

    def close(self) -> None:
        self._dialect.close()
