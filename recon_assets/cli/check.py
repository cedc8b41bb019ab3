"""`recon check`: validate the project, and do what the sensors do.

It needs no Dagster daemon, so it can raise the alerts that a dead daemon cannot.
"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import project
from recon_assets.cli.project import AsJson, SpecNames
from recon_assets.support import clock
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.control.state import State
    from recon_assets.ledger.roster import SpecRecord
    from recon_assets.spec.models import Spec

Lines = list[tuple[str, str]]


def check(
    names: SpecNames = None,
    setup: Annotated[
        bool, typer.Option("--setup", help="Check only specs, connections and rights.")
    ] = False,
    engine: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Only test which types and routes this server gets right."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Validate specs, connections and rights, without reading rows. Then do what the sensors do.

    The sensors recheck the unresolved cases, and raise and deliver the alerts that are due. Exits
    with 1 if a run could not start, an alert is unresolved, or a message cannot be delivered.
    """
    from recon_assets.cli import output
    from recon_assets.control.project.check import uncovered_tables
    from recon_assets.control.runs.inline import inline_specs, not_checked
    from recon_assets.report.terminal import labelled

    if engine is not None:
        if names or setup:
            raise InputError("--engine tests one server, and takes no spec. Leave out the rest.")
        raise typer.Exit(_prove(engine, as_json=as_json))
    found: dict[str, Any] = {"format": 1, "problems": [], "diagnostics": []}
    with project.opened() as state:
        inline = {n: one for n, one in inline_specs(state).items() if not names or n in names}
        in_files = [name for name in names or state.project.specs if name not in inline]
        # A project with no spec file is refused, unless its ledger still has something to watch.
        if not (in_files or inline or (state.roster and not setup)):
            state.project.require_specs()
        specs = project.specs(state, in_files) if in_files else []
        lines = _validate(state, specs, found)
        for name in inline:
            note = not_checked(state, name)
            found["diagnostics"].append({"pipeline_name": name, "target": None, **vars(note)})
            lines.append((note.code, note.message))
        for note in () if names else uncovered_tables(state):
            found["diagnostics"].append({"pipeline_name": None, "target": None, **vars(note)})
            lines.append((note.code, note.message))
        lines += () if setup else _watch(state, specs, inline, found, whole=not names)
    output.print_json(found) if as_json else output.print_laid_out(labelled(lines))
    raise typer.Exit(int(any(found.get(part) for part in ("problems", "alerts", "undelivered"))))


def _prove(location: str, *, as_json: bool) -> int:
    """Run the known-answer queries on a server, print the results, and return the exit code."""
    from recon_assets.cli import output
    from recon_assets.engines.connections.credentials import with_password
    from recon_assets.engines.engine import Capability
    from recon_assets.engines.registry import engine_of
    from recon_assets.report.terminal import labelled
    from recon_assets.spec.project import locate

    engine = engine_of(endpoint := locate(location))
    if not engine.can(Capability.PROVES):
        raise InputError(f"Known-answer queries are for SQL servers, and this is {engine.name}.")
    proofs = list(engine.prove(with_password(endpoint)))
    if as_json:
        output.print_json({"format": 1, "engine": engine.name, "types": list(map(vars, proofs))})
    else:
        output.print_laid_out(labelled([(proof.type, proof.summary) for proof in proofs]))
    return int(any(proof.problem or not all(proof.checksums.values()) for proof in proofs))


def _validate(state: "State", specs: list["Spec"], found: dict[str, Any]) -> Lines:
    """Check each spec's setup. Add the problems to `found`, and return the lines to print."""
    from recon_assets.control.project.check import check_setup, lost_keys, unset_variables

    lines: Lines = []
    for spec, target in [(one, target) for one in specs for target in one.targets]:
        setup, title = check_setup(state, spec, target), f"{spec.name} → {target}"
        for part, diagnostics in (("problems", setup.problems), ("diagnostics", setup.notes)):
            found[part] += (
                {"pipeline_name": spec.name, "target": target, **vars(d)} for d in diagnostics
            )
        if setup.paired:
            lines.append(("ok", f"{title}: both sides can be read, with {setup.paired} paired."))
        lines += ((one.code, f"{title}: {one.message}") for one in (*setup.problems, *setup.notes))
    for problem in (*unset_variables(state), *lost_keys(state)):
        found["problems"].append({"pipeline_name": None, "target": None, **vars(problem)})
        lines.append((problem.code, problem.message))
    return lines


def _watch(
    state: "State",
    specs: list["Spec"],
    inline: dict[str, "SpecRecord"],
    found: dict[str, Any],
    *,
    whole: bool,
) -> Lines:
    """Do the sensors' work once. Add the alerts to `found`, and return the lines to print."""
    from recon_assets.cli import output
    from recon_assets.control.alerts.outbox import waiting
    from recon_assets.control.runs import sla
    from recon_assets.control.runs.inline import watch_inline_specs
    from recon_assets.control.runs.unwatched import watch_other_specs

    try:
        sla.watch_runs(state, specs)
        watch_inline_specs(state, inline.values())
        notes = [note for spec in specs for note in sla.watch_cases(state, spec, every=True)]
        unwatched = watch_other_specs(state) if whole else []
    finally:
        state.deliver(everything=True)
    alerts = sla.standing_alerts(state, {*(spec.name for spec in specs), *inline, *unwatched})
    stuck = waiting(state.ledger)
    shown = "pipeline_name", "kind", "severity", "summary", "raised_at"
    found["alerts"] = [{name: getattr(alert, name) for name in shown} for alert in alerts]
    found["undelivered"] = [{"channel": m.channel, "error": m.last_error} for m in stuck]
    found["diagnostics"] += map(vars, notes)
    raised = [(a.severity, f"{a.summary} Since {clock.stamp(a.raised_at)}.") for a in alerts]
    return [
        *(raised or [("ok", "No alert stands.")]),
        *(("undelivered", line) for line in output.undelivered(stuck)),
        *((note.code, note.message) for note in notes),
    ]
