"""A rich schema for each engine that runs a script, and the ways to change one thing in it.

In a script, `«a|b|+c»` stands for `a`. Putting `b` there weakens the schema or changes how it
behaves, and putting `c` there only adds to it. A line that starts with an engine's name is only for
that engine. The names of indexes, constraints, triggers, partitions and events start with `by_`,
`c_`, `t_`, `p_` and `e_`.
"""

import re
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse

import duckdb
import pymysql

from tests.databases import execute, new_database
from tests.servers import mysql
from tests.servers.packages import debian

CHOICE = re.compile("«(.*?)»")
CAPTURED = {"check": True, "capture_output": True}
REFUSALS = pymysql.Error, sqlite3.Error, duckdb.Error


@dataclass(frozen=True)
class Mutation:
    script: str
    said: str
    only_adds: bool = False


class RichSchema:
    def __init__(self, stores, engine):
        self.stores, self.engine = stores, engine
        family = "mysql" if engine == "mariadb" else engine
        text = Path(__file__).with_name(f"rich_{family}.sql").read_text()
        text = re.sub(r"(?m)^\w+: .*\n", "", re.sub(f"(?m)^{engine}: ", "", text))
        self.marked = text.partition("\n")[2]
        self.script = unmarked(self.marked)

    def build(self, script):
        location = new_database(self.stores, self.engine, "SELECT 1")
        execute(location, script.replace("$DB", location.rpartition("/")[2]))
        return location if "://" in location else str(Path(location).resolve())

    def marked_mutations(self):
        for choice in CHOICE.finditer(self.marked):
            first, *others = choice[1].split("|")
            before, after = self.marked[: choice.start()], self.marked[choice.end() :]
            for other in others:
                script = unmarked(before + other.removeprefix("+") + after)
                said = f"{unmarked(before)[-30:]}«{first} -> {other}»"
                yield Mutation(script, said, other.startswith("+"))

    def blind_mutations(self):
        """Drop each word, pair of words and line, and alter each literal. Many are invalid."""
        edits = {
            r"(?<=\s)[A-Z_]+\b": lambda _: "",
            r"(?<=\s)[A-Z_]+ (\w+|'[^']*')": lambda _: "",
            r"(?m)^.+\n": lambda _: "",
            r"\b[0-9]+\b": lambda number: str(int(number) + 1),
            r"'[a-z]": str.upper,
        }
        for pattern, edit in edits.items():
            for found in re.finditer(pattern, self.script):
                before, after = self.script[: found.start()], self.script[found.end() :]
                said = f"{before[-30:]}«{found[0]} -> {edit(found[0])}»"
                yield Mutation(before + edit(found[0]) + after, said, only_adds=True)

    def restored(self, location):
        """Dump a database with the engine's own tool, and return a new one made from the dump."""
        if self.engine == "sqlite":
            copy = self.build("SELECT 1")
            dump = subprocess.run([sqlite_shell(), location, ".dump"], **CAPTURED).stdout
            subprocess.run([sqlite_shell(), "-bail", copy], input=dump, **CAPTURED)
            return copy
        if self.engine == "duckdb":
            with tempfile.TemporaryDirectory() as folder:
                execute(location, f"EXPORT DATABASE '{folder}'")
                return self.build(f"IMPORT DATABASE '{folder}'")
        copy = self.build("SELECT 1")
        old, new = (url.rpartition("/")[2] for url in (location, copy))
        mysql.restore(copy, mysql.dump(location).replace(old.encode(), new.encode()))
        return copy

    def definitions(self, location):
        """Return what the engine prints of a schema, but for comments, names and next numbers."""
        if self.engine == "duckdb":
            with tempfile.TemporaryDirectory() as folder:
                execute(location, f"EXPORT DATABASE '{folder}'")
                shown = Path(folder, "schema.sql").read_text()
            shown = re.sub(r"nextval\('\w+", lambda call: call[0].lower(), shown)
            return sorted(re.sub("START [0-9]+", "", shown).splitlines())
        shown = "\n".join(mysql_definitions(location)).replace(location.rpartition("/")[2], "")
        shown = re.sub(r" AUTO_INCREMENT=[0-9]+|\s*COMMENT '([^']|'')*'|/\* .*? \*/", "", shown)
        shown = re.sub(r"(KEY|CONSTRAINT) `\w+`", r"\1", shown)
        return sorted(" ".join(line.split()).rstrip(",") for line in re.split(r"\n(?=  \S)", shown))


def unmarked(script):
    return CHOICE.sub(lambda choice: choice[1].split("|")[0], script)


def sqlite_shell():
    return debian("sqlite3") / "usr/bin/sqlite3"


def mysql_definitions(location):
    url = urlparse(location)
    place = {"host": url.hostname, "port": url.port, "database": url.path[1:], "user": "root"}
    with pymysql.connect(**place, sql_mode="", use_unicode=False, ssl_disabled=True) as connection:

        def rows(query):
            with connection.cursor() as cursor:
                cursor.execute(query)
                return [
                    [x.decode("latin1") if isinstance(x, bytes) else str(x) for x in row]
                    for row in cursor
                ]

        listed = rows(
            """SELECT 'DATABASE', database()
            UNION ALL SELECT IF(table_type IN ('VIEW', 'SEQUENCE'), table_type, 'TABLE'), table_name
                FROM information_schema.tables WHERE table_schema = database()
            UNION ALL SELECT routine_type, routine_name
                FROM information_schema.routines WHERE routine_schema = database()
            UNION ALL SELECT 'TRIGGER', trigger_name
                FROM information_schema.triggers WHERE trigger_schema = database()
            UNION ALL SELECT 'EVENT', event_name
                FROM information_schema.events WHERE event_schema = database()"""
        )
        for kind, name in sorted(listed):
            yield " ".join(rows(f"SHOW CREATE {kind} `{name}`")[0][:6])  # without the time
