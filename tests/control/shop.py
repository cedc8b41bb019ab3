"""Two SQLite databases of several tables under one spec, `shop`, and a server to page."""

import sqlite3
from contextlib import closing
from pathlib import Path

import yaml

from tests.command import recon

FILES = {"source": "core.db", "target": "copy.db"}


class Shop:
    """Each table starts with the rows 1 to 3, which are the same on both sides."""

    def __init__(self, hook, *tables, ledger=None):
        self.hook = hook
        for folder in ("resources", "profiles"):
            Path(folder).mkdir(exist_ok=True)
        for file in FILES.values():
            Path(f"resources/{Path(file).stem}.yaml").write_text(f"url: {file}")
        settings = {"alerts": {"hook": {"webhook": hook.url}}, "ledger": ledger}
        Path("recon.yaml").write_text(yaml.safe_dump({k: v for k, v in settings.items() if v}))
        self.both("".join(map(self.creation, tables)))
        self.configure()

    @staticmethod
    def creation(table):
        return (
            f"CREATE TABLE {table} (id int PRIMARY KEY, v text, amount int);"
            f"INSERT INTO {table} VALUES (1, 'a', 10), (2, 'b', 20), (3, 'c', 30);"
        )

    def configure(self, tables=(), copy=(), table=None, name="shop", **settings):
        """Write the spec of the database, or with `table` the spec of that one table."""
        own = {"table": table} if table else {}
        spec = {
            "version": 1,
            "name": name,
            "source": {"resource": "core", **own},
            "targets": {"copy": {"resource": "copy", **own, **dict(copy)}},
            **({} if table else {"tables": dict(tables)}),
        }
        Path(f"profiles/{name}.yaml").write_text(yaml.safe_dump(spec | settings))

    def execute(self, side, script):
        with closing(sqlite3.connect(FILES[side])) as database:
            database.executescript(f"PRAGMA synchronous = OFF; {script}")

    def source(self, script):
        self.execute("source", script)

    def target(self, script):
        self.execute("target", script)

    def both(self, script):
        self.source(script)
        self.target(script)

    def spoil(self, *tables, key=1):
        self.target("".join(f"UPDATE {t} SET v = 'wrong' WHERE id = {key};" for t in tables))

    def mend(self, *tables):
        self.target("".join(f"UPDATE {t} SET v = char(96 + id);" for t in tables))

    def run(self):
        return recon("run", "shop", "--json")

    def cases(self, *flags):
        return recon("breaks", "list", "--json", *flags).json

    def states(self):
        """How the newest case of each table was resolved, or else its classification."""
        return {
            case["table"]: case["resolution_type"] or case["classification"]
            for case in self.cases("--all")
        }

    def messages(self, kind, action="trigger"):
        sent = (one for one in self.hook.received if (one["kind"], one["action"]) == (kind, action))
        return [message["summary"] for message in sent]
