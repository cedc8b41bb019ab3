"""Propose the settings of a spec for two tables, from their column names and types.

A wrong guess must cause only false breaks, never a false pass. So casts, which can merge values,
and exclusions of users' data are only suggested in comments.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from recon_assets.canonical.types import ARITHMETIC, INSTANTS, Kind, common_type
from recon_assets.compare.plan.column_names import ColumnMatch, ColumnMatches
from recon_assets.compare.plan.column_types import working_cast
from recon_assets.engines.protocol import Column, Table
from recon_assets.pipeline.explain import pairing_reads_rows, precheck_without_rows
from recon_assets.spec import names
from recon_assets.spec.profile import EXACT, Mode
from recon_assets.spec.request import Rules
from recon_assets.support.diagnostics import Diagnostic

_CHANGED = re.compile(r"(last|date)?(updat|modif|chang)(e|ed|ied)(at|on|date|time|timestamp|ts)?")
_VERSION = re.compile(r"(row|record|lock)?version|revision")
_PERSONAL = re.compile(r"iban|ssn|email|phone|passport|birth|password|(card|account)(no|number)")
_AMOUNT = re.compile(r".*(amount|amt)|balance|total|price")
_CURRENCY = re.compile(r"(currency|ccy)(code)?")
_LOADER = re.compile(
    r"_(_|dlt_|fivetran_|airbyte_|sdc_|sling_|peerdb_|(loaded|synced|ingested)_at)"
)
_MIN_LIKENESS = 0.7


class Setting(NamedTuple):
    """One key of a spec with its comment. One that is not in force is written as a comment too."""

    key: str
    value: Any
    comment: str = ""
    is_in_force: bool = True

    @property
    def columns(self) -> Sequence[str]:
        """The columns that a setting such as `exclude`, `money` or `window` names."""
        if isinstance(self.value, dict):
            return [name for key, name in self.value.items() if key != "timezone"]
        return [self.value] if isinstance(self.value, str) else self.value


@dataclass(frozen=True)
class Proposal:
    """The proposed settings of one spec, and the problems that a run with them would have."""

    key: tuple[str, ...] = ()
    key_is_a_guess: bool = False
    key_is_declared: bool = False  # as a primary key, which a run finds by itself
    version_column: str | None = None
    time_column: str | None = None
    mapping: dict[str, str] = field(default_factory=dict)
    loader_columns: tuple[str, ...] = ()
    unpaired: tuple[str, ...] = ()
    casts: dict[str, str] = field(default_factory=dict)
    personal: tuple[str, ...] = ()
    money: tuple[str, str] | None = None  # the amount and the currency
    problems: tuple[Diagnostic, ...] = ()
    source_columns: tuple[str, ...] = ()
    target_columns: tuple[str, ...] = ()

    def has(self, column: str) -> bool:
        return bool(names.matches(column, self.source_columns + self.target_columns))

    @property
    def settings(self) -> list[Setting]:
        """The settings to write. The first one says what identifies a row."""
        return [one for one in (*self._in_force(), *self._suggested()) if one.value]

    def _in_force(self) -> Iterator[Setting]:
        guess = " A guess: neither side has a primary key." if self.key_is_a_guess else ""
        yield Setting("key", self.key, f"What identifies a row.{guess}")
        yield Setting(
            "mode",
            None if self.key else Mode.BAG.value,
            "No key was found, so whole rows are counted. Replace this by a `key` if you can.",
        )
        yield Setting("version_column", self.version_column, "Tells a stale copy from a wrong one.")
        yield Setting(
            "mapping",
            self.mapping,
            "A guess, from names and types: the target's name for each of these columns.",
        )
        yield Setting(
            "exclude",
            self.loader_columns,
            "Only the target has these, and a loader seems to have added them.",
        )

    def _suggested(self) -> Iterator[Setting]:
        suggestions = (
            (
                "exclude",
                self.unpaired and self.loader_columns + self.unpaired,
                "TO DECIDE: only one side has these columns. Map each, or leave it unchecked:",
            ),
            (
                "casts",
                self.casts,
                "TO DECIDE: no rule compares the types of these columns. Exclude each, or cast it:",
            ),
            ("sensitive", self.personal, "To compare these and never show or store them:"),
            (
                "money",
                self.money and dict(zip(("amount", "currency"), self.money, strict=True)),
                "To add up the money that breaks put at stake:",
            ),
            (
                "window",
                self.time_column and {"column": self.time_column, "timezone": "UTC"},
                "Each run reads every row. To read only a day's changes, and every row weekly:",
            ),
        )
        return (Setting(key, value, why, is_in_force=False) for key, value, why in suggestions)

    @property
    def rules(self) -> Rules:
        profile = EXACT if self.key else EXACT.amended(mode=Mode.BAG)
        return Rules(
            key=self.key,
            exclude=self.loader_columns,
            version_column=self.version_column,
            profile=profile,
        )


def propose(source: Table, target: Table, table: str, key: tuple[str, ...]) -> Proposal:
    """Guess the key, version column, mapping and exclusions. A `key` that is given is kept."""
    known = Proposal(
        source_columns=tuple(column.name for column in source.columns),
        target_columns=tuple(column.name for column in target.columns),
    )
    if pairing_reads_rows(source, target):
        declared = [ColumnMatch(c.name, c, c) for side in (source, target) for c in side.columns]
        own = (side.primary_key for side in sorted((source, target), key=lambda t: not t.columns))
        key = key or tuple(next(filter(None, own), ()))
        is_declared = key == tuple(source.primary_key) == tuple(target.primary_key)
        return replace(
            known,
            key=key or _likely_key(declared, table),
            key_is_a_guess=not key,
            key_is_declared=bool(key) and is_declared,
        )
    lone = ColumnMatches(source, target, {}, ()).all
    loader_columns = tuple(s.name for s in lone if not s.source and _LOADER.match(s.name.lower()))
    mapping = _likely_mapping(
        [s.source for s in lone if s.source and not s.target],
        [s.target for s in lone if s.target and not s.source and s.name not in loader_columns],
    )
    matches = ColumnMatches(source, target, mapping, ())
    paired = [match for match in matches.all if match.source and match.target]
    primary_key = tuple(match.name for match in matches.primary_key())
    key = key or primary_key
    guess = () if key else _likely_key(paired, table)
    changed = _first(paired, _CHANGED, INSTANTS)
    version = (changed or _first(paired, _VERSION, {Kind.INTEGER})) if key or guess else None
    amount, currency = _first(paired, _AMOUNT, ARITHMETIC), _first(paired, _CURRENCY, {Kind.TEXT})
    proposal = replace(
        known,
        key=key or guess,
        key_is_a_guess=bool(guess),
        key_is_declared=bool(key) and key == primary_key,
        version_column=version,
        time_column=changed,
        mapping=mapping,
        loader_columns=loader_columns,
        unpaired=tuple(
            s.name for s in matches.all if s not in paired and s.name not in loader_columns
        ),
        casts={match.name: kind for match in paired if (kind := _cast_needed(match))},
        personal=tuple(s.name for s in paired if _PERSONAL.search(names.loose(s.name))),
        money=(amount, currency) if amount and currency else None,
    )
    return replace(
        proposal, problems=precheck_without_rows(source, target, proposal.rules, mapping).problems
    )


def _likely_key(matches: Sequence[ColumnMatch], table: str) -> tuple[str, ...]:
    """Guess a key by its name. It need not be unique: rows that repeat a key are all compared."""
    noun = table.rpartition(".")[2].lower()
    likely = "id", f"{noun.removesuffix('s')}_id", f"{noun}_id", "uuid"
    found = (names.matches(name, dict.fromkeys(match.name for match in matches)) for name in likely)
    return tuple(next((one for one in found if len(one) == 1), ()))


def _first(
    matches: Iterable[ColumnMatch], pattern: re.Pattern[str], kinds: Iterable[Kind]
) -> str | None:
    for match in matches:
        common = match.source and match.target and common_type(match.source.type, match.target.type)
        if common and common.kind in kinds and pattern.fullmatch(names.loose(match.name)):
            return match.name
    return None


def _likely_mapping(source_only: Sequence[Column], target_only: Sequence[Column]) -> dict[str, str]:
    scored = [(_likeness(a, b), a.name, b.name) for a in source_only for b in target_only]
    mapping: dict[str, str] = {}
    for likeness, source, target in sorted(scored, reverse=True):
        if likeness >= _MIN_LIKENESS and source not in mapping and target not in mapping.values():
            mapping[source] = target
    return mapping


def _likeness(source: Column, target: Column) -> float:
    """Score how alike two columns' names are, from 0 to 1. Incompatible types score 0.

    A name that abbreviates or extends the other, such as `amt` and `amount`, scores high enough to
    be mapped.
    """
    if common_type(source.type, target.type) is None:
        return 0
    short, long = sorted((names.loose(source.name), names.loose(target.name)), key=len)
    abbreviates = len(short) > 2 and re.match(".*".join(map(re.escape, short[:12])), long[:40])
    extends = len(short) > 1 and long.endswith(short)
    return max(
        SequenceMatcher(None, short, long).ratio(), _MIN_LIKENESS if abbreviates or extends else 0
    )


def _cast_needed(match: ColumnMatch) -> str | None:
    assert match.source and match.target, "the column is paired"  # noqa: PT018
    types = match.source.type, match.target.type
    cast = None if common_type(*types) else working_cast(*types)
    return cast and cast.value
