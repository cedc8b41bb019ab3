"""Debezium's embedded engine in its own process, with a sink that can copy the table `t`."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import make_url

from tests.servers import java


def on_postgresql(source, slot):
    url = make_url(source)
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": url.host,
        "database.port": str(url.port),
        "database.user": url.username,
        "database.dbname": url.database,
        "plugin.name": "pgoutput",
        "slot.name": slot,
    }


def on_mongodb(url):
    server, _, database = url.rpartition("/")
    return {
        "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
        "mongodb.connection.string": f"{server}/?replicaSet=tests",
        "database.include.list": database,
    }


def events(folder):
    """The topic, key and value of each event so far."""
    lines = path.read_text().split("\n")[:-1] if (path := folder / "events.jsonl").exists() else []
    return list(map(json.loads, lines))


@contextmanager
def start(settings, folder, copy_to=""):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", __name__, json.dumps(settings), copy_to, str(folder)]
    paths = {"JAVA_HOME": str(java.home()), "PYTHONPATH": str(Path(__file__).parents[2])}
    quick_start = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    options = {
        "cwd": folder,
        "env": os.environ | paths | quick_start,
    }  # it writes a log where it runs
    with (
        (folder / "debezium.log").open("a") as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _run(settings, copy_to, folder):
    from pydbzengine import BasePythonChangeHandler, DebeziumJsonEngine

    copy = copy_to and psycopg.connect(copy_to, autocommit=True)

    class Sink(BasePythonChangeHandler):
        def handleJsonBatch(self, records):  # noqa: N802
            for record in records:
                key, value = (part and str(part) for part in (record.key(), record.value()))
                with Path(folder, "events.jsonl").open("a") as events:
                    print(json.dumps([str(record.destination()), key, value]), file=events)
                if copy and value and str(record.destination()).endswith(".t"):
                    _apply(copy, json.loads(value)["payload"])

    own = {
        "name": "core",
        "topic.prefix": "core",
        "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
        "offset.storage.file.filename": f"{folder}/offsets",
        "offset.flush.interval.ms": "0",
    }
    DebeziumJsonEngine(own | json.loads(settings), Sink()).run()


def _apply(copy, change):
    with copy.transaction():
        copy.execute("DELETE FROM t WHERE id = %(id)s", change["after"] or change["before"])
        if change["after"]:
            copy.execute("INSERT INTO t VALUES (%(id)s, %(v)s, %(at)s)", change["after"])


if __name__ == "__main__":
    _run(*sys.argv[1:])
