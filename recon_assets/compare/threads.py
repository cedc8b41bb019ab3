"""Running work ahead of its consumer, but only so far ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

from recon_assets.engines.cancelling import cancel_queries

T = TypeVar("T")
R = TypeVar("R")


def in_order(
    work: Callable[[T], R], items: Iterable[T], jobs: int, stop: Event | None = None
) -> Generator[R]:
    """Map on several threads. An item is taken only when there is room for it: backpressure."""
    running: deque[Future[R]] = deque()
    with _pool(jobs, stop or Event()) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def until(stop: Event, items: Iterable[T]) -> Iterator[T]:
    """The items, unless `stop` is set first. A read cut short raises; it never just ends."""
    for item in items:
        if stop.is_set():
            raise CancelledError
        yield item


def both(first: Callable[[], T], second: Callable[[], R], stop: Event) -> tuple[T, R]:
    """Run two tasks at once. When one fails, or on Ctrl-C, `stop` tells the other to give up."""
    with _pool(2, stop) as pool:
        futures = pool.submit(first), pool.submit(second)
        for future in as_completed(futures):
            future.result()
        return futures[0].result(), futures[1].result()


def each_side(work: Callable[[T], R], source: T, target: T, *, at_once: bool) -> tuple[R, R]:
    """`at_once` pays only where both would wait for a server."""
    if not at_once:
        return work(source), work(target)
    with _pool(1, Event()) as pool:
        theirs = pool.submit(work, target)
        return work(source), theirs.result()


@contextmanager
def _pool(jobs: int, stop: Event) -> Iterator[ThreadPoolExecutor]:
    """After Ctrl-C, queries are cancelled until the workers have stopped making them."""
    with ThreadPoolExecutor(jobs, thread_name_prefix="recon") as pool:
        try:
            yield pool
        except BaseException as error:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            if _is_interruption(error):
                (ending := Thread(target=pool.shutdown)).start()
                while ending.is_alive():
                    cancel_queries()
                    ending.join(0.1)
            raise


def _is_interruption(error: BaseException | None) -> bool:
    """A generator is only closed, by whatever stopped the code that was taking its results."""
    while isinstance(error, GeneratorExit):
        error = error.__context__
    return error is not None and not isinstance(error, Exception)
