"""Verify bundles and their chains, using only their files."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from recon_assets.evidence import bundle, ranges
from recon_assets.evidence.bundle import FILES, MANIFEST, SIGNATURE, Manifest
from recon_assets.pipeline.statement import VERDICTS, Statement
from recon_assets.support import keys
from recon_assets.support.errors import InputError
from recon_assets.support.hashes import canonical_parts, hash_of

_IGNORED_FILES = {bundle.DRAFT, ".DS_Store", "Thumbs.db"}
_BULKY = "targets", "diagnostics", "statement"
_MALFORMED = KeyError, TypeError, ValueError, IndexError, AttributeError, RecursionError


@dataclass(frozen=True)
class Fault:
    """A problem that verification found."""

    subject: str
    problem: str


@dataclass(frozen=True)
class CheckedBundle:
    """A bundle with a valid signature. `manifest` has none of the `_BULKY` keys."""

    label: str
    folder: Path
    manifest: Manifest
    hash: str
    statement: Statement

    def whole_manifest(self) -> Manifest:
        """Read the manifest again, with every key."""
        manifest = bundle.read_manifest(self.folder)
        if not bundle.has_manifest(self.folder, self.hash):
            raise InputError(f"{self.folder} was changed while it was being verified.")
        return manifest


@dataclass
class Verification:
    """The bundles and faults found under `root`. `chained` is false for a single bundle."""

    root: Path
    trusted: Collection[str]  # the ids of keys
    chained: bool = False
    bundles: list[CheckedBundle] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def signers(self) -> list[str]:
        return list(dict.fromkeys(one.manifest["signer"]["key_id"] for one in self.bundles))

    @property
    def is_trusted(self) -> bool:
        """Whether a trusted key signed every bundle. A valid signature alone proves nothing."""
        return bool(self.bundles) and set(self.signers) <= set(self.trusted)

    def fault(self, path: Path, problem: str) -> None:
        self.faults.append(Fault(self.label(path), problem))

    def label(self, path: Path) -> str:
        return str(path.relative_to(self.root)) if path != self.root else path.name


def verify(path: Path, trusted: Collection[str] = (), first: int = 1) -> Verification:
    """Verify a bundle, one pipeline's folder, or the archive.

    `trusted` has the ids of the keys to trust, and `first` is the sequence number of the oldest
    bundle that is still kept.
    """
    if not path.exists():
        raise InputError(f"There is nothing at {path}. Name a bundle's folder or an archive.")
    path = (path.parent if path.is_file() and path.name in FILES else path).resolve()
    found = Verification(path, trusted)
    try:
        if _is_bundle(path) or (bundle.NAME.fullmatch(path.name) and not any(path.iterdir())):
            _check_bundle(found, path)
            return found
        found.chained = True
        one_chain = bundle.bundles_in(path) or any(map(_is_bundle, _entries(path)))
        for chain in [path] if one_chain else _entries(path):
            _check_chain(found, chain, first)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return found


def _is_bundle(path: Path) -> bool:
    """Return True if a folder has any of a bundle's files, other than the public key.

    Users copy the public key to other folders.
    """
    return any((path / name).exists() for name in FILES if name != bundle.PUBLIC_KEY)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name not in _IGNORED_FILES)


def _check_chain(found: Verification, chain: Path, first: int) -> None:
    if not chain.is_dir():
        found.fault(chain, "was added")
        return
    folders = bundle.bundles_in(chain)
    for stray in sorted(set(_entries(chain)) - {folder for _, folder in folders}):
        found.fault(stray, "was added, or is a bundle that was renamed")
    checked = [one for _, folder in folders if (one := _check_bundle(found, folder))]
    for one in checked:
        if one.folder.name != (own := bundle.name_of(one.manifest)):
            found.fault(one.folder, f"was reordered or copied: it holds the bundle {own}")
        if chain != found.root and chain.name != one.manifest["pipeline"]:
            found.fault(one.folder, f"was added: it belongs to {one.manifest['pipeline']}")
    expected = first
    for number, _ in folders:
        if number > expected:
            gone = (
                f"{expected} was" if number == expected + 1 else f"{expected} to {number - 1} were"
            )
            found.fault(chain, f"bundle {gone} removed")
        expected = max(expected, number + 1)
    _check_links(found, checked)


def _check_links(found: Verification, chain: Sequence[CheckedBundle]) -> None:
    by_place: dict[int, CheckedBundle] = {}
    for one in chain:
        other = by_place.setdefault(one.manifest["sequence"], one)
        if other.hash != one.hash:
            found.fault(
                one.folder, f"has the same place in the chain as {other.label}: one was added"
            )
    for place, one in by_place.items():
        before = by_place.get(place - 1)
        if before and one.manifest["previous"] != before.hash:
            found.fault(
                before.folder, f"was replaced, or {one.label} was: their link does not hold"
            )


def _check_bundle(found: Verification, folder: Path) -> CheckedBundle | None:
    present = {path.name for path in _entries(folder)}
    for name in sorted(present - set(FILES)):
        found.fault(folder / name, "was added")
    for name in (name for name in FILES if not (folder / name).is_file()):
        present.discard(name)
        found.fault(folder / name, "was removed")
    if MANIFEST not in present:
        return None
    try:
        manifest = bundle.read_manifest(folder)
        signed = (folder / MANIFEST).read_bytes()
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(manifest["signer"]["public_key"]))
        signature_valid = SIGNATURE in present and _is_valid_signature(
            key, (folder / SIGNATURE).read_bytes(), signed
        )
        if signature_valid and manifest["format"] > bundle.FORMAT:
            raise InputError(f"{folder} was written by a later release. Upgrade Recon.")
        for name in sorted(present - {MANIFEST, SIGNATURE}):
            if name in FILES and bundle.file_hash(folder / name) != manifest["files"][name]:
                found.fault(folder / name, "was changed")
        if SIGNATURE in present and not signature_valid:
            found.fault(folder / MANIFEST, f"was changed, or {SIGNATURE} was: the signature fails")
        statement = Statement.of_manifest(manifest)
        for problem in _contradictions(manifest, statement, signed, key):
            found.fault(folder / MANIFEST, f"was changed: {problem}")
        bundle.name_of(manifest)
    except _MALFORMED:
        found.fault(folder / MANIFEST, "was changed: it is not a manifest")
        return None
    if not signature_valid:
        return None
    kept = {name: part for name, part in manifest.items() if name not in _BULKY}
    checked = CheckedBundle(found.label(folder), folder, kept, hash_of(signed), statement)
    found.bundles.append(checked)
    return checked


def _is_valid_signature(key: Ed25519PublicKey, signature: bytes, signed: bytes) -> bool:
    with suppress(InvalidSignature):
        key.verify(signature, signed)
        return True
    return False


def _contradictions(
    manifest: Manifest, stated: Statement, signed: bytes, key: Ed25519PublicKey
) -> Iterator[str]:
    """Yield each way in which a manifest contradicts itself."""
    spelled = hashlib.sha256()
    for piece in canonical_parts(manifest):
        spelled.update(piece)
    if spelled.digest() != hashlib.sha256(signed).digest():
        yield "it is not canonical JSON"
    if manifest["signer"]["key_id"] != keys.key_id(key):
        yield "its key_id does not match its public key"
    if bundle.result_hash(manifest) != manifest["result_hash"]:
        yield "its result_hash does not follow from its result"
    if (manifest["sequence"] == 1) != (manifest["previous"] is None):
        yield "its `previous` must be null in the first bundle, and only there"
    if (stated.outcome, stated.assurance) != (manifest["outcome"], manifest["assurance"]):
        yield "its statement gives another outcome or assurance"
    unpaired = any(manifest.get("unpaired_tables", {}).values())
    if unpaired and manifest["outcome"] == "passed" and manifest["assurance"] != "partial":
        yield "it passes, and some tables are on one side only"
    wholes = manifest, *(target["result"] for target in manifest["targets"].values())
    has_lost = any(whole.get("objects", {}).get("structure") for whole in wholes)
    if has_lost and manifest["outcome"] == "passed":
        yield "it passes, and has lost objects"
    for name, database in manifest["targets"].items():
        if "tables" in database:
            yield from (f"for {name}, {fault}" for fault in _of_a_database(database, manifest))
    for target, table, part in bundle.comparisons(manifest):
        name, result = bundle.place_of(target, table), part["result"]
        yield from (f"for {name}, {fault}" for fault in ranges.faults(part))
        if result["outcome"] != "passed" and manifest["outcome"] == "passed":
            yield f"it passes, and {name} does not"
        if result["outcome"] == "passed" and any(result["breaks"].values()):
            yield f"{name} passes, and has breaks"
        if result["outcome"] == "passed" and result.get("structure"):
            yield f"{name} passes, and has lost structure"


def _of_a_database(database: Manifest, manifest: Manifest) -> Iterator[str]:
    """Yield each disagreement between a database's result and the results of its tables."""
    result, tables = database["result"], database["tables"]
    states = {name: one["outcome"] for one in result["table_states"] for name in one["tables"]}
    own = {name: one["result"]["outcome"] for name, one in tables.items()}
    decided = {name: outcome for name, outcome in states.items() if outcome in VERDICTS}
    if not (decided.items() <= own.items() <= states.items()):
        yield "its list of tables does not follow from their results"
    for total in ("rows", "breaks"):
        each = [one["result"][total] for one in tables.values()]
        if result[total] != {name: sum(one[name] for one in each) for name in result[total]}:
            yield f"its {total} are not the sums over its tables"
    all_passed = set(states.values()) - {"skipped"} == {"passed"}
    is_unpaired = any(result["unpaired_tables"].values()) or result.get("absent_tables")
    if "passed" in (result["outcome"], manifest["outcome"]) and (is_unpaired or not all_passed):
        yield "it passes, and not every table does"
