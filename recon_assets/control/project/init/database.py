"""Propose one spec for two databases: the settings that tables share, and the entries of the rest.

A table that needs no setting of its own gets no entry, since each run finds it anyway.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from recon_assets.compare.plan.column_names import is_a_loaders
from recon_assets.control.project.init.proposal import Proposal, Setting
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.profile import EXACT
from recon_assets.spec.request import TableChoice
from recon_assets.spec.tables import EntryIndex, TableEntry
from recon_assets.support.diagnostics import Diagnostic

# By table: the one-table spec that already compares it, and the name of that spec's target.
TableSpecs = Mapping[str, tuple[Spec, str]]

_NOT_CHOSEN = "Not chosen when the spec was written."
_LEFT_OUT = "Left out when the spec was written."
_LOADERS = "Only the target has it, and a loader seems to have added it."
_SAY_WHY = "Each run repeats the reason, so write the real one."
_NOT_SHARED = "This table's column of that name does not suit."


@dataclass(frozen=True)
class DatabaseProposal:
    """The proposed settings of a database spec."""

    tables: Mapping[str, Proposal]  # of each pair of tables that could be inspected
    shared: Sequence[Setting]
    entries: Mapping[str, Sequence[Setting]]
    copied: Mapping[str, str]  # for each table that has the settings of another spec, that spec

    @property
    def problems(self) -> list[Diagnostic]:
        """The problems that a run would have with the proposed tables."""
        return [
            replace(problem, message=f"In {table}: {problem.message}")
            for table, proposal in self.tables.items()
            if table not in self.copied
            for problem in proposal.problems
        ]


def loaders_tables(databases: Databases) -> list[str]:
    """Return the tables that a loading tool seems to have added to the target."""
    return list(filter(is_a_loaders, databases.only_in["target"]))


def with_renamed_tables(databases: Databases, earlier: TableSpecs) -> Databases:
    """Pair the tables on one side only that a one-table spec compares with each other."""
    lone, pairs = {side: list(own) for side, own in databases.only_in.items()}, {}
    for table, (spec, target) in earlier.items():
        copies = names.matches(spec.targets[target].table or "", lone["target"])
        if table in lone["source"] and len(copies) == 1:
            pairs[table] = copies[0]
            lone["source"].remove(table)
            lone["target"].remove(copies[0])
    hints = () if pairs else databases.hints
    return replace(databases, pairs={**databases.pairs, **pairs}, only_in=lone, hints=hints)


def propose_database(
    databases: Databases,
    choice: TableChoice,
    tables: Mapping[str, Proposal],
    target: str,
    earlier: TableSpecs,
) -> DatabaseProposal:
    """Propose a spec from the proposals of its tables. `target` is the name of its target."""
    shared = _shared(tables.values())
    entries, copied = _skips(databases, choice), {}
    for table in (*databases.pairs, *databases.only_in["source"]):
        proposal, own = tables.get(table), list[Setting]()
        if table in earlier and (own := _copied(*earlier[table], table, target, proposal)):
            copied[table] = earlier[table][0].name
        elif proposal:
            own = _own(proposal, shared)
        if own:
            entries.setdefault(table, []).extend(own)
    for table, setting in _undecided(databases, tables, target):
        entries.setdefault(table, []).append(setting)
    # An entry also applies to a table with a similar name, unless that table has one too.
    in_force = {names.loose(t) for t, own in entries.items() if any(s.is_in_force for s in own)}
    entries |= {t: [] for t in tables if t not in entries and names.loose(t) in in_force}
    return DatabaseProposal(tables, list(shared.values()), entries, copied)


def _shared(tables: Collection[Proposal]) -> dict[str, Setting]:
    """Return the settings for the whole spec. Each applies to the tables that have its columns."""
    in_a_source = {names.loose(column) for one in tables for column in one.source_columns}
    added = Counter(column for one in tables for column in one.loader_columns)
    common = Proposal(
        version_column=_commonest([one.version_column for one in tables]),
        time_column=_commonest([one.time_column for one in tables]),
        money=_commonest([one.money for one in tables]),
        loader_columns=tuple(
            name for name, n in added.items() if n > 1 and names.loose(name) not in in_a_source
        ),
        personal=tuple(dict.fromkeys(name for one in tables for name in one.personal)),
    )
    return {one.key: one for one in common.settings if one.key != "mode"}


def _commonest(values: Sequence[Any]) -> Any:
    """Return the value that the most tables have, if several have it."""
    found = Counter(filter(None, values)).most_common(1)
    return next((value for value, tables in found if tables > 1), None)


def _own(proposal: Proposal, shared: Mapping[str, Setting]) -> list[Setting]:
    """Return a table's entry, which is empty if its primary key and the shared settings do."""

    def is_shared(setting: Setting) -> bool:
        if not (common := shared.get(setting.key)):
            return False
        if setting.key in ("exclude", "sensitive"):  # which add up
            return set(setting.columns) <= set(common.columns)
        return setting.columns == common.columns

    identity, *rest = proposal.settings
    own = [
        # An entry's window has only a column. Its zone is the spec's.
        one._replace(value={"column": proposal.time_column}) if one.key == "window" else one
        for one in rest
        if not is_shared(one)
    ]
    for key in ("version_column", "window", "money") if proposal.key else ("window", "money"):
        common, is_set = shared.get(key), any(setting.key == key for setting in rest)
        if common and not is_set and all(map(proposal.has, common.columns)):
            own.append(Setting(key, None, _NOT_SHARED, common.is_in_force))
    return [identity, *own] if own or not proposal.key_is_declared else []


def _copied(
    spec: Spec, its_target: str, table: str, target: str, proposal: Proposal | None
) -> list[Setting]:
    """Return a one-table spec's settings as an entry, or nothing if they are the proposed ones.

    Its window is only suggested, since the window's zone and lag are not a table's to set.
    """
    dumped = spec.model_dump(mode="json", exclude_defaults=True)
    own_keys = TableEntry.model_fields.keys() - {"source", "targets", "window", "sensitive"}
    given = {key: value for key, value in dumped.items() if key in own_keys}
    if given.get("equality") == EXACT.name:
        del given["equality"]
    copy = spec.targets[its_target]
    is_renamed = names.loose(copy.table or table) != names.loose(table)
    of_target = {"table": is_renamed and copy.table, "where": copy.where}
    of_target = {key: value for key, value in of_target.items() if value}
    given |= {"mapping": copy.mapping} if copy.mapping else {}
    given |= {"source": {"where": spec.source.where}} if spec.source.where else {}
    given |= {"targets": {target: of_target}} if of_target else {}
    proposed = (one for one in (proposal.settings if proposal else ()) if one.is_in_force)
    if given == {k: list(v) if isinstance(v, tuple) else v for k, v, *_ in proposed}:
        return []
    given.setdefault("version_column", None)  # so that the shared one does not apply
    own = [Setting(key, value) for key, value in given.items()]
    own[0] = own[0]._replace(comment=f"Copied from the spec {spec.name}.")
    if spec.window:
        comment = f"That spec reads a day's changes, in the zone {spec.timezone}:"
        own.append(Setting("window", {"column": spec.window.column}, comment, is_in_force=False))
    return own


def _skips(databases: Databases, choice: TableChoice) -> dict[str, list[Setting]]:
    """Return the entries that skip exactly the tables that were not chosen, and a loader's own."""
    reasons: dict[str, str | bool] = {"*": _NOT_CHOSEN} if choice.patterns else {}
    reasons |= dict.fromkeys(filter(names.is_pattern, choice.patterns), False)
    reasons |= dict.fromkeys(filter(names.is_pattern, choice.excluded), _LEFT_OUT)
    patterns = EntryIndex(list(reasons))

    def by_pattern(table: str) -> bool:
        return any(reasons[key] for key in patterns.matching(table)[-1:])

    # A spec ranks its patterns by length, and the options do not. Exact entries make up for that.
    exact = {table: _LEFT_OUT for table in databases.excluded if not by_pattern(table)}
    exact |= dict.fromkeys(loaders_tables(databases), _LOADERS)
    alike = set(map(names.loose, exact))
    chosen = *databases.pairs, *databases.only_in["source"], *databases.only_in["target"]
    kept = [t for t in chosen if t not in exact and (by_pattern(t) or names.loose(t) in alike)]
    return {"*": []} | {
        table: [Setting("skip", reason, _SAY_WHY if reason in (_NOT_CHOSEN, _LEFT_OUT) else "")]
        for table, reason in (reasons | exact | dict.fromkeys(kept, False)).items()
    }


def _undecided(
    databases: Databases, tables: Collection[str], target: str
) -> Iterator[tuple[str, Setting]]:
    """Yield suggestions for the tables that give no pass until the user decides."""
    of_loaders = set(loaders_tables(databases))
    lone = {
        side: [t for t in own if t not in of_loaders] for side, own in databases.only_in.items()
    }
    for side, own in lone.items():
        for table in own:
            comment = f"TO DECIDE: only the {side} has this table. Add it, or skip it:"
            yield table, Setting("skip", f"Only the {side} has it.", comment, is_in_force=False)
            if side == "source" and lone["target"]:
                comment = "Or give its name in the target:"
                yield table, Setting("targets", {target: {"table": "NAME"}}, comment, False)
    for table in (table for table in databases.pairs if table not in tables):
        comment = "TO DECIDE: this table could not be read. Mend that, or skip it:"
        yield table, Setting("skip", "It cannot be read.", comment, is_in_force=False)
