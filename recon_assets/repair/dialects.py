"""How repair scripts are written for each engine that has them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from recon_assets.repair import side_effects
from recon_assets.repair.side_effects import RunQuery, SideEffects


@dataclass(frozen=True)
class RepairDialect:
    """How `recon repair` writes SQL for an engine. The `same_` templates compare exactly."""

    preamble: str
    side_effects: Callable[[RunQuery], SideEffects]
    # A script checks some conditions before it commits. `check` tests one. `gate` rolls back unless
    # all `count` of them were met, even in a client that continues after an error.
    check: str
    gate: str
    quote: str  # the character that quotes an identifier
    binary: str  # the template for a binary literal, given its hex digits
    text: Callable[[bytes], str]  # a literal for text that a client or a setting could misread
    delete_one: str  # the template that deletes one of the rows of `table` that meet `where`
    same_text: str  # ignores the column's collation
    same_json: str | None = None
    same_instant: str = "{column} = {value}"
    same_decimal: str = "{column} = {value}"
    quotes_numbers: bool = False  # so that they take the column's type
    no_table: str = ""  # the FROM clause of a SELECT that reads no table
    count: str = "(SELECT count(*) FROM {rows})"  # usable inside a write to the same table
    row_id: str | None = None  # `delete_one` needs it; a column of that name hides it
    begin: str = "BEGIN;"
    before_checks: str = ""
    # The check that the account sees every trigger of `schema`, if the catalog can hide some.
    sees_all_of: str | None = None
    commit: str = "COMMIT;"
    # DDL runs after the commit. These go before the transaction and at its end, and record whether
    # it succeeded for the guards of the DDL.
    before_ddl: tuple[str, str] = ("", "")
    overriding: str = ""  # lets an INSERT set a GENERATED ALWAYS identity column
    advance: str | None = None  # the template that moves a sequence past the keys, if it is behind
    # Whether a parent's row can be deleted in the transaction that deleted its children's.
    sees_own_deletes: bool = True
    deletes_self_references: bool = True  # whether a row that refers to itself can be deleted
    rewrites_indexed_rows: bool = False  # an update of an indexed column is a delete and an insert
    time_seconds: tuple[int, int] = (0, 86_400)  # the range of its TIME
    geometry: Literal["postgis", "mysql"] | None = None  # the form of a geometry's literal
    stores_nul: bool = True  # in text
    reads_what_it_prints: bool = False  # True if every type parses its own printed form

    def literal(self, text: str) -> str:
        is_plain = text.isprintable() and "\\" not in text
        return "'" + text.replace("'", "''") + "'" if is_plain else self.text(text.encode())


def _escaped(text: bytes) -> str:
    """Write an escape string for PostgreSQL. Unlike a function call, it takes any column's type."""
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in text
    )
    return f"E'{''.join(plain)}'"


def _through_json(text: bytes) -> str:
    """Write text for SQLite as JSON. A hex literal would be decoded wrongly in a UTF-16 file."""
    parts = text.decode().split("\0")  # older versions end a JSON string at a NUL
    spelled = (json.dumps(part).replace("'", "''") for part in parts)
    return "(" + " || char(0) || ".join(f"json_extract('{x}', '$')" for x in spelled) + ")"


_UNDONE = "Recon: the target has changed or refused a row. Rolled back"
_PASSED = "current_setting('recon.passed')::int"  # the checks passed so far, in PostgreSQL
# MySQL does not list privileges that come from a role. Such an account sets @recon_sees_all.
_HAS_TRIGGER = """@recon_sees_all <=> 1 OR EXISTS (SELECT 1 FROM (
    SELECT grantee, privilege_type FROM information_schema.user_privileges UNION ALL
    SELECT grantee, privilege_type FROM information_schema.schema_privileges
    WHERE {schema} LIKE table_schema) AS granted
  WHERE privilege_type = 'TRIGGER' AND REPLACE(grantee, '''', '') = CURRENT_USER())"""
_FRACTION = "(substr({0}, 20, 1) = '.') * substr({0}, 20, 10)"  # of a second, in SQLite
_BY_ROW_ID = (
    "DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table}\nWHERE {where} LIMIT 1);"
)

_POSTGRESQL = RepairDialect(
    preamble="SET client_encoding = 'UTF8';\nSET TIME ZONE 'UTC';\nSET DateStyle = 'ISO, YMD';\n"
    "SET IntervalStyle = 'postgres';\nSET extra_float_digits = 3;\nSET bytea_output = 'hex';\n"
    "SET row_security = off;",  # a policy would hide rows from a guard, but not from a cascade
    side_effects=side_effects.of_postgresql,
    before_checks="SET LOCAL recon.passed = 0;",
    check=f"SELECT set_config('recon.passed', ({_PASSED} + 1)::text, true)\nWHERE {{condition}};",
    # Some clients undo only the statement that failed. A held cursor is run by the COMMIT itself.
    gate=f"DO $$BEGIN IF {_PASSED} < {{count}} THEN\n"
    "  EXECUTE 'DECLARE recon_gate CURSOR WITH HOLD FOR SELECT 1 / (random() * 0)';\n"
    "END IF; END$$;\n"
    f"DO $$BEGIN IF {_PASSED} < {{count}} THEN\n  RAISE EXCEPTION '{_UNDONE}';\nEND IF; END$$;",
    before_ddl=("SET recon.mended = false;", "SET recon.mended = true;"),  # a rollback undoes it
    geometry="postgis",
    stores_nul=False,
    reads_what_it_prints=True,
    # At this level, a cascade into a row that was committed meanwhile is an error.
    begin="BEGIN ISOLATION LEVEL REPEATABLE READ;\nSET CONSTRAINTS ALL DEFERRED;",
    quote='"',
    binary="decode('{}', 'hex')",
    text=_escaped,
    delete_one="DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM {table}\n"
    "WHERE {where} LIMIT 1);",
    same_text='{column}::text COLLATE "C" = {value}',
    same_json="{column}::jsonb = {value}::jsonb",
    quotes_numbers=True,
    overriding=" OVERRIDING SYSTEM VALUE",
    advance="SELECT setval({name}, {last}::bigint) FROM {table}\n"
    "HAVING {last} {reaches} (SELECT last_value + is_called::int * {step} FROM {sequence});",
)
_MYSQL = RepairDialect(
    preamble="SET NAMES utf8mb4;\nSET time_zone = '+00:00';\n"
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ANSI_QUOTES,PIPES_AS_CONCAT';\n"
    "SET foreign_key_checks = 1, unique_checks = 1, sql_auto_is_null = 0;\n"
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;",  # so that guards lock their rows
    side_effects=side_effects.of_mysql,
    # After a deadlock has ended the transaction, autocommit would commit each later statement.
    begin="SET @recon_autocommit = @@autocommit, autocommit = 0;\nBEGIN;",
    commit="COMMIT;\nSET autocommit = @recon_autocommit;",
    before_checks="SET @recon_passed = 0;",
    check="SET @recon_passed = @recon_passed + ({condition});",
    # Outside a stored program, MySQL can raise an error only by way of an invalid setting.
    gate="SET @recon_gate = IF(@recon_passed = {count}, 'DO 0', 'ROLLBACK');\n"
    "PREPARE recon_gate FROM @recon_gate;\nEXECUTE recon_gate;\n"
    f"SET sql_mode = IF(@recon_passed = {{count}}, @@sql_mode, '{_UNDONE}. "
    "Or this account lacks the TRIGGER privilege on the database');",
    sees_all_of=_HAS_TRIGGER,
    before_ddl=(
        "SET @recon_gate = 'DO 0' /*!80003 , information_schema_stats_expiry = 0 */;",
        "SET @recon_mended = @recon_gate = 'DO 0';",
    ),
    count="(SELECT n FROM (SELECT count(*) AS n FROM {rows}) AS counted)",
    quote="`",
    binary="X'{}'",
    text=lambda text: f"_utf8mb4 X'{text.hex()}'",
    delete_one="DELETE FROM {table}\nWHERE {where} LIMIT 1;",
    same_text="CAST(CONVERT({column} USING utf8mb4) AS BINARY) = CAST({value} AS BINARY)",
    no_table=" FROM DUAL",
    deletes_self_references=False,
    time_seconds=(-3_020_399, 3_020_399),  # 838:59:59
    geometry="mysql",
)
_SQLITE = RepairDialect(
    preamble="",
    side_effects=side_effects.of_sqlite,
    before_checks="CREATE TEMP TABLE recon_checks (\n"
    f'  passed CONSTRAINT "{_UNDONE}" CHECK (passed));',
    check="INSERT INTO temp.recon_checks SELECT 1\nWHERE {condition};",
    gate="INSERT OR ROLLBACK INTO temp.recon_checks\n"
    "SELECT count(*) = {count} FROM temp.recon_checks;\nDROP TABLE IF EXISTS temp.recon_checks;",
    row_id="rowid",
    quote='"',
    binary="X'{}'",
    text=_through_json,
    delete_one=_BY_ROW_ID,
    same_text="{column} COLLATE BINARY = {value}",
    # SQLite may keep times and decimals as text. `julianday` stops at the millisecond.
    same_instant="julianday({column}) = julianday({value})"
    f" AND {_FRACTION.format('{column}')} = {_FRACTION.format('{value}')}",
    same_decimal="CAST({column} AS NUMERIC) = CAST({value} AS NUMERIC)",
)
_DUCKDB = RepairDialect(
    preamble="SET TimeZone = 'UTC';",
    side_effects=side_effects.of_duckdb,
    check=f"SELECT error('{_UNDONE}')\nWHERE NOT ({{condition}});",
    gate="",  # an error has aborted the transaction
    row_id="rowid",
    rewrites_indexed_rows=True,
    quote='"',
    binary="unhex('{}')",
    text=lambda text: f"decode(unhex('{text.hex()}'))",
    delete_one=_BY_ROW_ID,
    same_text="encode({column}::TEXT) = encode({value})",
    quotes_numbers=True,
    sees_own_deletes=False,
)

# By the name of the engine.
DIALECTS = {"postgresql": _POSTGRESQL, "mysql": _MYSQL, "sqlite": _SQLITE, "duckdb": _DUCKDB}
