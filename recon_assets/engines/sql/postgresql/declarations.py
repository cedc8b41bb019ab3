"""Describes the declared types of PostgreSQL's columns: domains, enums and collations."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import engine_type
from recon_assets.engines.sql.postgresql.catalog import FIELDS, capacity_of, types_within
from recon_assets.engines.sql.postgresql.session import PostgresSession, any_of, identifier
from recon_assets.engines.structure import Charset, Check, Collation, Declaration, Ignored

Row = Mapping[str, Any]

DEFAULT_COLLATION = 100  # its oid
_NAME_BYTES = 63
_TYPES = f"""
    {{used}}
    SELECT oid::int8, typname AS name, typtype AS form, typbasetype::int8 AS domain_of,
           typtypmod AS modifier, format_type(typbasetype, typtypmod) AS base_sql,
           typnotnull AS not_null,
           CASE WHEN typcategory = 'A' THEN typelem::int8 END AS array_of,
           ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
               AS labels,
           ARRAY(SELECT json_build_object('name', attname, 'type', atttypid::int8,
                        'sql', format_type(atttypid, atttypmod)) {FIELDS}) AS fields,
           ARRAY(SELECT json_build_array(pg_get_expr(conbin, 0), convalidated) FROM pg_constraint
                 WHERE conrelid = 0 AND contypid = t.oid AND contype = 'c' ORDER BY conname)
               AS checks
    FROM used JOIN pg_type t USING (oid)
"""
_ENCODING = """
    SELECT pg_encoding_to_char(encoding) AS name, pg_encoding_max_length(encoding) AS char_bytes
    FROM pg_database WHERE datname = current_database()
"""
_STRENGTH = re.compile(r"ks-level([12])|colstrength=(primary|secondary)")
_CASE_LEVEL = re.compile(r"\bkc(-true)?$|\bkc-true|\bkc(?=-k)|colcaselevel=(yes|true)")
_PLAIN_LOCALE = re.compile(r"icu [a-z]*([-_][a-z0-9]{2,})*(-u|@)?[-;]*")


def locale_sql(row: str, prefix: str, provider: str) -> str:
    """Return SQL for what decides how a row of `pg_collation` or `pg_database` sorts text.

    It reads the row as JSON, because these columns have changed with most versions.
    """
    collate, ctype, locale, icu_locale, rules = (
        f"to_jsonb({row}) ->> '{prefix}{name}'"
        for name in ("collate", "ctype", "locale", "iculocale", "icurules")
    )
    return f"""CASE to_jsonb({row}) ->> '{provider}'
        WHEN 'i' THEN concat_ws(' ', 'icu', coalesce({locale}, {icu_locale}, {collate}), {rules})
        WHEN 'b' THEN 'builtin ' || ({locale})
        ELSE replace(regexp_replace(concat_ws('/', {collate}, nullif({ctype}, {collate})),
                     'utf-?8', 'UTF-8', 'gi'), 'POSIX', 'C') END"""


DATABASE_LOCALE = locale_sql("d", "dat", "datlocprovider")
_COLLATIONS = f"""
    SELECT c.oid::int8, collisdeterministic AS is_deterministic,
           CASE WHEN collprovider = 'd' THEN {DATABASE_LOCALE}
                ELSE {locale_sql("c", "coll", "collprovider")} END AS locale
    FROM pg_collation c JOIN pg_database d ON datname = current_database() WHERE c.oid {{oids}}
"""


class Declarations:
    """The types and collations that some columns use."""

    def __init__(
        self, session: PostgresSession, types: Collection[int], collations: Collection[int]
    ) -> None:
        used = types_within(f"SELECT oid FROM pg_type WHERE oid {any_of(types)}")
        self._types = {row["oid"]: row for row in session.records(_TYPES.format(used=used))}
        self.collations = {
            row["oid"]: _collation(row["locale"], is_deterministic=row["is_deterministic"])
            for row in session.records(_COLLATIONS.format(oids=any_of(collations)))
        }
        [encoding] = session.records(_ENCODING)
        self._charset = None if encoding["name"] == "UTF8" else Charset(repertoire=None, **encoding)

    def declaration(self, column: Row) -> Declaration:
        layers = list(self._layers(column["type"]))
        base, collation = layers[-1], self.collations.get(column["collation"])
        modifier = max(column["modifier"], *(layer["modifier"] for layer in layers))
        name, is_enum = base["name"], base["form"] == "e"
        if name == "citext" and collation:
            own = "" if column["collation"] == DEFAULT_COLLATION else f" in {collation.name}"
            collation = Collation(name + own, frozenset({Ignored.CASE}))
        elif name == "bpchar" and collation:
            collation = collation._replace(ignores=collation.ignores | {Ignored.TRAILING_SPACES})
        in_array = any(layer["array_of"] for layer in layers)
        return Declaration(
            self._sql(column["type"], column["sql"]),
            type=engine_type("postgresql bit") if name in ("bit", "varbit") else None,
            capacity=_own_capacity(name, modifier)
            or (capacity_of(name, modifier) if in_array else None),
            most_bytes=_NAME_BYTES if name == "name" else None,
            charset=self._charset if collation or is_enum else None,
            collation=collation,
            labels=tuple(base["labels"]) if is_enum else None,
            padded=name == "bpchar",
        )

    def forbids_null(self, column: Row) -> bool:
        """Return True if one of the column's domains is NOT NULL."""
        for layer in self._layers(column["type"]):
            if layer["not_null"] or layer["array_of"]:
                return bool(layer["not_null"])
        return False

    def checks(self, column: Row) -> Iterator[Check]:
        """Yield the checks of the column's domains, with the column's name in place of VALUE."""
        name, rest = identifier(column["name"]), ""
        for layer in self._layers(column["type"]):
            rest = "of each element" if layer["array_of"] else rest
            if rest and layer["not_null"]:
                yield Check(f"{name} IS NOT NULL", rest=rest)
            for sql, validated in layer["checks"]:
                named = re.sub(r"""('[^']*'|"[^"]*")|\bVALUE\b""", lambda x: x[1] or name, sql)
                yield Check(named, validated=validated, rest=rest)

    def _layers(self, oid: int) -> Iterator[Row]:
        """Yield a type, and then each type that it is a domain or an array of."""
        while oid:
            yield (type_ := self._types[oid])
            oid = type_["domain_of"] or type_["array_of"]

    def _sql(self, oid: int, printed: str) -> str:
        """Spell a type without the names of its domains, enums and composite types."""
        type_ = self._types[oid]
        if type_["domain_of"]:
            return self._sql(type_["domain_of"], type_["base_sql"])
        if type_["array_of"] and printed.endswith("[]"):
            return self._sql(type_["array_of"], printed.removesuffix("[]")) + "[]"
        if type_["form"] == "c":
            return f"({', '.join(map(self._field_sql, type_['fields']))})"
        return "enum" if type_["form"] == "e" else printed

    def _field_sql(self, field: Row) -> str:
        """Spell a field of a composite type, whose labels and checks no other fact holds."""
        *_, base = self._layers(field["type"])
        words = [identifier(field["name"]), self._sql(field["type"], field["sql"])]
        words += [f"({', '.join(map(repr, base['labels']))})"] * bool(base["labels"])
        words += ["NOT NULL"] * self.forbids_null(field)
        return " ".join([*words, *sorted(f"CHECK {check.sql}" for check in self.checks(field))])


def _own_capacity(type_name: str, modifier: int) -> Capacity | None:
    """Return the length of a type whose length `Column.capacity` lacks."""
    lengths = {"name": _NAME_BYTES, "char": 1, "bit": modifier, "varbit": modifier}
    return Capacity(length=length) if (length := lengths.get(type_name, 0)) > 0 else None


def _collation(locale: str, *, is_deterministic: bool) -> Collation:
    """Tell from an ICU locale which differences it disregards."""
    if is_deterministic:
        return Collation(locale)
    keys, ignores = locale.lower(), set[Ignored]()
    if strength := _STRENGTH.search(keys):
        ignores |= set() if _CASE_LEVEL.search(keys) else {Ignored.CASE}
        ignores |= {Ignored.ACCENTS} if strength[1] == "1" or strength[2] == "primary" else set()
    if not ignores or not _PLAIN_LOCALE.fullmatch(_STRENGTH.sub("", _CASE_LEVEL.sub("", keys))):
        ignores.add(Ignored.OTHER)
    return Collation(f"{locale} (nondeterministic)", frozenset(ignores))
