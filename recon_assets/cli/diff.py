"""`recon diff`: compare two tables now."""

from csv import reader as csv_reader
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from recon_assets.cli.exits import exit_code
from recon_assets.errors import InputError
from recon_assets.spec import request
from recon_assets.spec.folder import project_folder, resource_files
from recon_assets.spec.request import (
    Algorithm,
    DateOrder,
    DecimalMark,
    Endpoint,
    Mode,
    Profile,
    Pushdown,
)


def _option(help: str, *names: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **settings)


_LOCATION = "A database URL, a file, folder or glob, or the name of a resource."
Names = list[str] | None


def diff(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_LOCATION)],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The copy, given the same way.")],
    table: Annotated[str | None, _option("The table. Ignored for a file.", metavar="NAME")] = None,
    target_table: Annotated[
        str | None, _option("The target's table, if its name differs.", metavar="NAME")
    ] = None,
    key: Annotated[
        Names, _option("The columns that identify a row. [default: the primary key]", metavar="A,B")
    ] = None,
    columns: Annotated[
        Names, _option("Compare only these columns and the key.", metavar="A,B")
    ] = None,
    exclude: Annotated[Names, _option("Leave these columns out.", metavar="A,B")] = None,
    where: Annotated[
        str | None, _option("Compare only the rows that meet this condition.", metavar="SQL")
    ] = None,
    target_where: Annotated[
        str | None, _option("The target's condition, if it differs.", metavar="SQL")
    ] = None,
    mode: Annotated[
        Mode, _option("Match rows by key, or as a bag of whole rows.")
    ] = Mode.KEYED_BAG,
    profile: Annotated[Profile, _option("What counts as equal.")] = Profile.EXACT,
    version_column: Annotated[
        str | None, _option("A row is stale where this is older in the target.", metavar="NAME")
    ] = None,
    digest: Annotated[
        Algorithm, _option("The hash function. xxh3-128 only screens.")
    ] = Algorithm.SHA256,
    as_json: Annotated[bool, _option("Print the result as one JSON object.", "--json")] = False,
    breaks_out: Annotated[
        Path | None,
        _option("Write every break to a .csv, .parquet or .jsonl file.", metavar="FILE"),
    ] = None,
    jobs: Annotated[
        int,
        _option(
            "Workers, and so connections to each side.",
            "-j",
            "--jobs",
            metavar="N",
            min=1,
            max=request.MOST_JOBS,
        ),
    ] = request.DEFAULT_JOBS,
    range_rows: Annotated[
        int,
        _option("Source rows in each key range.", metavar="N", min=1, max=request.MOST_RANGE_ROWS),
    ] = request.DEFAULT_RANGE_ROWS,
    pushdown: Annotated[
        Pushdown, _option("Whether checksums are computed in the database.")
    ] = Pushdown.AUTO,
    delimiter: Annotated[
        str | None, _option("CSV: what separates cells. [default: detected]", metavar="CHAR")
    ] = None,
    encoding: Annotated[
        str | None, _option("CSV: the text encoding. [default: detected]", metavar="NAME")
    ] = None,
    decimal_mark: Annotated[
        DecimalMark | None, _option("CSV: settles numbers such as 1,234.")
    ] = None,
    date_order: Annotated[
        DateOrder | None, _option("CSV: settles dates such as 03/04/2030.")
    ] = None,
) -> None:
    """Compare a table with its copy, and name every row and column that differs.

    Exits with 0 if they are equal, 1 if there are breaks, 2 on a wrong call or unreadable input,
    and 3 if there is no verdict.
    """
    from recon_assets.cli import output
    from recon_assets.pipeline.stages import Job, reconcile, results

    csv = {
        "delimiter": _delimiter(delimiter),
        "encoding": encoding,
        "decimal_mark": decimal_mark,
        "date_order": date_order,
    }
    ours = _endpoint(source, table, where, csv)
    theirs = _endpoint(
        target, target_table or table, where if target_where is None else target_where, csv
    )
    rules = request.Rules(
        key=_names(key, "--key"),
        columns=_names(columns, "--columns"),
        exclude=_names(exclude, "--exclude"),
        version_column=version_column,
        mode=mode,
        profile=profile,
        algorithm=digest,
    )
    break_files = {"target": _break_file(breaks_out, ours, theirs)} if breaks_out else {}
    job = Job(
        ours, {"target": theirs}, rules, request.Tuning(jobs, range_rows, pushdown), break_files
    )
    with output.progress() as progress:
        result = results(reconcile(job, progress))["target"]
    if as_json:
        output.print_json(result.to_json())
    else:
        output.print_result(result, breaks_out)
    raise typer.Exit(exit_code(result.outcome))


def _names(given: Names, flag: str) -> tuple[str, ...]:
    """Names with commas between them. One that holds a comma goes in double quotes."""
    rows = csv_reader(given or [], skipinitialspace=True)
    names = tuple(name for row in rows for name in row if name.strip())
    if given and not names:
        raise InputError(f"{flag} is empty. Give it column names, or leave it out.")
    return names


def _delimiter(given: str | None) -> str | None:
    try:
        return None if given is None else request.delimiter_from(given)
    except ValueError as error:
        raise InputError(f"--delimiter {error}.") from None


def _endpoint(location: str, table: str | None, where: str | None, csv: dict[str, Any]) -> Endpoint:
    if not location.strip():
        raise InputError("A location is empty. Is an environment variable not set?")
    endpoint = Endpoint(location, table, where)
    project = project_folder()
    if path := resource_files(project).get(location):
        from recon_assets.spec.project import load_resource

        endpoint = load_resource(path).endpoint(location, project, table, where)
    given = {name: value for name, value in csv.items() if value is not None}
    return replace(endpoint, csv=replace(endpoint.csv, **given))


def _break_file(path: Path, *sides: Endpoint) -> Path:
    from recon_assets.engines.locations import reads_from
    from recon_assets.pipeline.break_files import check_break_file

    check_break_file(path)
    if any(reads_from(side, path) for side in sides):
        raise InputError(
            f"--breaks-out {path} would write into the data being compared. Name another file."
        )
    return path
