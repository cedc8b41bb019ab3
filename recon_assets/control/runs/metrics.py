"""Send a recorded run's telemetry to alerts and to Prometheus."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import Any
from urllib.parse import unquote, urlsplit

from recon_assets.control.alerts.alerter import AlertKind, Trouble, trigger_together
from recon_assets.control.state import State
from recon_assets.evidence.bundle import place_of
from recon_assets.ledger.schema import alerts
from recon_assets.pipeline.databases.result import TargetResult, summaries
from recon_assets.spec import names
from recon_assets.spec.environment import expand
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period
from recon_assets.support import clock, logs
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import InputError, missing_extra
from recon_assets.support.visible import visible

ALERTING = AlertKind.THROUGHPUT, AlertKind.SKEW, AlertKind.AMPLIFICATION, AlertKind.DEAD_LETTER
_EXPORT_INTERVAL = 5  # seconds, between exports for the tables of a database
_GAUGES = {
    "rows": "Rows compared so far in the latest run.",
    "bytes_moved": "Bytes of rows and checksums fetched in the latest run.",
    "rows_per_second": "Rows a second in the latest run.",
    "bytes_per_second": "Bytes a second in the latest run.",
    "skew": "The time of the slowest range, divided by that of the median range.",
    "mismatch_rate": "The share of the compared rows that differ.",
    "retry_amplification": "Attempts for each range, on average.",
    "dead_letters": "Ranges that could not be read in the latest run.",
    "updated_timestamp_seconds": "When these figures were taken.",
}


class Monitor:
    """A `Job.listener` that raises alerts and exports metrics. `part` numbers a run's worker."""

    def __init__(self, state: State, spec: Spec, period: Period, part: int | None = None) -> None:
        self._state, self._spec, self._period = state, spec, period
        self._group = {
            "pipeline": spec.name,
            "kind": str(period.kind),
            "part": "all" if part is None else str(part),
        }
        self.notes: dict[str, Diagnostic] = {}  # by the destination that could not be reached
        self._metrics: _Gauges | None = None
        self._figures: dict[str, dict[str | None, Mapping[str, Any]]] = {}  # by target and table
        self._warnings = defaultdict[tuple[AlertKind, str], dict[str | None, str]](dict)
        self._started, self._exported = time.monotonic(), -math.inf
        self._is_behind, self._lock = False, Lock()  # small tables report from several threads
        if state.project.settings.metrics:
            with self._errors_as_notes("Prometheus"):
                self._metrics = _Gauges(self._group)

    def __call__(self, target: str, event: str, facts: Mapping[str, Any]) -> None:
        with self._lock:
            self._handle(target, facts.get("table"), event, facts)

    def flush(self) -> None:
        """Alert on the warnings that were held back, and export the latest figures."""
        for kind, target in list(self._warnings):
            self._alert(kind, target)
        self._export_figures()

    def _export_figures(self) -> None:
        if not (self._metrics and self._is_behind):
            return
        for target, by_table in self._figures.items():
            figures = by_table.get(None) or _summed(by_table.values(), self._started)
            figures = {**figures, "updated_timestamp_seconds": clock.now().timestamp()}
            for name, gauge in self._metrics.gauges.items():
                gauge.labels(**self._group, target=target).set(figures[name])
        self._export(self._metrics)
        self._is_behind, self._exported = False, time.monotonic()

    def _handle(self, target: str, table: str | None, event: str, facts: Mapping[str, Any]) -> None:
        if event == "warning" and facts["code"] in ALERTING:
            kind = AlertKind(facts["code"])
            self._warnings[kind, target][table] = facts["message"]
            # A database's warnings wait for its other tables, unless the run itself is slow.
            if table is None or kind == AlertKind.THROUGHPUT:
                self._alert(kind, target)
        elif self._metrics and event == "range":
            self._metrics.seconds.labels(**self._group, target=target).observe(facts["seconds"])
        elif self._metrics and event in ("progress", "end"):
            self._figures.setdefault(target, {})[table] = facts
            self._is_behind = True
            if table is None or time.monotonic() - self._exported >= _EXPORT_INTERVAL:
                self._export_figures()

    def _alert(self, kind: AlertKind, target: str) -> None:
        """Raise a target's alert. It joins the page of another target that has the same trouble."""
        [(first, message), *others] = self._warnings.pop((kind, target)).items()
        summary = f"{visible(place_of(target, first))}, {self._period}: {message}"
        if tables := [visible(table) for table, _ in others if table]:
            summary += f" Also in {counted(len(tables), 'other table')}: {names.listed(tables)}."
        subjects = [self._subject(kind, name) for name in self._spec.targets]
        like = (alerts.c.pipeline_name == self._spec.name) & alerts.c.subject.in_(subjects)
        for attempt in self._state.ledger.attempts():
            with attempt, self._state.ledger.writing() as db:
                alerter = self._state.alerter(db, self._spec)
                trouble = Trouble(alerter, self._subject(kind, target), summary, like)
                trigger_together(kind, [trouble])
        self._state.deliver()

    def resolve(self, results: Mapping[str, TargetResult]) -> None:
        """Resolve the telemetry alerts that a target did not repeat, if it finished every read."""
        for target, found in results.items():
            read = [one.json for *_, one in summaries({target: found}) if one.was_read]
            if read and all(one["digests"]["source"] for one in read):
                warnings = {kind for one in read for kind in one["telemetry"]["warnings"]}
                self._resolve(target, warnings)

    def _resolve(self, target: str, warnings: Collection[str]) -> None:
        for attempt in self._state.ledger.attempts():
            with attempt, self._state.ledger.writing() as db:
                alerter = self._state.alerter(db, self._spec)
                for kind in (kind for kind in ALERTING if kind not in warnings):
                    for alert in alerter.standing(kind, self._subject(kind, target)):
                        alerter.resolve(alert)

    def _subject(self, kind: AlertKind, target: str) -> str:
        """Return the alert's subject. Only a run of the same period resolves dead letters."""
        return (
            f"{target} {self._period.key if kind == AlertKind.DEAD_LETTER else self._period.kind}"
        )

    def _export(self, metrics: "_Gauges") -> None:
        from prometheus_client import write_to_textfile

        project, settings = self._state.project.folder, self._state.project.settings.metrics
        if settings and settings.folder:
            with self._errors_as_notes("the metrics folder"):
                (folder := project / settings.folder).mkdir(parents=True, exist_ok=True)
                write_to_textfile(
                    str(folder / f"recon-{'-'.join(self._group.values())}.prom"), metrics.registry
                )
        if settings and settings.pushgateway:
            with self._errors_as_notes("the Pushgateway"):
                _push(expand(settings.pushgateway, "The pushgateway"), metrics, self._group)

    @contextmanager
    def _errors_as_notes(self, destination: str) -> Iterator[None]:
        """Turn any error into a note, so that metrics never end a run.

        Only Recon's own messages are sure to hold no secret, so other errors give just their type.
        """
        try:
            yield
        except Exception as error:
            logs.write("metrics_failed", pipeline=self._spec.name, error=type(error).__name__)
            reason = error if isinstance(error, InputError) else type(error).__name__
            message = f"Metrics did not reach {destination}: {reason}"
            self.notes[destination] = Diagnostic("metrics_failed", message)


def _summed(tables: Collection[Mapping[str, Any]], started: float) -> dict[str, float]:
    """Combine the figures of a database's tables. A ratio of ranges is that of the worst table."""
    sums = {n: sum(one[n] for one in tables) for n in ("rows", "bytes_moved", "dead_letters")}
    differing = sum(one["mismatch_rate"] * one["rows"] for one in tables)
    seconds = time.monotonic() - started
    return sums | {
        "rows_per_second": round(sums["rows"] / seconds),
        "bytes_per_second": round(sums["bytes_moved"] / seconds),
        "mismatch_rate": differing / max(sums["rows"], 1),
        **{name: max(one[name] for one in tables) for name in ("skew", "retry_amplification")},
    }


def _push(url: str, metrics: "_Gauges", group: dict[str, str]) -> None:
    """Push the metrics. Credentials are split from the URL, since the client cannot parse them."""
    from prometheus_client import exposition

    parts = urlsplit(url if "://" in url else f"http://{url}")
    # Another scheme or an option could ask for TLS, and the client would ignore that.
    if parts.scheme not in ("http", "https") or parts.query:
        raise InputError("its URL must be http:// or https://, with no options.")
    user, password = unquote(parts.username or "") or None, unquote(parts.password or "")
    handler = partial(exposition.basic_auth_handler, username=user, password=password)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    exposition.push_to_gateway(
        address, "recon", metrics.registry, grouping_key=group, timeout=5, handler=handler
    )


class _Gauges:
    def __init__(self, group: Mapping[str, str]) -> None:
        try:
            from prometheus_client import CollectorRegistry, Gauge, Histogram
        except ModuleNotFoundError:
            raise missing_extra("Prometheus", "metrics") from None
        self.registry, labels = CollectorRegistry(), [*group, "target"]
        self.gauges = {
            name: Gauge(f"recon_{name}", help_text, labels, registry=self.registry)
            for name, help_text in _GAUGES.items()
        }
        self.seconds = Histogram(
            "recon_range_seconds", "The time of each range.", labels, registry=self.registry
        )
