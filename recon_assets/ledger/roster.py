"""The roster: every spec in the audit log, with its versions and the projects that hold it.

Several projects can share a ledger. So only a project that held a spec can remove it, and only if
no other project has adopted the spec since.
"""

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from recon_assets.ledger import audit, schema
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.runs import RunRow, Status
from recon_assets.pipeline.statement import VERDICTS, Json
from recon_assets.spec.history import SpecHistory, SpecVersion
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Lateness, Period

# The settings that say what a run reads, when it is due, and who is alerted.
_SETTINGS = (
    *("version", "name", "description", "source", "columns", "exclude"),
    *("window", "calendar", "incremental", "alerts", "tables"),
)
_RELATION = "resource", "schema", "table", "query", "where"


@dataclass
class SpecRecord:
    """One spec's state, as built from its entries in the audit log."""

    name: str
    described: Mapping[str, Any] = field(default_factory=dict)  # latest hash, content and profile
    removed: bool = False
    # The projects that hold the spec, in order of adoption, each with its host name.
    projects: dict[str, str] = field(default_factory=dict)
    left: dict[str, datetime] = field(default_factory=dict)  # when each former project lost it
    changes: list[tuple[datetime, Mapping[str, Any], bool]] = field(default_factory=list)

    @property
    def is_unclaimed(self) -> bool:
        """Whether no entry names a project. Entries from earlier releases name none."""
        return not self.projects and not self.left

    @cached_property
    def history(self) -> SpecHistory:
        """The spec's versions, with only the settings that reports need. They cannot be run."""
        return SpecHistory(
            [
                SpecVersion(at, _spec(logged["content"]), gone, logged)
                for at, logged, gone in self.changes
            ]
        )

    def apply(self, entry: Mapping[str, Any]) -> None:
        """Update the record with the spec's next entry in the audit log."""
        action, project = entry["action"], entry.get("project")
        at, was_removed = datetime.fromisoformat(entry["at"]), self.removed
        self.described, self.removed = entry.get("spec", self.described), action == "spec_removed"
        if self.removed:
            self.left |= dict.fromkeys([*self.projects, entry["project"]], at)
            self.projects.clear()
        elif action == "spec_handed_over":
            self.left[entry["project"]] = at
            del self.projects[entry["project"]]
        elif project:
            self.projects.setdefault(project, machine_of(entry["actor"]))
        if "spec" in entry or self.removed != was_removed:
            self.changes.append((at, self.described, self.removed))


def read(db: sa.Connection) -> dict[str, SpecRecord]:
    """Return the record of each spec, by name. It takes one scan of the audit log."""
    log, records = schema.audit.c, dict[str, SpecRecord]()
    about_specs = log.entry.contains('"action":"spec_', autoescape=True)
    for text in db.scalars(sa.select(log.entry).where(about_specs).order_by(log.sequence)):
        if (entry := json.loads(text))["action"].startswith("spec_"):
            records.setdefault(entry["pipeline"], SpecRecord(entry["pipeline"])).apply(entry)
    return records


def note_found(ledger: Ledger, name: str, project: str, now: datetime, by: str) -> None:
    """Log that a project has adopted or restored a known spec, unless that is logged already."""
    with ledger.writing() as db:
        if project not in (record := read(db)[name]).projects:
            action = "spec_returned" if record.removed else "spec_adopted"
            audit.record(db, now, by, action, pipeline=name, project=project)


def note_missing(
    ledger: Ledger, name: str, project: str, defunct: Set[str], now: datetime, by: str
) -> None:
    """Log that a project no longer holds a spec, unless that is logged already.

    `defunct` names other projects that are recorded as holding the spec but no longer run it.
    """
    with ledger.writing() as db:
        record = read(db)[name]
        is_last = [one for one in record.projects if one not in defunct][-1:] in ([], [project])
        if project in record.projects or (is_last and not record.removed):
            action = "spec_removed" if is_last else "spec_handed_over"
            audit.record(db, now, by, action, pipeline=name, project=project)


def lateness_of(history: SpecHistory, run: RunRow) -> Lateness | None:
    """Return how late a run read its data, or None if it was on time or skipped."""
    if run.status == Status.SKIPPED:
        return None
    period = Period(run.kind, run.period, run.window_start, run.window_end, run.scheduled_at)
    statements = [result.get("statement", {}) for result in (run.targets or {}).values()]
    return lateness(history, period, run.started_at, statements)


def lateness(
    history: SpecHistory, period: Period, started_at: datetime, statements: Sequence[Json]
) -> Lateness | None:
    """Return how late a run opened its last snapshot, which waits and retries can delay.

    `statements` are those of its targets. They show if no table had the column of a spec's window.
    """
    spans = filter(None, (statement.get("read") for statement in statements))
    read_at = max([started_at, *(datetime.fromisoformat(span["last"]) for span in spans)])
    late = history.lateness(period, read_at)
    if late and statements and all(map(_is_a_verdict_with_no_window, statements)):
        return replace(late, counts=False)
    return late


def _is_a_verdict_with_no_window(statement: Json) -> bool:
    is_a_verdict = statement.get("outcome") in VERDICTS
    return is_a_verdict and all(limit["kind"] != "window" for limit in statement["limits"])


def machine_of(actor: str) -> str:
    """Return the host in an actor such as `user@host`."""
    return actor.rpartition("@")[2]


def _spec(content: Mapping[str, Any]) -> Spec:
    """Rebuild a spec from its logged content, with only the settings that reports need."""
    schedule = content["schedule"] | {"daily": content["schedule"]["daily"][: len("HH:MM")]}
    targets = {
        name: {setting: target.get(setting) for setting in _RELATION}
        for name, target in content["targets"].items()
    }
    kept = {name: content[name] for name in _SETTINGS if content.get(name) is not None}
    if window := kept.get("window"):
        kept["window"] = window | {"lag": _duration(window["lag"])}
    if stall_after := content.get("stall_after"):
        kept["stall_after"] = _duration(stall_after)
    return Spec.model_validate(kept | {"schedule": schedule, "targets": targets})


def _duration(logged: str) -> timedelta:
    """Parse a logged duration, whose seconds can exceed the six digits that a spec accepts."""
    return timedelta(seconds=int(logged.removesuffix("s")))
