"""Records a stream's batches in the ledger, and raises the alerts about the stream itself."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from recon_assets.control.alerts.case_alerts import alert_on_cases
from recon_assets.control.alerts.raising import AlertKind
from recon_assets.control.state import State
from recon_assets.ledger.schema import stream_batches
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted

_BATCHES_SEARCHED = 1000  # for the last offset of each partition
_UNCHECKED = {
    "unreadable": "named no key, as after a truncation",
    "expired": "expired in Kafka before being read",
    "unmatched": "created or updated a key that neither side has, so keys may be misread",
}


@dataclass(frozen=True)
class Journal:
    """The ledger's record of one target's stream."""

    state: State
    spec: Spec
    target: str
    topic: str

    def record(self, offsets: Mapping[int, int], counts: Counter[str]) -> None:
        """Store a batch, and alert on its new cases and on events that could not be checked."""
        own = {"pipeline_name": self.spec.name, "target": self.target, "at": clock.now()}
        places = {f"{self.topic}/{partition}": offset for partition, offset in offsets.items()}
        with self.state.ledger.writing() as db:
            db.execute(stream_batches.insert().values(**own, offsets=places, counts=counts))
            alerter = self.state.alerter(db, self.spec)
            for count, what in _UNCHECKED.items():
                if counts[count]:
                    events = f"{counted(counts[count], 'change event')} for {self.target}"
                    advice = f"Run `recon run {self.spec.name} --sweep`."
                    subject = self.target if count == "unreadable" else f"{self.target} {count}"
                    alerter.trigger(AlertKind.STREAM, f"{events} {what}. {advice}", subject)
            alert_on_cases(alerter, only=AlertKind.OPEN_BREAK)

    def offsets(self) -> dict[int, int]:
        """Return the next offset of each partition, as far as the latest batches tell."""
        latest = self._batches().order_by(stream_batches.c.batch_id.desc()).limit(_BATCHES_SEARCHED)
        return {
            int(place.rpartition("/")[2]): offset
            for batch in reversed(self.state.ledger.rows(latest))
            for place, offset in batch.offsets.items()
            if place.rpartition("/")[0] == self.topic
        }

    def has_batches(self) -> bool:
        return bool(self.state.ledger.rows(self._batches().limit(1)))

    def note_brokers(self, problem: str | None) -> None:
        """Raise the alert that the topic cannot be read, or with no problem resolve it."""
        with self.state.ledger.writing() as db:
            alerter = self.state.alerter(db, self.spec)
            if problem:
                what = f"the topic {self.topic} cannot be read ({problem})"
                summary = f"{what}, so changes to {self.target} are not being checked."
                alerter.trigger(AlertKind.STREAM_DOWN, summary, self.target)
            else:
                for alert in alerter.standing(AlertKind.STREAM_DOWN, self.target):
                    alerter.resolve(alert)
        self.state.deliver()

    def _batches(self) -> sa.Select[tuple[dict[str, int]]]:
        own = {"pipeline_name": self.spec.name, "target": self.target}
        return sa.select(stream_batches.c.offsets).filter_by(**own)
