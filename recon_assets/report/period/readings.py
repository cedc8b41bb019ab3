"""Decides whether a rerun read one table so that it would have found an earlier fault again."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from recon_assets.ledger.runs import RunRow, count_lost
from recon_assets.spec.history import SpecVersion
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.tables import merged

# An entry's keys that hide no break, or that `Reading.repeats` judges one by one. A change of any
# other key counts as a loosening.
_FREE_TO_CHANGE = {
    *("key", "sensitive", "money", "rollup"),
    *("columns", "exclude", "structure", "equality"),
}
_AMENDING = "mode", "order_by", "group_by", "measures", "deleted", "casts", "digest"
_UNSET = object()


@dataclass(frozen=True)
class Reading:
    """What one run set out to compare in one table of one target."""

    row: RunRow
    version: SpecVersion
    target: str
    table: str
    is_windowed: bool

    def repeats(self, old: "Reading") -> bool:
        """Return True if this has every row and column of the old reading, and no new rule."""
        return self._has_the_rows_of(old) and (
            self.version is old.version
            or (self._has_the_columns_of(old) and self._is_as_strict_as(old))
        )

    @cached_property
    def _spec(self) -> Spec:
        spec = self.version.spec
        return spec.for_table(self.table) if spec.is_database else spec

    def _has_the_rows_of(self, old: "Reading") -> bool:
        new_spec, old_spec = self._spec, old._spec
        if not (
            _holds(new_spec.source, old_spec.source)
            and _holds(new_spec.targets[self.target], old_spec.targets[self.target])
        ):
            return False
        return not self.is_windowed or bool(
            old.is_windowed
            and new_spec.window
            and old_spec.window
            and new_spec.window.column == old_spec.window.column
            and self.row.window_start <= old.row.window_start
            and self.row.window_end >= old.row.window_end
        )

    def _has_the_columns_of(self, old: "Reading") -> bool:
        new, earlier = self._spec.options, old._spec.options
        has_columns = not new.columns or set(new.columns) >= set(earlier.columns or [None])
        return has_columns and set(new.exclude) <= set(earlier.exclude)

    def _is_as_strict_as(self, old: "Reading") -> bool:
        """Return True if this added no rule, and compared structure if any was lost."""
        return (
            all(old._rules.get(name) == rule for name, rule in self._rules.items() if rule)
            and all(old._overrides.get(key, _UNSET) == one for key, one in self._overrides.items())
            and not any(map(self._inherits, old._overrides.keys() - self._overrides.keys()))
            and (self._has_structure or not count_lost(old._summary))
        )

    @cached_property
    def _of_entries(self) -> dict[str, Any]:
        entries = self.version.spec.entries_for(self.table).values()
        return reduce(merged, (entry.of_rows for entry in entries), dict[str, Any]())

    @property
    def _overrides(self) -> dict[str, Any]:
        return {key: one for key, one in self._of_entries.items() if key not in _FREE_TO_CHANGE}

    def _inherits(self, key: str) -> bool:
        """Return True if the top level or the profile sets a key that an entry can override."""
        in_profile = "columns" if key == "casts" else key
        return bool(self.version.logged["content"].get(key) or self._rules.get(in_profile))

    @cached_property
    def _rules(self) -> dict[str, Any]:
        """The settings that decide which values are paired, and which count as equal."""
        if not (logged := self.version.logged):
            return {}
        mapping = logged["content"]["targets"][self.target]["mapping"]
        rules = {"mapping": mapping | self._spec.targets[self.target].mapping}
        waivers = *logged["content"].get("waive", ()), *logged.get("profile_waivers", ())
        rules |= {f"waiver {sorted(one.items())}": True for one in waivers}
        if "equality" not in self._of_entries:
            return {**logged["profile"]["rules"], **rules}
        chosen = logged.get("table_profiles", {}).get(self._of_entries["equality"], {})
        # The top level's own mode, casts and the like still amend the profile of an entry.
        amending = (key for key in _AMENDING if logged["content"].get(key))
        return {
            **chosen.get("rules", {}),
            **{f"amended {key}": logged["content"][key] for key in amending},
            **rules,
        }

    @property
    def _has_structure(self) -> bool:
        return bool(
            self._of_entries.get("structure", self.version.logged["content"].get("structure"))
        )

    @property
    def _summary(self) -> Mapping[str, Any]:
        """The ledger's summary of the table's result. A lost result has none."""
        result: Mapping[str, Any] = (self.row.targets or {}).get(self.target, {})
        return result.get("tables", {}).get(self.table, {}) if self._spec.table_name else result


def _holds(new: Side, old: Side) -> bool:
    same = all(vars(new)[n] == vars(old)[n] for n in ("resource", "schema_name", "table", "query"))
    return same and new.where in (None, old.where)
