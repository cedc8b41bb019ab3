"""Creates files that only the user can read."""

import os
from pathlib import Path
from typing import IO


def open_to_append(path: Path | str) -> IO[bytes]:
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
