"""The statement of a result: its verdict, when the data was read, and the verdict's limits.

Every output renders this one value, and none words a claim of its own. It is built from a result's
JSON, so that evidence which was signed without a statement gets one too.

A limit is a filter, exclusion, rule or gap that narrows the verdict. Every diagnostic and every
rule of a profile is a limit, unless it is listed here as narrowing nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, Self

from recon_assets.canonical.digests import is_cryptographic
from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.structure.model import Standing
from recon_assets.pipeline.findings import LISTED_UNDER, SharedFinding, grouped
from recon_assets.spec import names
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted, share_of_rows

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
_ASSURANCES = {
    "verified": "Every row in scope was read, and compared exactly.",
    "carried": "Some rows were not read again, as they were proven unchanged since an earlier run.",
    "converged": "Every row in scope was read. Some were equal only once the copy had caught up.",
    "resumed": "Some rows were read by an earlier attempt, and may have changed since.",
    "screened": "Rows were compared by a hash that is not cryptographic.",
    "approximate": "Some rules let different values count as equal.",
    "partial": "Some tables or columns were not compared, or may be hidden from this user.",
    "sampled": "Only a sample of the rows was compared. The others may differ.",
    "stopped": "The run stopped at its first break. More rows may differ.",
    "trivial": "A table was compared with itself, which proves nothing about a copy.",
    "unknown": "Not everything in scope was compared, so there is no verdict.",
}
# How much a run set out to cover, from the least to the most, with the words for it.
_COVERED = {
    "nothing": "nothing",
    "some_ranges": "some of the rows",
    "filtered": "the rows that a filter chose",
    "query": "the rows of a query",
    "window": "the rows of a window",
    "some_tables": "some of the tables",
    "some_columns": "some of the columns",
    "unrecorded": "not recorded",
    "whole_table": "the whole table",
}
# The coverage that each kind of limit leaves.
_COVERED_UNDER = {
    **dict.fromkeys(("sampled", "stopped_early"), "some_ranges"),
    **dict.fromkeys(("filter", "skip_rows"), "filtered"),
    **dict.fromkeys(("tables_left_out", "unshared_tables", "hidden_tables"), "some_tables"),
    "tables_skipped": "some_tables",
    "query": "query",
    "window": "window",
    "columns_left_out": "some_columns",
    "unrecorded": "unrecorded",
}
_WHICH_ROWS = {
    "filtered": " that a filter chose",
    "query": " of a query",
    "window": " in the window",
}
_STRUCTURE_IS_PARTIAL = "Some of the structure is unproven or waived."
_LEAVE_IT_PARTIAL = {"column_changes", "hidden_tables", "unshared_tables"}  # kinds of limit
# What was compared, by what an inventory covered. Earlier releases took none.
_COMPARED = {
    None: "Rows, constraints, defaults, indexes and sequences",
    "tables": "Rows and each table's own structure",
    "database": "Rows, the tables' structure and the database's views, routines and other objects",
}
# The kinds of limit that restate the findings of structure.
OF_FINDINGS = "structure_not_compared", "waived"
_MOST_FINDINGS = 20  # in one limit
_EQUAL_IN_MODE = {"set": "equal as sets", "keyed_latest": "equal in their latest versions"}


class Limit(NamedTuple):
    """One thing that narrows a verdict. `kind` is for programs, and `text` is for people."""

    kind: str
    text: str
    of: tuple[str, ...] = ()  # the tables or targets that it applies to, if not to all

    def __str__(self) -> str:
        return f"In {', '.join(self.of)}: {self.text}" if self.of else self.text


ONLY_TABLES = Limit(
    "inventory_of_tables",
    "Views, routines and other objects that belong to no table are outside this verdict.",
)


class StructureCounts(NamedTuple):
    """How much of the source's structure has each standing, and what the inventory covered."""

    of: str  # `tables` for only their own objects, or `database` for those of no table too
    kept: int
    lost: int
    unproven: int
    waived: int

    @property
    def is_partial(self) -> bool:
        return bool(self.unproven or self.waived)

    def __str__(self) -> str:
        return ", ".join(f"{getattr(self, standing):,} {standing}" for standing in Standing)


def _limits_of_table(result: Json) -> Iterator[Limit]:
    """Yield the limits of one comparison: on its rows, its columns, its rules and its reading."""
    if "scope" in result:
        yield from _on_rows(result)
        yield from _on_columns(result)
        yield from _on_structure(result)
        yield from _rules(result)
        yield from _on_reading(result)
    elif result["outcome"] in VERDICTS:  # the ledger's summary of an older run
        yield Limit("unrecorded", "Only the run's bundle records its filters and rules.")
    yield from _diagnosed(result.get("diagnostics", ()))


def _limits_of_databases(whole: Json, tables: Mapping[str, Json]) -> Iterator[Limit]:
    """Yield the limits of a comparison of two databases that belong to no single table."""
    left_out = whole["left_out"]
    if excluded := left_out["excluded"]:
        yield Limit("tables_left_out", f"Tables not compared: {', '.join(excluded)}.")
    by_reason = defaultdict(list)
    for name, reason in left_out.get("skipped", {}).items():
        by_reason[reason].append(name)
    for reason, skipped in by_reason.items():
        yield Limit("tables_skipped", f"Tables skipped ({reason}): {', '.join(skipped)}.")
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


def _on_structure(result: Json) -> Iterator[Limit]:
    if "structure_counts" in result:
        yield from _on_findings([result], names_tables=False)
        yield ONLY_TABLES
    elif skipped := [x["source"] or x["target"] for x in result.get("structure_not_compared", ())]:
        yield Limit("structure_not_compared", f"Structure not compared: {', '.join(skipped)}.")


def _on_findings(results: Collection[Json], *, names_tables: bool) -> Iterator[Limit]:
    """Yield one limit for all that is unproven, and one for each reason of a waiver."""

    def having(standing: Standing) -> list[SharedFinding]:
        found = (one for result in results for one in result.get(LISTED_UNDER[standing], ()))
        return grouped(found if names_tables else ({**one, "table": None} for one in found))

    def listed(found: list[SharedFinding]) -> str:
        more = len(found) - _MOST_FINDINGS
        rest = f"; and {more:,} more, which the JSON and the evidence list" if more > 0 else ""
        return "; ".join(map(str, found[:_MOST_FINDINGS])) + rest

    if unproven := having(Standing.UNPROVEN):
        yield Limit("structure_not_compared", f"Not proven to be kept: {listed(unproven)}.")
    by_reason = defaultdict(list)
    for one in having(Standing.WAIVED):
        by_reason[one.reason].append(one)
    for reason, waived in by_reason.items():
        yield Limit("waived", f"Waived ({reason}): {listed(waived)}.")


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


class Read(NamedTuple):
    """When the first and the last of a run's snapshots were opened, in RFC 3339."""

    first: str
    last: str

    def __str__(self) -> str:
        first, last = (clock.stamp(datetime.fromisoformat(moment)) for moment in self)
        return first if first == last else f"{first} to {last}"


@dataclass(frozen=True)
class Statement:
    """All that a result claims. An output that shows the verdict also shows the limits."""

    outcome: str
    assurance: str
    headline: str  # what was found, such as `3 rows, all equal`
    limits: tuple[Limit, ...] = ()
    read: Read | None = None
    with_structure: bool = False
    inventory: StructureCounts | None = None

    @classmethod
    def of(cls, result: Json) -> Self:
        """Return the statement of a result's JSON, for one table or for several."""
        if "statement" in result:
            return cls._from_json(result["statement"])
        for under in ("tables", "targets", "specs"):
            if under in result:
                return cls._of_several(result, result[under], noun=under[:-1])
        if result["outcome"] == "skipped":
            return cls("skipped", "unknown", "no row was compared")
        limits = tuple(_limits_of_table(result))
        opened = [one["opened_at"] for one in result.get("snapshots", ())]
        found = cls(result["outcome"], result["assurance"], "", limits, _span(opened))
        return replace(
            found,
            headline=_headline(result, found) + _beside(inventory := _inventory_of_table(result)),
            with_structure="structure" in result,
            inventory=inventory,
        )

    @classmethod
    def of_manifest(cls, manifest: Json) -> Self:
        """Return the statement of a signed run, which may have been skipped or aborted."""
        if "statement" in manifest:
            return cls._from_json(manifest["statement"])
        outcome, run = manifest["outcome"], manifest["run"]
        if outcome in ("skipped", "aborted"):
            why = Limit(outcome, run["skip_reason"] or run["error"])
            return cls(outcome, "unknown", f"the run was {outcome}", (why,))
        results = {name: target["result"] for name, target in manifest["targets"].items()}
        if "databases" in manifest:
            return cls._of_several(manifest, results, noun="table")
        [first, *others] = results.values()
        return cls._of_several(manifest, results, noun="target") if others else cls.of(first)

    @property
    def covered(self) -> str:
        """The code for how much the run set out to cover. The narrowest that applies is given."""
        if self.outcome in ("skipped", "aborted"):
            return "nothing"
        applying = (_COVERED_UNDER.get(limit.kind, "whole_table") for limit in self.limits)
        return min(applying, key=list(_COVERED).index, default="whole_table")

    @property
    def extent(self) -> str:
        """What the verdict covers, in a few words."""
        return _COVERED[self.covered] if self.outcome in VERDICTS else "nothing, with no verdict"

    @property
    def is_narrowed(self) -> bool:
        """True if there is a verdict, and it leaves out some rows, columns or tables."""
        return self.outcome in VERDICTS and self.covered != "whole_table"

    @property
    def verdict(self) -> str:
        """The outcome and the headline as one sentence."""
        if self.outcome in VERDICTS:
            return f"{self.outcome.capitalize()}: {self.headline}."
        return f"No verdict: {self.headline.removeprefix('no verdict; ')}."

    @property
    def basis(self) -> str:
        """What was compared, when it was read, and how much the verdict proves."""
        inventory = self.inventory
        compared = _COMPARED[inventory and inventory.of] if self.with_structure else "Only rows"
        read = [f"{compared} were compared, as of {self.read}."] if self.read else []
        proves = [_ASSURANCES[self.assurance]]
        if self.assurance == "partial" and inventory and inventory.is_partial:
            has_other_cause = any(limit.kind in _LEAVE_IT_PARTIAL for limit in self.limits)
            proves = [_STRUCTURE_IS_PARTIAL, *(proves if has_other_cause else ())]
        return " ".join([*read, f"Assurance: {self.assurance}.", *proves])

    def sentences(self) -> list[str]:
        """Return the whole statement as plain text, for an output with no layout."""
        return [self.verdict, self.basis, *map(str, self.limits)]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "limits": [limit._asdict() | {"of": list(limit.of)} for limit in self.limits],
            "read": self.read and self.read._asdict(),
            "inventory": self.inventory and self.inventory._asdict(),
        }

    @classmethod
    def _from_json(cls, stated: Json) -> Self:
        return cls(
            outcome=stated["outcome"],
            assurance=stated["assurance"],
            headline=stated["headline"],
            limits=tuple(Limit(x["kind"], x["text"], tuple(x["of"])) for x in stated["limits"]),
            read=stated["read"] and Read(stated["read"]["first"], stated["read"]["last"]),
            with_structure=stated["with_structure"],
            inventory=StructureCounts(**counts) if (counts := stated.get("inventory")) else None,
        )

    @classmethod
    def _of_several(cls, whole: Json, results: Mapping[str, Json], noun: str) -> Self:
        """Join the statements of several tables, targets or specs. Shared limits appear once."""
        parts, holders = dict[str, Statement](), defaultdict(list)
        is_database, objects = noun == "table", whole.get("objects")
        for name, result in results.items():
            part = cls.of(result)
            parts[name] = replace(part, headline="", limits=())
            # A database words the findings of all its tables at once.
            restated = (*OF_FINDINGS, ONLY_TABLES.kind) if is_database and part.inventory else ()
            for limit in (limit for limit in part.limits if limit.kind not in restated):
                holders[limit].append(name)
        limits = [*_limits_of_databases(whole, results)] if is_database else []
        inventory = _joint_inventory(parts.values(), objects, limits)
        if is_database and inventory:
            partial = (name for name, x in parts.items() if x.inventory and x.inventory.is_partial)
            each = [objects or {}, *(results[name] for name in partial)]
            limits += _on_findings(each, names_tables=True)
            limits += [] if objects else [ONLY_TABLES]
        for limit, some in holders.items():
            own = [f"{name}.{inner}" for name in some for inner in limit.of] or some
            is_of_all = len(some) == len(parts) and not limit.of
            limits.append(limit if is_of_all else limit._replace(of=tuple(own)))
        return cls(
            outcome=whole["outcome"],
            assurance=whole["assurance"],
            headline=_headline_of_several(whole, results, noun, limits) + _beside(inventory),
            limits=tuple(sorted(limits, key=lambda limit: limit.kind not in _COVERED_UNDER)),
            read=_span([moment for part in parts.values() for moment in part.read or ()]),
            with_structure=_with_structure(parts.values(), limits, has_objects=bool(objects)),
            inventory=inventory,
        )


def stated(whole: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of several results with their joint statement added."""
    return whole | {"statement": Statement.of(whole).to_json()}


def _with_structure(
    parts: Collection[Statement], limits: list[Limit], *, has_objects: bool
) -> bool:
    """Return True if the structure of every table was compared, or a limit names the rest.

    A view's structure is compared among the database's objects.
    """
    compared = [part.with_structure for part in parts]
    names_the_rest = any(x.kind in ("structure_of_views", "structure_of_some") for x in limits)
    return any(compared) if names_the_rest else has_objects or (any(compared) and all(compared))


def _inventory_of_table(result: Json) -> StructureCounts | None:
    """Return a table's counts, unless it took no inventory or ended before it had one."""
    counts = result.get("structure_counts")
    is_taken = counts and (result["outcome"] in VERDICTS or any(counts.values()))
    return StructureCounts("tables", **result["structure_counts"]) if is_taken else None


def _joint_inventory(
    parts: Iterable[Statement], objects: Json | None, limits: list[Limit]
) -> StructureCounts | None:
    """Add up the counts of several statements, and those of a database's objects of no table."""
    each = [part.inventory for part in parts if part.inventory]
    covers_all = all(one.of == "database" for one in each)
    if objects:
        covers_all = all(limit.kind != "structure_of_chosen" for limit in limits)
    each += [StructureCounts("database", **objects["structure_counts"])] if objects else []
    sums = (sum(getattr(one, standing) for one in each) for standing in Standing)
    return StructureCounts("database" if covers_all else "tables", *sums) if each else None


def _beside(inventory: StructureCounts | None) -> str:
    return f"; structure: {inventory}" if inventory else ""


def _span(moments: list[str]) -> Read | None:
    ordered = sorted(moments, key=datetime.fromisoformat)
    return Read(ordered[0], ordered[-1]) if ordered else None


def _headline(result: Json, statement: Statement) -> str:
    breaks, rows = counted(sum(result["breaks"].values()), "break"), result["rows"]["source"]
    if result["outcome"] not in VERDICTS:
        return f"no verdict; {_progress(result, breaks)}"
    lost, kinds = _faults([result]), {x.kind for x in statement.limits}
    if sample := result.get("sample"):
        share = share_of_rows(sample["rows_read"]["source"], sample["rows"]["source"])
        counts = ", and the row counts differ" if "row_counts_differ" in kinds else ""
        return f"{breaks} in a sample of {share}{counts}{lost}"
    which = _WHICH_ROWS.get(statement.covered, "")
    if result["outcome"] == "failed":
        stopped = "; stopped early" if "stopped_early" in kinds else ""
        return f"{breaks} against {counted(rows, 'source row')}{which}{lost}{stopped}"
    unchecked = result.get("levels", {}).get("unchecked")
    but = f", except {unchecked:,} not checked" if unchecked else ""
    return f"{counted(rows, 'row')}{which}, {_equality(result, kinds)}{but}"


def _progress(result: Json, breaks: str) -> str:
    """Say how far a run with no verdict got."""
    if unsettled := result.get("settle", {}).get("unsettled"):
        return f"{counted(unsettled, 'row')} never settled, {breaks}"
    if "ranges" not in result:
        return f"{breaks} so far"
    finished, planned = (result["ranges"][count] for count in ("finished", "planned"))
    if not planned:
        return "no row was compared"
    return f"{breaks} so far, in {finished:,} of {counted(planned, 'range')}"


def _equality(result: Json, kinds: set[str]) -> str:
    """Say in what sense the rows of a run that passed are equal."""
    assurances = result.get("assurances", [result["assurance"]])
    if "scope" not in result:
        return "no break found"
    if "trivial" in assurances:
        return "compared only with themselves"
    if (mode := result["scope"]["mode"]) == "aggregate":
        return "with equal totals"
    if "screened" in assurances:
        return "no difference found by screening"
    claim = _EQUAL_IN_MODE.get(mode, "all equal")
    if "columns_left_out" in kinds:
        unshared = {x["column"] for x in result.get("column_changes", ()) if not x["compared"]}
        which = "that both share" if unshared >= set(result["scope"]["left_out"]) else "compared"
        claim = f"{_EQUAL_IN_MODE.get(mode, 'equal')} in the columns {which}"
    conditions = {
        "approximate": f" under {result['profile']['id']}",
        "resumed": " when each was read",
        "converged": " once the copy had caught up",
    }
    return claim + "".join(words for one, words in conditions.items() if one in assurances)


def _headline_of_several(
    whole: Json, results: Mapping[str, Json], noun: str, limits: list[Limit]
) -> str:
    unpaired = (name for side in SIDES for name in whole.get("unpaired_tables", {}).get(side, ()))
    unread = (
        n for why in ("not_reached", "unread") for n in whole.get("left_out", {}).get(why, ())
    )
    every = [*results, *unpaired, *unread, *whole.get("absent_tables", ())]
    passed = sum(result["outcome"] == "passed" for result in results.values())
    breaks = sum(sum(result.get("breaks", {}).values()) for result in results.values())
    lost = _faults(results.values())
    narrowed = names.listed(dict.fromkeys(_narrowings(limits, results if noun == "table" else ())))
    return (
        f"{passed:,} of {counted(len(every), noun)} passed, {counted(breaks, 'break')}{lost}"
        + (f" ({narrowed})" if narrowed else "")
        + ("; stopped early" if whole["assurance"] == "stopped" else "")
    )


def _narrowings(limits: list[Limit], tables: Collection[str]) -> Iterator[str]:
    windowed = {name for one in limits if one.kind == "window" for name in one.of or tables}
    words = {
        "sampled": "in a sample",
        "filter": "filtered",
        "skip_rows": "filtered",
        "window": f"{len(windowed):,} in a window" if windowed < set(tables) else "in a window",
        "tables_left_out": "others excluded",
        "tables_skipped": "others skipped",
        "hidden_tables": "others may be hidden",
        "columns_left_out": "without some columns",
        "same_table": "compared with itself",
    }
    return (words[limit.kind] for limit in limits if limit.kind in words)


def _faults(results: Iterable[Json]) -> str:
    """Count the lost structure in the results of earlier releases, which have no other counts."""
    lost = sum(len(one.get("structure", ())) for one in results if "structure_counts" not in one)
    return f", {counted(lost, 'fault')} of structure" if lost else ""
