"""A client-side deadline, for drivers that have none and would wait forever for a dead server."""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, Generic, TypeVar

from recon_assets.engines.connections import cancelling
from recon_assets.support.errors import ReadError, SnapshotLostError

T = TypeVar("T")

_POLL_INTERVAL = 0.1  # seconds between checks for Ctrl-C
_CANCEL_GRACE = 5  # seconds for a call to end once it was cancelled
_END: Any = object()


class _Call(Generic[T]):
    """A call and its result. Waiting for a `Future` would cost more than a small query does."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work, self.running = work, Lock()
        self._error: BaseException | None = None
        self.running.acquire()

    def run(self) -> None:
        try:
            self._value = self._work()
        except BaseException as error:
            self._error = error
        self.running.release()

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._value


class Deadline:
    """Runs one connection's calls on a dedicated thread, and abandons a call that times out.

    After a time-out the connection counts as lost. It is closed only once the abandoned call
    returns.
    """

    def __init__(
        self, origin: str, seconds: float, cancel: Callable[[], None] | None = None
    ) -> None:
        self._origin, self._seconds, self._cancel = origin, seconds, cancel
        self._calls: SimpleQueue[_Call[Any] | None] = SimpleQueue()
        self._until = 0.0
        self._is_lost = False
        Thread(target=self._serve, name="recon driver", daemon=True).start()
        cancelling.register(self)

    def call(self, work: Callable[[], T]) -> T:
        if self._is_lost:
            raise self._timeout_error()
        self._until = time.monotonic() + self._seconds
        self._calls.put(call := _Call(work))
        try:
            while not call.running.acquire(timeout=_POLL_INTERVAL):
                if time.monotonic() > self._until:
                    raise self._timeout_error()
        except BaseException:  # Ctrl-C too leaves the call running
            self._is_lost = True
            self.cancel()
            raise
        return call.result()

    def each(self, items: Generator[T]) -> Generator[T]:
        """Yield the items, applying the deadline to each one."""
        try:
            while (item := self.call(lambda: next(items, _END))) is not _END:
                yield item
        finally:
            self._clean_up(items.close)

    def cancel(self) -> None:
        """Ask the server to stop the call. The request can hang too, so wait only a second."""
        self._until = min(self._until, time.monotonic() + _CANCEL_GRACE)
        if self._cancel:
            (asking := Thread(target=self._cancel, name="recon cancel", daemon=True)).start()
            asking.join(1)

    def close(self, work: Callable[[], Any]) -> None:
        """Run `work`, which closes the connection, as the last call, and stop the thread."""
        self._clean_up(work)
        self._is_lost = True
        self._calls.put(None)

    def _clean_up(self, work: Callable[[], Any]) -> None:
        if self._is_lost:
            self._calls.put(_Call(work))
            return
        with suppress(ReadError):
            self.call(work)

    def _serve(self) -> None:
        for call in iter(self._calls.get, None):
            call.run()
            del call  # or a result would be held until the next call

    def _timeout_error(self) -> ReadError:
        reason = f"the server gave no answer in {self._seconds:,.0f} s"
        return SnapshotLostError(self._origin, reason)
