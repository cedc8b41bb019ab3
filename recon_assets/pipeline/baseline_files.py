"""Keeps the baselines of ad-hoc incremental runs in a folder, one file for each pair of tables."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from recon_assets.compare.incremental.carry import Incremental
from recon_assets.engines.connections.urls import public, scheme_of
from recon_assets.pipeline.break_files import atomic_write
from recon_assets.pipeline.job import Job
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


class BaselineFile:
    """A `BaselineStore` in a file."""

    def __init__(self, folder: Path, source: Endpoint, target: Endpoint) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep state in {folder}: {error.strerror}.") from None
        sides = [
            (
                public(one.location) if scheme_of(one.location) else one.location,
                one.schema,
                one.table,
            )
            for one in (source, target)
        ]
        self._path = folder / f"{hashlib.sha256(json.dumps(sides).encode()).hexdigest()[:32]}.state"

    def load(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.") from None

    def save(self, data: bytes, *, is_fresh: bool) -> None:
        with atomic_write(self._path) as file:
            file.write(data)

    def drop(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"Cannot remove {self._path}: {error.strerror}.") from None


def in_folder(
    folder: Path, run_id: str, *, fresh: bool = False
) -> Callable[[Job, str], Incremental]:
    """Return a job's `incremental`, for baselines in this folder."""
    return lambda job, target: Incremental(
        BaselineFile(folder, job.source, job.targets[target]), run_id, fresh
    )
