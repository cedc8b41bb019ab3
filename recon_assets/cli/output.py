"""Print results to stdout, and progress to stderr if that is a terminal."""

import io
import json
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recon_assets.compare.execution.sinks import NoProgress, Progress
from recon_assets.compare.runtime.shelf import fetched
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.result import Result
from recon_assets.support.clock import instant
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable

if TYPE_CHECKING:
    import rich.console
    import rich.progress

    from recon_assets.control.runs.run import RecordedRun
    from recon_assets.control.state import State
    from recon_assets.report.waivers import Pasted


def print_json(result: Mapping[str, Any] | Sequence[Any]) -> None:
    json.dump(result, sys.stdout, indent=2, default=_plain)
    print()


def _plain(part: datetime | Collection[Any]) -> object:
    """Return the JSON of a time, or of a part that is kept on disk."""
    return instant(part) if isinstance(part, datetime) else fetched(part)


def print_result(result: Result, break_file: Path | None, title: str | None = None) -> None:
    from recon_assets.report.terminal import report

    print_laid_out(report(result, str(relative_to_cwd(break_file)) if break_file else None, title))


def print_tables(found: DatabaseResult, break_file: Path | None, title: str | None = None) -> None:
    from recon_assets.report.terminal import reports

    for layout in reports(found, str(relative_to_cwd(break_file)) if break_file else None, title):
        print_laid_out(layout)


def print_lines(lines: list[tuple[str, str]]) -> None:
    from recon_assets.report.terminal import labelled

    print()
    print_laid_out(labelled(lines))


def print_waivers(waivers: "Pasted") -> None:
    """Print the advice, and then the YAML as plain lines, which no layout wraps."""
    print_lines([("waivers", waivers.advice)])
    if waivers.lines:
        print("", *waivers.lines, sep="\n")


def print_run(run: "RecordedRun") -> None:
    from recon_assets.report.terminal import labelled
    from recon_assets.report.waivers import for_a_spec, waiver_lines

    assert run.evidence, "the run has ended"
    lines = [] if run.results else [("skipped", f"{run.spec.name}, {run.period}")]
    for target, result in run.results.items():
        every = run.evidence.folder / "breaks.csv.gz"
        title = f"{run.spec.name} → {target}, {run.period}"
        if isinstance(result, DatabaseResult):
            print_tables(result, every, title)
            print()
        else:
            print_result(result, every, title)
        lines.append((f"cases in {target}", run.investigated[target].summary))
        lines += ((note.code, note.message) for note in run.investigated[target].notes)
    lines += ((note.code, note.message) for note in run.notes)
    lines += (
        ("evidence", str(relative_to_cwd(run.evidence.folder))),
        ("result hash", run.evidence.result_hash),
    )
    print_laid_out(labelled(lines))
    if lost := [finding for result in run.results.values() for finding in result.lost]:
        print_waivers(for_a_spec(waiver_lines(lost)))


def relative_to_cwd(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def undelivered(messages: Sequence[Any]) -> Iterator[str]:
    for channel, count in Counter(message.channel for message in messages).items():
        errors = (m.last_error for m in messages if m.channel == channel and m.last_error)
        yield f"{counted(count, 'message')} to {channel}: {next(errors, 'not tried yet')}."


def warn_of_undelivered(state: "State") -> None:
    from recon_assets.control.alerts.outbox import waiting

    for line in undelivered(waiting(state.ledger)):
        print(f"recon: Queued for another try, {printable(line)}", file=sys.stderr)


def print_laid_out(layout: "rich.console.RenderableType") -> None:
    """Print a Rich layout, with unprintable characters escaped and no trailing spaces."""
    from rich.text import Text

    out = console()
    for line in out.render_lines(layout, pad=False):
        text = Text.assemble(*((printable(segment.text), segment.style or "") for segment in line))
        text.rstrip()  # tables pad their lines, which spoils them for pasting
        out.print(text, soft_wrap=True)


def console() -> "rich.console.Console":
    from rich.console import Console

    from recon_assets.report.terminal import PLAIN_WIDTH

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else PLAIN_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


@contextmanager
def progress() -> Iterator[Progress]:
    with progress_bars() as (_, bar):
        yield bar


@contextmanager
def progress_bars() -> Iterator[tuple[Progress, Progress]]:
    """Yield two progress bars, one above the other. Each appears when its first stage starts."""
    if not sys.stderr.isatty():
        yield NoProgress(), NoProgress()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
    )
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=Console(stderr=True), transient=True
    ) as shown:
        yield _Bar(shown), _Bar(shown)


class _Bar:
    def __init__(self, shown: "rich.progress.Progress") -> None:
        self._shown = shown
        self._task: rich.progress.TaskID | None = None

    def stage(self, name: str, ranges: int | None = None) -> None:
        if self._task is not None:
            self._shown.remove_task(self._task)
        self._task = self._shown.add_task(printable(name), total=ranges)

    def advance(self, ranges: int) -> None:
        assert self._task is not None, "a stage comes first"
        self._shown.advance(self._task, ranges)
