"""Retries with exponential backoff and jitter."""

import random
from threading import Event

import tenacity

from recon_assets.support.errors import TransientReadError

FIRST_WAIT = 1.0  # seconds


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row."""
    return FIRST_WAIT * (2.0 ** (failures - 1) + random.random()) if failures else 0


def retry_in_snapshot(attempts: int, stop: Event) -> tenacity.Retrying:
    """Retry a read that failed and kept its snapshot. `stop` ends the wait and the attempts."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientReadError),
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_when_event_set(stop),
        wait=lambda state: backoff(state.attempt_number),
        sleep=tenacity.nap.sleep_using_event(stop),
        reraise=True,
    )
