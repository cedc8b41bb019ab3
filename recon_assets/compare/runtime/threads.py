"""Runs work on threads, with backpressure and cancellation."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any, TypeVar

from recon_assets.engines.connections.cancelling import cancel_queries
from recon_assets.spec.option import FACE
from recon_assets.support import inline, pulse

T = TypeVar("T")
R = TypeVar("R")

# Waits must poll: once Polars is imported, Ctrl-C does not interrupt a wait that has no timeout.
_POLL_SECONDS = 0.1


def in_order(
    work: Callable[[T], R], items: Iterable[T], jobs: int, stop: Event | None = None
) -> Generator[R]:
    """Map `work` over the items on several threads, and yield the results in order.

    For backpressure, at most `jobs + 1` items are in flight at once.
    """
    if inline.is_on():
        yield from map(work, items)
        return
    running: deque[Future[R]] = deque()
    with _pool(jobs, stop or Event()) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > jobs:
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())


def until(stop: Event, items: Iterable[T]) -> Iterator[T]:
    """Yield the items, and raise `CancelledError` once `stop` is set.

    It raises so that a cancelled read cannot be mistaken for a complete one.
    """
    for item in items:
        if stop.is_set():
            raise CancelledError
        pulse.beat()
        yield item


def both(first: Callable[[], T], second: Callable[[], R], stop: Event) -> tuple[T, R]:
    """Run two tasks at once. When one fails, or on Ctrl-C, `stop` tells the other to give up."""
    if inline.is_on():
        return first(), second()
    with _pool(2, stop) as pool:
        futures = pool.submit(first), pool.submit(second)
        running = set[Future[Any]](futures)
        while running:
            ended, running = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
            for future in ended:
                future.result()
        return futures[0].result(), futures[1].result()


def each_side(work: Callable[[T], R], source: T, target: T, *, at_once: bool) -> tuple[R, R]:
    """Run `work` on both sides, in parallel if `at_once`.

    A second thread pays off only if both sides wait for a server.
    """
    if not at_once or inline.is_on():
        return work(source), work(target)
    with _pool(1, Event()) as pool:
        target_future = pool.submit(work, target)
        return work(source), _result(target_future)


def _result(future: Future[R]) -> R:
    while not future.done():
        wait([future], _POLL_SECONDS)
    return future.result()


@contextmanager
def _pool(jobs: int, stop: Event) -> Iterator[ThreadPoolExecutor]:
    """Give a thread pool that sets `stop` and cancels its pending work on any error.

    After Ctrl-C, it also keeps cancelling queries until the workers have ended.
    """
    with ThreadPoolExecutor(jobs, "recon", FACE.set, (FACE.get(),)) as pool:
        try:
            yield pool
        except BaseException as error:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            if _is_interruption(error):
                (ending := Thread(target=pool.shutdown)).start()
                while ending.is_alive():
                    cancel_queries()
                    ending.join(_POLL_SECONDS)
            raise


def _is_interruption(error: BaseException | None) -> bool:
    """Return True if the error is an interruption such as Ctrl-C, and no ordinary exception.

    A generator sees only `GeneratorExit`, so look at the error that made its consumer close it.
    """
    while isinstance(error, GeneratorExit):
        error = error.__context__
    return error is not None and not isinstance(error, Exception)
