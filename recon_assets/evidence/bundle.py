"""Write a bundle: a signed folder that appears atomically. docs/evidence.md specifies it."""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from recon_assets.canonical.cells import joined
from recon_assets.compare.breaks.records import SHOWN_SCHEMA, json_strings
from recon_assets.compare.runtime.shelf import LazyMapping, Shelf
from recon_assets.support import keys
from recon_assets.support.errors import InputError
from recon_assets.support.hashes import canonical, hash_of

Manifest = dict[str, Any]

FORMAT = 2  # the newest. Only a bundle that holds tables needs it, so the others have format 1.
MANIFEST, SIGNATURE, PUBLIC_KEY, BREAKS = FILES = (
    "manifest.json",
    "manifest.sig",
    "public-key.pem",
    "breaks.csv.gz",
)
DRAFT = ".draft"
AD_HOC = "diff"  # the run kind in a bundle from `recon diff`, which is in no chain
NAME = re.compile(r"([0-9]{6,})-.+")
_NOT_ASCII, _CHUNK = re.compile(r"[^\x00-\x7f]+"), 1 << 20
_HEADER = "target", "table", "type", "key", "columns", "source_values", "target_values", "paths"


def write_draft(
    chain: Path, content: Manifest, breaks: Mapping[str, Iterable[pa.Table]], key: Ed25519PrivateKey
) -> tuple[Path, Manifest]:
    """Write a bundle to the chain's folder of drafts. Return its path and its manifest."""
    with write_errors(chain):
        for folder in (chain.parent, chain, chain / DRAFT):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _draft(chain / DRAFT, prefix=f"{content['sequence']:06}-") as draft:
            manifest = _write(draft, content, breaks, key)
            for folder in (draft, chain / DRAFT, chain, chain.parent):
                _sync(folder)
        return draft, manifest


def write_lone_bundle(
    folder: Path,
    content: Manifest,
    breaks: Mapping[str, Iterable[pa.Table]],
    key: Ed25519PrivateKey,
) -> Manifest:
    """Write a bundle that is in no chain, to a folder that is new or empty."""
    with write_errors(folder), _draft(folder.parent, prefix=DRAFT) as draft:
        manifest = _write(draft, content | {"sequence": 1, "previous": None}, breaks, key)
        draft.rename(folder)
        return manifest


@contextmanager
def _draft(parent: Path, prefix: str) -> Iterator[Path]:
    """Make a folder with a new name, and remove it if the block raises."""
    draft = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        yield draft
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise


def _write(
    draft: Path, content: Manifest, breaks: Mapping[str, Iterable[pa.Table]], key: Ed25519PrivateKey
) -> Manifest:
    public = key.public_key()
    has_tables = any("tables" in target for target in content["targets"].values())
    with _durable(draft / BREAKS) as file:
        _write_breaks(file, breaks, has_tables)
    with _durable(draft / PUBLIC_KEY) as file:
        file.write(keys.public_pem(public))
    manifest = content | {
        "format": FORMAT if has_tables else 1,
        "files": {name: file_hash(draft / name) for name in (BREAKS, PUBLIC_KEY)},
        "signer": {
            "algorithm": "Ed25519",
            "key_id": keys.key_id(public),
            "public_key": public.public_bytes_raw().hex(),
        },
    }
    manifest["result_hash"] = result_hash(manifest)
    signed = canonical(manifest)
    # The manifest is written last, so a draft that has one is complete.
    for name, data in ((SIGNATURE, key.sign(signed)), (MANIFEST, signed)):
        with _durable(draft / name) as file:
            file.write(data)
    return manifest


@contextmanager
def write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write the evidence to {folder}: {error.strerror}.") from None


def read_manifest(folder: Path) -> Manifest:
    """Parse a bundle's manifest. The part and the result of each table stay on disk."""
    text, shelf = "", Shelf(LazyMapping)
    with (folder / MANIFEST).open(encoding="utf-8", newline="") as file:
        # In ASCII, since one wider character would make the whole text up to four times as large.
        for chunk in iter(partial(file.read, _CHUNK), ""):
            text += _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], chunk)

    def shelved(members: dict[str, Any]) -> Mapping[str, Any]:
        is_of_a_table = "plan_leaf" in members or "digest_profile" in members
        return LazyMapping(shelf.put(members)) if is_of_a_table else members

    return dict(json.loads(text, object_hook=shelved))


def name_of(manifest: Manifest) -> str:
    run = manifest["run"]
    return f"{manifest['sequence']:06}-{run['kind']}-{run['period'].replace(':', '')}"


def comparisons(manifest: Manifest) -> Iterator[tuple[str, str | None, Manifest]]:
    """Yield each table's part of a manifest, after its target and, in a database, its name."""
    for target, part in manifest["targets"].items():
        if "tables" in part:
            yield from ((target, table, own) for table, own in part["tables"].items())
        else:
            yield target, None, part


def place_of(target: str, table: str | None) -> str:
    """Return the name of one comparison of a run. A target's name has no slash."""
    return target if table is None else f"{target}/{table}"


def result_hash(manifest: Manifest) -> str:
    """Hash the result and its window. A rerun on the same data gives the same hash."""
    fields = "outcome", "rows", "breaks", "digests"
    targets = {
        place_of(target, table): {field: part["result"][field] for field in fields}
        for target, table, part in comparisons(manifest)
    }
    bound = {field: manifest[field] for field in ("pipeline", "window", "outcome")}
    return hash_of(canonical(bound | {"targets": targets, "breaks": manifest["files"][BREAKS]}))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def has_manifest(folder: Path, digest: str) -> bool:
    return (folder / MANIFEST).is_file() and file_hash(folder / MANIFEST) == digest


def signed_facts(manifest: Manifest) -> dict[str, Any]:
    """Return the values that a manifest signs for its run's row in the ledger."""
    return {**manifest["totals"], **{name: manifest[name] for name in ("result_hash", "outcome")}}


def bundles_in(chain: Path) -> list[tuple[int, Path]]:
    """Return the sequence number and folder of each bundle in a chain, in order."""
    named = ((NAME.fullmatch(path.name), path) for path in chain.glob("*"))
    return sorted((int(match[1]), path) for match, path in named if match and path.is_dir())


def _write_breaks(
    file: IO[bytes], breaks: Mapping[str, Iterable[pa.Table]], has_tables: bool
) -> None:
    """Write breaks.csv.gz, from the breaks of each comparison by its `place_of`.

    Values are JSON, so they stay exact and cannot start a formula.
    """
    with (
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        io.TextIOWrapper(packed, "utf-8", newline="") as text,
    ):
        text.write(",".join(name for name in _HEADER if has_tables or name != "table") + "\n")
        for place, batches in breaks.items():
            target, _, table = place.partition("/")
            first = (target, _as_a_cell(table)) if has_tables else (place,)
            for records in batches:
                text.write("".join(_lines(first, records).to_pylist()))


def _as_a_cell(name: str) -> str:
    """Put `'` before a name that a spreadsheet would run as a formula, or that starts with `'`."""
    return f"'{name}" if re.match(r"[ ]*[=+\-@\t\r]|'", name) else name


def _lines(first_cells: Iterable[str], records: pa.Table) -> pa.Array:
    """Return each record's line exactly as Python's `csv` writes it, since the file is hashed."""
    part = {name: records[name].combine_chunks() for name in SHOWN_SCHEMA.names}
    names = part["columns"]
    quoted = pa.ListArray.from_arrays(names.offsets, json_strings(names.values))
    part["columns"] = joined("[", pc.binary_join(quoted, pa.scalar(", ", pa.large_string())), "]")
    first = (pa.repeat(pa.scalar(cell, pa.large_string()), len(records)) for cell in first_cells)
    cells = map(_csv_cells, (*first, *part.values()))
    return joined(pc.binary_join_element_wise(*cells, pa.scalar(",", pa.large_string())), "\n")


def _csv_cells(texts: pa.Array) -> pa.Array:
    quoted = joined('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(texts, '[",\r\n]'), quoted, texts).fill_null("")


@contextmanager
def _durable(path: Path) -> Iterator[IO[bytes]]:
    path.touch(mode=0o600)
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    """Flush a folder's entries to disk, so that they survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot sync a folder
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
