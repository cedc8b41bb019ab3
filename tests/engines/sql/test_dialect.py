"""A third dialect, for DuckDB's integers and text. It shows all that the SQL layer asks of one."""

from dataclasses import replace
from functools import partial
from threading import Lock

import duckdb

from recon_assets.canonical import encoding, values
from recon_assets.canonical.capacity import Capacity, integers
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines import registry
from recon_assets.engines.engine import Engine
from recon_assets.engines.protocol import Column, RangeChecksum
from recon_assets.engines.sql.clauses import Ordering, quoted
from recon_assets.engines.sql.dialect import Attribute, ColumnSql, Dialect, Queries, Relation
from recon_assets.engines.sql.edge_values import ROW_NUMBER, Specimen, edge_values
from recon_assets.engines.sql.table import SqlTable
from tests.command import Place, diff
from tests.faults import record, tap

TYPES = {"INTEGER": (Kind.INTEGER, integers(32)), "VARCHAR": (Kind.TEXT, Capacity())}


class Duck(Dialect):
    def __init__(self, endpoint):
        self.connection = duckdb.connect(endpoint.location.removeprefix("duck://"), read_only=True)
        self.turn = Lock()

    def close(self):
        self.connection.close()

    def describe(self, endpoint):
        sql, attributes = self.quote(endpoint.table), {}
        described = self.rows(f"DESCRIBE {sql}")
        for name, native, *_ in described:
            kind, room = TYPES[native]
            attributes[name] = Attribute(Column(name, Type(kind), native, room), native)
        key = [name for name, _, _, role, *_ in described if role == "PRI"]
        return Relation(
            endpoint.table,
            sql,
            attributes,
            "read-only",
            primary_key=key,
            unique_indexes={"key": key},
        )

    def server_id(self):
        return None

    def rows(self, sql, purpose=None):
        with self.turn:
            return self.connection.execute(sql).fetchall()

    def stream(self, sql, batch_bytes, purpose):
        with self.turn:
            batches = self.connection.sql(sql).to_arrow_table().to_batches()
        yield from (batch.columns for batch in batches)

    def column_sql(self, attribute, field):
        """A column's lanes are its heads and its bodies, both in hex."""
        x, decode = self.quote(attribute.column.name), partial(values.convert, common=field.common)
        if attribute.base == "INTEGER":
            heads = f"lpad(hex(coalesce({x}::BIGINT, {encoding.NULL_WORD})), 16, '0')"
            ordering = Ordering(x, f"{x} IS NOT NULL", f"{x} IS NULL", str)
            return ColumnSql(x, decode, (heads, "''"), ordering=ordering)
        heads = f"coalesce(lpad(hex(strlen({x})), 8, '0'), 'ffffffff')"
        inline = f"if(strlen({x}) > {encoding.LONGEST_INLINE}, sha256({x}), {x})"
        return ColumnSql(x, decode, (heads, f"hex({inline})"))

    def queries(self, select):
        return DuckQueries(select)

    def specimen(self, attribute, field):
        column = replace(attribute.column, name="")
        edges = edge_values(column.type, column.capacity, unicode=True)
        return Specimen.of(replace(attribute, column=column), column, field, edges)

    def edge_relation(self, specimens, rows):
        columns = ["n"]
        for name, one in specimens.items():
            items = ", ".join("NULL" if edge is None else quoted(edge, "'") for edge in one.edges)
            columns.append(f"[{items}][{one.index_sql()}]::{one.native.base} AS {name}")
        sql = f"(SELECT {', '.join(columns)} FROM range({rows}) numbers (n))"
        return Relation("edges", sql, {"n": Attribute(ROW_NUMBER, "INTEGER")})


class DuckQueries(Queries):
    def __init__(self, select):
        self.select = select

    def has_index(self):
        return self.select.has_unique_key

    def can_checksum(self):
        return self.select.lanes_are_proven()

    def checksums(self, ranges, most_rows):
        bounds = (map(self.select.literals, (keys.lower, keys.upper)) for keys in ranges)
        found = (self.select.dialect.rows(self.checksum_sql(one, most_rows))[0] for one in bounds)
        return [RangeChecksum(rows, dict(enumerate(digests))) for rows, *digests in found]

    def checksum_sql(self, bounds, most_rows):
        def digest(lane):
            joined = f"coalesce(string_agg({lane}, '' ORDER BY {self.select.key}), '')"
            return f"sha256(unhex({joined}))"

        prefix = f"'{encoding.CHECKSUM_PREFIX.hex()}'"
        checksums = (
            f"unhex(sha256(unhex({' || '.join([prefix, *map(digest, sql.lanes)])} || sha256(''))))"
            for sql in self.select.columns
        )
        return f"SELECT count(*), {', '.join(checksums)} {self.select.rows_between(*bounds)}"


open_table = partial(SqlTable, Duck)


def test_a_new_dialect_gets_proven_checksums_that_agree_with_any_other_engine(stores, monkeypatch):
    engine = Engine(name="duck", module=__name__, capabilities=["named_tables"])
    monkeypatch.setitem(registry._BY_SCHEME, "duck", engine)
    shape, rows = "id int PRIMARY KEY, v text", "SELECT n, 'é' || n FROM range(-50, 50) r (n)"
    stored = stores.duckdb.create(shape, rows)
    source = Place(f"duck://{stored.location.removeprefix('duckdb:///')}", stored.table)
    target = stores.parquet.create(shape, rows, "UPDATE $T SET v = NULL WHERE id = 5")
    tap(monkeypatch, source, fetch=record(fetched := []))

    answer = diff(source, target, "--range-rows", 10, "--pushdown", "always")

    assert (answer.breaks, answer.codes) == ({"field_divergence": 1}, [])
    assert [keys.lower for keys, *_ in fetched if not keys.irregular] == [(0,)]
