"""The statement of a result: its verdict, when the data was read, and the verdict's limits.

Every output renders this one value, and none words a claim of its own. It is built from a result's
JSON, so that evidence which was signed without a statement gets one too.

A limit is a filter, exclusion, rule or gap that narrows the verdict. Every diagnostic and every
rule of a profile is a limit, unless it is listed here as narrowing nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, Self

from recon_assets.compare.plan.model import SIDES
from recon_assets.pipeline.limits import VERDICTS, Json, Limit, limits_of_databases, limits_of_table
from recon_assets.spec import names
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted, share_of_rows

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
_WITH_STRUCTURE = "Rows, constraints, defaults, indexes and sequences"
_EQUAL_IN_MODE = {"set": "equal as sets", "keyed_latest": "equal in their latest versions"}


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
        limits = tuple(limits_of_table(result))
        opened = [one["opened_at"] for one in result.get("snapshots", ())]
        found = cls(result["outcome"], result["assurance"], "", limits, _span(opened))
        return replace(
            found, headline=_headline(result, found), with_structure="structure" in result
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
        compared = _WITH_STRUCTURE if self.with_structure else "Only rows"
        read = [f"{compared} were compared, as of {self.read}."] if self.read else []
        return " ".join([*read, f"Assurance: {self.assurance}.", _ASSURANCES[self.assurance]])

    def sentences(self) -> list[str]:
        """Return the whole statement as plain text, for an output with no layout."""
        return [self.verdict, self.basis, *map(str, self.limits)]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "limits": [limit._asdict() | {"of": list(limit.of)} for limit in self.limits],
            "read": self.read and self.read._asdict(),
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
        )

    @classmethod
    def _of_several(cls, whole: Json, results: Mapping[str, Json], noun: str) -> Self:
        """Join the statements of several tables, targets or specs. Shared limits appear once."""
        parts = {name: cls.of(result) for name, result in results.items()}
        holders = defaultdict(list)
        for name, part in parts.items():
            for limit in part.limits:
                holders[limit].append(name)
        limits = [*limits_of_databases(whole, results)] if noun == "table" else []
        for limit, some in holders.items():
            own = [f"{name}.{inner}" for name in some for inner in limit.of] or some
            is_of_all = len(some) == len(parts) and not limit.of
            limits.append(limit if is_of_all else limit._replace(of=tuple(own)))
        return cls(
            outcome=whole["outcome"],
            assurance=whole["assurance"],
            headline=_headline_of_several(whole, results, noun, limits),
            limits=tuple(sorted(limits, key=lambda limit: limit.kind not in _COVERED_UNDER)),
            read=_span([moment for part in parts.values() for moment in part.read or ()]),
            with_structure=_with_structure(parts.values(), limits),
        )


def stated(whole: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of several results with their joint statement added."""
    return whole | {"statement": Statement.of(whole).to_json()}


def _with_structure(parts: Collection[Statement], limits: list[Limit]) -> bool:
    """Return True if the structure of every table was compared, apart from that of views."""
    compared = [part.with_structure for part in parts]
    has_views = any(limit.kind == "structure_of_views" for limit in limits)
    return any(compared) and (has_views or all(compared))


def _span(moments: list[str]) -> Read | None:
    ordered = sorted(moments, key=datetime.fromisoformat)
    return Read(ordered[0], ordered[-1]) if ordered else None


def _headline(result: Json, statement: Statement) -> str:
    breaks, rows = counted(sum(result["breaks"].values()), "break"), result["rows"]["source"]
    if result["outcome"] not in VERDICTS:
        return f"no verdict; {_progress(result, breaks)}"
    lost, kinds = _faults(len(result.get("structure", ()))), {x.kind for x in statement.limits}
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
        which = "that both share" if "partial" in assurances else "compared"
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
    every = [*results, *unpaired, *whole.get("left_out", {}).get("not_reached", ())]
    passed = sum(result["outcome"] == "passed" for result in results.values())
    breaks = sum(sum(result.get("breaks", {}).values()) for result in results.values())
    lost = _faults(sum(len(result.get("structure", ())) for result in results.values()))
    narrowed = names.listed(dict.fromkeys(_narrowings(limits)))
    return (
        f"{passed:,} of {counted(len(every), noun)} passed, {counted(breaks, 'break')}{lost}"
        + (f" ({narrowed})" if narrowed else "")
        + ("; stopped early" if whole["assurance"] == "stopped" else "")
    )


def _narrowings(limits: list[Limit]) -> Iterator[str]:
    words = {
        "sampled": "in a sample",
        "filter": "filtered",
        "skip_rows": "filtered",
        "window": "in a window",
        "tables_left_out": "others excluded",
        "hidden_tables": "others may be hidden",
        "columns_left_out": "without some columns",
        "same_table": "compared with itself",
    }
    return (words[limit.kind] for limit in limits if limit.kind in words)


def _faults(lost: int) -> str:
    return f", {counted(lost, 'fault')} of structure" if lost else ""
