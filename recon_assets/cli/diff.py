"""`recon diff`: compare two tables, or two databases, now."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import flags
from recon_assets.cli.exits import NO_VERDICT, exit_code
from recon_assets.cli.flags import Listed
from recon_assets.spec import options
from recon_assets.spec.options import DateOrder, DecimalMark, FileEscape, Pushdown
from recon_assets.spec.profile import Algorithm, Mode, RollupFamily

if TYPE_CHECKING:
    from recon_assets.api.options import Options
    from recon_assets.api.run import AdHocRun

Text = str | None


def _flag(metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


def diff(
    source: flags.Source,
    target: flags.Target,
    table: Annotated[Listed, _flag("NAME", "A table; repeat it. [default: every table]")] = None,
    target_table: Annotated[Listed, _flag("NAME", "The target's, if its name differs.")] = None,
    tables: flags.Tables = None,
    exclude_table: flags.ExcludeTable = None,
    schema: flags.Schema = None,
    target_schema: flags.TargetSchema = None,
    query: Annotated[Listed, _flag("SQL", "A query, in place of the source's table.")] = None,
    target_query: Annotated[Listed, _flag("SQL", "The same for the target.")] = None,
    key: Annotated[Listed, _flag("A,B", "What identifies a row. [default: primary key]")] = None,
    columns: Annotated[Listed, _flag("A,B", "Compare only these columns and the key.")] = None,
    exclude: Annotated[Listed, _flag("A,B*", "Leave these columns out.")] = None,
    mapping: Annotated[Listed, _flag("A=B", "The source's A is the target's B.", "--map")] = None,
    cast: Annotated[Listed, _flag("A=TYPE", "Compare a column as this type.")] = None,
    where: Annotated[Listed, _flag("SQL", "Compare only the rows that meet this.")] = None,
    target_where: Annotated[Listed, _flag("SQL", "The target's filter, if it differs.")] = None,
    since: Annotated[Listed, _flag("TIME", "Only rows whose version is this new.")] = None,
    sample: Annotated[Text, _flag("N%", "Compare only this share of the key ranges.")] = None,
    fail_fast: Annotated[bool, _flag(None, "Stop at the first break.", "--fail-fast")] = False,
    mode: Annotated[Mode | None, _flag(None, "How rows are matched. [default: keyed_bag]")] = None,
    order_by: Annotated[Listed, _flag("A,B", "For ordered: 'at desc nulls last'.")] = None,
    group_by: Annotated[Listed, _flag("A,B", "For aggregate: totals for each group.")] = None,
    measures: Annotated[Listed, _flag("A,B", "For aggregate: 'count,sum(amount)'.")] = None,
    version_column: Annotated[Listed, _flag("NAME", "Tells older rows from newer ones.")] = None,
    deleted: Annotated[Listed, _flag("A[=X,Y]", "The column that marks deleted rows.")] = None,
    profile: Annotated[str, _flag("NAME|FILE", "What counts as equal.")] = "exact",
    abs_tol: Annotated[Listed, _flag("A=X", "Allow a difference such as 0.01 or 2s.")] = None,
    rel_tol: Annotated[Listed, _flag("A=X", "Allow a share of the larger value.")] = None,
    digest: Annotated[Algorithm | None, _flag(None, "The hash. [default: sha256]")] = None,
    rollup: Annotated[RollupFamily | None, _flag(None, "The root. [default: merkle]")] = None,
    structure: Annotated[
        bool, _flag(None, "Also compare constraints, indexes and sequences.", "--structure")
    ] = False,
    shared_only: Annotated[
        bool, _flag(None, "Report added or dropped columns, and compare the rest.", "--shared-only")
    ] = False,
    settle: Annotated[Text, _flag("TIME", "If the copy lags: recheck breaks this long.")] = None,
    as_json: Annotated[bool, _flag(None, "Print the result as JSON.", "--json")] = False,
    explain: Annotated[
        bool, _flag(None, "Print the plan and the SQL, and compare nothing.", "--explain")
    ] = False,
    breaks_out: Annotated[
        Path | None, _flag("FILE", "Every break: .csv, .parquet, .jsonl.")
    ] = None,
    report: Annotated[
        list[Path] | None, _flag("FILE", "A report: .pdf, .md, .html, .xml, .jsonld; repeat it.")
    ] = None,
    evidence: Annotated[Path | None, _flag("DIR", "A new folder for signed evidence.")] = None,
    repair_out: Annotated[Path | None, _flag("FILE", "A .sql script that would mend it.")] = None,
    digests_out: Annotated[Path | None, _flag("FILE", "Every digest, down to rows.")] = None,
    jobs: Annotated[
        int, _flag("N", "Workers.", "-j", "--jobs", min=1, max=options.MOST_JOBS)
    ] = options.DEFAULT_JOBS,
    range_rows: Annotated[
        int, _flag("N", "Source rows in each key range.", min=1, max=options.MOST_RANGE_ROWS)
    ] = options.DEFAULT_RANGE_ROWS,
    pushdown: Annotated[Pushdown, _flag(None, "Checksums in the database.")] = Pushdown.AUTO,
    memory: flags.Memory = None,
    resume: Annotated[Path | None, _flag("DIR", "Keep checkpoints here to resume from.")] = None,
    incremental: Annotated[
        Path | None, _flag("DIR", "Keep state here, and hash only what has changed.")
    ] = None,
    fresh: Annotated[bool, _flag(None, "With --incremental: hash everything.", "--fresh")] = False,
    executor: flags.Where = flags.Executor.THREADS,
    delimiter: Annotated[Text, _flag("CHAR", "Files: between cells. [default: detected]")] = None,
    encoding: Annotated[Text, _flag("NAME", "Files: of the text. [default: detected]")] = None,
    decimal_mark: Annotated[DecimalMark | None, _flag(None, "Files: settles 1,234.")] = None,
    date_order: Annotated[DateOrder | None, _flag(None, "Files: settles 03/04/2030.")] = None,
    sheet: Annotated[Listed, _flag("NAME", "Files: the sheet of a workbook.")] = None,
    header: Annotated[
        Text, _flag("first|none|N", "Files: the header's row. [default: detected]")
    ] = None,
    escape: Annotated[
        FileEscape | None, _flag(None, "Files: as COPY and MySQL write them.")
    ] = None,
    extended_json: Annotated[
        bool, _flag(None, "Files: MongoDB's extended JSON.", "--extended-json")
    ] = False,
) -> None:
    """Compare a table with its copy, and name every row and column that differs.

    Exits with 0 if they are equal, 1 if there are breaks, 2 on a wrong call or unreadable input,
    and 3 if there is no verdict.
    """
    from recon_assets.api.options import Options

    given = Options(
        source,
        target,
        table=table,
        target_table=target_table,
        tables=flags.names(tables, "--tables"),
        exclude_table=flags.names(exclude_table, "--exclude-table"),
        schema=flags.once(schema, "--schema"),
        target_schema=flags.once(target_schema, "--target-schema"),
        query=flags.once(query, "--query"),
        target_query=flags.once(target_query, "--target-query"),
        key=flags.names(key, "--key"),
        columns=flags.names(columns, "--columns"),
        exclude=flags.names(exclude, "--exclude"),
        mapping=flags.assignments(mapping, "--map", "amount=total"),
        where=flags.once(where, "--where"),
        target_where=flags.once(target_where, "--target-where"),
        since=flags.once(since, "--since"),
        sample=sample,
        fail_fast=fail_fast,
        casts=flags.assignments(cast, "--cast", "branch=integer"),
        mode=mode,
        order_by=flags.names(order_by, "--order-by"),
        group_by=flags.names(group_by, "--group-by"),
        measures=flags.names(measures, "--measures"),
        version_column=version_column,
        deleted=flags.deleted(deleted),
        profile=profile,
        abs_tol=flags.assignments(abs_tol, "--abs-tol", "amount=0.01"),
        rel_tol=flags.assignments(rel_tol, "--rel-tol", "amount=0.01"),
        digest=digest.value if digest else None,
        rollup=rollup.value if rollup else None,
        structure=structure,
        shared_only=shared_only,
        settle=settle,
        explain=explain,
        breaks_out=breaks_out,
        report=report or (),
        evidence=evidence,
        repair_out=repair_out,
        digests_out=digests_out,
        jobs=jobs,
        range_rows=range_rows,
        pushdown=pushdown.value,
        memory=memory,
        resume=resume,
        incremental=incremental,
        fresh=fresh,
        executor=executor.value,
        delimiter=delimiter,
        encoding=encoding,
        decimal_mark=decimal_mark.value if decimal_mark else None,
        date_order=date_order.value if date_order else None,
        sheet=flags.once(sheet, "--sheet"),
        header=header,
        escape=escape.value if escape else None,
        extended_json=extended_json,
    )
    raise typer.Exit(run_and_print(given, as_json=as_json))


def run_and_print(options: "Options", *, as_json: bool) -> int:
    """Return the exit code."""
    from recon_assets.api.run import open_run

    with open_run(options) as run:
        return _explain(run.explain(), as_json) if options.explain else _compare(run, as_json)


def _explain(plan: dict[str, Any], as_json: bool) -> int:
    from recon_assets.cli import output

    if as_json:
        output.print_json(plan)
    else:
        from recon_assets.report.explanation import explanation

        for part in explanation(plan):
            print(part) if isinstance(part, str) else output.print_laid_out(part)
    return 0 if plan["ready"] else NO_VERDICT


def _compare(run: "AdHocRun", as_json: bool) -> int:
    """Print each finding as soon as it is known, so that a file that fails does not lose it."""
    from recon_assets.cli import output
    from recon_assets.pipeline.result import Result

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
