"""Turns worker threads off for a job that is too small to gain from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_INLINE = ContextVar("inline", default=False)
is_on = _INLINE.get


@contextmanager
def on_this_thread() -> Iterator[None]:
    token = _INLINE.set(True)
    try:
        yield
    finally:
        _INLINE.reset(token)
