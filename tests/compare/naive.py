"""The comparison as the manual words it, on Python values. It shares no code with Recon."""

import json
import math
from collections import Counter, defaultdict
from fractions import Fraction


def value(kind, given):
    """A form in which Python's `==` and `<` are the manual's equality and order."""
    if given is None:
        return (2,)
    if kind == "json":
        parsed = json.loads(given, parse_int=Fraction, parse_float=Fraction)
        return 0, _spelled(parsed)
    return (1,) if kind == "float" and math.isnan(given) else (0, given)


def _spelled(node):
    """JSON with its keys in order, and each number as an exact fraction."""
    if isinstance(node, dict):
        return f"{{{', '.join(f'{name!r}: {_spelled(node[name])}' for name in sorted(node))}}}"
    return f"[{', '.join(map(_spelled, node))}]" if isinstance(node, list) else repr(node)


def compare(kinds, source, target, key, version=None):
    """Counts of the breaks by type and by column. With no key, the rows are a bag."""
    names = [*key, *(name for name in kinds if name not in key)]
    width = len(key) or len(names)
    in_source, in_target = (
        Counter(_row(kinds, names, row) for row in side) for side in (source, target)
    )
    leftovers = defaultdict(lambda: ([], []))
    for side, rows in enumerate((in_source - in_target, in_target - in_source)):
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


def with_rules(source, target):
    """Rows of (key, name, amount): text ignores case and end spaces, and amounts may be 1 apart."""

    def folded(row):
        return tuple(value("text", cell and cell.casefold().rstrip(" ")) for cell in row[:2])

    in_source, in_target = Counter(source), Counter(target)
    levels = Counter(exact=(in_source & in_target).total())
    in_source, in_target = (
        Counter((*folded(row), value("integer", row[2])) for row in rows.elements())
        for rows in (in_source - in_target, in_target - in_source)
    )
    levels["normalised"] = (in_source & in_target).total()
    types = Counter()
    for key in {row[0] for row in in_source | in_target}:
        left, right = (
            sorted(row for row in rows.elements() if row[0] == key)
            for rows in (in_source - in_target, in_target - in_source)
        )
        types += +Counter(missing=len(left) - len(right), phantom=len(right) - len(left))
        for (_, *a), (_, *b) in zip(left, right, strict=False):
            close = a[0] == b[0] and a[1][0] == b[1][0] == 0 and abs(a[1][1] - b[1][1]) <= 1
            levels["within_tolerance"] += close
            types += Counter(field_divergence=int(not close))
    return dict(types), dict(+levels)


def latest(rows):
    """Rows of (key, version, deleted, value) as the table that they lead to. None at a tie."""
    table = []
    for key in {row[0] for row in rows}:
        history = {row for row in rows if row[0] == key}
        newest = max(row[1] for row in history)
        standing = [row for row in history if row[1] == newest]
        live = [row for row in standing if not row[2]]
        if live and len(standing) > 1:
            return None
        table += [(key, row[3]) for row in live]
    return table


def numbered(kinds, rows, descending, nulls_first):
    """Sorted by the first column, with ties in the order of the values, and each row's place."""
    rows = sorted(rows, key=lambda row: _row(kinds, kinds, row))
    known = sorted(
        (row for row in rows if row[0] is not None), key=lambda r: r[0], reverse=descending
    )
    nulls = [row for row in rows if row[0] is None]
    return [(n, *row) for n, row in enumerate(nulls + known if nulls_first else known + nulls)]


def totals(rows):
    """Rows of (group, number) as the totals of each group."""
    groups = defaultdict(list)
    for group, number in rows:
        groups[group].append(None if number is None else Fraction(str(number)))
    known = {group: [n for n in numbers if n is not None] for group, numbers in groups.items()}
    return {
        group: (
            len(groups[group]),
            len(found),
            *(total(found) for total in (sum, min, max) if found),
        )
        for group, found in known.items()
    }
