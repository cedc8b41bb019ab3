"""The plan that the pre-check freezes: the pairs of columns, and the type each is compared as."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from recon_assets.canonical import capacity
from recon_assets.canonical.rules.units import UNIT_SETTINGS
from recon_assets.canonical.types import Kind, Type
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.engines.protocol import Column, Field
from recon_assets.spec.profile import Mode
from recon_assets.spec.request import Rules
from recon_assets.spec.value_rule import (
    NO_RULE,
    NORMALISING,
    READING,
    TOLERATING,
    TRANSFORMING,
    ValueRule,
)

SideName = Literal["source", "target"]
SIDES: tuple[SideName, ...] = ("source", "target")
_COMPUTED = "computed"


@dataclass(frozen=True)
class Pair:
    """A source column and a target column, with their common type and their rule."""

    source: Column
    target: Column
    common: Type
    sensitive: bool = False
    rule: ValueRule = NO_RULE
    normalised_early: bool = False  # normalised before it is hashed, as a key has to be
    # A shadow holds the raw values of a column that is normalised early, and this is the index of
    # that column. A difference in a shadow is never a break: it shows that the rows matched only
    # once normalised.
    shadow_of: int | None = None

    @classmethod
    def made(cls, name: str, common: Type, *, sensitive: bool = False) -> "Pair":
        """Make the pair for a column that a mode computes, such as a total."""
        column = Column(name, common, _COMPUTED)
        return cls(column, column, common, sensitive)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def natives(self) -> tuple[str, str]:
        """Each side's name for the type, as it may be shown."""
        if self.sensitive:
            return self.source.unlabelled, self.target.unlabelled
        return self.source.native, self.target.native

    @property
    def is_stored(self) -> bool:
        return self.source.native != _COMPUTED

    @cached_property
    def normalising(self) -> ValueRule:
        """The normalising rule that is tried on values that differ, before the tolerance."""
        return NO_RULE if self.normalised_early else self.rule.only(NORMALISING)

    @cached_property
    def tolerance(self) -> ValueRule:
        return self.rule.only(TOLERATING)

    @property
    def loss(self) -> str | None:
        """What the target's declared type may lose of the source's values, such as precision."""
        if self.rule.only(TRANSFORMING):  # the two sides then store different values anyway
            return None
        source, target = self.source, self.target
        return capacity.loss(source.type, source.capacity, target.type, target.capacity)

    def field(self, side: SideName) -> Field:
        """Return the field that this side's engine reads, with the rules that precede hashing."""
        column: Column = getattr(self, side)
        early = READING | NORMALISING if self.normalised_early else READING
        rule = self.rule.only(early).of_side(side)
        if not rule:
            return Field(column, self.common)
        zone = getattr(rule, f"{side}_timezone") or rule.timezone
        rule = replace(rule, timezone=zone, source_timezone=None, target_timezone=None)
        unused = set(_unused_by(column.type, has_timezone=bool(zone)))
        rule = rule.only(rule.settings.keys() - unused)
        return Field(column, self.common, rule, side if rule.nan_equal is False else "")


def _unused_by(declared: Type, *, has_timezone: bool) -> Iterable[str]:
    """Yield the settings that cannot affect a column of this type.

    They are dropped from its field, since a field with any rule loses its index and pushdown.
    """
    if not has_timezone or (declared.zoned and declared.kind != Kind.VARIANT):
        yield from ("timezone", "fold", "gap")
    if declared.kind not in (Kind.TEXT, Kind.VARIANT) and not declared.readable_as:
        yield from ("true_values", "false_values", "binary", "absent_is_null")
        yield from UNIT_SETTINGS
        if declared.kind not in (Kind.FLOAT, Kind.DECIMAL):
            yield "nan_equal"
        if declared.kind != Kind.FLOAT:
            yield "signed_zero"
        if declared.kind in (Kind.TIMESTAMP, Kind.DATE):
            yield "epoch"


@dataclass(frozen=True)
class Plan:
    """Which columns are compared, and how each side is read.

    The key comes first in `pairs`. In a bag or a set, every column is part of the key.
    """

    rules: Rules
    pairs: tuple[Pair, ...]
    key_count: int
    source: SidePlan
    target: SidePlan
    version: int | None = None  # the version column's index
    left_out: tuple[str, ...] = ()
    changed: Pair | None = None  # the column that says when a row last changed
    unwindowed: "Plan | None" = None  # the same plan with no window, for key lookups

    @property
    def keyed(self) -> bool:
        """True if the key identifies a row, so that two rows with the same key can differ."""
        return self.rules.mode not in (Mode.BAG, Mode.SET)

    @property
    def key_is_stored(self) -> bool:
        """True if a row's key can be read from its key columns alone, before any transform."""
        signed = any(self.pairs[n].rule.sign for n in self.key)
        return self.rules.mode.keyed and not signed

    @property
    def is_exact(self) -> bool:
        """True if no column has a rule that could call different values equal."""
        read = (field.rule for side in (self.source, self.target) for field in side.stored.fields)
        rules = (*read, *(pair.rule for pair in self.pairs))
        return self.rules.mode != Mode.AGGREGATE and not any(rule.lossy for rule in rules)

    @property
    def key(self) -> range:
        return range(self.key_count)

    @property
    def key_types(self) -> list[Type]:
        return [self.pairs[n].common for n in self.key]

    @property
    def columns(self) -> range:
        return range(len(self.pairs))

    @cached_property
    def shadows(self) -> dict[int, int]:
        """Maps each shadowed column's index to its shadow's index. Shadows come last in `pairs`."""
        return {p.shadow_of: n for n, p in enumerate(self.pairs) if p.shadow_of is not None}

    @cached_property
    def compared(self) -> tuple[Pair, ...]:
        """The pairs that users see: all but the shadows."""
        return self.pairs[: len(self.pairs) - len(self.shadows)]
