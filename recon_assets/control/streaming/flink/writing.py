"""Writes the Flink job of one target, with its settings, into a folder."""

import json
import re
from contextlib import closing
from importlib.resources import files
from pathlib import Path
from typing import Any

from recon_assets.canonical.types import Kind
from recon_assets.compare.plan.model import Pair
from recon_assets.control.cases.recheck import Rechecker, Recheckers
from recon_assets.control.state import State
from recon_assets.control.streaming.recheck import key_finder, listing, unless_unusable
from recon_assets.control.transport.kafka import check_tls
from recon_assets.engines.protocol import Column
from recon_assets.pipeline.run_files import atomic_write
from recon_assets.spec.environment import variables
from recon_assets.spec.models import Spec
from recon_assets.support.errors import InputError, redacting

_SECRET = re.compile(r"password|secret|jaas|\.key$")
_PADDED = re.compile(r"(n?char|bpchar|character)\b(?! varying)", re.IGNORECASE)


def write_job(state: State, spec: Spec, target: str, folder: Path) -> list[Path]:
    """Write or replace the job's files, and return their paths."""
    texts = {name: (files(__package__) / name).read_bytes() for name in ("job.py", "screen.py")}
    texts["settings.json"] = json.dumps(_settings(state, spec, target), indent=2).encode() + b"\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    for name, text in texts.items():
        with atomic_write(folder / name) as file:
            file.write(text)
    return [folder / name for name in texts]


def _settings(state: State, spec: Spec, target: str) -> dict[str, Any]:
    connector = spec.targets[target].connector
    if not (connector.kafka and (flink := connector.flink)):
        raise InputError(f"The target {target} has no `flink` under `connector`.")
    for option, value in flink.options.items():
        if _SECRET.search(option) and not variables(value):
            raise InputError(
                f"The option `{option}` would be written to settings.json. Give its secret as "
                "${VARIABLE}, which the job reads when it starts."
            )
    if "*" in flink.suspects:
        raise InputError("`suspects` must be one topic, so its name cannot have a `*`.")
    with redacting(spec.all_sensitive), closing(Recheckers(state, spec, target)) as recheckers:
        compared = _tables(spec, recheckers) if spec.is_database else _table(recheckers.of(None))
    name = f"recon.{spec.name}.{target}.flink"
    kafka = {"bootstrap.servers": connector.kafka.brokers, "group.id": name}
    if protocol := connector.kafka.options.get("security.protocol"):  # as they share the brokers
        kafka["security.protocol"] = protocol
    check_tls(kafka | flink.options)
    return {
        "format": 1,
        "name": name,
        "topics": {
            "source": connector.topic,
            "downstream": flink.downstream,
            "suspects": flink.suspects,
            "counts": f"{flink.suspects}.counts",
        },
        "kafka": kafka | {"enable.metrics.push": "false"} | flink.options,
        "start_from": "earliest-offset",
        "lag_seconds": spec.lag.total_seconds(),
        "disorder_seconds": 5,
        "idle_seconds": 60,
        "keep_seconds": 3600,
        "checkpoints": "checkpoints",
        "flink": {"execution.checkpointing.interval": "30 s"},
        **compared,
    }


def _tables(spec: Spec, recheckers: Recheckers) -> dict[str, Any]:
    """Describe each table that can be screened. The job passes on the events of any other."""
    paired, tables = recheckers.databases.paired, {}
    for table in paired.pairs:
        with unless_unusable(spec):
            tables[table] = _table(recheckers.of(table))
    if not tables:
        raise InputError(
            "The Flink job needs tables with a key, and no table that the spec compares has one. "
            "It does not read events of documents."
        )
    source, downstream = (listing(side) for side in paired.sides.values())
    # Each name that a side knows, with the screened table that it belongs to.
    source["known"] = dict.fromkeys(source["known"]) | {table: table for table in tables}
    downstream["known"] = dict.fromkeys(downstream["known"]) | {paired.pairs[t]: t for t in tables}
    return {"databases": {"source": source, "downstream": downstream}, "tables": tables}


def _table(rechecker: Rechecker) -> dict[str, Any]:
    finder, (plan, _) = key_finder(rechecker), rechecker.planned()
    if finder.has_documents:
        raise InputError(
            "The Flink job reads events of tables, and not of documents. Remove `flink` from the "
            "spec, so that `recon stream` checks every change itself."
        )
    return {"key": list(map(_pair, finder.pairs)), "columns": list(map(_pair, plan.compared))}


def _pair(pair: Pair) -> dict[str, Any]:
    return {"source": _column(pair.source), "downstream": _column(pair.target)}


def _column(column: Column) -> dict[str, Any]:
    declared, digits = column.type, column.capacity.fraction
    return {
        "name": column.name,
        "kind": declared.kind,
        "digits": (declared.scale or 0) if digits is None else digits,
        "padded": declared.kind == Kind.TEXT and bool(_PADDED.match(column.native)),
    }
