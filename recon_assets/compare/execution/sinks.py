"""Where a comparison sends its rows of output and its progress."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from enum import StrEnum
from typing import Protocol

import pyarrow as pa

from recon_assets.compare.breaks.model import Breaks, break_schema
from recon_assets.compare.breaks.records import RECORD_SCHEMA, records
from recon_assets.compare.checksums.rollup import DIGEST_SCHEMA
from recon_assets.compare.plan.model import Plan


class Progress(Protocol):
    """Receives a comparison's progress, for display."""

    def stage(self, name: str, ranges: int | None = None) -> None:
        """Start a stage. `ranges` is its length, where that is known."""

    def advance(self, ranges: int) -> None: ...


class NoProgress:
    def stage(self, name: str, ranges: int | None = None) -> None:
        pass

    def advance(self, ranges: int) -> None:
        pass


class Output(StrEnum):
    """A kind of row that a comparison can produce. Checkpoints store these values."""

    BREAKS = "breaks"  # breaks, with columns that follow the table's
    RECORDS = "records"  # the same breaks, in one shape for every table
    DIGESTS = "digests"
    OUTSIDE_WINDOW = "strays"  # keys for the range loop to look up outside the window


class Sink(Protocol):
    """A destination for rows of one kind of output."""

    def write(self, rows: pa.Table) -> None:
        """Write rows. One thread calls this, in range order, before a range counts as done."""


Sinks = Mapping[Output, Sink]
OpenSink = Callable[[pa.Schema], AbstractContextManager[Sink]]


def already_open(sink: Sink) -> OpenSink:
    return lambda _: nullcontext(sink)


@contextmanager
def open_sinks(wanted: Mapping[Output, OpenSink], plan: Plan | None) -> Iterator[Sinks]:
    """Open a sink for each wanted output, with that output's schema."""
    schemas = {
        Output.BREAKS: break_schema(plan),
        Output.RECORDS: RECORD_SCHEMA,
        Output.DIGESTS: DIGEST_SCHEMA,
    }
    with ExitStack() as cleanup:
        yield {
            output: cleanup.enter_context(open_sink(schemas[output]))
            for output, open_sink in wanted.items()
        }


def break_rows(breaks: Breaks, outputs: Collection[Output]) -> Iterator[tuple[Output, pa.Table]]:
    """Yield the breaks in the form of each wanted output that holds breaks."""
    for output, form in ((Output.BREAKS, Breaks.table), (Output.RECORDS, records)):
        if breaks and output in outputs:
            yield output, form(breaks)
