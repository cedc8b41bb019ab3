"""The files that an ad-hoc run writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recon_assets.engines.registry import check_apart
from recon_assets.pipeline.break_files import check_table_file, check_writable
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


@dataclass(frozen=True)
class Files:
    """The files and folders that a run is to write."""

    breaks: Path | None
    digests: Path | None
    reports: Sequence[Path]
    evidence: Path | None
    repair: Path | None
    checkpoints: Path | None
    baselines: Path | None

    def check(self, *sides: Endpoint) -> None:
        """Refuse a file that could not be written, before any row is read."""
        for path in filter(None, (self.breaks, self.digests)):
            check_table_file(path)
        for path in self.reports:
            check_writable(path, (".pdf", ".md", ".html", ".xml", ".jsonld"))
        if self.repair:
            check_writable(self.repair, (".sql",))
        by_flag = {
            "--breaks-out": [self.breaks],
            "--digests-out": [self.digests],
            "--resume": [self.checkpoints and self.checkpoints / "checkpoints.db"],
            "--incremental": [self.baselines and self.baselines / "state"],
            "--report": self.reports,
            "--repair-out": [self.repair],
            "--evidence": [self.evidence],
        }
        for flag, paths in by_flag.items():
            for path in filter(None, paths):
                check_apart(path, flag, *sides)
        for path in filter(None, (self.breaks, self.repair, *self.reports)):
            if self.evidence and self.evidence.resolve() in path.resolve().parents:
                raise InputError(
                    f"{path} would be added to the evidence. Put it beside that folder."
                )
