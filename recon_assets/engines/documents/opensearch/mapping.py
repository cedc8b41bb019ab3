"""Finds fields that an index holds but keeps out of `_source`, which is all that Recon reads."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from recon_assets.engines.documents.fields import paths_to
from recon_assets.engines.protocol import Selection
from recon_assets.spec import names


def kept_out_of_source(indexes: Mapping[str, Any], selection: Selection) -> list[str]:
    """Return the hidden fields that affect the selection, given `_mapping/field/*`'s response."""
    wanted = [paths_to(field.column.name) for field in selection.all_fields]
    excluded = set(map(names.loose, selection.excluded))

    def matters(field: str) -> bool:
        own = paths_to(field)
        overlaps = any(own[-1] in path or path[-1] in own for path in wanted)
        return excluded.isdisjoint(own) and (overlaps or not selection.only_these)

    hidden = {field for index in indexes.values() for field in _hidden(index["mappings"])}
    return sorted(filter(matters, hidden))


def _hidden(fields: Mapping[str, Any]) -> Iterator[str]:
    source = fields.get("_source", {}).get("mapping", {}).get("_source", {})
    includes, excludes = source.get("includes") or ["*"], source.get("excludes") or []
    declared: dict[str, Any] = {
        name: next(iter(one["mapping"].values()), {}) for name, one in fields.items()
    }
    # Skip the fields that hold no values of their own: metadata, aliases and multi-fields.
    own = [
        name
        for name, mapping in declared.items()
        if mapping.get("type") not in (None, "alias") and name.rpartition(".")[0] not in declared
    ]
    yield from (name for name in own if _covers(excludes, name) or not _covers(includes, name))
    named = (pattern for pattern in excludes if "*" not in pattern)
    yield from (name for name in named if not any(_covers([name], field) for field in own))


def _covers(patterns: list[str], field: str) -> bool:
    """Whether a pattern matches the field or an object that holds it."""
    paths = [field[:n] for n, c in enumerate(f"{field}.") if c == "."]
    return any(fnmatchcase(path, pattern) for path in paths for pattern in patterns)
