"""Add a run's bundle to its pipeline's chain, and upload it to the archive.

The ledger assigns each sequence number in the chain to one bundle. A bundle is written as a draft,
then listed in the ledger, and only then moved into place. So a writer that has lost its lock cannot
fork the chain, and any process can finish the move after a crash.
"""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from recon_assets.evidence import bundle
from recon_assets.evidence.bundle import DRAFT, MANIFEST, Manifest
from recon_assets.ledger import audit, runs
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.schema import bundles, uploads
from recon_assets.spec.environment import expand
from recon_assets.spec.settings import Archive
from recon_assets.support import clock
from recon_assets.support.errors import InputError, LeaseLostError
from recon_assets.support.hashes import hash_of


@dataclass(frozen=True)
class Evidence:
    """The folder and hashes of a run's bundle."""

    folder: Path
    manifest_hash: str
    result_hash: str


class Chain:
    """One pipeline's bundles. Each manifest holds the hash of the one before it."""

    def __init__(self, ledger: Ledger, settings: Archive, project: Path, pipeline: str) -> None:
        self._ledger, self._settings, self._pipeline = ledger, settings, pipeline
        self._folder = (
            project / Path(expand(settings.folder, "The archive")).expanduser() / pipeline
        )
        self._project = project
        self._own = bundles.select().filter_by(pipeline_name=pipeline)

    def add(
        self, content: Manifest, breaks: Mapping[str, Iterable[pa.Table]], key: Ed25519PrivateKey
    ) -> tuple[Evidence, Manifest]:
        """Sign a run's bundle and append it to the chain, or return the run's existing bundle."""
        with self._lock():
            seen = self._audit_head()
            sequence, previous = self._head()
            if signed := self._read(content["run"]["id"]):
                return signed
            placed = content | {"sequence": sequence + 1, "previous": previous, "audit_log": seen}
            try:
                draft, manifest = bundle.write_draft(self._folder, placed, breaks, key)
                with bundle.write_errors(self._folder):
                    name, digest = bundle.name_of(manifest), bundle.file_hash(draft / MANIFEST)
            except InputError:
                self._audit_head()  # raises if the real cause is a lost lock
                raise
            try:
                self._list(name, manifest, digest)
            except LeaseLostError:  # after any other error, the draft may have been listed
                shutil.rmtree(draft, ignore_errors=True)
                raise
            self._place_drafts()
        return Evidence(self._folder / name, digest, manifest["result_hash"]), manifest

    def heal(self) -> None:
        """Move into place any bundle that a crash or a full disk left among the drafts."""
        if (self._folder / DRAFT).exists():
            with self._lock():
                self._place_drafts()

    def upload(self, evidence: Evidence, now: datetime) -> str:
        """Upload the bundle if there is an S3 archive, and return where it is archived.

        Earlier bundles whose upload failed are uploaded first.
        """
        if not self._settings.s3:
            inside = evidence.folder.is_relative_to(self._project)
            return str(evidence.folder.relative_to(self._project) if inside else evidence.folder)
        from recon_assets.evidence.s3 import S3Archive

        archive = S3Archive(expand(self._settings.s3, "The archive"))
        with self._ledger.lock(f"upload {self._pipeline}"):
            own = sa.select(uploads.c.location).filter_by(pipeline_name=self._pipeline)
            done = {location for (location,) in self._ledger.rows(own)}
            for _, folder in bundle.bundles_in(self._folder):
                if (location := f"{archive.location}/{self._pipeline}/{folder.name}") not in done:
                    versions = archive.upload(folder, self._settings, now)
                    named = {"pipeline_name": self._pipeline, "name": folder.name}
                    with self._ledger.writing() as db:
                        db.execute(
                            uploads.insert().values(location=location, versions=versions, **named)
                        )
        return f"{archive.location}/{self._pipeline}/{evidence.folder.name}"

    def has_bundles(self) -> bool:
        return bool(self._ledger.rows(self._own.limit(1)) or bundle.bundles_in(self._folder))

    def is_in_the_project(self) -> bool:
        """Return True if the chain has bundles inside the project's folder.

        That shows that this project made those runs.
        """
        is_inside = self._folder.resolve().is_relative_to(self._project)
        return is_inside and bool(bundle.bundles_in(self._folder))

    def bundle_of(self, run_id: str) -> tuple[Evidence, Manifest] | None:
        """Return the bundle that a run signed before it was stopped, if there is one."""
        with self._lock():
            self._head()
            return self._read(run_id)

    def _lock(self) -> AbstractContextManager[bool]:
        return self._ledger.lock(f"chain {self._pipeline}")

    def _audit_head(self) -> dict[str, object]:
        """Return the audit log's last entry. Raise if a lock or the run's lease was lost."""
        with self._ledger.writing() as db:
            return dict(zip(("sequence", "hash"), audit.head(db), strict=True))

    def _read(self, run_id: str) -> tuple[Evidence, Manifest] | None:
        if not (listed := self._ledger.rows(self._own.filter_by(run_id=run_id))):
            return None
        folder = self._folder / listed[0].name
        try:
            if bundle.file_hash(folder / MANIFEST) != listed[0].manifest_hash:
                raise InputError(f"The bundle {folder} is not the one that the ledger recorded.")
            manifest = bundle.read_manifest(folder)
        except OSError as error:
            raise InputError(f"Cannot read the bundle {folder}: {error.strerror}.") from None
        return Evidence(folder, listed[0].manifest_hash, manifest["result_hash"]), manifest

    def _head(self) -> tuple[int, str | None]:
        """Return the sequence number and manifest hash of the last bundle.

        The ledger is preferred, so that removing the newest bundle leaves a visible gap. The folder
        is used only if it is ahead, as when the ledger is new or has lost its last commits.
        """
        self._place_drafts()
        last = self._ledger.rows(self._own.order_by(bundles.c.sequence.desc()).limit(1))
        head = (last[0].sequence, last[0].manifest_hash) if last else (0, None)
        for sequence, folder in bundle.bundles_in(self._folder):
            if sequence > head[0] and (folder / MANIFEST).is_file():
                signed = (folder / MANIFEST).read_bytes()
                head = sequence, hash_of(signed)
                self._list_orphan(folder, signed)
        return head

    def _place_drafts(self) -> None:
        """Move each listed draft into place, and delete drafts whose number another bundle took.

        A draft whose sequence number is still free is kept, as its writer may be about to list it.
        """
        drafts = self._folder / DRAFT
        for sequence, draft in bundle.bundles_in(drafts):
            for row in self._ledger.rows(self._own.filter_by(sequence=sequence)):
                place, digest = self._folder / row.name, row.manifest_hash
                # A writer that has lost the lock may move or delete the same draft meanwhile.
                with bundle.write_errors(self._folder), suppress(FileNotFoundError):
                    # Two attempts at one bundle can leave two identical drafts.
                    if bundle.has_manifest(draft, digest) and not bundle.has_manifest(
                        place, digest
                    ):
                        draft.rename(place)
                    else:
                        shutil.rmtree(draft)
        with suppress(OSError):
            drafts.rmdir()

    def _list_orphan(self, folder: Path, signed: bytes) -> None:
        """List a bundle that the ledger lacks, if it belongs to a run that has no bundle."""
        for run in runs.find(self._ledger, self._pipeline, runs.LACKS_A_BUNDLE):
            if f'"id":"{run.run_id}"'.encode() in signed:
                with suppress(ValueError, KeyError):  # `verify` reports a damaged manifest
                    self._list(folder.name, bundle.read_manifest(folder), hash_of(signed))

    def _list(self, name: str, manifest: Manifest, digest: str) -> None:
        """List a bundle in the ledger. The primary key refuses a sequence number that is taken."""
        run_id = manifest["run"]["id"]
        place = {"pipeline_name": self._pipeline, "sequence": manifest["sequence"], "name": name}
        with self._ledger.writing() as db:
            db.execute(bundles.insert().values(**place, run_id=run_id, manifest_hash=digest))
            runs.note_signed(db, run_id, clock.now(), **bundle.signed_facts(manifest))
