"""Lists the limits of a verdict: each filter, exclusion, rule and gap in a result's JSON.

Every diagnostic and every rule of a profile is a limit, unless it is known here to narrow nothing.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from recon_assets.canonical.digests import is_cryptographic
from recon_assets.compare.plan.model import SIDES
from recon_assets.spec import names
from recon_assets.support.diagnostics import counted

Json = Mapping[str, Any]

VERDICTS = "passed", "failed"
# Diagnostics that describe the method or the findings, and do not narrow the verdict.
_NARROW_NOTHING = {
    *("checkpoints_refused", "checksums_unproven", "duplicate_key", "file_format"),
    *("generic_reader", "hashed_again", "loader_columns", "looked_up", "looks_escaped"),
    *("looks_extended", "lossy_type", "memory_budget", "no_pushdown", "nothing_carried"),
    *("null_key", "order_tie", "other_assurances", "structure_only_in_target"),
    *("money_partial", "money_unvalued", "money_withheld", "unused_option", "unused_rule"),
}
# Diagnostics whose lists are cut short. The limit of the same kind has the whole list.
_RESTATED = {
    *("column_changes", "columns_left_out", "structure_not_compared"),
    *("objects_left_out", "tables_left_out", "unshared_tables"),
}


class Limit(NamedTuple):
    """One thing that narrows a verdict. `kind` is for programs, and `text` is for people."""

    kind: str
    text: str
    of: tuple[str, ...] = ()  # the tables or targets that it applies to, if not to all

    def __str__(self) -> str:
        return f"In {', '.join(self.of)}: {self.text}" if self.of else self.text


def limits_of_table(result: Json) -> Iterator[Limit]:
    """Yield the limits of one comparison: on its rows, its columns, its rules and its reading."""
    if "scope" in result:
        yield from _on_rows(result)
        yield from _on_columns(result)
        yield from _rules(result)
        yield from _on_reading(result)
    elif result["outcome"] in VERDICTS:  # the ledger's summary of an older run
        yield Limit("unrecorded", "Only the run's bundle records its filters and rules.")
    yield from _diagnosed(result.get("diagnostics", ()))


def limits_of_databases(whole: Json, tables: Mapping[str, Json]) -> Iterator[Limit]:
    """Yield the limits of a comparison of two databases that belong to no single table."""
    left_out = whole["left_out"]
    if excluded := left_out["excluded"]:
        yield Limit("tables_left_out", f"Tables not compared: {', '.join(excluded)}.")
    # The databases' own diagnostics come first, and then those of their tables.
    own = len(whole["diagnostics"]) - sum(len(one["diagnostics"]) for one in tables.values())
    notes = whole["diagnostics"][:own]
    if any(note["code"] == "unshared_tables" for note in notes):
        lone = whole["unpaired_tables"]
        listed = ", ".join(f"{name} (only in the {side})" for side in SIDES for name in lone[side])
        yield Limit("unshared_tables", f"Tables not compared: {listed}.")
    for side in SIDES:
        if others := left_out[side]:
            listed = ", ".join(f"{kind} {name}" for name, kind in others.items())
            yield Limit("objects_left_out", f"Objects of the {side} not compared: {listed}.")
    yield from _diagnosed(notes)


def _diagnosed(diagnostics: Iterable[Json]) -> Iterator[Limit]:
    for one in diagnostics:
        if one["code"] not in _NARROW_NOTHING and one["code"] not in _RESTATED:
            yield Limit(one["code"], one["message"])


def _on_rows(result: Json) -> Iterator[Limit]:
    for whose, where in _by_side(result, "where"):
        yield Limit("filter", f"Only {whose} rows where {where} were compared.")
    for whose, query in _by_side(result, "query"):
        yield Limit("query", f"{whose.capitalize()} rows are those of the query {query}")
    for side in SIDES:
        if version := result[side].get("version"):
            yield Limit("version", f"The {side} was read at version {version}, which may be old.")
    if window := result["scope"]["window"]:
        span = "{start} <= {column} < {end}".format_map(window)
        yield Limit("window", f"Only the rows where {span} were compared.")


def _by_side(result: Json, setting: str) -> Iterator[tuple[str, Any]]:
    """Yield each side's value of a setting, or the one value that both have."""
    source, target = (result[side].get(setting) for side in SIDES)
    given = {"the": source}
    if source != target:
        given = {"the source's": source, "the target's": target}
    return ((whose, value) for whose, value in given.items() if value)


def _on_columns(result: Json) -> Iterator[Limit]:
    scope = result["scope"]
    if left_out := scope["left_out"]:
        yield Limit("columns_left_out", f"Columns not compared: {', '.join(left_out)}.")
    for one in result.get("column_changes", ()):
        types = " to ".join(filter(None, (one["source"], one["target"])))
        fate = "" if one["compared"] else ", and not compared"
        yield Limit("column_changes", f"Column {one['column']} {one['change']} ({types}){fate}.")
    renamed = [(a, b) for a, b in scope["mapped"].items() if names.loose(a) != names.loose(b)]
    if renamed:
        listed = ", ".join(f"{source} with the target's {target}" for source, target in renamed)
        yield Limit("mapping", f"Columns paired under other names: {listed}.")
    if skipped := [x["source"] or x["target"] for x in result.get("structure_not_compared", ())]:
        yield Limit("structure_not_compared", f"Structure not compared: {', '.join(skipped)}.")


def _rules(result: Json) -> Iterator[Limit]:
    scope, rules = result["scope"], dict(result["profile"]["rules"])
    for side in SIDES:
        if rows := rules.pop(f"{side}_skip_rows", None):
            yield Limit("skip_rows", f"The {side}'s rows were skipped that have {_shown(rows)}.")
    yield from _mode(scope, rules)
    if marker := rules.pop("deleted", None):
        by = marker["column"] + (f" in {_shown(marker['values'])}" if marker["values"] else "")
        yield Limit("rule", f"Rows that are marked as deleted count as absent: {by}.")
    for name, settings in rules.pop("types", {}).items():
        yield Limit("rule", f"Values of type {name}: {_settings(settings)}.")
    # Several tables can share a profile, whose rules then name columns that this one lacks.
    known = {*scope["columns"], *scope["mapped"].values(), *scope["left_out"]}
    for name, settings in rules.pop("columns", {}).items():
        if scope["mode"] == "aggregate" or names.matches(name, known):
            yield Limit("rule", f"Column {name}: {_settings(settings)}.")
    if rules:
        yield Limit("rule", f"Rows: {_settings(rules)}.")


def _mode(scope: Json, rules: dict[str, Any]) -> Iterator[Limit]:
    """Yield the mode's limit, if it has one, and remove the mode's settings from `rules`."""
    match rules.pop("mode", "keyed_bag"):
        case "keyed_bag" | "bag" | "ordered":
            rules.pop("order_by", None)
        case "set":
            yield Limit("mode", "Rows were compared as sets, so repeats do not count.")
        case "keyed_latest":
            version = scope["version_column"]
            yield Limit("mode", f"Only the latest row of each key was compared, by {version}.")
        case "aggregate":
            totals = ", ".join(rules.pop("measures", ["the default ones"]))
            groups = f", by {', '.join(by)}" if (by := rules.pop("group_by", None)) else ""
            yield Limit(
                "mode", f"Only these measures were compared, and not the rows: {totals}{groups}."
            )
        case other:
            yield Limit("mode", f"Rows were compared in mode {other}.")


def _on_reading(result: Json) -> Iterator[Limit]:
    for whose, options in _by_side(result, "file_options"):
        yield Limit(
            "file_options", f"{whose.capitalize()} files were read with {_settings(options)}."
        )
    if not is_cryptographic(algorithm := result["digest_profile"]["algorithm"]):
        yield Limit("screened", f"The digests are by {algorithm}, which is not cryptographic.")
    if carried := result.get("carried"):
        ranges, oldest = result["ranges"], min(one["read_at"] for one in carried)
        some = f"{ranges['carried']:,} of {counted(ranges['planned'], 'range')}"
        yield Limit("carried", f"{some} were unchanged, and hashed at {oldest} or later.")


def _settings(settings: Json) -> str:
    return ", ".join(f"{name} {_shown(value)}" for name, value in settings.items())


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return f"({_settings(value)})"
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, list) else str(value)
