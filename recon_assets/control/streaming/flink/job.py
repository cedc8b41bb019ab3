"""A Flink job that joins two streams of change events by key, and reports keys that disagree.

It is a screen: `recon stream` confirms each suspect against the tables. Run it on this machine with
`python job.py`, or on a cluster with `flink run -py job.py`. It needs Python 3.11 or later, PyFlink
and Flink's Kafka connector. Its settings are in `settings.json`, beside it.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import screen
from pyflink.common import Configuration, Row, Types
from pyflink.datastream import KeyedProcessFunction, ProcessFunction, StreamExecutionEnvironment
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.table import Schema, StreamTableEnvironment, TableDescriptor

HERE = Path(__file__).resolve().parent
SECOND = 1000
CHANGE = Types.ROW([Types.STRING()] * 4)  # its identity, side, key and version
FINDING = Types.ROW_NAMED(["outcome", "message_key", "message"], [Types.STRING()] * 3)
OUTCOMES = "agreed", "missing", "phantom", "divergent", "unreadable"


class Decode(ProcessFunction):  # type: ignore[misc]
    """Decodes each message into a change. A message that names no row gets an empty identity."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings

    def process_element(self, message: Row, context: Any) -> Iterator[Row]:
        side, key, value, _ = message
        if value is None:  # a tick, or the tombstone that follows a delete
            return
        if change := screen.decode(side, key, value, context.timestamp(), self.settings):
            yield Row(change.identity, side, change.key, json.dumps(change.version))
        elif "tables" in self.settings:
            own_key, origin = screen.unscreened(key, value)
            yield Row("", side, own_key, json.dumps(origin))
        else:
            yield Row("", side, None, "{}")


class Screen(KeyedProcessFunction):  # type: ignore[misc]
    """Keeps each key's history, and judges the key one lag after each change."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.lag = int(SECOND * settings["lag_seconds"])
        self.kept = self.lag + SECOND * settings["keep_seconds"]

    def open(self, runtime_context: Any) -> None:
        self.state = runtime_context.get_state(ValueStateDescriptor("history", Types.STRING()))

    def process_element(self, change: Row, context: Any) -> Iterator[Row]:
        identity, side, key, encoded = change
        if not identity:
            yield _finding("unreadable", key, json.loads(encoded))
            return
        history = screen.KeyHistory.loads(self.state.value())
        if history.add(side, key, version := screen.RowVersion(*json.loads(encoded))):
            self.state.update(history.dumps())
            timers = context.timer_service()
            timers.register_event_time_timer(_round_up(version.sent + self.lag, SECOND))
            timers.register_event_time_timer(_round_up(version.sent + self.kept, 60 * SECOND))

    def on_timer(self, timestamp: int, context: Any) -> Iterator[Row]:
        if not (stored := self.state.value()):
            return
        history = screen.KeyHistory.loads(stored)
        if outcome := history.judge(timestamp, self.lag):
            origin = screen.origin_of(context.get_current_key(), history.changed_at)
            yield _finding(outcome, history.key, origin)
        if history.last_sent + self.kept <= timestamp:
            self.state.clear()
        else:
            self.state.update(history.dumps())


def main() -> None:
    settings = json.loads((HERE / "settings.json").read_text(encoding="utf-8"))
    environment = StreamExecutionEnvironment.get_execution_environment(_configuration(settings))
    if jars := [jar.as_uri() for jar in sorted(HERE.glob("lib/*.jar"))]:
        environment.add_jars(*jars)
    environment.add_python_file(str(HERE / "screen.py"))
    tables = StreamTableEnvironment.create(environment)
    findings = (
        _messages(tables, settings)
        .process(Decode(settings), CHANGE)
        .key_by(lambda change: change[0], Types.STRING())
        .process(Screen(settings), FINDING)
        .uid("screen")
    )
    timed = Schema.new_builder().column_by_metadata("rowtime", "TIMESTAMP_LTZ(3)")
    timed = timed.watermark("rowtime", "SOURCE_WATERMARK()")
    tables.create_temporary_view("findings", tables.from_data_stream(findings, timed.build()))
    _outputs(tables, settings).execute().wait()


def _configuration(settings: Mapping[str, Any]) -> Configuration:
    """Return Flink's configuration, which resumes from the latest local checkpoint if any."""
    folder = settings["checkpoints"]
    options = {
        "pipeline.name": settings["name"],
        "execution.checkpointing.dir": folder if "://" in folder else (HERE / folder).as_uri(),
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        "table.exec.source.idle-timeout": f"{settings['idle_seconds']} s",
        "table.local-time-zone": "UTC",
    }
    if saved := list((HERE / folder).glob("*/chk-*/_metadata")):
        latest = max(saved, key=lambda path: path.stat().st_mtime)
        options["execution.state-recovery.path"] = latest.parent.as_uri()
    configuration = Configuration()
    for name, value in (options | settings["flink"]).items():
        configuration.set_string(name, value)
    return configuration


def _messages(tables: Any, settings: Mapping[str, Any]) -> Any:
    """Read both topics, with a tick that moves event time on while every partition is idle."""
    late = f"TIMESTAMPADD(SECOND, -{int(settings['disorder_seconds'])}, sent)"
    for side in screen.SIDES:
        schema = _message_schema("BYTES").column_by_metadata(
            "sent", "TIMESTAMP_LTZ(3)", "timestamp"
        )
        topic = _kafka(settings, side, schema.watermark("sent", late))
        topic.option("scan.startup.mode", settings["start_from"])
        tables.create_temporary_table(side, topic.build())
    schema = Schema.new_builder().column("n", "INT")
    schema = schema.column_by_expression("sent", "CURRENT_ROW_TIMESTAMP()").watermark("sent", late)
    ticks = TableDescriptor.for_connector("datagen").schema(schema.build())
    tables.create_temporary_table("ticks", ticks.option("rows-per-second", "1").build())
    queries = [
        f"SELECT '{side}', message_key, message, sent FROM `{side}`" for side in screen.SIDES
    ]
    queries.append("SELECT '', CAST(NULL AS BYTES), CAST(NULL AS BYTES), sent FROM ticks")
    return tables.to_data_stream(tables.sql_query(" UNION ALL ".join(queries)))


def _outputs(tables: Any, settings: Mapping[str, Any]) -> Any:
    for name in ("suspects", "counts"):
        topic = _kafka(settings, name, _message_schema("STRING"))
        tables.create_temporary_table(name, topic.build())
    start = "REPLACE(DATE_FORMAT(window_start, 'yyyy-MM-dd HH:mm:ss'), ' ', 'T') || 'Z'"
    counts = ", ".join(f"COUNT(*) FILTER (WHERE outcome = '{o}') AS `{o}`" for o in OUTCOMES)
    fields = ", ".join(f"'{name}' VALUE `{name}`" for name in ("start", *OUTCOMES))
    statements = tables.create_statement_set()
    statements.add_insert_sql(
        "INSERT INTO suspects SELECT message_key, message FROM findings WHERE outcome <> 'agreed'"
    )
    statements.add_insert_sql(f"""
        INSERT INTO counts SELECT `start`, JSON_OBJECT('format' VALUE 1, {fields}) FROM (
            SELECT {start} AS `start`, {counts}
            FROM TABLE(TUMBLE(TABLE findings, DESCRIPTOR(rowtime), INTERVAL '15' MINUTES))
            GROUP BY window_start, window_end
        )""")
    return statements


def _message_schema(sql_type: str) -> Any:
    return Schema.new_builder().column("message_key", sql_type).column("message", sql_type)


def _kafka(settings: Mapping[str, Any], topic: str, schema: Any) -> Any:
    """Describe a Kafka table with raw keys and values."""
    name = settings["topics"][topic]
    pattern = ".*".join(map(re.escape, name.split("*")))
    options = {
        **({"topic-pattern": pattern} if "*" in name else {"topic": name}),
        "key.format": "raw",
        "key.fields": "message_key",
        "value.format": "raw",
        "value.fields-include": "EXCEPT_KEY",
    }
    for name, value in settings["kafka"].items():
        options[f"properties.{name}"] = re.sub(r"\$\{(\w+)\}", _variable, value)
    table = TableDescriptor.for_connector("kafka").schema(schema.build())
    for name, value in options.items():
        table.option(name, value)
    return table


def _variable(reference: re.Match[str]) -> str:
    if not (value := os.environ.get(reference[1])):
        raise SystemExit(f"settings.json needs the environment variable {reference[1]}.")
    return value


def _finding(outcome: str, key: str | None, origin: Mapping[str, Any]) -> Row:
    message = {"format": 1, "suspect": outcome, "source": {"ts_ms": None, **origin}}
    return Row(outcome=outcome, message_key=key, message=json.dumps(message))


def _round_up(time: int, step: int) -> int:
    """Round a timer's time up to a step, so that Flink merges the timers within that step."""
    return -(-time // step) * step


if __name__ == "__main__":
    main()
