"""Builds the job of an ad-hoc comparison from its two sides and its options."""

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.frames.table import Frame
from recon_assets.engines.registry import check_apart
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.run_files import check_table_file, check_writable
from recon_assets.spec import request
from recon_assets.spec.option import PathOrText, values_of
from recon_assets.spec.options import FileOptions, Options
from recon_assets.spec.project import locate
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    import duckdb
    import polars as pl
    import sqlalchemy as sa

TARGET = "target"  # the name of the job's one target
_THROUGH_SQLALCHEMY = "sqlalchemy://"


class ArrowStream(Protocol):
    """A pandas frame, an Arrow table, a DuckDB relation, and so on."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


DataSource: TypeAlias = (
    "PathOrText | ArrowStream | pl.LazyFrame | sa.URL | sa.Engine | sa.Connection"
    " | duckdb.DuckDBPyConnection"
)


def endpoints(source: DataSource, target: DataSource) -> tuple[Endpoint, Endpoint]:
    """Locate both sides. An object that is given for both is opened only once."""
    first = _endpoint(source)
    return first, first if target is source else _endpoint(target)


def is_held(side: Endpoint) -> bool:
    """Return True if the side is an object of this process: a frame or a connection."""
    return side.frame is not None or isinstance(side, BorrowedEndpoint)


def job_of(source: Endpoint, target: Endpoint, options: Options) -> Job:
    """Build the job, or raise `InputError`. No database is opened."""
    table, target_table = request.table_pairs(options)[0]
    schema, target_schema = request.schemas(options.schema, options.target_schema)
    source = _narrowed(source, options, table, schema, query=options.query, where=options.where)
    target = _narrowed(
        target,
        options,
        target_table,
        target_schema,
        query=options.target_query,
        where=options.where if options.target_where is None else options.target_where,
        mapping=options.mapping,
    )
    job = Job.of(options, source, {TARGET: target})
    _check_outputs(options, source, target)
    _check_held_sides(options, source, target)
    return replace(job, evidence=bool(options.evidence))


def _endpoint(side: Any) -> Endpoint:
    # A library that is not loaded cannot have made the object, and takes time to load.
    sa, duckdb = sys.modules.get("sqlalchemy"), sys.modules.get("duckdb")
    if sa and isinstance(side, sa.URL):
        side = side.render_as_string(hide_password=False)
    if isinstance(side, str):
        return locate(side)
    if side is None:
        raise InputError("A side is None. Give a URL, a path, a frame or a connection.")
    if isinstance(side, os.PathLike):
        return Endpoint(os.fspath(side))
    if sa and isinstance(side, sa.Engine | sa.Connection):
        from recon_assets.engines.sql.sqlalchemy.client import BorrowedClient

        return BorrowedEndpoint(_THROUGH_SQLALCHEMY, session=BorrowedClient(side))
    if duckdb and isinstance(side, duckdb.DuckDBPyConnection | duckdb.DuckDBPyRelation):
        from recon_assets.engines.sql.duckdb.session import session_of

        session, table = session_of(side)
        return BorrowedEndpoint("duckdb://", table, session=session)
    return Endpoint("", frame=Frame(side))


def _narrowed(
    side: Endpoint, options: Options, table: str, schema: str | None, **rows: Any
) -> Endpoint:
    """Choose the side's rows. File options that were given override those of its resource."""
    if isinstance(side, BorrowedEndpoint) and side.table:  # a DuckDB relation is its own table
        table, schema = side.table, None
    given = {name: one for name, one in values_of(FileOptions, options).items() if one is not None}
    saved = replace(side.file_options, **given)
    return replace(side, table=table or None, schema=schema, file_options=saved, **rows)


def _check_outputs(options: Options, *sides: Endpoint) -> None:
    """Refuse an output that could not be written, or that would harm the data or the evidence."""
    for path in filter(None, (options.breaks_out, options.digests_out)):
        check_table_file(path)
    for path in options.report:
        check_writable(path, (".pdf", ".md", ".html", ".xml", ".jsonld"))
    if options.repair_out:
        check_writable(options.repair_out, (".sql",))
    if options.waivers_out:
        from recon_assets.report.waivers import check_waivers_file

        if not options.structure:
            raise InputError(f"{Options.waivers_out} needs {Options.structure}.")
        check_waivers_file(options.waivers_out)
    written = [
        (Options.breaks_out, options.breaks_out),
        (Options.digests_out, options.digests_out),
        (Options.resume, options.resume and options.resume / "checkpoints.db"),
        (Options.incremental, options.incremental and options.incremental / "state"),
        *((Options.report, path) for path in options.report),
        (Options.repair_out, options.repair_out),
        (Options.waivers_out, options.waivers_out),
        (Options.evidence, options.evidence),
    ]
    for option, place in written:
        if place:
            check_apart(place, str(option), *sides)
    files = options.breaks_out, options.repair_out, options.waivers_out, *options.report
    for path in filter(None, files):
        if options.evidence and options.evidence.resolve() in path.resolve().parents:
            raise InputError(f"{path} would be added to the evidence. Put it beside that folder.")


def _check_held_sides(options: Options, source: Endpoint, target: Endpoint) -> None:
    """Refuse the options that need a URL or a path, where a side is an object."""
    if options.repair_out and target.location == _THROUGH_SQLALCHEMY:
        raise InputError(
            f"{Options.repair_out} needs the target as a URL, such as the engine's `url`."
        )
    option = options.first_given(Options.resume, Options.executor)
    if option and (is_held(source) or is_held(target)):
        raise InputError(
            f"{option} needs sides that another process can open, and a frame or a connection is "
            "not one. Give a URL or a path."
        )
