"""`make docs`: the JSON Schema of a spec, which gives editors their completion and hints."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any

from recon_assets.spec.models import Spec
from recon_assets.spec.option import KeyIn, Names, declared
from recon_assets.spec.options import Options

PATH = Path(__file__).parents[1] / "recon_assets/schemas/spec.schema.json"

_KEYS = [one for one in declared(Options) if one.key_in is KeyIn.SPEC]
_DURATION = {"type": "string", "pattern": "^[0-9]{1,6} ?[smhd]$"}
_TEXT = {"type": ["string", "number", "boolean"]}  # Recon reads each as it was written
_NAMES = {"anyOf": [{"type": "array", "items": _TEXT}, _TEXT, {"type": "null"}]}
# The keys that are written in another form than the model holds them in.
_AS_WRITTEN = {
    "version": {"enum": [1, "1"]},
    "daily": {"type": "string", "pattern": "^([01]?[0-9]|2[0-3]):[0-5][0-9]$"},
    "memory": {"type": "string", "pattern": "^[0-9.]+ ?[MmGg]i?[Bb]?$"},
    **{one.key: _DURATION for one in _KEYS if one.value_type is timedelta},
    **dict.fromkeys(("lag", "every", "wait", "sla", "resume_within", "stall_after"), _DURATION),
    **{one.key: _NAMES for one in _KEYS if isinstance(one, Names) and not one.written},
    **dict.fromkeys(("sensitive", "alerts", "values", "owners"), _NAMES),
    "skip": {"type": ["string", "boolean", "null"]},
    "tags": {"type": "object", "additionalProperties": _TEXT},
    "options": {"type": "object", "additionalProperties": _TEXT},
}
_MEANINGS = {
    **{
        one.key: f"{one.help} By default {one.unset}." if one.unset else one.help
        for one in (*_KEYS, Options.query, Options.where, Options.mapping)
    },
    "table": "A table, view, collection or index.",
    "version": "The format of this file.",
    "name": "What `recon run`, Dagster and the evidence call this reconciliation.",
    "description": "Shown in Dagster.",
    "owners": "Mail addresses and `team:NAME`, who own its assets in Dagster.",
    "tags": "Put on its assets and runs in Dagster.",
    "source": "The system of record.",
    "targets": "Its copies, each under a name.",
    "resource": "A file in resources/, without its ending.",
    "schema": "The schema that holds the table. In a folder, `.` makes each entry a table.",
    "connector": "What feeds this target. Its outages explain breaks.",
    "replay": "Ask for broken rows to be sent again. Off unless given.",
    "tables": "Cover a whole database. Each name or pattern has the settings of its tables.",
    "skip": "Why these tables are not compared. The evidence repeats it.",
    "sensitive": "Compared, and never shown or stored.",
    "waive": "Lost or unproven structure that is accepted. A run that needs a waiver is `partial`.",
    "kind": "The kind of structure.",
    "reason": "Why the target can do without it. The evidence repeats this.",
    "money": "The columns that value a row, for the money at stake in results and cases.",
    "amount": "A compared column of numbers.",
    "currency": "A compared column. Each of its values has its own sums.",
    "incremental": "Runs over the whole table hash only what changed. Intraday runs become such.",
    "window": "Read only the rows whose column lies in the day. Without it, the whole table.",
    "timezone": "Such as UTC or Asia/Riyadh.",
    "start": "The first day that has a window.",
    "lag": "How long a change may take to arrive.",
    "schedule": "When runs are due.",
    "daily": "A time of day, in quotes, in the window's zone.",
    "sweep": "When the whole table is read: `sun 04:00`, a time for every day, or never.",
    "intraday": "Also reconcile each part of a day.",
    "since": "No run counts as missed before this day.",
    "after_load": "Dagster starts the daily run as soon as every target has been loaded.",
    "calendar": "Days off, which go with the next business day.",
    "sla": "How long a break may stay unresolved, such as 4h.",
    "alerts": "Channels of recon.yaml. By default all.",
    "migrations": "Where Flyway or Liquibase keeps its history. Migrations explain breaks.",
    "attempts": "How often a read that may go better is tried.",
    "resume_within": "How long checkpoints are kept.",
    "stall_after": "How long a run may make no progress before it alerts.",
    "steps": "Spread a run over this many Dagster steps.",
    "thresholds": "When telemetry alerts, and when a run stops early.",
}
_OF_A_WAIVER = {
    "table": "Only of the tables that match.",
    "columns": "Only on the columns that match.",
    "name": "Only the views, routines, triggers or other objects that match.",
    "source": "Only the findings whose words for the source match.",
    "target": "Only the findings whose words for the target match.",
    "why": "Only the findings whose explanation matches.",
}


def schema() -> dict[str, Any]:
    found = Spec.model_json_schema()
    for model in (found, *found["$defs"].values()):
        model.pop("title", None)
        for name, about in model.get("properties", {}).items():
            about = _AS_WRITTEN.get(name, about)
            if model is found["$defs"]["Waiver"] and name in _OF_A_WAIVER:
                model["properties"][name] = _NAMES | {"description": _OF_A_WAIVER[name]}
                continue
            kept = {word: said for word, said in about.items() if word not in ("title", "default")}
            meaning = {"description": _MEANINGS[name]} if name in _MEANINGS else {}
            model["properties"][name] = kept | meaning
    draft = "http://json-schema.org/draft-07/schema#"
    return {"$schema": draft, "title": "A Recon spec", **found}


if __name__ == "__main__":
    PATH.write_text(json.dumps(schema(), indent=1) + "\n")
