"""Where a recorded run's telemetry goes: to alerts, and to Prometheus."""

from collections.abc import Mapping
from typing import Any

from recon_assets import clock, logs
from recon_assets.alerts.raising import AlertKind
from recon_assets.errors import InputError, missing_extra
from recon_assets.pipeline.state import State
from recon_assets.spec.environment import expand
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period

ALERTING = AlertKind.THROUGHPUT, AlertKind.SKEW, AlertKind.AMPLIFICATION, AlertKind.DEAD_LETTER
_GAUGES = {
    "rows": "Rows compared so far in the latest run.",
    "bytes_moved": "Bytes of rows and checksums that it has fetched.",
    "rows_per_second": "Its rows a second.",
    "bytes_per_second": "Its bytes a second.",
    "skew": "Its slowest range over its median one.",
    "mismatch_rate": "The share of its rows that differ.",
    "retry_amplification": "Its attempts for each range.",
    "dead_letters": "Its ranges that could not be read.",
    "updated_timestamp_seconds": "When these figures were taken.",
}


class Monitor:
    """A `Job.listener`. `part` tells apart the workers of one run."""

    def __init__(self, state: State, spec: Spec, period: Period, part: int | None = None) -> None:
        self._state, self._spec, self._period = state, spec, period
        self._group = {
            "pipeline": spec.name,
            "kind": str(period.kind),
            "part": "all" if part is None else str(part),
        }
        self._metrics = _Metrics(self._group) if state.project.settings.metrics else None

    def __call__(self, target: str, event: str, facts: Mapping[str, Any]) -> None:
        if event == "warning" and facts["code"] in ALERTING:
            with self._state.ledger.writing() as db:
                summary = f"{target}, {self._period}: {facts['message']}"
                kind = AlertKind(facts["code"])
                self._state.alerter(db, self._spec).trigger(
                    kind, summary, self._subject(kind, target)
                )
            self._state.deliver()
        elif self._metrics and event == "range":
            self._metrics.seconds.labels(**self._group, target=target).observe(facts["seconds"])
        elif self._metrics and event in ("progress", "end"):
            figures = {**facts, "updated_timestamp_seconds": clock.now().timestamp()}
            for name, gauge in self._metrics.gauges.items():
                gauge.labels(**self._group, target=target).set(figures[name])
            self._export(self._metrics)

    def resolve(self, target: str, warnings: Mapping[str, str]) -> None:
        """After a run with a verdict: the alerts that it gave no cause for."""
        with self._state.ledger.writing() as db:
            alerter = self._state.alerter(db, self._spec)
            for kind in (kind for kind in ALERTING if kind not in warnings):
                for alert in alerter.standing(kind, self._subject(kind, target)):
                    alerter.resolve(alert)

    def _subject(self, kind: AlertKind, target: str) -> str:
        """Another day's run says nothing about this one's dead letters."""
        return (
            f"{target} {self._period.slot if kind == AlertKind.DEAD_LETTER else self._period.kind}"
        )

    def _export(self, metrics: "_Metrics") -> None:
        from prometheus_client import push_to_gateway, write_to_textfile

        project, settings = self._state.project.folder, self._state.project.settings.metrics
        try:
            if settings and settings.folder:
                (folder := project / settings.folder).mkdir(parents=True, exist_ok=True)
                write_to_textfile(
                    str(folder / f"recon-{'-'.join(self._group.values())}.prom"), metrics.registry
                )
            if settings and settings.pushgateway:
                url = expand(settings.pushgateway, "The pushgateway")
                push_to_gateway(url, "recon", metrics.registry, self._group, timeout=5)
        except (OSError, ValueError, InputError) as error:  # which must not end the run
            logs.write("metrics_failed", pipeline=self._spec.name, error=type(error).__name__)


class _Metrics:
    def __init__(self, group: Mapping[str, str]) -> None:
        try:
            from prometheus_client import CollectorRegistry, Gauge, Histogram
        except ModuleNotFoundError:
            raise missing_extra("Prometheus", "metrics") from None
        self.registry, labels = CollectorRegistry(), [*group, "target"]
        self.gauges = {
            name: Gauge(f"recon_{name}", said, labels, registry=self.registry)
            for name, said in _GAUGES.items()
        }
        self.seconds = Histogram(
            "recon_range_seconds", "The time of each range.", labels, registry=self.registry
        )
