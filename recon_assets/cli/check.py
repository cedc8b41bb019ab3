"""`recon check`: what the sensors do, for cron. A daemon that is dead cannot report itself."""

import typer

from recon_assets import clock
from recon_assets.cli import project
from recon_assets.cli.project import Json, Names


def check(names: Names = None, as_json: Json = False) -> None:
    """Read the unresolved cases again, raise what alerts are due, and deliver them.

    Exits with 1 while an alert stands, or a message cannot be delivered.
    """
    from recon_assets.alerts.outbox import waiting
    from recon_assets.cli import output
    from recon_assets.cli.report import labelled
    from recon_assets.pipeline import watching

    with project.opened() as state:
        specs, notes = project.specs(state, names), []
        for spec in specs:
            watching.watch_runs(state, spec)
            notes += watching.watch_cases(state, spec, every=True)
        state.deliver()
        wanted = {spec.name for spec in specs}
        alerts = [a for a in watching.standing_alerts(state) if a.pipeline_name in wanted]
        stuck = waiting(state.ledger)
    if as_json:
        shown = "pipeline_name", "kind", "severity", "summary", "raised_at"
        output.print_json(
            {
                "format": 1,
                "alerts": [{name: getattr(alert, name) for name in shown} for alert in alerts],
                "undelivered": [{"channel": m.channel, "error": m.last_error} for m in stuck],
                "diagnostics": list(map(vars, notes)),
            }
        )
    else:
        lines = [
            (alert.severity, f"{alert.summary} Since {clock.stamp(alert.raised_at)}.")
            for alert in alerts
        ]
        lines += [("undelivered", line) for line in output.undelivered(stuck)]
        lines += [(note.code, note.message) for note in notes]
        output.print_laid_out(labelled(lines if alerts else [("ok", "No alert stands."), *lines]))
    raise typer.Exit(1 if alerts or stuck else 0)
