"""Lay out the plan and the SQL of `recon diff --explain`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from rich import filesize
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from recon_assets.compare.plan.model import SIDES
from recon_assets.report.terminal import labelled, plain_table
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible

_UNITS = (3600, "h"), (60, "min"), (1, "s")


def explanation(found: Mapping[str, Any]) -> Iterator[Group | Table | str]:
    """Lay out the plan of `explain`. SQL is yielded as a string, since wrapping could change it."""
    if "tables" not in found:
        yield from _plan(found)
        return
    for plan in found["tables"].values():
        yield from _plan(plan)
        yield ""
    notes = ((one["code"], one["message"]) for one in found["diagnostics"])
    yield labelled([("in all", _estimate(found["estimate"])), *notes])


def _estimate(figures: Mapping[str, Any] | None) -> str:
    if not figures:
        return "none, as the rows cannot be estimated without reading them"
    known = ((side, rows) for side, rows in figures["rows"].items() if rows is not None)
    rows = " and ".join(f"{counted(rows, 'row')} in the {side}" for side, rows in known)
    seconds = figures["seconds"]
    size, unit = next(one for one in _UNITS if seconds >= 2 * one[0] or one[0] == 1)
    moved, time = filesize.decimal(figures["bytes_moved"]), math.ceil(seconds / size) or 1
    return f"about {rows}; with no breaks, roughly {moved} moved in {time:,} {unit}"


def _plan(plan: Mapping[str, Any]) -> Iterator[Group | Table | str]:
    lines: list[tuple[str, str]] = [
        (side, ": ".join(filter(None, (plan[side]["table"], plan[side].get("read")))))
        for side in SIDES
    ]
    if plan["ready"]:
        how = "{mode}, under {profile}, with {digest} in ranges of {range_rows:,} rows"
        lines.append(("plan", how.format_map(plan)))
        lines.append(("estimate", _estimate(plan["estimate"])))
    lines += ((one["code"], one["message"]) for one in plan["diagnostics"])
    title = (
        "PLAN  nothing was compared" if plan["ready"] else "NO PLAN  a run would give no verdict"
    )
    yield Group(Text(title, "bold"), "", labelled(lines), "")
    if not plan["ready"]:
        return
    names = "column", "", "in the source", "in the target", "compared as"
    table = plain_table(*(Column(name, overflow="fold") for name in names))
    for column in plan["columns"]:
        renamed = f"{column['target_name']} " if column["target_name"] != column["name"] else ""
        rules = "".join(f", {name} {value}" for name, value in column["rules"].items())
        cells = column["name"], column["source_type"], renamed + column["target_type"]
        name, *types = (Text(cell and visible(cell)) for cell in cells)
        table.add_row(
            name,
            "key" if column["key"] else "",
            *types,
            Text(column["compared_as"] + printable(rules)),
        )
    yield table
    for side in SIDES:
        for purpose, sql in plan[side]["sql"].items():
            yield f"\n-- {side}: {purpose}\n{printable(sql.strip())};"
