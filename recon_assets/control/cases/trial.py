"""Follows the rows of busy cases closely, to learn whether their copy takes the source's values.

Rechecks are too far apart for that: at each of them, a copy that lags and a copy that gets every
write wrong both hold a value that the source was never seen to have.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from recon_assets.compare.breaks.witness import Fate, Found, Witness, rounds
from recon_assets.control.cases.identity import as_found, key_of
from recon_assets.control.cases.recheck import Bounds, Rechecker
from recon_assets.control.state import State
from recon_assets.ledger.cases import Case, ObservedBreak
from recon_assets.spec.models import Spec
from recon_assets.spec.request import Tuning
from recon_assets.support import clock, pulse
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError

# It takes a number of reads to see a busy row's copy follow, and the cases are locked meanwhile.
_SHORTEST, _LONGEST = timedelta(seconds=10), timedelta(minutes=10)


def trial_length(spec: Spec) -> timedelta:
    """Return the longest that a trial takes. It ends as soon as every copy is seen to follow."""
    return max(_SHORTEST, min(2 * spec.lag, spec.sla / 2, _LONGEST))


def followers(
    state: State,
    spec: Spec,
    rechecker: Rechecker,
    breaks: Sequence[tuple[Case, ObservedBreak]],
    length: timedelta,
) -> set[int]:
    """Return the numbers of the cases whose copy is seen to follow, by the rules of settling."""
    by_window, numbers = defaultdict(list), set[int]()
    for case, seen in breaks:
        by_window[case.window_start, case.window_end].append((key_of(state, case), case, seen))
    for window, some in by_window.items():
        found = {key: as_found(seen) for key, _, seen in some}
        good = _converging(rechecker, window, found, spec.tuning(), length.total_seconds())
        numbers |= {case.break_id for key, case, _ in some if key in good}
    return numbers


def _converging(
    rechecker: Rechecker, window: Bounds, found: Mapping[bytes, Found], tuning: Tuning, limit: float
) -> set[bytes]:
    """Return the keys that converge in time. If the tables cannot be read, there are none."""
    try:
        witness = Witness(rechecker.planned(window)[0], found, tuning, limit)
        witness.busy_from = _now()  # if the next update is lost, the next case finds it
        witness.read_first(rechecker.tables, _now(), lambda keys: {k: found[k] for k in keys})
        rechecker.close()  # open snapshots could hold up the writers
        for _ in rounds([witness], limit, _now, lambda s: clock.sleep(timedelta(seconds=s))):
            opened_at = _now()
            with rechecker.reopened() as tables:
                witness.read(tables, opened_at)
            pulse.beat()
    except LedgerError:
        raise
    except (InconclusiveError, InputError):
        rechecker.close()
        return set()
    return {key for key in found if witness.fate(key) == Fate.CONVERGED}


def _now() -> float:
    return clock.now().timestamp()
