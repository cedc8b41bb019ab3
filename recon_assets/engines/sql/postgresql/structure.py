"""Reads a table's constraints, indexes and sequences from PostgreSQL's catalog."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from recon_assets.engines.sql.postgresql.catalog import PostgresEntry, column_names
from recon_assets.engines.sql.postgresql.session import PostgresSession, identifier
from recon_assets.engines.structure import (
    Check,
    Counter,
    Default,
    ForeignKey,
    Index,
    IndexPart,
    Structure,
)

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
# A column is numbered by its identity, or by a default that is nothing but `nextval`.
_COLUMNS = """
    SELECT attname AS name, attnotnull OR typnotnull AS not_null, attidentity = 'a' AS always,
           attgenerated <> '' AS generated, typcategory = 'N' AS is_number,
           coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) AS "default",
           ARRAY(SELECT pg_get_expr(conbin, 0) FROM pg_constraint
                 WHERE contypid = atttypid AND contype = 'c') AS domain_checks,
           (pg_identify_object('pg_class'::regclass, seqrelid, 0)).identity AS sequence,
           seqincrement AS step,
           has_sequence_privilege(seqrelid, 'SELECT') AS readable
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN LATERAL (
        SELECT objid FROM pg_depend WHERE deptype = 'i' AND classid = 'pg_class'::regclass
           AND (refclassid, refobjid, refobjsubid) = (classid, attrelid, attnum)
        UNION ALL
        SELECT refobjid FROM pg_depend
        WHERE (classid, objid) = ('pg_attrdef'::regclass, d.oid) AND deptype = 'n'
          AND pg_get_expr(adbin, adrelid) ~ '^[(]?nextval[(][^()]*[)]([)]::[a-z ]+)?$'
        LIMIT 1) AS numbering ON true
    LEFT JOIN pg_sequence ON seqrelid = numbering.objid
    WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# Through JSON, because `indnullsnotdistinct` is there only from version 15 on.
_INDEXES = """
    SELECT indisprimary AS "primary", indisunique AS "unique", indisvalid AS valid,
           NOT indimmediate AS deferrable, pg_get_expr(indpred, indrelid) AS predicate,
           (to_json(i) ->> 'indnullsnotdistinct')::bool IS TRUE AS nulls_collide, amname AS method,
           ARRAY(SELECT json_build_array(attname, CASE WHEN attname IS NULL
                        THEN pg_get_indexdef(indexrelid, place::int, false) END)
                 FROM unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place)
                 LEFT JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number)
                 WHERE place <= indnkeyatts ORDER BY place) AS parts
    FROM pg_index i JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
    WHERE indrelid = {oid} ORDER BY indexrelid
"""
# A key that refers to a partitioned table has a hidden copy for each partition.
_CONSTRAINTS = f"""
    SELECT contype AS type, {column_names("conrelid", "conkey")} AS columns,
           {column_names("confrelid", "confkey")} AS referred, nspname AS schema, relname AS name,
           confdeltype AS on_delete, confupdtype AS on_update, condeferrable AS deferrable,
           coalesce(pg_get_expr(conbin, conrelid), pg_get_constraintdef(c.oid)) AS sql,
           convalidated AND NOT EXISTS (
               SELECT FROM pg_trigger WHERE tgconstraint = c.oid AND tgenabled IN ('D', 'R')
           ) AS enforced
    FROM pg_constraint c LEFT JOIN pg_class r ON r.oid = confrelid
    LEFT JOIN pg_namespace n ON n.oid = relnamespace
    WHERE conrelid = {{oid}} AND contype IN ('f', 'c', 'x') AND NOT EXISTS (
        SELECT FROM pg_constraint p WHERE p.oid = c.conparentid AND p.conrelid = c.conrelid)
    ORDER BY c.oid
"""


def read_structure(session: PostgresSession, table: PostgresEntry) -> Structure:
    columns, indexes, constraints = (
        session.records(query.format(oid=table.oid)) for query in (_COLUMNS, _INDEXES, _CONSTRAINTS)
    )
    keys = [row for row in indexes if row.pop("primary")]
    numbered = [row for row in columns if row["sequence"]]
    checks = (Check(row["sql"], row["enforced"]) for row in constraints if row["type"] != "f")
    return Structure(
        dialect="postgres",
        name=table.name,
        schema=table.schema,
        primary_key=[column for key in keys for column, _ in key["parts"]],
        not_null=[row["name"] for row in columns if row["not_null"]],
        indexes=[
            Index(tuple(IndexPart(*part) for part in row.pop("parts")), **row)
            for row in indexes
            if row not in keys
        ],
        foreign_keys=[_foreign_key(row, table) for row in constraints if row["type"] == "f"],
        checks=[*checks, *(check for row in columns for check in _domain_checks(row))],
        defaults=[
            Default(row["name"], row["default"], "always" if row["generated"] else "insert")
            for row in columns
            if row["default"] and not row["sequence"]
        ],
        counters=[_counter(session, table, row) for row in numbered],
    )


def _foreign_key(row: Mapping[str, Any], table: PostgresEntry) -> ForeignKey:
    return ForeignKey(
        columns=tuple(row["columns"]),
        table=row["name"] if row["schema"] == table.schema else f"{row['schema']}.{row['name']}",
        referred=tuple(row["referred"]),
        on_delete=_ACTIONS[row["on_delete"]],
        on_update=_ACTIONS[row["on_update"]],
        enforced=row["enforced"],
        deferrable=row["deferrable"],
    )


def _domain_checks(column: Mapping[str, Any]) -> Iterator[Check]:
    """Yield the checks of the column's domain, with the column's name in place of VALUE."""
    name = identifier(column["name"])
    for sql in column["domain_checks"]:
        yield Check(re.sub(r"('[^']*')|\bVALUE\b", lambda found: found[1] or name, sql))


def _counter(session: PostgresSession, table: PostgresEntry, column: Mapping[str, Any]) -> Counter:
    name, sequence, step = column["name"], column["sequence"], column["step"]
    known = {"step": step, "sql_name": sequence, "refuses_values": column["always"]}
    if not column["readable"] or not column["is_number"]:
        return Counter(name, readable=not column["is_number"], **known)
    [found] = session.records(f"""
        SELECT last_value + {step}::numeric * is_called::int AS next,
               (SELECT trunc({"max" if step > 0 else "min"}({identifier(name)})::numeric)
                FROM {table.sql}) AS last_key
        FROM {sequence}
    """)
    return Counter(name, (found["next"],) * 2, found["last_key"], **known)
