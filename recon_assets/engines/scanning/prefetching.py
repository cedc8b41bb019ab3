"""Prefetches the next batch while the current one is being used."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from recon_assets.spec.option import FACE
from recon_assets.support import inline

T = TypeVar("T")


def read_ahead(items: Iterator[T]) -> Generator[T]:
    """Produce the next item on another thread while this one is used."""
    if inline.is_on():
        yield from items
        return
    with ThreadPoolExecutor(1, "recon", FACE.set, (FACE.get(),)) as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item
