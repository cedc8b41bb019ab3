"""Matches names of columns and tables: exactly, or else loosely if that is unambiguous."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

_MOST_LISTED = 20


def loose(name: str) -> str:
    """Return the name case-folded, and without spaces and underscores."""
    folded = unicodedata.normalize("NFC", name).casefold()
    return "".join(folded.replace("_", " ").split())


def matches(wanted: str, names: Collection[str]) -> list[str]:
    """Return the names that `wanted` can mean. The caller reports more than one as ambiguous."""
    if wanted in names:
        return [wanted]
    return [name for name in names if loose(name) == loose(wanted)]


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def like(wanted: str, names: Collection[str]) -> list[str]:
    """Return the names that `wanted` means, or else those that it matches as a pattern.

    `*` is any text and `?` is one character. Case is ignored, and underscores are not.
    """
    if (found := matches(wanted, names)) or not is_pattern(wanted):
        return found
    pattern = wanted.casefold().replace("[", "[[]")
    return [name for name in names if fnmatchcase(name.casefold(), pattern)]


def pair(source: Collection[str], target: Collection[str]) -> dict[str, str]:
    """Map each source name to its one counterpart in the target, where it has one."""
    exact = set(source) & set(target)
    pairs = {name: name for name in exact}
    candidates = _by_loose_name(name for name in target if name not in exact)
    for spelling, group in _by_loose_name(name for name in source if name not in exact).items():
        if len(group) == len(candidates[spelling]) == 1:
            pairs[group[0]] = candidates[spelling][0]
    return {name: pairs[name] for name in source if name in pairs}


def suggestion(wanted: str, names: Collection[str]) -> str:
    """Return a hint for a name that matched nothing, or more than one."""
    close = matches(wanted, names) or difflib.get_close_matches(wanted, names, n=1, cutoff=0.7)
    if close:
        return f"Did you mean {' or '.join(map(repr, close))}?"
    return f"Choose from: {listed(names)}." if names else "There are none."


def listed(names: Collection[str]) -> str:
    """Join the names with commas, cut short if there are many."""
    shown = ", ".join(list(names)[:_MOST_LISTED])
    more = len(names) - _MOST_LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown


def _by_loose_name(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(list)
    for name in names:
        groups[loose(name)].append(name)
    return groups
