"""Running work ahead of its consumer, but only so far ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(work: Callable[[T], R], items: Iterable[T], jobs: int) -> Generator[R]:
    """Map on several threads. An item is taken only when there is room for it: backpressure."""
    pool = ThreadPoolExecutor(jobs, thread_name_prefix="recon")
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[T]) -> Generator[T]:
    """Produce the next item on another thread while this one is used."""
    with ThreadPoolExecutor(1, thread_name_prefix="recon") as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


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
        except BaseException:
            stop.set()
            raise
        return futures[0].result(), futures[1].result()
