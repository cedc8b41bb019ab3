"""An endpoint whose rows are read through a connection that the caller in Python owns."""

from dataclasses import dataclass, field
from typing import Any

from recon_assets.spec.request import Endpoint


@dataclass(frozen=True)
class BorrowedEndpoint(Endpoint):
    """An endpoint with a caller's connection. Its location is only the engine's scheme.

    A connection serves one statement at a time, and may belong to one thread. So a job with such a
    side runs entirely on the caller's thread.
    """

    session: Any = field(default=None, repr=False, compare=False)  # that engine's; see its `open`
