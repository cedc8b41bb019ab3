"""Recognises the columns and tables that loading tools add to a copy."""

from collections.abc import Collection

from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic

_PATTERNS = "_dlt_*", "_airbyte_*", "_fivetran_*", "_sdc_*", "_sling_*", "_peerdb_*"


def is_a_loaders(name: str) -> bool:
    """Whether a table or a column is named as those that a loader adds are."""
    return any(names.like(pattern, [name]) for pattern in _PATTERNS)


def loader_note(unpaired: Collection[str]) -> list[Diagnostic]:
    """Return a note with the flag that leaves out whichever of these names a loader added."""
    found = {pattern: some for pattern in _PATTERNS if (some := names.like(pattern, unpaired))}
    listed = names.listed([name for some in found.values() for name in some])
    message = f"Add --exclude '{','.join(found)}' to leave out what a loader added: {listed}."
    return [Diagnostic("loader_columns", message)] if found else []
