"""The SQL of a warehouse's checksums. A warehouse has no index, so one query groups its ranges."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from recon_assets.canonical import encoding, times
from recon_assets.canonical.cells import LARGEST_WORD, SMALLEST_WORD
from recon_assets.canonical.encoding import LONGEST_INLINE, NULL_LENGTH, checksum_of_lanes
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Type
from recon_assets.engines.protocol import Field, RangeChecksum
from recon_assets.engines.sql.clauses import Ordering, spelled_out
from recon_assets.engines.sql.dialect import (
    ColumnSql,
    Dialect,
    Grouping,
    Queries,
    Select,
)
from recon_assets.engines.sql.forms import Form, FormAttribute

_COLUMNS_PER_QUERY = 48


@dataclass(frozen=True)
class WarehouseLanes:
    """The SQL for one value's word, or else for its bytes.

    The word is NULL for a value that must be escaped. That column of that range is then fetched.
    """

    word: str | None = None
    data: str | None = None


class GroupingDialect(Dialect[FormAttribute, WarehouseLanes]):
    """A dialect that hashes all ranges in one query. A subclass supplies the pieces of its SQL."""

    always_groups = True
    spread: ClassVar[int] = 2  # characters of a lane for each byte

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

    def column_sql(self, attribute: FormAttribute, field: Field) -> ColumnSql[WarehouseLanes]:
        return _column_sql(self, self.quote(attribute.column.name), attribute.form, field)

    def queries(self, select: Select[FormAttribute, WarehouseLanes]) -> "WarehouseQueries":
        return WarehouseQueries(select, self)

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        return f"({spelled_out(key, operator, bound)})"


def _column_sql(
    dialect: GroupingDialect, x: str, form: Form, field: Field
) -> ColumnSql[WarehouseLanes]:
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
    dialect: GroupingDialect, x: str, value: str, form: Form, scale: int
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
    dialect: GroupingDialect, x: str, ticks: str, form: Form, common: Type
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


class WarehouseQueries(Queries):
    """A warehouse's grouped checksum query, which has three levels.

    The innermost gives each row's range, key and cells. The dialect's `joined` turns the cells of
    each range into lanes, in key order. The outermost measures and hashes the lanes.
    """

    can_group = True

    def __init__(
        self, select: Select[FormAttribute, WarehouseLanes], dialect: GroupingDialect
    ) -> None:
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
