"""The daily step yields what its run emits while the run is under way."""

import threading

import pytest

from recon_assets.orchestration.daily_step import as_emitted


def test_each_event_is_yielded_before_the_work_goes_on_and_on_the_same_thread():
    seen, threads = [], set()

    def work(emit):
        for stage in ("precheck", "ranges"):
            seen.append(f"ran {stage}")
            threads.add(threading.current_thread())
            emit([stage])
        raise KeyError("a bug")

    with pytest.raises(KeyError, match="a bug"):
        seen.extend(f"yielded {event}" for event in as_emitted(work))
    assert seen == ["ran precheck", "yielded precheck", "ran ranges", "yielded ranges"]
    assert threads == {threading.current_thread()}


def test_a_step_that_ends_early_unwinds_the_work():
    seen = []

    def work(emit):
        try:
            emit(["precheck"])
            seen.append("went on")
        finally:
            seen.append("cleaned up")

    events = as_emitted(work)
    next(events)
    events.close()
    assert seen == ["cleaned up"]
