"""The schema pre-check. It lists every problem at once, and reads no rows of a typed table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from recon_assets.canonical.types import INSTANTS
from recon_assets.compare.plan.accounts import (
    Accounts,
    TablesBySide,
    check_first_rows,
    lost_headers,
    obstacles,
    paired_by_position,
)
from recon_assets.compare.plan.aggregate import Measures
from recon_assets.compare.plan.column_names import ColumnMatch, ColumnMatches, loader_note
from recon_assets.compare.plan.column_types import Pairing
from recon_assets.compare.plan.model import Pair, Plan, SideName
from recon_assets.compare.plan.modes import Roles, make_plan
from recon_assets.compare.plan.money import money_columns
from recon_assets.engines.protocol import Table
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Mode, Order
from recon_assets.spec.request import Rules
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

_DRIFT = {"unpaired_column", "incompatible_types"}


@dataclass(frozen=True)
class ColumnChange:
    """A column that the target added, removed or retyped. Each side has its native type."""

    column: str
    change: Literal["added", "removed", "retyped"]
    source: str | None
    target: str | None
    compared: bool

    def __str__(self) -> str:
        types = " to ".join(filter(None, (self.source, self.target)))
        return f"{self.column} {self.change} ({types}{'' if self.compared else ', not compared'})"


def only_shared(roles: Roles, pairing: Pairing) -> tuple[Roles, tuple[ColumnChange, ...]]:
    """Leave out the columns that have drifted, and list how the target's columns changed.

    Key columns are always kept. If every column has drifted, none is left out.
    """
    drifted = {m for m in roles.compared if any(p.code in _DRIFT for p in pairing.problems(m))}
    dropped = drifted.difference(roles.key) if len(drifted) < len(roles.compared) else set()
    changes = tuple(c for match in roles.compared for c in _change(match, match not in drifted))
    names = [match.name for match in roles.compared if match in dropped]
    return replace(
        roles,
        compared=[match for match in roles.compared if match not in dropped],
        version=None if roles.version in dropped else roles.version,
        left_out=(*roles.left_out, *names),
        excluded=(*roles.excluded, *names),
    ), changes


def _change(match: ColumnMatch, compared: bool) -> Iterator[ColumnChange]:
    source, target = match.source, match.target
    natives = source.native if source else None, target.native if target else None
    if not (source and target):
        yield ColumnChange(match.name, "removed" if source else "added", *natives, compared)
    elif not compared or (
        source.native != target.native
        and not (source.type.readable_as or target.type.readable_as)  # so both declare a type
        and (source.type, source.capacity) != (target.type, target.capacity)
    ):
        yield ColumnChange(match.name, "retyped", *natives, compared)


@dataclass(frozen=True)
class Precheck:
    """The result of the pre-check: a plan, or the problems that prevent one."""

    plan: Plan | None
    problems: tuple[Diagnostic, ...] = ()
    notes: tuple[Diagnostic, ...] = ()
    accounts: Accounts = field(default_factory=dict)
    names_withheld: frozenset[SideName] = frozenset()  # sides whose header may be sensitive data
    unmatched: frozenset[str] = frozenset()  # names in the rules that match no column
    unpaired: tuple[str, ...] = ()  # the columns that only one side has
    stored: tuple[Pair, ...] = ()  # the compared columns, before a mode adds or sums any
    changes: tuple[ColumnChange, ...] = ()  # listed only if the rules say `shared_only`

    @property
    def has_secrets(self) -> bool:
        """True if a column is sensitive, whether it is compared or not."""
        return bool(self.plan and set(self.plan.rules.sensitive) - self.unmatched)


def precheck(source: Table, target: Table, rules: Rules, mapping: Mapping[str, str]) -> Precheck:
    """Match the columns of the two tables, and return the plan or the problems.

    A name that neither side has is a wrong call, and raises `InputError`. A column that only one
    side has is schema drift, and is returned as a problem.
    """
    _check_mode(rules)
    tables: TablesBySide = {"source": source, "target": target}
    accounts: Accounts = {side: table.account() for side, table in tables.items()}
    if lost := lost_headers(tables, accounts, rules, mapping):
        return Precheck(None, tuple(lost.values()), names_withheld=frozenset(lost))
    mapping = _for_its_columns(mapping, source, rules)
    by_position = paired_by_position(tables, accounts, mapping)
    matches = ColumnMatches(source, target, {**mapping, **by_position}, rules.key)
    has_documents = bool(source.as_documents() or target.as_documents())
    unmatched = _unmatched(matches, rules, has_documents)
    rules = _for_this_table(rules, matches)
    key = matches.find(rules.key, "key column") or (
        matches.primary_key() if rules.mode.keyed else []
    )
    if rules.mode.keyed and not key:
        rules = _without_a_key(rules)
    sensitive = (name for name in rules.sensitive if matches.has(name) or not rules.may_lack(name))
    pairing = Pairing(matches, rules.profile, matches.find(sensitive, "sensitive column"))
    roles = _roles(matches, pairing, key, rules, has_documents)
    matches.find((name for name in rules.must_exist if not rules.may_lack(name)), "column")

    roles, changes = only_shared(roles, pairing) if rules.shared_only else (roles, ())
    needed = dict.fromkeys([*roles.compared, *roles.order, *filter(None, [roles.window])])
    unpaired = tuple(match.name for match in needed if not (match.source and match.target))
    if problems := tuple(problem for match in needed for problem in pairing.problems(match)):
        return Precheck(
            None, problems, tuple(loader_note(unpaired)), unmatched=unmatched, unpaired=unpaired
        )
    plan = make_plan(rules, roles, pairing)
    money_columns(plan)  # refuses columns that cannot value a row
    accounts = {side: table.account(getattr(plan, side).stored) for side, table in tables.items()}
    doubts, assumed = check_first_rows(tables, accounts, plan, mapping)
    if problems := (*obstacles(accounts), *doubts):
        return Precheck(None, problems, accounts=accounts, unmatched=unmatched)
    stored = tuple(map(pairing.pair, roles.compared))
    notes = (*_notes(plan, stored, pairing.unused, by_position), *assumed)
    if changes:
        notes += (Diagnostic("column_changes", f"{names.listed(list(map(str, changes)))}."),)
    if not rules.many_tables and (idle := sorted(unmatched.intersection(rules.exclude))):
        notes += (Diagnostic("unused_option", f"No column matches {names.listed(idle)}."),)
    return Precheck(
        plan, notes=notes, accounts=accounts, unmatched=unmatched, stored=stored, changes=changes
    )


def _for_its_columns(mapping: Mapping[str, str], source: Table, rules: Rules) -> Mapping[str, str]:
    """Drop what a mapping for many tables says of columns that this source lacks."""
    if not mapping or source.as_documents():
        return mapping
    columns = [column.name for column in source.columns]
    return {a: b for a, b in mapping.items() if names.matches(a, columns) or not rules.may_lack(a)}


def _for_this_table(rules: Rules, matches: ColumnMatches) -> Rules:
    """Drop the window and the money of rules for many tables, if a side lacks their columns."""

    def lacks(name: str | None) -> bool:
        if not (name and rules.many_tables):
            return False
        if any(not (one.source and one.target) for one in matches.present([name])):
            return rules.may_lack(name) or name in rules.exclude
        return rules.may_lack(name) and not matches.has(name)

    if lacks(rules.time_column):
        rules = replace(rules, window=None, time_column=None)
    if any(map(lacks, rules.money or ())):
        rules = replace(rules, money=None)
    return rules


def _unmatched(matches: ColumnMatches, rules: Rules, has_documents: bool) -> frozenset[str]:
    """Return the names in the rules that match no column.

    Excluded fields of documents are not checked, as only a full read shows that one is absent.
    """
    return frozenset(
        name
        for name in rules.optional_columns
        if not (has_documents or matches.like(name) if name in rules.exclude else matches.has(name))
    )


def _check_mode(rules: Rules) -> None:
    mode, profile = rules.mode, rules.profile
    if not mode.keyed and (rules.key or rules.version_column):
        instead = {Mode.ORDERED: Options.order_by, Mode.AGGREGATE: Options.group_by}.get(mode)
        advice = f" Use {instead}." if instead else ""
        raise InputError(f"Mode {mode} has no key and no version column.{advice}")
    if mode == Mode.KEYED_LATEST and not rules.version_column:
        raise InputError(
            f"Mode keyed_latest picks rows by a version. Name it with {Options.version_column}."
        )
    owners = {"order_by": Mode.ORDERED, "group_by": Mode.AGGREGATE, "measures": Mode.AGGREGATE}
    for setting, owner in owners.items():
        if getattr(profile, setting) and mode != owner:
            raise InputError(
                f"{setting} is only for mode {owner}. Drop it, or use {Options.mode(owner)}."
            )
    orders = [Order.parse(term) for term in profile.order_by or ()]
    if mode == Mode.ORDERED and (not orders or any(o.nulls_first is None for o in orders)):
        raise InputError(
            "Mode ordered needs ordering columns, each with its place for NULL, since tables have "
            "no order and engines disagree on NULL. For example: "
            f"{Options.order_by('booked_at nulls last')}."
        )


def _without_a_key(rules: Rules) -> Rules:
    if not rules.many_tables:
        raise InputError(
            "Neither side has a primary key. Name the columns that identify a row with "
            f"{Options.key}, or compare whole rows with {Options.mode('bag')}."
        )
    return replace(rules, profile=rules.profile.amended(mode=Mode.BAG), version_column=None)


def _roles(
    matches: ColumnMatches,
    pairing: Pairing,
    key: list[ColumnMatch],
    rules: Rules,
    has_documents: bool,
) -> Roles:
    profile, latest = rules.profile, rules.mode == Mode.KEYED_LATEST

    def one(name: str | None, role: str, *, either_side: bool = False) -> ColumnMatch | None:
        if not name or (rules.may_lack(name) and not matches.present([name])):
            return None
        return matches.find_or_assume(name, role) if either_side else matches.find([name], role)[0]

    key = key or matches.find(profile.group_by or (), "grouping column")
    version = one(rules.version_column, "version column", either_side=latest)
    marker = one(
        profile.deleted.column if profile.deleted else None, "delete marker", either_side=True
    )
    plain = [
        name for name in rules.exclude if not names.is_pattern(name) or matches.present([name])
    ]
    # The fields of documents are not all known yet, so an unknown name may be one of them.
    if not has_documents:
        matches.find((name for name in plain if not rules.may_lack(name)), "excluded column")
    excluded = matches.present(plain)
    if needed := [s.name for s in (*key, None if latest else version) if s and s in excluded]:
        raise InputError(
            f"{needed[0]!r} is the key or the version column, so it cannot be excluded."
        )
    patterns = (name for name in rules.exclude if name not in plain)
    excluded += (match for name in patterns for match in matches.like(name) if match != version)

    if rules.columns and not any(rules.columns):  # otherwise only the keys would be compared
        raise InputError(f"{Options.columns} is empty. Give it names, or leave it out.")
    named = filter(None, (*matches.find(rules.columns, "column"), version))
    chosen = set(named if rules.columns else matches.all)
    one_sided = version if latest and version and not (version.source and version.target) else None
    signs = _sign_columns(matches, rules)
    only_signs = {match for match in signs.values() if not (match.source and match.target)}
    labels = {
        name: match
        for row in (*(profile.source_skip_rows or ()), *(profile.target_skip_rows or ()))
        for name in row
        if (match := one(name, "column of a row to skip", either_side=True))
    }
    chosen -= {*key, *excluded, marker, one_sided, *only_signs}
    if measures := Measures.named(matches, rules):
        chosen = _measured(measures, chosen)
    compared = [*key, *(match for match in matches.all if match in chosen)]
    if measures and not compared:  # rows are counted by reading some column
        compared = sorted(matches.all, key=lambda match: any(pairing.problems(match)))[:1]
    if not compared:
        raise InputError("Every column is excluded, so there is nothing to compare.")
    read = {*chosen, *key, *only_signs}
    left_out = [match for match in matches.all if match not in read]
    unread = (c.name for match in left_out for c in (match.source, match.target) if c)
    return Roles(
        compared,
        key,
        version,
        marker,
        window=one(rules.window.column if rules.window else rules.time_column, "window column"),
        order=[
            matches.find([Order.parse(t).column], "ordering column")[0]
            for t in profile.order_by or ()
        ],
        left_out=tuple(
            dict.fromkeys(
                [*(s.name for s in left_out), *_left_out_fields(matches, rules, has_documents)]
            )
        ),
        excluded=rules.exclude if rules.columns else (*rules.exclude, *unread),
        consulted=signs | labels,
        measures=measures,
    )


def _measured(measures: Measures, available: set[ColumnMatch]) -> set[ColumnMatch]:
    if taken := [match.name for match in measures.totals if match not in available]:
        raise InputError(
            f"A measure names {taken[0]!r}, which is left out, is grouped by, or marks rows."
        )
    return set(measures.totals)


def _sign_columns(matches: ColumnMatches, rules: Rules) -> dict[str, ColumnMatch]:
    """Look up the columns that hold the signs of this table's amounts."""
    found = (rule for name, rule in rules.profile.columns.items() if matches.present([name]))
    signs = (sign for rule in found for sign in (rule.source_sign, rule.target_sign) if sign)
    return {sign.column: matches.find_or_assume(sign.column, "sign column") for sign in signs}


def _left_out_fields(matches: ColumnMatches, rules: Rules, has_documents: bool) -> list[str]:
    """Return the excluded fields of documents that match no column of the other side."""
    if not has_documents:
        return []
    fields = [name for name in rules.exclude if not matches.like(name)]
    return ["any other field"] if rules.columns or rules.profile.measures else fields


def _notes(
    plan: Plan, pairs: Sequence[Pair], unused: Sequence[str], by_position: Mapping[str, str]
) -> Iterator[Diagnostic]:
    if by_position:
        paired = [a if a == b else f"{a} with {b}" for a, b in by_position.items()]
        yield Diagnostic(
            "paired_by_position",
            f"With no header, columns were paired by position: {names.listed(paired)}.",
        )
    if assumed := [pair.name for pair in pairs if _assumes_utc(pair)]:
        yield Diagnostic(
            "assumed_utc",
            f"Only one side declares a time zone for {names.listed(assumed)}. A value with no "
            "zone is taken as UTC.",
        )
    lost: dict[str, list[str]] = {}
    for pair in pairs:
        if loss := pair.loss:
            source, target = pair.natives
            types = f"{source} to {target}" if source != target else f"each engine's own {source}"
            lost.setdefault(loss, []).append(f"{pair.name} ({types})")
    for loss, columns in lost.items():
        yield Diagnostic(
            "lossy_type",
            f"The target's type has less {loss} for {names.listed(columns)}. A value that lost "
            "anything is a break.",
        )
    if unused and not plan.rules.many_tables:
        yield Diagnostic(
            "unused_rule", f"These names in the profile match no column: {names.listed(unused)}."
        )
    if excused := [pair.name for pair in plan.compared if pair.rule.unavailable_values]:
        yield Diagnostic(
            "unavailable_values",
            f"Where the target holds a placeholder in {names.listed(excused)}, that value is not "
            "checked.",
        )
    if plan.left_out:
        yield Diagnostic("columns_left_out", f"Not compared: {names.listed(plan.left_out)}.")


def _assumes_utc(pair: Pair) -> bool:
    source, target, common = (
        t.element or t for t in (pair.source.type, pair.target.type, pair.common)
    )
    naive = pair.field("target" if source.zoned else "source").rule
    return (
        common.kind in INSTANTS
        and source.zoned != target.zoned
        and not (naive.timezone or naive.epoch)
    )
