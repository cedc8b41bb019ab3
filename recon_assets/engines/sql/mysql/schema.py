"""Reads what a MySQL database has beside its tables: triggers, views, routines, events, sequences.

`information_schema` lists them, and each definition comes from SHOW CREATE, since the list's copy
of a body has lost its escapes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from recon_assets.engines.inventory import (
    CHECK_OPTION,
    CatalogObject,
    Firing,
    Inventory,
    firing_orders,
)
from recon_assets.engines.sql.create_statement import (
    QUALIFIED,
    QUOTED,
    VERBATIM_MYSQL,
    Clauses,
    tokens,
    unquoted,
    without_qualifiers,
)
from recon_assets.engines.sql.mysql import catalog
from recon_assets.engines.sql.mysql.catalog import MysqlEntry, identifier
from recon_assets.engines.sql.mysql.privileges import Privileges
from recon_assets.engines.sql.mysql.session import MysqlSession
from recon_assets.engines.structure import Counter
from recon_assets.spec.structure import Aspect

# For each kind of object, the parts of its CREATE statement that are compared on their own. Each
# pattern matches at the start of what is left, and a part named "" is left out.
_PARTS: dict[Aspect, Sequence[tuple[str, str]]] = {
    Aspect.TRIGGER: (
        ("", rf"^ TRIGGER (?:IF NOT EXISTS )?{QUALIFIED}"),
        ("timing", rf"^ (\w.*?) ON {QUALIFIED} FOR EACH ROW"),
    ),
    Aspect.VIEW: (
        ("security", r"^ SQL SECURITY (\w+)"),
        ("", rf"^ VIEW {QUALIFIED}"),
        (CHECK_OPTION, r"WITH (\w+) CHECK OPTION $"),
    ),
    Aspect.ROUTINE: (),
    Aspect.EVENT: (
        ("", rf"^ EVENT {QUALIFIED} ON SCHEDULE"),
        ("schedule", r"^ (EVERY \S+ \w+|AT)"),
        ("start", rf"^ (?:STARTS )?({QUOTED})"),
        ("end", rf"^ ENDS ({QUOTED})"),
        ("completion", r"^ ON COMPLETION ((?:NOT )?PRESERVE) (?:ENABLE|DISABLE(?: ON \w+)?)"),
        ("", rf"^ COMMENT {QUOTED}"),
    ),
}
# An event starts when it is created, unless it says otherwise.
_UNRANKED = (
    "algorithm",
    "start",
    "character_set_client",
    "collation_connection",
    "database collation",
)
_ROUTINE_COMMENT = re.compile(r"\n    COMMENT '.*'(?=\n)")
_NEXTVAL = re.compile(r"nextval\((?:(`(?:[^`]|``)*`)\.)?(`(?:[^`]|``)*`)\)")
_DEFAULT_COLLATION = r"(?:DEFAULT )?(?:CHARSET|CHARACTER SET) =? \w+(?: COLLATE =? \w+)?"

_TRIGGERS = """
    SELECT trigger_name, event_object_table, action_timing, event_manipulation
    FROM information_schema.triggers WHERE event_object_schema = %s AND event_object_table = %s
    ORDER BY action_order, action_timing, event_manipulation
"""
_ROUTINES = """
    SELECT routine_name, routine_type, security_type FROM information_schema.routines
    WHERE routine_schema = %s ORDER BY 1, 2
"""
_LIBRARIES = "SELECT library_name FROM information_schema.libraries WHERE library_schema = %s"
_EVENTS = """
    SELECT event_name, status = 'ENABLED', @@event_scheduler = 'ON' FROM information_schema.events
    WHERE event_schema = %s ORDER BY 1
"""
_NUMBERED = """
    SELECT column_name, column_default FROM information_schema.columns
    WHERE table_schema = %s AND column_default LIKE '%%nextval(%%' AND table_name NOT IN (
        SELECT table_name FROM information_schema.views WHERE table_schema = %s)
"""


class MysqlSchema:
    """One database. What its tables share is read once, when it is first needed."""

    def __init__(self, session: MysqlSession, name: str) -> None:
        self.session, self.name = session, name
        self._privileges = Privileges(session, name)

    @cached_property
    def entries(self) -> dict[str, MysqlEntry]:
        return catalog.entries(self.session, self.name)

    @cached_property
    def char_bytes(self) -> dict[str, int]:
        """The most bytes that a character takes, by character set."""
        return {name: size for name, *_, size in self.session.records("SHOW CHARACTER SET")}

    def inventory(self) -> Inventory:
        """Read the objects that belong to no table."""
        hidden = self._privileges.hidden_of_database()
        if reason := catalog.hidden_tables(self.session.records, self.name):
            hidden |= dict.fromkeys((Aspect.VIEW, Aspect.SEQUENCE), reason)
        objects = [*self._settings(), *self._routines(), *self._privileges.granted_on()]
        objects += () if Aspect.EVENT in hidden else self._events()
        sequences = []
        for name, entry in self.entries.items():
            if entry.kind == "view":
                objects.append(self._stored(Aspect.VIEW, "view", name))
            elif entry.kind == "sequence":
                sequences.append(self.sequence(self.name, name))
            if entry.kind != "table":
                objects += (replace(x, parent=name) for x in self._privileges.granted_on(name))
        return Inventory(*self.session.product, objects, hidden, sequences)

    def inventory_of(self, table: str, declared: Sequence[CatalogObject]) -> Inventory:
        """Read a table's triggers and privileges, and add those that its definition declares."""
        triggers, granted = list(self._triggers(table)), self._privileges.granted_on(table)
        objects = [*declared, *triggers, *firing_orders(triggers), *granted]
        return Inventory(*self.session.product, objects, self._privileges.hidden_of_table(table))

    def unqualified(self, sql: str) -> str:
        """Take this database's name out of the sequences that an expression calls."""
        return sql.replace(f"val({identifier(self.name)}.", "val(")

    def sequences_in(self, sql: str) -> list[tuple[str, str]]:
        """Return the database and the name of each sequence that an expression draws on."""
        called = dict.fromkeys(_NEXTVAL.findall(sql))
        return [(unquoted(schema) or self.name, unquoted(name)) for schema, name in called]

    def sequence(self, schema: str, name: str) -> Counter:
        """Describe a MariaDB sequence. The server shows only a range for its next value."""
        columns = self._numbered.get((schema, name), [])
        counter = Counter(
            columns[0] if columns else "",
            sql_name=f"{identifier(schema)}.{identifier(name)}",
            name=name,
            schema="" if schema == self.name else schema,
            is_shared=len(columns) > 1,
        )
        if not (rows := self.session.definitions_if_allowed(f"SELECT * FROM {counter.sql_name}")):
            return replace(counter, readable=False)
        row = {option: int(value) for option, value in rows[0].items() if option != "cycle_count"}
        uncached, step = row.pop("next_not_cached_value"), row["increment"] or 1
        cached = 0 if uncached == row["start_value"] else max(row["cache_size"] - 1, 0)
        first, last = (row["minimum_value"], row["maximum_value"])[:: 1 if step > 0 else -1]
        if (uncached - step * cached - first) * step <= 0 <= (last - uncached) * step:
            cached = 0  # no full cache fits before it, so it was set to this value
        if row["increment"]:  # with 0, it follows the server's `auto_increment_increment`
            del row["increment"]
        return replace(
            counter,
            next_values=(uncached - step * cached, uncached),
            step=step,
            limit=row.pop("maximum_value" if step > 0 else "minimum_value"),
            cycles=bool(row.pop("cycle_option")),
            rest=", ".join(f"{option} {value}" for option, value in row.items()),
        )

    @cached_property
    def _numbered(self) -> dict[tuple[str, str], list[str]]:
        """The columns whose defaults draw on each sequence."""
        columns = defaultdict(list)
        for row in self.session.definitions(_NUMBERED, self.name, self.name):
            for sequence in self.sequences_in(row["column_default"]):
                columns[sequence].append(row["column_name"])
        return columns

    def _settings(self) -> Iterator[CatalogObject]:
        query = f"SHOW CREATE DATABASE {identifier(self.name)}"
        if not (rows := self.session.definitions_if_allowed(query)):
            yield replace(default_collation(Clauses("", "mysql")), definition=None)
            return
        options = Clauses(rows[0]["create database"], "mysql")
        options.take_all(rf"^CREATE DATABASE {QUOTED}|COMMENT {QUOTED}")
        yield default_collation(options)
        if options.take_value(rf"DEFAULT ENCRYPTION=({QUOTED})") == "'Y'":
            yield CatalogObject(Aspect.SETTING, "default encryption", "", {})
        yield from options.rest_as_objects("database option")

    def _triggers(self, table: str) -> Iterator[CatalogObject]:
        for name, on, timing, events in self.session.records(_TRIGGERS, self.name, table):
            if on == table:  # the server's filter can ignore case
                trigger = self._stored(Aspect.TRIGGER, "trigger", name)
                firing = Firing(timing.lower(), events.lower().split(","))
                yield replace(trigger, detail=f"{timing} {events}", firing=firing)

    def _routines(self) -> Iterator[CatalogObject]:
        for name, kind, security in self.session.records(_ROUTINES, self.name):
            yield self._stored(Aspect.ROUTINE, kind.lower(), name, security=security)
            yield from (replace(x, parent=name) for x in self._privileges.granted_on(name, kind))
        for row in self.session.definitions_if_allowed(_LIBRARIES, self.name) or ():  # MySQL 9.2
            yield self._stored(Aspect.ROUTINE, "library", row["library_name"])

    def _events(self) -> Iterator[CatalogObject]:
        events = self.session.records(_EVENTS, self.name)
        for name, is_enabled, _ in events:
            event = self._stored(Aspect.EVENT, "event", name)
            yield event if is_enabled else replace(event, is_active=False)
        if any(is_enabled and is_run for _, is_enabled, is_run in events):
            yield CatalogObject(Aspect.SETTING, "running event scheduler", "", {}, is_internal=True)

    def _stored(self, kind: Aspect, noun: str, name: str, **listed: str) -> CatalogObject:
        """Describe a view or a stored program. It cannot run as a definer that does not exist."""
        query = f"SHOW CREATE {noun} {identifier(self.name)}.{identifier(name)}"
        rows = self.session.definitions_if_allowed(query)
        parts = self._parts(kind, rows[0]) if rows else None
        definition = parts and parts | listed
        return CatalogObject(
            kind,
            noun,
            name,
            definition,
            is_called_by_name=kind in (Aspect.VIEW, Aspect.ROUTINE),
            is_active=not (definition and self._lacks_its_definer(definition)),
            unranked=_UNRANKED,
        )

    def _lacks_its_definer(self, definition: Mapping[str, str]) -> bool:
        is_needed = "definer" in definition and definition.get("security") != "INVOKER"
        return is_needed and self._privileges.is_missing(definition["definer"])

    def _parts(self, kind: Aspect, shown: Mapping[str, str]) -> dict[str, str] | None:
        """Split what SHOW CREATE shows into named parts. Return None if it withholds the text."""
        _, *columns = (column for column in shown if column != "created")  # the first is the name
        parts = {column: shown[column] for column in columns}
        if not (sql := parts.pop(next(x for x in parts if x.startswith(("create ", "sql "))))):
            return None
        dialect = VERBATIM_MYSQL if "NO_BACKSLASH_ESCAPES" in parts.get("sql_mode", "") else "mysql"
        if kind == Aspect.ROUTINE:
            sql = _ROUTINE_COMMENT.sub("", sql, count=1)
        clauses = Clauses(sql, dialect)
        heading = ("algorithm", r"^ CREATE(?: ALGORITHM=(\w+))?"), ("definer", r"^ DEFINER=(\S+)")
        for part, pattern in (*heading, *_PARTS[kind]):
            if (value := clauses.take_value(pattern)) and part:
                parts[part] = value.upper() if part == "timing" else value
        body = without_qualifiers(tokens(clauses.rest, dialect), self._is_own)
        return parts | {"body": " ".join(body)}

    def _is_own(self, qualifier: str, name: str) -> bool:
        """Return True if a qualifier is this database, and not a table of the same name."""
        return qualifier == self.name and (name in self.entries or qualifier not in self.entries)


def default_collation(options: Clauses) -> CatalogObject:
    """Take out the character set and collation that a table's or database's new columns get."""
    named = tokens(options.take_value(_DEFAULT_COLLATION), "mysql")[-1:]
    return CatalogObject(
        Aspect.SETTING,
        "default collation",
        "",
        {"collation": "".join(named)},
        detail="".join(named),
        is_internal=True,
        unranked=["collation"],
    )
