"""Open a project's state: its ledger, keys and archive."""

import copy
import getpass
import os
import socket
from collections.abc import Iterator, Set
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from recon_assets.control.alerts import outbox
from recon_assets.control.alerts.alerter import Alerter
from recon_assets.evidence.archive import Chain
from recon_assets.ledger import audit, roster, schema
from recon_assets.ledger.database import Fence, Ledger
from recon_assets.ledger.roster import SpecRecord
from recon_assets.ledger.sealing import Seal
from recon_assets.pipeline.job import Job
from recon_assets.spec.environment import expand
from recon_assets.spec.history import SpecHistory, SpecVersion
from recon_assets.spec.models import Spec
from recon_assets.spec.option import Face, facing
from recon_assets.spec.project import Project, load_project
from recon_assets.support import clock
from recon_assets.support.errors import InputError
from recon_assets.support.hashes import canonical, hash_of
from recon_assets.support.keys import KeyStore

REPORT_CHANNEL = "(report)"  # not a valid name for a user's channel, so it cannot clash
OWN_LEDGER = "."  # the id of a project whose SQLite ledger is inside its own folder
INLINE = "(inline)"  # the project id of a spec that is written in Dagster definitions


class State:
    """A project with its ledger and keys open."""

    def __init__(self, project: Project, ledger: Ledger) -> None:
        self.project, self.ledger = project, ledger
        self.folder = project.folder / ".recon"
        self.keys = KeyStore(self.folder / "keys", self._has_used)
        self._roster: dict[str, SpecRecord] | None = None

    def reloaded(self) -> "State":
        """Return the state with the project's files read again, for a long-running process."""
        return State(load_project(self.project.folder), self.ledger)

    def for_a_run(self, fence: Fence) -> "State":
        """Return a copy of the state whose ledger is fenced. See `Ledger.for_a_run`."""
        own = copy.copy(self)
        own.ledger = self.ledger.for_a_run(fence)
        return own

    @cached_property
    def seal(self) -> Seal:
        return Seal.of(self.ledger, self.keys.token_keys())

    def job(
        self, spec: Spec, start: datetime | None = None, end: datetime | None = None, *targets: str
    ) -> Job:
        """Build the job of a spec for a window, against the named targets or by default all."""
        request = spec.to_request(self.project.resources, self.project.folder, start, end, targets)
        tokens = self.keys.token_keys()[0] if spec.all_sensitive else None
        job = Job(**vars(request), name=spec.name)
        return replace(job, rules=replace(job.rules, tokens=tokens))

    def chain(self, spec: Spec) -> Chain:
        return Chain(self.ledger, self.project.settings.archive, self.project.folder, spec.name)

    def _has_used(self, kind: str) -> bool:
        """Return True if a key of this kind has signed a bundle or sealed values in the ledger."""
        if kind == "token":
            return bool(self.ledger.rows(schema.data_keys.select()))
        if any(self.chain(spec).has_bundles() for spec in self.project.specs.values()):
            return True
        known = (record.history.latest.spec for record in self.roster.values())  # removed ones too
        return any(self.chain(spec).is_in_the_project() for spec in known)

    def alerter(self, db: sa.Connection, spec: Spec, now: datetime | None = None) -> Alerter:
        channels = self.project.settings.alerts if spec.alerts is None else spec.alerts
        return Alerter(db, spec.name, list(channels), now or clock.now())

    def deliver(self, *, everything: bool = False) -> None:
        """Send the outbox's messages that are due: a batch of them, or `everything`."""
        settings = self.project.settings
        report = {REPORT_CHANNEL: settings.report} if settings.report else {}
        outbox.deliver(self.ledger, settings.alerts | report, clock.now(), everything=everything)

    def described(self, spec: Spec) -> dict[str, Any]:
        return described(spec, self.project.folder)

    def is_latest(self, spec: Spec) -> bool:
        """Return True if the ledger has no newer version of the spec, as from a mid-run edit."""
        return bool(
            audit.spec_versions(self.ledger, spec.name)[-1].hash == self.described(spec)["hash"]
        )

    @cached_property
    def project_id(self) -> str:
        """The project's id in the audit log: its path, or `.` if the ledger is in its folder."""
        folder, location = self.project.folder, _ledger_url(self.project)
        file = location.removeprefix("sqlite:///")
        holds_it = file != location and (folder / file).resolve().is_relative_to(folder)
        return OWN_LEDGER if holds_it else str(folder)

    @property
    def roster(self) -> dict[str, SpecRecord]:
        """Every spec that the ledger knows. The cache is dropped when this state logs a spec."""
        if self._roster is None:
            self._roster = self.ledger.read(roster.read)
        return self._roster

    def history(self, spec: Spec) -> SpecHistory:
        """Return a spec's versions. A version that is not yet logged is dated now."""
        record, unseen = self.roster.get(spec.name), SpecVersion(clock.now(), spec.whole)
        if record and not record.removed and self._is_logged(spec):
            return record.history
        return SpecHistory([*(record.history.versions if record else ()), unseen])

    def note_spec(self, spec: Spec, by: str) -> None:
        """Log the spec if it is new, has changed, has returned, or is new to this project."""
        record, now = self.roster.get(spec.name), clock.now()
        project = self.project_id if spec.name in (self.project.in_files or ()) else INLINE
        is_new_here = bool(record and project not in record.projects)
        if is_new_here:
            roster.note_found(self.ledger, spec.name, project, now, by)
        if is_new_here or not self._is_logged(spec):
            self._roster = None
        described = self.described(spec)
        audit.note_spec(self.ledger, spec.name, described["hash"], described, project, now, by)

    def note_missing(self, name: str, by: str, defunct: Set[str]) -> None:
        """Log that a spec is no longer among this project's files."""
        roster.note_missing(self.ledger, name, self.project_id, defunct, clock.now(), by)
        self._roster = None

    def _is_logged(self, spec: Spec) -> bool:
        record = self.roster.get(spec.name)
        return bool(record and record.described["hash"] == self.described(spec)["hash"])


def described(spec: Spec, folder: Path) -> dict[str, Any]:
    """Return a spec's hash, content and profile, as the manifest and audit log record them.

    The hash covers only the settings that the user wrote, so a new default does not change it.
    A table of a database spec is described by the whole spec.
    """
    spec = spec.whole
    profile, of_tables = spec.profile(folder), spec.table_profiles(folder)
    profiles = profile, *of_tables.values()
    waivers = [vars(waiver) for one in profiles for waiver in one.waive]
    hashes = (one.content_hash for one in profiles)
    written = canonical([spec.model_dump(mode="json", exclude_unset=True), *hashes, *waivers])
    summaries = {name: one.summary for name, one in of_tables.items()}
    return {
        "hash": hash_of(written),
        "content": spec.model_dump(mode="json"),
        "profile": profile.summary,
        **({"table_profiles": summaries} if summaries else {}),
        **({"profile_waivers": waivers} if waivers else {}),
    }


@contextmanager
def open_state(project: Project) -> Iterator[State]:
    """Open the project's ledger, upgrading it if needed. `.recon/` is made private to the user.

    Inside the block, messages name options as a spec's keys.
    """
    if (
        not project.specs
        and not project.settings.ledger
        and not (project.folder / ".recon").is_dir()
    ):
        project.require_specs()
    try:
        (project.folder / ".recon").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {project.folder / '.recon'}: {error.strerror}.") from None
    with closing(Ledger(_ledger_url(project), project.folder)) as ledger, facing(Face.SPEC):
        ledger.upgrade()
        yield State(project, ledger)


def _ledger_url(project: Project) -> str:
    return expand(project.settings.ledger or "sqlite:///.recon/ledger.db", "The ledger")


def operator() -> str:
    """Return the account that this process runs under, as `user@host`."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user can have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
