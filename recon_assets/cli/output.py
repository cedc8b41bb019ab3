"""Where output goes: results to stdout, and progress to stderr if that is a terminal."""

import io
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recon_assets.compare.observers import NoProgress, Progress
from recon_assets.pipeline.result import Result

if TYPE_CHECKING:
    import rich.console
    import rich.progress

_PIPED_WIDTH = 140


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def print_result(result: Result, break_file: Path | None, title: str | None = None) -> None:
    from recon_assets.cli.report import report

    if break_file and break_file.is_relative_to(Path.cwd()):
        break_file = break_file.relative_to(Path.cwd())
    print_laid_out(report(result, break_file, title))


def print_laid_out(layout: "rich.console.RenderableType") -> None:
    from rich.text import Text

    out = console()
    for line in out.render_lines(layout, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()  # tables pad their lines, which spoils them for pasting
        out.print(text, soft_wrap=True)


def console() -> "rich.console.Console":
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield NoProgress()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        yield _Bar(bar)


class _Bar:
    def __init__(self, bar: "rich.progress.Progress") -> None:
        self._bar = bar

    def stage(self, name: str, ranges: int | None = None) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._bar.add_task(name, total=ranges)

    def advance(self, ranges: int) -> None:
        self._bar.advance(self._bar.task_ids[0], ranges)
