"""Runs what `recon diff` was asked for, and prints the result."""

from typing import Any

from recon_assets.api.options import Options
from recon_assets.api.run import AdHocRun, open_run
from recon_assets.cli import output
from recon_assets.cli.exits import NO_VERDICT, exit_code
from recon_assets.pipeline.result import Result


def run_and_print(options: Options, *, as_json: bool) -> int:
    """Return the exit code."""
    with open_run(options) as run:
        return _explain(run.explain(), as_json) if options.explain else _compare(run, as_json)


def _explain(plan: dict[str, Any], as_json: bool) -> int:
    if as_json:
        output.print_json(plan)
    else:
        from recon_assets.report.explanation import explanation

        for part in explanation(plan):
            print(part) if isinstance(part, str) else output.print_laid_out(part)
    return 0 if plan["ready"] else NO_VERDICT


def _compare(run: AdHocRun, as_json: bool) -> int:
    """Print each finding as soon as it is known, so that a file that fails does not lose it."""
    with output.progress_bars() as bars:
        found = run.compare(*bars)
    if not as_json:
        if isinstance(found, Result):
            output.print_result(found, run.files.breaks)
        else:
            output.print_tables(found, run.files.breaks)
    whole, lines = run.sign(found), list[tuple[str, str]]()
    if run.files.evidence:
        lines += [("evidence", whole["evidence"]), ("manifest", whole["manifest_hash"])]
        lines += [("key", f"{whole['key_id']}. `recon keys public` prints it for an examiner.")]
    if as_json:
        output.print_json(whole)
    run.write_reports(whole)
    if repair := run.write_repair(found):
        lines.append(("repair", repair))
    if lines and not as_json:
        output.print_lines(lines)
    return exit_code(whole["outcome"])
