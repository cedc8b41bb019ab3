"""`recon diff`: compare two tables, or two databases, now."""

import inspect
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import flags
from recon_assets.cli.flags import NO_VERDICT, exit_code
from recon_assets.spec.option import Switch, declared
from recon_assets.spec.options import Options

if TYPE_CHECKING:
    from recon_assets.api.run import AdHocRun

_JSON = typer.Option(
    "--json", help="Print the result as JSON.", rich_help_panel=Options.explain.heading
)


def diff(
    source: flags.SourceLocation,
    target: flags.TargetLocation,
    as_json: Annotated[bool, _JSON] = False,
    **given: flags.Listed | bool,
) -> None:
    """Compare a table with its copy, and name every row and column that differs.

    Given two databases and no --table, it compares every table. TABLE.COLUMN then names a column
    of one table.

    To give a list, repeat the flag. A flag shown with A,B or A=B also takes commas, with double
    quotes around a name that contains one. A second --where, --query or the like is refused.

    Exits with 0 if they are equal, 1 if there are breaks, 2 on a wrong call or unreadable input,
    and 3 if there is no verdict.
    """
    from recon_assets.api.request import endpoints
    from recon_assets.api.run import open_run

    options = Options(**{one.name: flags.value(one, given[one.name]) for one in declared(Options)})
    with open_run(*endpoints(source, target), options) as run:
        code = _explain(run.explain(), as_json) if options.explain else _compare(run, as_json)
    raise typer.Exit(code)


def _signature() -> inspect.Signature:
    """Return the signature that Typer reads: that of `diff`, with a parameter for each option."""
    source, target, as_json, _ = inspect.signature(diff).parameters.values()
    parameters = []
    for option in declared(Options):
        type_, default = (bool, False) if isinstance(option, Switch) else (flags.Listed, None)
        annotation = Annotated[type_, flags.flag(option)]  # type: ignore[valid-type]
        parameters.append(as_json.replace(name=option.name, default=default, annotation=annotation))
    return inspect.Signature([source, target, *parameters, as_json])


vars(diff)["__signature__"] = _signature()


def _explain(plan: dict[str, Any], as_json: bool) -> int:
    from recon_assets.cli import output

    if as_json:
        output.print_json(plan)
    else:
        from recon_assets.report.terminal import explanation

        for part in explanation(plan):
            print(part) if isinstance(part, str) else output.print_laid_out(part)
    return 0 if plan["ready"] else NO_VERDICT


def _compare(run: "AdHocRun", as_json: bool) -> int:
    """Compare, and print the result before writing files, in case one of them fails."""
    from recon_assets.cli import output
    from recon_assets.pipeline.result import Result

    with output.progress_bars() as bars:
        found = run.compare(*bars)
    if not as_json:
        if isinstance(found, Result):
            output.print_result(found, run.options.breaks_out)
        else:
            output.print_tables(found, run.options.breaks_out)
    whole, lines = run.sign(found), list[tuple[str, str]]()
    if run.options.evidence:
        lines += [("evidence", whole["evidence"]), ("manifest", whole["manifest_hash"])]
        lines += [("key", f"{whole['key_id']}. `recon keys public` prints it for an examiner.")]
    if as_json:
        output.print_json(whole)
    run.write_reports(whole)
    if repair := run.write_repair(found):
        lines.append(("repair", repair))
    waivers = run.waivers(found)
    if lines and not as_json:
        output.print_lines(lines)
    if waivers and not as_json:
        output.print_waivers(waivers)
    return exit_code(whole["outcome"])
