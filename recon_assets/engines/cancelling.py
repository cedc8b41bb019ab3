"""On Ctrl-C, the servers are told to stop what this process has asked of them."""

from typing import Protocol
from weakref import WeakSet


class Cancellable(Protocol):
    def cancel(self) -> None:
        """Called from another thread. It does nothing where no query is running."""


_OPEN: WeakSet[Cancellable] = WeakSet()


def register(connection: Cancellable) -> None:
    _OPEN.add(connection)


def cancel_queries() -> None:
    for connection in list(_OPEN):
        connection.cancel()
