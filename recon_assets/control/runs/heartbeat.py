"""Record a run's progress in the ledger, so that other processes can alert when it stalls."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from threading import Event, Thread

from recon_assets.ledger import runs
from recon_assets.ledger.database import Ledger
from recon_assets.support import clock, pulse
from recon_assets.support.errors import LedgerError

_MAX_INTERVAL = 60  # seconds


@contextmanager
def heartbeat(ledger: Ledger, run_id: str, stall_after: timedelta) -> Iterator[None]:
    """Record progress from a background thread while the block runs.

    Outside the block the run has no `progress_at`, and so never counts as stalled.
    """
    ended, interval = Event(), min(_MAX_INTERVAL, stall_after.total_seconds() / 4)

    def follow() -> None:
        seen = pulse.beats()
        while not ended.wait(interval):
            if seen != (seen := pulse.beats()):
                with suppress(LedgerError):  # the run's next write waits it out, or reports it
                    runs.note_progress(ledger, run_id, clock.now())

    ledger.attempts()(runs.note_progress, ledger, run_id, clock.now())
    (follower := Thread(target=follow, name="recon heartbeat", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
        with suppress(LedgerError):
            runs.note_progress(ledger, run_id, None)
