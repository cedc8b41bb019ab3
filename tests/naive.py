"""The comparison as the manual words it, on Python values. It shares no code with Recon."""

import json
import math
from collections import Counter, defaultdict
from decimal import Decimal


def value(kind, given):
    """A form in which Python's `==` and `<` are the manual's equality and order."""
    if given is None:
        return (2,)
    if kind == "json":
        parsed = json.loads(given, parse_int=Decimal, parse_float=Decimal)
        return 0, json.dumps(parsed, sort_keys=True, default=lambda n: [float(n), "number"])
    return (1,) if kind == "float" and math.isnan(given) else (0, given)


def compare(kinds, source, target, key, version=None):
    """Counts of the breaks by type and by column. With no key, the rows are a bag."""
    names = [*key, *(name for name in kinds if name not in key)]
    width = len(key) or len(names)
    ours, theirs = (Counter(_row(kinds, names, row) for row in side) for side in (source, target))
    leftovers = defaultdict(lambda: ([], []))
    for side, rows in enumerate((ours - theirs, theirs - ours)):
        for row in sorted(rows.elements()):
            leftovers[row[:width]][side].append(dict(zip(names, row, strict=True)))
    types, columns = Counter(), Counter()
    for left, right in leftovers.values():
        types += +Counter(missing=len(left) - len(right), phantom=len(right) - len(left))
        for a, b in zip(left, right, strict=False):
            columns.update(name for name in names if a[name] != b[name])
            older = version and a[version][0] == b[version][0] == 0 and b[version] < a[version]
            types["stale" if older else "field_divergence"] += 1
    return dict(types), dict(columns)


def _row(kinds, names, row):
    by_name = dict(zip(kinds, row, strict=True))
    return tuple(value(kinds[name], by_name[name]) for name in names)
