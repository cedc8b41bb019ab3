"""`recon repair`: SQL for a person to review."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recon_assets.cli import project
from recon_assets.cli.breaks import Ids
from recon_assets.cli.project import Target
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError, redacting
from recon_assets.support.visible import printable

if TYPE_CHECKING:
    from recon_assets.spec.models import Spec


def repair(
    name: project.OptionalName = None,
    ids: Ids = None,
    every: project.Every = False,
    target: Target = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .sql file. [default: standard output]")
    ] = None,
) -> None:
    """Write a SQL script that would mend the unresolved cases. Recon never runs it."""
    from recon_assets.control.cases.repair_script import add_cases
    from recon_assets.control.cases.resolve import CaseSelection
    from recon_assets.pipeline.break_files import atomic_write
    from recon_assets.repair.script import Script

    if out and out.suffix.lower() != ".sql":
        raise InputError(f"--out {out} must end in .sql.")
    with project.opened() as state:
        chosen = _targets(project.one_or_every(state, name, every=every), target)
        which, (first, copy) = CaseSelection(ids or ()).conditions(state), chosen[0]
        sensitive = [name for spec, _ in chosen for name in spec.sensitive]
        with redacting(sensitive), closing(Script(state.job(first).targets[copy])) as script:
            for spec, own in chosen:
                try:
                    add_cases(script, state, spec, own, *which)
                except (InputError, InconclusiveError) as error:
                    if not every or isinstance(error, LedgerError):
                        raise
                    script.leave_out(spec.name, error.message(redact=bool(spec.sensitive)))
            parts = script.parts(f"{copy} agree with the source of {name or 'each spec'}")
            if out:
                with atomic_write(out) as file:
                    file.writelines(part.encode() for part in parts)
            else:
                sys.stdout.writelines(parts)
            wrote = f"Wrote {printable(str(out))}: " if out else ""
            typer.echo(wrote + script.summary("case"), err=True)


def _targets(specs: list["Spec"], given: str | None) -> list[tuple["Spec", str]]:
    """Return each spec with its target. One script can mend only the targets in one resource."""
    specs = [spec for spec in specs if given in spec.targets] or specs
    chosen = [(spec, project.target_of(spec, given)) for spec in specs]
    if len(resources := {spec.targets[target].resource for spec, target in chosen}) > 1:
        raise InputError(
            f"The targets are in several resources: {', '.join(sorted(resources))}. Name those of "
            "one with --target."
        )
    return chosen
