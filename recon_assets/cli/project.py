"""The arguments and helper functions that the project commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from recon_assets.spec import names
from recon_assets.spec.folder import project_folder
from recon_assets.support import clock
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.control.state import State
    from recon_assets.spec.models import Spec

SpecName = Annotated[str, typer.Argument(metavar="NAME", help="The `name` of a spec in profiles/.")]
OptionalSpecName = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="The `name` of a spec in profiles/.")
]
AllSpecs = Annotated[bool, typer.Option("--all", help="Every spec, in place of NAME.")]
SpecNames = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="Specs. [default: all of them]")
]
TargetName = Annotated[str | None, typer.Option(metavar="NAME", help="One of the spec's targets.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def opened() -> Iterator["State"]:
    """Open the state of the current project."""
    from recon_assets.control.state import open_state
    from recon_assets.spec.project import load_project

    with open_state(load_project(project_folder())) as state:
        yield state


def specs(state: "State", wanted: list[str] | None) -> list["Spec"]:
    """Return the named specs, or by default all that are files. An inline one is refused."""
    from recon_assets.control.runs.inline import inline_specs, not_run

    for name in inline_specs(state):
        if name in (wanted or ()) or not (wanted or state.project.specs):
            raise InputError(not_run(name).message)
    state.project.require_specs()
    return list(map(state.project.spec, dict.fromkeys(wanted or state.project.specs)))


def one_or_every(state: "State", name: str | None, *, every: bool) -> list["Spec"]:
    if every == (name is not None):
        known = names.listed([spec.name for spec in specs(state, None)])
        raise InputError(f"Name one spec, or give --all. There are: {known}.")
    return specs(state, None if name is None else [name])


def target_of(spec: "Spec", given: str | None) -> str:
    if given is None and len(spec.targets) > 1:
        raise InputError(f"Name one of the targets with --target: {names.listed(spec.targets)}.")
    if given is not None and given not in spec.targets:
        raise InputError(
            f"{spec.name} has no target {given!r}. {names.suggestion(given, spec.targets)}"
        )
    return given or next(iter(spec.targets))


def moment(given: str, flag: str, spec: "Spec") -> datetime:
    """Parse a flag's time. A time with no UTC offset is in the spec's time zone."""
    from zoneinfo import ZoneInfo

    try:
        found = clock.now() if given == "now" else datetime.fromisoformat(given)
    except ValueError:
        found = None
    if not found or not 1900 <= found.year < 9999:
        raise InputError(
            f"{flag} {given} is not a time. Write it as 2026-03-01 or 2026-03-01T10:15."
        )
    return found if found.tzinfo else found.replace(tzinfo=ZoneInfo(spec.timezone))
