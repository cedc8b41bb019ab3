"""The engines that cannot be run here: SQL Server, Oracle, BigQuery, Redshift and Snowflake.

Their SQL is parsed by sqlglot, and answers are spelled as the vendors' manuals give them.
Redshift's SQL also runs on PostgreSQL, as a stand-in.
"""

from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import sqlalchemy as sa
import sqlglot
from psycopg.adapt import Loader
from sqlalchemy.dialects import oracle
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

import recon_assets
from recon_assets.canonical import values
from recon_assets.canonical.types import Kind, own_type
from recon_assets.engines.protocol import Column, Field, KeyRange, Selection
from recon_assets.engines.sql import snowflake
from recon_assets.engines.sql.dialect import Select
from recon_assets.engines.sql.grouper import SqlGrouper
from recon_assets.engines.sql.snowflake import Snowflake
from recon_assets.engines.sql.sqlalchemy.database import DIALECTS, prove
from recon_assets.engines.sql.sqlalchemy.standard import literal_of
from recon_assets.spec.request import Endpoint
from tests.command import diff

NAMES = ["mssql", "oracle", "bigquery", "redshift"]


def dialect_named(name, **client):
    return DIALECTS[name](Mock(**{"open.return_value": Mock(**client)}), None)


def form_of(name, kind, declared):
    if name == "snowflake":
        return snowflake.form_of(declared)
    return dialect_named(name).form(kind, declared)


def literals(form):
    return [literal_of(form, edge) for edge in form.edges(offsets=form.type.zoned)]


def parsed(sql, name):
    read = {"mssql": "tsql"}.get(name, name)
    tree = sqlglot.parse_one(sql, read=read)
    assert not isinstance(tree, sqlglot.exp.Command), sql  # which stands for text it cannot parse
    return tree


def unknown_functions(tree):
    return {call.name.upper() for call in tree.find_all(sqlglot.exp.Anonymous)}


# These are in the vendor's manual, though sqlglot has no rule for them.
NOT_IN_SQLGLOT = {
    "mssql": {"DATALENGTH"},
    "oracle": {
        "HEXTORAW",
        "NCHR",
        "SYS_CONTEXT",
        "TO_NCHAR",
        "TO_NCLOB",
        "SYS_EXTRACT_UTC",
        "TO_BLOB",
        "TO_CLOB",
        "TO_TIMESTAMP_TZ",
    },
    "redshift": {"FROM_HEX", "FROM_VARBYTE", "JSON_SERIALIZE", "OCTET_LENGTH"},
}


@pytest.mark.parametrize("name", NAMES)
def test_every_form_parses_in_its_vendors_grammar(name):
    dialect, unknown = dialect_named(name), set()
    for kind, listed in dialect.usual_kinds.items():
        for declared in listed:
            form = dialect.form(kind, declared)
            outputs = list(map(form.fetch.format, literals(form)))
            guard = form.guard.format("v") if form.guard else "1 = 1"
            tree = parsed(f"SELECT {', '.join(outputs)} FROM t WHERE {guard}", name)
            assert len(tree.expressions) == len(outputs) > 0
            unknown |= unknown_functions(tree)
    assert unknown <= NOT_IN_SQLGLOT.get(name, set())
    for statement in dialect.begin_sql:
        parsed(statement, name)


def shown(form, answer):
    field = Field(Column("", form.type, ""), own_type(form.type))
    return values.show(form.read([answer], field), field.common)[0].as_py()


NINE_DIGITS = "2038-01-18 00:00:00.000000001"
IN_ISO = NINE_DIGITS.replace(" ", "T")
WIDEST = f"{'9' * 38}.{'9' * 38}"
# A type, what its fetch must have, an answer as the manual spells it, and the value that it is.
ANSWERS = [
    ("oracle", Kind.TIMESTAMP, "TIMESTAMP", "FF9', 'NLS_CALENDAR=GREGORIAN'", NINE_DIGITS, IN_ISO),
    ("oracle", Kind.TIMESTAMP, "TIMESTAMP WITH LOCAL TIME ZONE", "_UTC", NINE_DIGITS, IN_ISO),
    ("oracle", Kind.TIMESTAMP, "DATE", "' BC'", "0001-03-04 00:00:00 BC", "0000-03-04T00:00:00"),
    ("oracle", Kind.FLOAT, "FLOAT", "TM9", ".000000001", "0.000000001"),
    ("snowflake", Kind.TIMESTAMP, "TIMESTAMP_TZ", "UUUU", NINE_DIGITS, IN_ISO),
    ("snowflake", Kind.TIME, "TIME", "SS.FF9", "00:00:00.000000001", "00:00:00.000000001"),
    ("mssql", None, "MONEY", ", 2)", "4235.9819", "4235.9819"),
    (
        "mssql",
        Kind.TIMESTAMP,
        "DATETIME",
        "121",
        "1971-01-02 23:59:59.997",
        "1971-01-02T23:59:59.997",
    ),
    (
        *("mssql", Kind.TIMESTAMP, "DATETIMEOFFSET", "121"),
        *("2000-02-29 02:30:00.1234567 +02:00", "2000-02-29T00:30:00.1234567"),
    ),
    ("mssql", Kind.TEXT, "VARCHAR(9) COLLATE Greek_BIN", "NVARCHAR(MAX)", b"\xa9\x03 \0", "Ω "),
    ("mssql", Kind.TEXT, "NCHAR(2) COLLATE Greek_BIN", "VARBINARY(MAX)", b"\xa9\x03 \0", "Ω"),
    ("bigquery", Kind.DECIMAL, "NUMERIC", "STRING", WIDEST, WIDEST),
    (
        "bigquery",
        Kind.TIMESTAMP,
        "TIMESTAMP",
        "STRING",
        "2020-06-02 17:00:53.110+00",
        "2020-06-02T17:00:53.11Z",
    ),
    ("bigquery", Kind.JSON, "JSON", "IS NULL", "null", "null"),
    ("redshift", Kind.FLOAT, "REAL", "DOUBLE PRECISION", 16777215.0, "16777215"),
    ("redshift", Kind.BINARY, "VARBYTE", "'hex'", "61ff", r"\x61ff"),
]


@pytest.mark.parametrize(("name", "kind", "declared", "keeps", "answer", "value"), ANSWERS)
def test_a_form_reads_the_answer_that_the_manual_gives(name, kind, declared, keeps, answer, value):
    form = form_of(name, kind, declared)
    assert keeps in form.fetch
    assert shown(form, answer) == value


def test_halves_of_surrogate_pairs_in_sql_server_stay_apart():
    form = form_of("mssql", Kind.TEXT, "NVARCHAR(9)")
    field = Field(Column("", form.type, ""), form.type)
    cells = form.read([b"\x3d\xd8", b"\x3e\xd8", b"?\0"], field)
    assert len(set(values.literals(cells, form.type).to_pylist())) == 3


@pytest.mark.parametrize(
    ("name", "code", "kind"),
    [
        *(("mssql", code, Kind.TEXT) for code in (str, 1)),
        *(("mssql", code, Kind.DECIMAL) for code in (Decimal, 5)),
        *(("mssql", code, Kind.TIMESTAMP) for code in (datetime, 4)),
        ("oracle", SimpleNamespace(name="DB_TYPE_JSON"), Kind.JSON),
        ("bigquery", "JSON", Kind.JSON),
        ("redshift", 4000, Kind.JSON),
        ("redshift", 6551, Kind.BINARY),
    ],
)
def test_a_querys_column_is_not_left_to_a_driver_that_would_alter_it(name, code, kind):
    dialect = dialect_named(name)
    form = dialect.form(*dialect.described(code))
    assert (form.type.kind, form.gives_plain_values) == (kind, False)


@pytest.mark.parametrize(
    ("name", "kind", "declared", "guard"),
    [
        ("oracle", Kind.TEXT, "NCLOB", "LENGTH(v) > 0"),
        ("oracle", Kind.BINARY, "BLOB", "LENGTH(v) > 0"),
        ("oracle", Kind.TIMESTAMP, "DATE", "<> '0000'"),
        ("bigquery", Kind.TIMESTAMP, "TIMESTAMP", "v = TIMESTAMP_TRUNC(v, MICROSECOND)"),
        ("mssql", Kind.TEXT, "TEXT", "CAST(CAST(v AS NVARCHAR(MAX)) AS VARCHAR(MAX))"),
        ("mssql", *dialect_named("mssql").described(str), "CONCAT(v, 0)"),
        ("mssql", Kind.BINARY, "IMAGE", "@@TEXTSIZE NOT BETWEEN 0 AND DATALENGTH(v) - 1"),
    ],
)
def test_a_loss_that_no_literal_shows_is_guarded_in_each_row(name, kind, declared, guard):
    assert guard in form_of(name, kind, declared).guard.format("v")


def test_test_values_are_ones_that_the_vendor_accepts():
    assert literals(form_of("bigquery", Kind.BOOLEAN, "BOOL")) == [
        "CAST(0 AS BOOL)",
        "CAST(1 AS BOOL)",
    ]
    edges = form_of("redshift", Kind.DECIMAL, "NUMERIC(19, 4)").edges()
    assert max(map(Decimal, edges)) <= Decimal("922337203685477.5807")


@pytest.mark.parametrize(
    ("type_", "kind"),
    [
        (oracle.NUMBER(10, 2), Kind.DECIMAL),
        (oracle.NUMBER(), Kind.DECIMAL),
        (oracle.NUMBER(10, 0), Kind.INTEGER),
        (sa.INTEGER(), Kind.INTEGER),
    ],
)
def test_an_oracle_number_is_an_integer_only_if_it_has_no_fraction(type_, kind):
    assert dialect_named("oracle").kind_of(type_, Kind.INTEGER) == kind


@pytest.mark.parametrize("allowed", [0, 1])
def test_sql_server_claims_a_snapshot_only_where_it_takes_one(allowed):
    dialect = dialect_named("mssql", is_borrowed=False, **{"rows.return_value": [(allowed,)]})
    snapshot = dialect.start()
    calls = dialect.client.method_calls
    size, question, *rest = (args[0] if args else name for name, args, _ in calls)
    assert (size, parsed(question, "mssql").key) == ("SET TEXTSIZE 2147483647", "select")
    assert rest == (["end_table", "SET TRANSACTION ISOLATION LEVEL SNAPSHOT"] if allowed else [])
    assert snapshot.startswith("none") == (not allowed)


class Redshift(PGDialect_psycopg):
    """PostgreSQL under Redshift's name, with a driver that loses every date, time and decimal."""

    name, supports_statement_cache = "redshift", True

    class Clamped(Loader):
        def load(self, data):
            return date.max

    def on_connect(self):
        def clamp(connection):
            for type_ in ("date", "time", "timestamp", "timestamptz", "numeric"):
                connection.adapters.register_loader(type_, self.Clamped)

        return clamp


@pytest.fixture
def as_redshift(monkeypatch):
    monkeypatch.setitem(sa.dialects.registry.impls, "redshift", lambda: Redshift)
    return lambda place: replace(place, location=f"redshift:{place.location.partition(':')[2]}")


@pytest.mark.parametrize(
    ("type_", "value", "other"),
    [
        ("date", "0001-01-01 BC", "0002-01-01 BC"),
        ("timestamp", "10000-01-01", "10001-01-01"),
        ("timestamptz", "0044-03-15 00:00Z BC", "0044-03-15 00:00Z"),
        ("time", "01:00:00.000001", "01:00:00"),
        ("numeric(38, 9)", f"{10**28}.000000001", 10**28),
        ("real", "10.0000105", "10.0000114"),
        ("boolean", "t", "f"),
    ],
)
@pytest.mark.parametrize("as_query", [False, True])
def test_redshifts_sql_keeps_what_its_driver_loses(
    stores, as_redshift, type_, value, other, as_query
):
    source, target = (
        stores.postgresql.create(f"id int, v {type_}", f"(1, '{value}'), (2, '{second}')")
        for second in (value, other)
    )
    query = ("--target-query", f"SELECT * FROM {target.table}") if as_query else ()
    answer = diff(source, as_redshift(target), "--key", "id", *query)
    assert answer.breaks == {"field_divergence": 1}
    assert answer.json["samples"][0]["key"] == {"id": "2"}


def test_a_type_that_redshift_refuses_does_not_fail_the_others(stores, as_redshift):
    location = as_redshift(stores.postgresql.create("id int", "(1)")).location
    failed = {one.type for one in prove(Endpoint(location)) if one.problem}
    assert failed == {"VARBYTE", "SUPER"}  # which PostgreSQL does not have


def test_a_refusal_does_not_roll_back_a_callers_transaction_on_redshift(stores, as_redshift):
    table = as_redshift(stores.postgresql.create("id int, v bytea", "(1, '')"))
    with sa.create_engine(table.location, poolclass=sa.NullPool).connect() as connection:
        transaction = connection.begin()
        result = recon_assets.diff(connection, connection, table=table.table, key="id")
        assert "the server refused the test values" in str(result.to_dict()["diagnostics"])
        assert (connection.get_transaction(), transaction.is_active) == (transaction, True)


def test_cockroachs_sql_reads_what_postgresqls_own_engine_does(stores, monkeypatch):
    named = type(
        "Named", (PGDialect_psycopg,), {"name": "cockroachdb", "supports_statement_cache": True}
    )
    monkeypatch.setitem(sa.dialects.registry.impls, "cockroachdb", lambda: named)
    table = stores.postgresql.create(
        "id int, a real, b numeric, c date, d timestamptz, e bytea, f interval, g jsonb",
        "(1, 0.1, 1.5, 'infinity', '0044-03-15 00:00Z BC', 'a', '1 mon', '[1e400]')",
    )
    copy = replace(table, location=f"cockroachdb:{table.location.partition(':')[2]}")
    assert diff(table, copy, "--key", "id").breaks == {}


class Offline(Snowflake):
    """Snowflake's dialect with no server. Each column is a type code, a precision and a scale."""

    def __init__(self, *columns):
        described = [
            SimpleNamespace(name=f"c{n}", type_code=code, precision=precision, scale=scale)
            for n, (code, precision, scale) in enumerate(columns)
        ]
        self._connection = Mock()
        self._connection.cursor().execute().description = described
        self.name, self.sent = "snowflake", []

    def call(self, work):
        return work()

    def rows(self, sql, purpose=None):
        self.sent.append(sql)
        return [(NINE_DIGITS,)] if "CURRENT_TIMESTAMP" in sql else []


def test_every_statement_for_snowflake_parses_in_its_grammar():
    others = [(code, None, None) for code in (1, 3, 6, 7, 8, 11, 12, 13)]
    dialect = Offline((2, None, None), (0, 38, 0), (0, 38, 9), *others)
    dialect.schemas(), dialect.objects("s")
    relation = dialect.table("s", "t")
    fields = [Field(a.column, own_type(a.column.type)) for a in relation.attributes.values()]
    select = Select(dialect, relation, Selection(tuple(fields), 1))
    SqlGrouper(select, dialect.queries(select)).hashed([KeyRange((b"a",), (b"b",))], 0)
    specimens = {
        f.column.name: dialect.specimen(relation.attributes[f.column.name], f) for f in fields
    }
    fetched = ", ".join(column.fetch for column in select.columns)
    edges = f"SELECT {fetched} FROM {dialect.edge_relation(specimens, 16).sql}"
    trees = [parsed(sql, "snowflake") for sql in (*dialect.sent, edges)]
    assert set().union(*map(unknown_functions, trees)) <= NOT_IN_SQLGLOT.get("snowflake", set())
    assert "AT (TIMESTAMP =>" in dialect.sent[-1]
    assert "TO_BINARY(\"c0\", 'UTF-8') AS recon_k0" in dialect.sent[-1]  # and so has no collation


def test_a_type_that_snowflakes_connector_does_not_know_is_not_taken_for_a_number():
    [attribute] = Offline((0, 38, None)).relation("t").attributes.values()
    assert attribute.column.type.kind == Kind.UNSUPPORTED
