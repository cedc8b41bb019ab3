"""The structured log: a line of JSON for each event, in the file that RECON_LOG names."""

import json
import os
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from recon_assets.support import clock

VARIABLE = "RECON_LOG"


def write(event: str, **facts: Any) -> None:
    """Append an event to the log, if RECON_LOG is set. `-` means standard error.

    Each line is a single write, so that processes can share a file.
    """
    if not (path := os.environ.get(VARIABLE)):
        return
    line = (
        json.dumps({"at": clock.instant(clock.now()), "pid": os.getpid(), "event": event, **facts})
        + "\n"
    )
    with suppress(OSError):  # a log that cannot be written must not end a run
        if path == "-":
            sys.stderr.write(line)
        else:
            with open(path, "ab", opener=partial(os.open, mode=0o600)) as file:
                file.write(line.encode())
