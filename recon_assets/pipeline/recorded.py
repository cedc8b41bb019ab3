"""A declared reconciliation, run for one day and recorded under `.recon/runs/`."""

import json
import uuid
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from recon_assets.compare.observers import Progress
from recon_assets.errors import InputError
from recon_assets.pipeline.result import Result, combined_json
from recon_assets.pipeline.stages import Job, Manifest, reconcile
from recon_assets.pipeline.table_files import open_table_file
from recon_assets.spec.models import Resource, Spec


@dataclass(frozen=True)
class Run:
    project: Path
    spec: Spec
    day: date
    run_id: str

    @classmethod
    def new(cls, project: Path, spec: Spec, day: date, run_id: str | None = None) -> "Run":
        spec.check_day(day, datetime.now(UTC))
        return cls(project, spec, day, run_id or str(uuid.uuid4()))

    @property
    def folder(self) -> Path:
        return self.project / ".recon" / "runs" / self.spec.name / str(self.day) / self.run_id

    def break_file(self, target: str) -> Path:
        return self.folder / f"{target}.breaks.parquet"

    def to_json(self, results: Mapping[str, Result]) -> dict[str, Any]:
        identity = {"name": self.spec.name, "date": str(self.day), "run_id": self.run_id}
        [first, *others] = results.values()
        found = combined_json(results, "targets") if others else first.to_json()
        return found | identity | {"folder": str(self.folder)}


def run_recorded(
    run: Run, resources: Mapping[str, Resource], progress: Progress | None = None
) -> Generator[tuple[str, Manifest]]:
    """The stages of `reconcile`, with every break and the result written to the run's folder."""
    spec = run.spec
    job = Job(
        spec.source.endpoint(resources, run.project),
        {name: target.endpoint(resources, run.project) for name, target in spec.targets.items()},
        spec.rules(run.day, run.project),
        spec.tuning(),
    )
    _make_private_folder(run)
    files = {name: partial(open_table_file, run.break_file(name)) for name in spec.targets}
    job = replace(job, breaks=files)
    results: dict[str, Result] = {}
    try:
        for name, manifest in reconcile(job, progress):
            if isinstance(manifest, Result):
                results[name] = manifest
                _write_result(run, results)
            yield name, manifest
    finally:
        if not any(run.folder.iterdir()):
            run.folder.rmdir()


def _make_private_folder(run: Run) -> None:
    """Break files hold users' values, so only the user can enter `.recon/`."""
    try:
        (run.project / ".recon").mkdir(mode=0o700, exist_ok=True)
        run.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot record the run in {run.folder}: {error.strerror}.") from None


def _write_result(run: Run, results: Mapping[str, Result]) -> None:
    """Only once every target has one: a file for some of them would claim too much."""
    if len(results) == len(run.spec.targets):
        draft = run.folder / ".result.json"
        try:
            draft.write_text(json.dumps(run.to_json(results), indent=2) + "\n", encoding="utf-8")
            draft.replace(run.folder / "result.json")
        except OSError as error:
            raise InputError(f"Cannot record the run in {run.folder}: {error.strerror}.") from None
