"""Running work ahead of its consumer, but only so far ahead."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed, wait
from threading import Event
from typing import Any, TypeVar

from recon_assets.engines.cancelling import cancel_queries

T = TypeVar("T")
R = TypeVar("R")


def in_order(
    work: Callable[[T], R], items: Iterable[T], jobs: int, stop: Event | None = None
) -> Generator[R]:
    """Map on several threads. An item is taken only when there is room for it: backpressure."""
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(jobs, thread_name_prefix="recon") as pool:
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > jobs:
                    running[0].exception()  # it stays among the running until it has ended
                    yield running.popleft().result()
            while running:
                running[0].exception()
                yield running.popleft().result()
        except BaseException as error:
            _abandon(running, stop or Event(), error)
            raise


def _abandon(futures: Collection[Future[Any]], stop: Event, error: BaseException) -> None:
    """After Ctrl-C, queries are cancelled until the workers have stopped making them."""
    stop.set()
    started = [future for future in futures if not future.cancel()]
    while not isinstance(error, Exception | GeneratorExit) and wait(started, 0.1).not_done:
        cancel_queries()


def until(stop: Event, items: Iterable[T]) -> Iterator[T]:
    """The items, unless `stop` is set first. A read cut short raises; it never just ends."""
    for item in items:
        if stop.is_set():
            raise CancelledError
        yield item


def both(first: Callable[[], T], second: Callable[[], R], stop: Event) -> tuple[T, R]:
    """Run two tasks at once. When one fails, or on Ctrl-C, `stop` tells the other to give up."""
    with ThreadPoolExecutor(2, thread_name_prefix="recon") as pool:
        futures = pool.submit(first), pool.submit(second)
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException as error:
            _abandon(futures, stop, error)
            raise
        return futures[0].result(), futures[1].result()


def each_side(work: Callable[[T], R], source: T, target: T, *, at_once: bool) -> tuple[R, R]:
    """`at_once` pays only where both would wait for a server."""
    if not at_once:
        return work(source), work(target)
    with ThreadPoolExecutor(1, thread_name_prefix="recon") as pool:
        theirs = pool.submit(work, target)
        return work(source), theirs.result()
