"""A small bank for the tests of the control: two tables, a clock to set, and a server to page."""

import json
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import sqlalchemy as sa
import yaml

from tests.command import Place, recon
from tests.projects import write_project
from tests.servers.process import HOST
from tests.waiting import until

DAY = "2026-03-02"  # a Monday
NOON = f"{DAY} 12:00:00"
RUN_TIME = datetime(2026, 3, 3, 2, tzinfo=UTC)


class Clock:
    def __init__(self):
        self.now = RUN_TIME

    def advance(self, **length):
        self.now += timedelta(**length)

    def sleep(self, length):
        self.now += length


class Hook:
    """Answers each request with the next of `answers`, and then with `standing`."""

    def __init__(self):
        self.received, self.uploads, self.attempts, self.answers = [], [], 0, []
        self.standing = 202, {}, {}
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, answer = hook.answers.pop(0) if hook.answers else hook.standing
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                hook.attempts += 1
                if body and status < 300:
                    hook.received.append(json.loads(body))
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_POST = do_GET  # noqa: N815

            def do_PUT(self):
                hook.login = self.headers.get("Authorization")
                hook.uploads.append(
                    (
                        self.path,
                        self.rfile.read(int(self.headers["Content-Length"])).decode("latin-1"),
                    )
                )
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def pages(self):
        """The kind of each alert that was raised, leaving out runs that the test never made."""
        raised = (message for message in self.received if message["action"] == "trigger")
        return [message["kind"] for message in raised if message["kind"] != "run_late"]


class Bank:
    """Rows 1 to 3 changed at noon, and are the same on both sides."""

    def __init__(self, ledger, hook):
        self.ledger_url, self.hook = ledger, hook
        self.both("CREATE TABLE t (id int PRIMARY KEY, v text, at timestamp)")
        self.both(
            f"INSERT INTO t VALUES (1, 'a', '{NOON}'), (2, 'b', '{NOON}'), (3, 'c', '{NOON}')"
        )
        self.configure()
        self.settings()

    def configure(self, copy=None, **spec):
        spec = {"version_column": "at", "window": {"column": "at", "start": DAY}} | spec
        given = {name: value for name, value in spec.items() if value is not None}
        write_project(Place("core.db", "t"), {"copy": Place("copy.db", "t")}, copy, **given)

    def settings(self, **settings):
        own = {"alerts": {"hook": {"webhook": self.hook.url}}, "ledger": self.ledger_url}
        Path("recon.yaml").write_text(yaml.safe_dump(own | settings))

    def source(self, sql):
        return _execute("core.db", sql)

    def target(self, sql):
        return _execute("copy.db", sql)

    def both(self, sql):
        self.source(sql)
        self.target(sql)

    def run(self, *flags):
        return recon("run", "orders", "--json", *flags)

    def cases(self, *flags):
        return recon("breaks", "list", "--json", *flags).json

    def states(self):
        """The classification of each key's newest case, and how that was resolved if it was."""
        return {
            case["entity_id"]: " ".join(
                filter(None, [case["classification"], case["resolution_type"]])
            )
            for case in self.cases("--all")
        }

    def history(self, case=1):
        return [event["event"] for event in recon("breaks", "show", case, "--json").json["history"]]

    @property
    def is_on_a_server(self):
        return self.ledger_url.startswith("postgresql")

    def drop_locks(self):
        """End every connection to the ledger, as a restart does. On SQLite, delete the locks."""
        for file in Path(".recon").glob("*.lock"):
            file.unlink()
        if self.is_on_a_server:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            # Those that wait for a lock go first, or the end of its holder would hand it to them.
            ending = f"""
                SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}
                ORDER BY wait_event IS DISTINCT FROM 'advisory'"""
            ended = {pid for pid, _ in self.ledger(ending)}
            until(
                lambda: not any(pid in ended for (pid,) in self.ledger("SELECT pid FROM pg_locks"))
            )

    def ledger(self, sql, url=None):
        url = (url or self.ledger_url).replace("postgresql:", "postgresql+psycopg:")
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            result = connection.exec_driver_sql(sql)
            return list(map(tuple, result)) if result.returns_rows else result.rowcount


def _execute(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()
