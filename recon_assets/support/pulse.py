"""A progress counter, which rises whenever this process does some work or waits on purpose.

A recorded run's heartbeat notes in the ledger when the counter moves, so a stalled run can be told
from a slow one.
"""

_beats = 0


def beat() -> None:
    global _beats
    _beats += 1  # threads may lose a beat between them, which does not matter


def beats() -> int:
    return _beats
