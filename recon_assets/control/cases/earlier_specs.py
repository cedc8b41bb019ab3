"""Tell a case that has converged from one that is equal only because the spec has changed.

A case closes as converged only if its key is also equal under each version that has been in force
since the case was found. The audit log keeps every version of a spec. For a database spec, the
ledger also keeps the settings of each table under each version that read the table's cases.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from recon_assets.compare.plan.model import SIDES
from recon_assets.control.cases.classification import RecheckOutcome, RecheckResult
from recon_assets.control.cases.identity import Casebook, key_names, key_of
from recon_assets.control.cases.recheck import Rechecker, Recheckers
from recon_assets.control.state import State
from recon_assets.ledger import audit, schema
from recon_assets.ledger.cases import UNRESOLVED, Case
from recon_assets.spec.control import WindowSettings
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.profile import Profile
from recon_assets.support import clock
from recon_assets.support.errors import (
    ConnectError,
    InconclusiveError,
    InputError,
    LedgerError,
    ReadError,
)

# The settings that decide whether a key is equal, by their path in the spec.
EqualitySettings = dict[str, Any]

_COLUMNS = "key", "columns", "exclude", "version_column"
_RELATION = "resource", "schema", "table", "query", "where"
_WINDOW = "column", "timezone"
_PLACES = [f"{side}.{name}" for side in SIDES for name in ("resource", "schema", "table")]
_LONGEST_SETTING = 120


@dataclass(frozen=True)
class EarlierSettings:
    """The settings of an earlier version of a spec, and when it was replaced."""

    settings: EqualitySettings
    replaced_at: datetime


class EarlierSpecs:
    """The versions of a spec whose settings for one table and target differ from today's."""

    def __init__(self, state: State, spec: Spec, target: str, current: Recheckers) -> None:
        self._state, self._spec, self._target, self._current = state, spec, target, current

    def changed_since(self, case: Case) -> bool:
        """Return True if any earlier version has been in force since the case was found."""
        return any(self._was_in_force(version, case) for version in self._versions)

    def has_its_filters(self, case: Case, current: Casebook) -> bool:
        """Return True if an earlier version's tables and filters explain the case's `basis`.

        The key rules are then unchanged, so the key can be looked up under that version.
        """
        return any(
            case.basis == current.basis_with(*self._sides(version.settings))
            for version in self._versions
            if self._was_in_force(version, case)
        )

    def recheck_under_earlier(self, cases: Sequence[Case]) -> dict[int, RecheckResult]:
        """Recheck the cases under each earlier version. Return the worst result by case number.

        A key that differs under any version is `RULED_OUT`. Otherwise, a key that any version finds
        on both sides is `EQUAL`, and not `GONE`.
        """
        results: dict[int, RecheckResult] = {}
        agreed: dict[int, RecheckResult] = {}
        for version in reversed(self._versions):
            waiting = [
                c for c in cases if c.break_id not in results and self._was_in_force(version, c)
            ]
            broken, how = [], "still differs"
            try:
                for case, result in self._results_under(version, waiting):
                    if result.outcome not in (RecheckOutcome.EQUAL, RecheckOutcome.GONE):
                        broken.append(case)
                    elif result.outcome == RecheckOutcome.EQUAL or case.break_id not in agreed:
                        agreed[case.break_id] = result
            except LedgerError:
                raise
            except (ReadError, ConnectError) as error:
                message = error.message(redact=bool(self._spec.sensitive))
                results |= {
                    case.break_id: RecheckResult(RecheckOutcome.UNREAD, None, message)
                    for case in waiting
                }
                continue
            except (InconclusiveError, InputError):
                broken, how = waiting, "can no longer be compared"
            reason = (
                f"Closed by a change of the spec on {clock.stamp(version.replaced_at)}: "
                f"{self._changes(version)}. Under the spec before it, the row {how}."
            )
            results |= {
                case.break_id: RecheckResult(RecheckOutcome.RULED_OUT, None, reason)
                for case in broken
            }
        return agreed | results

    def _results_under(
        self, version: EarlierSettings, cases: Sequence[Case]
    ) -> Iterator[tuple[Case, RecheckResult]]:
        if not cases:
            return
        by_window = defaultdict(list)
        for case in cases:
            by_window[case.window_start, case.window_end].append(case)
        spec, profile = self._restored(version.settings)
        if any(start for start, _ in by_window):  # with no key, a case is about one window's rows
            window_then = WindowSettings(**_under("window", version.settings))
            spec = spec.model_copy(update={"window": window_then})
        is_moved = any(version.settings[n] != self._current_settings[n] for n in _PLACES)
        # Close what is open, or a resource with one connection would deadlock.
        (self._current.close if is_moved else self._current.close_table)()
        within = None if is_moved else self._current.databases
        with closing(Rechecker(self._state, spec, self._target, profile, within)) as rechecker:
            for window, some in by_window.items():
                names = rechecker.planned(window)[1].key_names
                if keys := {key_of(self._state, c): c for c in some if key_names(c) == names}:
                    yield from rechecker.results(keys, window)

    def _sides(self, settings: EqualitySettings) -> tuple[Side, Side]:
        """Return the source and the target, with the tables and filters of earlier settings."""
        earlier, target = _under("target", settings), self._spec.targets[self._target]
        update = {"schema_name": earlier.pop("schema"), **earlier}
        return Side(**_under("source", settings)), target.model_copy(update=update)

    def _restored(self, settings: EqualitySettings) -> tuple[Spec, Profile]:
        """Return the current spec with the earlier settings. Sensitive columns stay sensitive."""
        source, target = self._sides(settings)
        if not {source.resource, target.resource} <= self._state.project.resources.keys():
            raise InputError("A resource of the earlier spec is gone.")
        columns = {n: tuple(v) if isinstance(v := settings[n], list) else v for n in _COLUMNS}
        sides = {"source": source, "targets": {self._target: target}, "casts": {}, "money": None}
        profile = {"name": "earlier", "version": 1, **_under("equality", settings)}
        return (
            self._spec.model_copy(update=columns | sides),
            TypeAdapter(Profile).validate_python(profile),
        )

    def _changes(self, version: EarlierSettings) -> str:
        def shown(value: Any) -> str:
            text = json.dumps(value, ensure_ascii=False) if value else "nothing"
            return text if len(text) <= _LONGEST_SETTING else f"{text[:_LONGEST_SETTING]}…"

        before, now = version.settings, self._current_settings
        changed = (name for name in {**before, **now} if before.get(name) != now.get(name))
        return "; ".join(f"{n} from {shown(before.get(n))} to {shown(now.get(n))}" for n in changed)

    def _was_in_force(self, version: EarlierSettings, case: Case) -> bool:
        """Return True if the version was replaced after the case's run started.

        A run keeps the spec that it started with, however late it stores its cases.
        """
        return bool(version.replaced_at >= self._run_starts.get(case.run_id, case.detected_at))

    @cached_property
    def _current_settings(self) -> EqualitySettings:
        return _settings_now(self._state, self._spec, self._target)

    @cached_property
    def _versions(self) -> list[EarlierSettings]:
        """The earlier versions, oldest first. Of those with equal settings, the last is kept."""
        distinct = dict[str, EarlierSettings]()
        noted = audit.spec_versions(self._state.ledger, self._spec.name)
        by_hash = self._settings_by_hash() if len(noted) > 1 else {}
        for one, successor in pairwise(noted):
            if settings := by_hash.get(one.hash):
                distinct[json.dumps(settings, sort_keys=True)] = EarlierSettings(
                    settings, successor.seen_at
                )
        others = (
            version for version in distinct.values() if version.settings != self._current_settings
        )
        return sorted(others, key=lambda version: version.replaced_at)

    def _settings_by_hash(self) -> dict[str, EqualitySettings]:
        """Return the settings of each version of the spec that had this table and target."""
        ledger, spec, target = self._state.ledger, self._spec, self._target
        if spec.table_name is not None:
            own = {"pipeline_name": spec.name, "target": target, "table_name": spec.table_name}
            noted = ledger.rows(schema.table_settings.select().filter_by(**own))
            return {row.spec_hash: row.settings for row in noted}
        return {
            hash_: _settings(one["content"], one["profile"], target)
            for hash_, one in audit.spec_contents(ledger, spec.name).items()
            if target in one["content"]["targets"] and one["content"].get("tables") is None
        }

    @cached_property
    def _run_starts(self) -> dict[str, datetime]:
        """When each run started that found an unresolved case of this table."""
        runs, spec = schema.runs.c, self._spec
        finders = sa.select(schema.cases.c.run_id).where(UNRESOLVED)
        finders = finders.filter_by(pipeline_name=spec.name, table_name=spec.table_name)
        own = sa.select(runs.run_id, runs.started_at).where(runs.run_id.in_(finders))
        return {run.run_id: run.started_at for run in self._state.ledger.rows(own)}


def _under(part: str, settings: EqualitySettings) -> EqualitySettings:
    own = (name for name in settings if name.startswith(f"{part}."))
    return {name.partition(".")[2]: settings[name] for name in own}


def note_settings(state: State, spec: Spec, target: str, tables: Iterable[str | None]) -> None:
    """Store what this version of a database spec says of tables, before it judges their cases."""
    named = [table for table in tables if table is not None and not spec.skip_reason(table)]
    if not (spec.is_database and named):
        return
    own = {"pipeline_name": spec.name, "target": target, "spec_hash": state.described(spec)["hash"]}
    noted = sa.select(schema.table_settings.c.table_name).filter_by(**own)
    if not (new := set(named) - {table for (table,) in state.ledger.rows(noted)}):
        return
    settings = {table: _settings_now(state, spec.for_table(table), target) for table in new}
    with state.ledger.writing() as db:
        for table in new - set(db.scalars(noted)):
            row = own | {"table_name": table, "settings": settings[table]}
            db.execute(schema.table_settings.insert(), row)


def _settings_now(state: State, spec: Spec, target: str) -> EqualitySettings:
    profile = spec.profile(state.project.folder).summary
    return _settings(spec.model_dump(mode="json"), profile, target)


def _settings(
    content: Mapping[str, Any], profile: Mapping[str, Any], target: str
) -> EqualitySettings:
    window = content.get("window")
    return {
        **{name: content[name] for name in _COLUMNS},
        **{f"source.{name}": content["source"].get(name) for name in _RELATION},
        **{
            f"target.{name}": content["targets"][target].get(name)
            for name in (*_RELATION, "mapping")
        },
        **{f"window.{name}": window[name] for name in _WINDOW if window},
        **{f"equality.{name}": rules for name, rules in profile["rules"].items()},
    }
