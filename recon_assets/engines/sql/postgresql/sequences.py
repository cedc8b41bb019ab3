"""Reads PostgreSQL's sequences: their definitions, and how far each has come."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from recon_assets.engines.sql.postgresql.session import PostgresSession, any_of, identifier
from recon_assets.engines.structure import Counter

# A default draws on a sequence either as a column's own, or through a domain.
_SEQUENCES = """
    SELECT seqrelid::int8 AS oid, relname AS name, nspname AS schema,
           format('%I.%I', nspname, relname) AS sql_name, seqincrement AS step, seqcycle AS cycles,
           seqstart AS start, seqmin AS least, seqmax AS most, seqcache AS cache,
           relpersistence = 'u' AS is_unlogged, pg_table_is_visible(seqrelid) AS is_visible,
           has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
               AND NOT (relpersistence = 'u' AND pg_is_in_recovery()) AS readable,
           (SELECT min(deptype::text) FROM pg_depend
            WHERE (classid, objid) = (c.tableoid, c.oid) AND refobjsubid > 0) AS owned,
           ARRAY(SELECT json_build_object('name', attname, 'schema', s.nspname) FROM (
                     SELECT refobjid, refobjsubid FROM pg_depend
                     WHERE (classid, objid) = (c.tableoid, c.oid) AND deptype = 'i'
                     UNION ALL
                     SELECT adrelid, adnum FROM pg_depend
                     JOIN pg_attrdef d ON (d.tableoid, d.oid) = (classid, objid)
                     WHERE (refclassid, refobjid) = (c.tableoid, c.oid)
                 ) AS drawing (relation, number)
                 JOIN pg_attribute ON (attrelid, attnum) = (relation, number)
                 JOIN pg_class t ON t.oid = relation JOIN pg_namespace s ON s.oid = t.relnamespace
                 WHERE t.relkind IN ('r', 'p') AND NOT t.relispartition
                 ORDER BY t.relname, attnum) AS columns,
           EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) = (c.tableoid, c.oid)
                   AND classid = 'pg_type'::regclass AND deptype = 'n') AS is_in_a_domain
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid
    JOIN pg_namespace n ON n.oid = relnamespace WHERE seqrelid {oids} ORDER BY nspname, relname
"""


def read_sequences(
    session: PostgresSession,
    oids: Collection[int],
    home: Collection[str],
    compared: Collection[str],
) -> dict[int, Counter]:
    """Describe sequences by oid, without their next values.

    Those of the `home` schemas get no schema, unless another of the same name hides them. Only a
    column of a `compared` schema is named.
    """
    rows = session.records(_SEQUENCES.format(oids=any_of(oids))) if oids else []
    return {
        row["oid"]: Counter(
            column=next((one["name"] for one in row["columns"] if one["schema"] in compared), ""),
            step=row["step"],
            sql_name=row["sql_name"],
            readable=row["readable"],
            name=row["name"],
            schema="" if row["schema"] in home and row["is_visible"] else row["schema"],
            limit=row["most" if row["step"] > 0 else "least"],
            cycles=row["cycles"],
            is_shared=row["is_in_a_domain"]
            or sum(one["schema"] in compared for one in row["columns"]) > 1,
            rest=_rest(row),
        )
        for row in rows
    }


def with_next_values(
    session: PostgresSession,
    counters: Sequence[Counter],
    table: str = "",
    keys: Collection[str] = (),
) -> list[Counter]:
    """Read where each sequence stands, and the last of the `keys` that it gave to the table."""

    def position(place: int, counter: Counter) -> str:
        extreme = f"{'max' if counter.step > 0 else 'min'}({identifier(counter.column)})"
        is_key = counter.column in keys and not counter.inside_default
        last_key = f"(SELECT trunc({extreme}::numeric) FROM {table})" if is_key else "NULL::numeric"
        return f"""SELECT {place} AS place, {last_key} AS last_key,
            last_value + {counter.step}::numeric * is_called::int AS next FROM {counter.sql_name}"""

    found = list(counters)
    queries = [position(place, one) for place, one in enumerate(counters) if one.readable]
    for row in session.records(" UNION ALL ".join(queries)) if queries else ():
        values = {"next_values": (row["next"],) * 2, "last_key": row["last_key"]}
        found[row["place"]] = replace(counters[row["place"]], **values)
    return found


def _rest(row: Mapping[str, Any]) -> str:
    """Spell the options that `Counter` has no field for, where they are not the defaults."""
    word, first, usual = ("MINVALUE", row["least"], 1)
    if row["step"] < 0:
        word, first, usual = ("MAXVALUE", row["most"], -1)
    options = {
        "IDENTITY": row["owned"] == "i",
        "OWNED BY a column": row["owned"] == "a",
        "UNLOGGED": row["is_unlogged"],
        f"{word} {first}": first != usual,
        f"START {row['start']}": row["start"] != first,
        f"CACHE {row['cache']}": row["cache"] != 1,
    }
    return " ".join(option for option, applies in options.items() if applies)
