"""What the pre-check freezes: which columns pair up, and the type that each pair is compared as."""

from dataclasses import dataclass
from functools import cached_property

from recon_assets.canonical.types import Type
from recon_assets.engines.protocol import Column, Field, Selection, Span
from recon_assets.spec.request import Mode, Rules


@dataclass(frozen=True)
class Pair:
    source: Column
    target: Column
    common: Type
    sensitive: bool = False

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Plan:
    """The key comes first in `pairs`. In a bag, every column is part of the key."""

    rules: Rules
    pairs: tuple[Pair, ...]
    key_count: int
    version: int | None = None  # the version column's place
    window: Pair | None = None
    left_out: tuple[str, ...] = ()

    @property
    def keyed(self) -> bool:
        return self.rules.mode != Mode.BAG

    @property
    def key(self) -> range:
        return range(self.key_count)

    @property
    def columns(self) -> range:
        return range(len(self.pairs))

    @cached_property
    def source(self) -> Selection:
        return self._selection("source")

    @cached_property
    def target(self) -> Selection:
        return self._selection("target")

    def _selection(self, side: str) -> Selection:
        def field(pair: Pair) -> Field:
            return Field(getattr(pair, side), pair.common)

        window = self.rules.window
        span = (
            Span(field(self.window), window.start, window.end) if self.window and window else None
        )
        return Selection(tuple(map(field, self.pairs)), self.key_count, span)
