"""Signs the result of an ad-hoc run, as one bundle for all of its tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from recon_assets.control.runs.manifest import ad_hoc_manifest
from recon_assets.control.state import open_state, operator
from recon_assets.evidence import bundle
from recon_assets.pipeline.run_files import BreakRecords
from recon_assets.pipeline.same_table import SAME_TABLE
from recon_assets.pipeline.summary import TableSummary
from recon_assets.spec.folder import project_folder
from recon_assets.spec.project import load_project
from recon_assets.support import clock
from recon_assets.support.errors import InputError
from recon_assets.support.keys import KeyStore


class Signer:
    """Checks the folder and loads the key before a run, and writes the bundle after it."""

    def __init__(self, folder: Path, run_id: str) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                f"{folder} is there already, and evidence is never replaced. Name a new folder."
            )
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {folder.parent}: {error.strerror}.") from None
        self._folder, self._key, self._started_at = folder, _signing_key(), clock.now()
        self._run_id = run_id

    def sign(
        self, whole: Mapping[str, Any], results: Mapping[str, TableSummary], breaks: BreakRecords
    ) -> dict[str, str]:
        """Write the bundle, and return the fields that it adds to the result's JSON."""
        if any(result.is_trivial for result in results.values()):
            raise InputError(f"No evidence was written. {SAME_TABLE.message}")
        content = ad_hoc_manifest(whole, results, self._run_id, operator(), self._started_at)
        records = {name: breaks.of(name) for name in results}
        manifest = bundle.write_lone_bundle(self._folder.resolve(), content, records, self._key)
        return {
            "evidence": str(self._folder),
            "result_hash": manifest["result_hash"],
            "manifest_hash": bundle.file_hash(self._folder / bundle.MANIFEST),
            "key_id": manifest["signer"]["key_id"],
        }


def _signing_key() -> Ed25519PrivateKey:
    """Return the project's key. Outside a project, create one in `.recon/keys`."""
    project = load_project(project_folder())
    if not project.specs:
        return KeyStore(project.folder / ".recon" / "keys", lambda _: False).signing_key()
    with open_state(project) as state:
        return state.keys.signing_key()
