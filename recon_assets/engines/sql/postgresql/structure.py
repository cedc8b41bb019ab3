"""Reads the columns, constraints, indexes and sequences of tables from PostgreSQL's catalog.

A column that not every version has is read from its row's JSON.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from recon_assets.engines.sql.postgresql.catalog import PostgresEntry, column_names
from recon_assets.engines.sql.postgresql.declarations import DEFAULT_COLLATION, Declarations
from recon_assets.engines.sql.postgresql.sequences import read_sequences
from recon_assets.engines.sql.postgresql.session import PostgresSession, any_of
from recon_assets.engines.structure import (
    BTREE,
    Check,
    Counter,
    Default,
    ForeignKey,
    Index,
    IndexPart,
    Search,
    Structure,
)

Row = dict[str, Any]

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
_ONLY_NEXTVAL = re.compile(r"\(?nextval\('(?:[^']|'')*'::regclass\)(\)::[a-z ]+)?")
_ONLY_A_CAST = re.compile(r'\(*(?:\w+|"(?:[^"]|"")+")\)?::[a-z ]+\)*')
_SHAPES = "geometry", "geography", "point", "box", "circle", "polygon"
_COLUMNS = """
    SELECT attrelid::int8 AS "table", attname AS name, atttypid::int8 AS type,
           atttypmod AS modifier, format_type(atttypid, atttypmod) AS sql,
           attcollation::int8 AS collation, attnotnull AS not_null, attidentity AS identity,
           attgenerated AS generated,
           coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) AS "default",
           ARRAY(SELECT seqrelid::int8 FROM (
                     SELECT objid FROM pg_depend WHERE attidentity <> '' AND deptype = 'i'
                        AND (refclassid, refobjid, refobjsubid) = (classid, attrelid, attnum)
                        AND refclassid = 'pg_class'::regclass
                     UNION
                     SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_class'::regclass
                        AND (atthasdef OR typdefaultbin IS NOT NULL) AND (classid, objid) = (
                            coalesce(d.tableoid, t.tableoid), coalesce(d.oid, t.oid))
                 ) AS used JOIN pg_sequence ON seqrelid = objid ORDER BY 1) AS sequences
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid {oids} AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum
"""
# Of a constraint `k`. Triggers enforce a foreign or deferrable key, and each partition has copies.
# With joins in place of these subqueries, the planner would scan all constraints for each one.
IS_SWITCHED_OFF = """EXISTS (
    WITH RECURSIVE copies (oid) AS (
        SELECT k.oid WHERE k.contype = 'f' OR k.condeferrable
        UNION SELECT unnest(ARRAY(SELECT oid FROM pg_constraint WHERE conparentid = copies.oid))
        FROM copies)
    SELECT FROM copies WHERE (
        SELECT bool_or(tgenabled IN ('D', 'R')) FROM pg_trigger WHERE tgconstraint = copies.oid))"""
# A type's default operator class can also be chosen for another type, as text's for citext.
_INDEX_PARTS = """
    SELECT json_build_object(
        'column', a.attname, 'options', indoption[place - 1], 'type', input.typname,
        'expression', CASE WHEN number = 0 THEN pg_get_indexdef(indexrelid, place::int, false) END,
        'collation', indcollation[place - 1]::int8, 'class_options', own.attoptions,
        'usual_collations', CASE WHEN number > 0 THEN ARRAY[a.attcollation::int8] ELSE ARRAY(
            SELECT attcollation::int8 FROM pg_depend
            JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE (classid, objid) = (c.tableoid, c.oid) AND attcollation <> 0) END,
        'class', CASE WHEN NOT opcdefault OR EXISTS (
            SELECT FROM pg_type t JOIN pg_opclass usual ON usual.opcmethod = relam
                AND usual.opcintype = coalesce(nullif(t.typbasetype, 0), t.oid)
            WHERE t.oid = a.atttypid AND t.oid <> o.opcintype
              AND usual.opcdefault AND usual.oid <> o.oid) THEN opcname END)
    FROM unnest(indkey::int2[]) WITH ORDINALITY AS k (number, place)
    LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (indrelid, number)
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (indexrelid, place::int2)
    JOIN pg_opclass o ON o.oid = indclass[place - 1] JOIN pg_type input ON input.oid = opcintype
    WHERE place <= indnkeyatts ORDER BY place
"""
# An exclusion constraint is an object of the inventory. One that is unique is WITHOUT OVERLAPS.
_INDEXES = f"""
    SELECT indrelid::int8 AS "table", indisprimary AS "primary", indisunique AS "unique",
           indisvalid AND NOT {IS_SWITCHED_OFF} AS valid,
           NOT indimmediate AS deferrable, condeferred IS TRUE AS deferred,
           indisexclusion AS without_overlaps, pg_get_expr(indpred, indrelid) AS predicate,
           (to_json(i) ->> 'indnullsnotdistinct')::bool IS TRUE AS nulls_collide, amname AS method,
           {column_names("indrelid", "(indkey::int2[])[indnkeyatts:]")} AS included,
           ARRAY({_INDEX_PARTS}) AS parts
    FROM pg_index i JOIN pg_class c ON c.oid = indexrelid JOIN pg_am m ON m.oid = relam
    LEFT JOIN pg_constraint k ON (conrelid, conindid) = (indrelid, indexrelid) AND contype <> 'f'
    WHERE indrelid {{oids}} AND (indisunique OR NOT indisexclusion) ORDER BY indexrelid::int8
"""
_SET_COLUMNS = """ARRAY(SELECT jsonb_array_elements_text(
    nullif(to_jsonb(k) -> 'confdelsetcols', 'null'))::int2)"""
# A key that refers to a partitioned table has a hidden copy for each partition.
_CONSTRAINTS = f"""
    SELECT conrelid::int8 AS "table", contype AS type, nspname AS schema, relname AS name,
           {column_names("conrelid", "conkey")} AS columns,
           {column_names("confrelid", "confkey")} AS referred,
           {column_names("conrelid", _SET_COLUMNS)} AS set_columns,
           confdeltype AS on_delete, confupdtype AS on_update, confmatchtype = 'f' AS match_full,
           condeferrable AS deferrable, condeferred AS deferred, convalidated AS validated,
           pg_get_expr(conbin, conrelid) AS sql, connoinherit AS no_inherit,
           (to_json(k) ->> 'conperiod')::bool IS TRUE AS period,
           (to_json(k) ->> 'conenforced')::bool IS NOT FALSE AND NOT {IS_SWITCHED_OFF} AS enforced
    FROM pg_constraint k LEFT JOIN pg_class r ON r.oid = confrelid
    LEFT JOIN pg_namespace n ON n.oid = relnamespace
    WHERE conrelid {{oids}} AND contype IN ('f', 'c', 'n') AND NOT EXISTS (
        SELECT FROM pg_constraint p WHERE p.oid = k.conparentid AND p.conrelid = k.conrelid)
    ORDER BY k.oid::int8
"""
_KEY_FLAGS = "enforced", "deferrable", "deferred", "validated", "match_full", "period"
_INDEX_FACTS = "unique", "predicate", "method", "valid", "nulls_collide", "deferrable", "deferred"


def read_structures(
    session: PostgresSession, tables: Sequence[PostgresEntry]
) -> dict[int, Structure]:
    """Describe tables of one schema, by oid. Their sequences have no next values yet."""
    oids, schemas = any_of([table.oid for table in tables]), [tables[0].schema]
    with session.reading_definitions(schemas):
        columns, indexes, constraints = (
            session.records(query.format(oids=oids)) for query in (_COLUMNS, _INDEXES, _CONSTRAINTS)
        )
        parts = [part for index in indexes for part in index["parts"]]
        collations = {row["collation"] for row in (*columns, *parts)}
        declarations = Declarations(session, {row["type"] for row in columns}, collations)
        drawn_on = {oid for row in columns for oid in row["sequences"]}
        sequences = read_sequences(session, drawn_on, schemas, schemas)
    grouped = [_by_table(rows) for rows in (columns, indexes, constraints)]
    return {
        table.oid: _structure(table, declarations, sequences, *(by[table.oid] for by in grouped))
        for table in tables
    }


def _by_table(rows: Sequence[Row]) -> Mapping[int, Sequence[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row["table"]].append(row)
    return found


def _structure(
    table: PostgresEntry,
    declarations: Declarations,
    sequences: Mapping[int, Counter],
    *rows: Sequence[Row],
) -> Structure:
    columns, indexes, constraints = rows
    key = next((_index(row, declarations) for row in indexes if row["primary"]), None)
    checks = (
        Check(row["sql"], row["enforced"], row["validated"], "NO INHERIT" * row["no_inherit"])
        for row in constraints
        if row["type"] == "c"
    )
    return Structure(
        dialect="postgres",
        name=table.name,
        schema=table.schema,
        declarations={row["name"]: declarations.declaration(row) for row in columns},
        primary_key=list(map(str, key.parts)) if key else [],
        key_index=key,
        not_null=[x["name"] for x in columns if x["not_null"] or declarations.forbids_null(x)],
        unvalidated_not_null=[
            row["columns"][0] for row in constraints if row["type"] == "n" and not row["validated"]
        ],
        indexes=[_index(row, declarations) for row in indexes if not row["primary"]],
        foreign_keys=[_foreign_key(row, table) for row in constraints if row["type"] == "f"],
        checks=[*checks, *(check for row in columns for check in declarations.checks(row))],
        defaults=[_default(row) for row in columns if row["default"] and not _is_numbered(row)],
        counters=[counter for row in columns for counter in _counters(row, sequences)],
    )


def _index(row: Row, declarations: Declarations) -> Index:
    types = {part["type"] for part in row["parts"]} if row["method"] != BTREE else set()
    serves = Search.SHAPES if types.intersection(_SHAPES) else None
    return Index(
        tuple(_index_part(part, declarations) for part in row["parts"]),
        **{fact: row[fact] for fact in _INDEX_FACTS},
        without_overlaps=row["without_overlaps"],
        serves=Search.WORDS if "tsvector" in types else serves,
        rest=f"INCLUDE ({', '.join(row['included'])})" if row["included"] else "",
    )


def _index_part(part: Row, declarations: Declarations) -> IndexPart:
    descending, nulls_first = bool(part["options"] & 1), bool(part["options"] & 2)
    has_own_collation = part["collation"] not in (part["usual_collations"] or [DEFAULT_COLLATION])
    # Under text's operator class, citext compares by its collation alone.
    is_cast = part["type"] == "text" and _ONLY_A_CAST.fullmatch(part["expression"] or "")
    has_own_collation |= part["class"] == "text_ops" or bool(is_cast)
    rest = (
        part["class"],
        part["class_options"] and f"({', '.join(sorted(part['class_options']))})",
        None if descending == nulls_first else f"NULLS {'FIRST' if nulls_first else 'LAST'}",
    )
    return IndexPart(
        part["column"],
        part["expression"],
        descending=descending,
        collation=declarations.collations.get(part["collation"]) if has_own_collation else None,
        rest=" ".join(filter(None, rest)),
    )


def _foreign_key(row: Row, table: PostgresEntry) -> ForeignKey:
    return ForeignKey(
        columns=tuple(row["columns"]),
        table=row["name"] if row["schema"] == table.schema else f"{row['schema']}.{row['name']}",
        referred=tuple(row["referred"]),
        on_delete=_ACTIONS[row["on_delete"]],
        on_update=_ACTIONS[row["on_update"]],
        set_columns=tuple(row["set_columns"]),
        **{flag: row[flag] for flag in _KEY_FLAGS},
    )


def _default(column: Row) -> Default:
    rest = "VIRTUAL" if column["generated"] == "v" else ""
    return Default(
        column["name"], column["default"], "always" if column["generated"] else "insert", rest
    )


def _is_numbered(column: Row) -> bool:
    """Return True if the column is an identity, or if its default is nothing but `nextval`."""
    is_plain = column["sequences"] and _ONLY_NEXTVAL.fullmatch(column["default"] or "")
    return bool(column["identity"] or is_plain)


def _counters(column: Row, sequences: Mapping[int, Counter]) -> Iterator[Counter]:
    for oid in column["sequences"]:
        yield replace(
            sequences[oid],
            column=column["name"],
            refuses_values=column["identity"] == "a",
            inside_default=not _is_numbered(column),
        )
