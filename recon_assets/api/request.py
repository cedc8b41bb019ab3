"""Checks the options of an ad-hoc comparison, and builds its job."""

import os
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

from recon_assets.api.options import File, Options, Side
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.frames.table import Frame
from recon_assets.engines.registry import check_apart
from recon_assets.pipeline.baseline_files import in_folder
from recon_assets.pipeline.break_files import check_table_file, check_writable
from recon_assets.pipeline.databases.pairing import TableChoice
from recon_assets.pipeline.job import Job
from recon_assets.spec import options, request
from recon_assets.spec.options import Executor, FileOptions, chosen, parsed
from recon_assets.spec.profile import Algorithm, Deleted, Mode, RollupFamily
from recon_assets.spec.request import Endpoint, Rules, Tuning, Window
from recon_assets.support import clock
from recon_assets.support.errors import InputError


@dataclass(frozen=True)
class Files:
    """The files and folders that a run is to write."""

    breaks: Path | None
    digests: Path | None
    reports: Sequence[Path]
    evidence: Path | None
    repair: Path | None
    checkpoints: Path | None
    baselines: Path | None

    def check(self, *sides: Endpoint) -> None:
        """Refuse a file that could not be written, before any row is read."""
        for path in filter(None, (self.breaks, self.digests)):
            check_table_file(path)
        for path in self.reports:
            check_writable(path, (".pdf", ".md", ".html", ".xml", ".jsonld"))
        if self.repair:
            check_writable(self.repair, (".sql",))
        by_flag = {
            "--breaks-out": [self.breaks],
            "--digests-out": [self.digests],
            "--resume": [self.checkpoints and self.checkpoints / "checkpoints.db"],
            "--incremental": [self.baselines and self.baselines / "state"],
            "--report": self.reports,
            "--repair-out": [self.repair],
            "--evidence": [self.evidence],
        }
        for flag, paths in by_flag.items():
            for path in filter(None, paths):
                check_apart(path, flag, *sides)
        for path in filter(None, (self.breaks, self.repair, *self.reports)):
            if self.evidence and self.evidence.resolve() in path.resolve().parents:
                raise InputError(
                    f"{path} would be added to the evidence. Put it beside that folder."
                )


TARGET = "target"  # the name of the job's one target


@dataclass(frozen=True)
class Request:
    """What an ad-hoc run is to do. Over several tables, `job` is the template for each."""

    job: Job
    run_id: str
    choice: TableChoice
    # A job takes one of each of these, and a run over several tables takes one for each table.
    versions: Sequence[str]
    markers: Sequence[Deleted]
    files: Files
    on_spark: bool

    @classmethod
    def of(cls, given: Options) -> Self:
        """Build the request, or raise `InputError`. No database is opened."""
        patterns = _names(given.tables)
        named = options.tables(_names(given.table), _names(given.target_table), patterns)
        source, target = _endpoints(given, *named[0])
        versions, markers = [n for n in _names(given.version_column) if n], _markers(given.deleted)
        rules, files, run_id = _rules(given, versions, markers), _files(given), str(uuid.uuid4())
        files.check(source, target)
        on_spark = chosen(options.Executor, given.executor, "--executor") == options.Executor.SPARK
        check_together(given, rules, source, target)
        state = files.baselines
        job = Job(
            source,
            {TARGET: target},
            rules,
            _tuning(given),
            evidence=bool(files.evidence),
            incremental=in_folder(state, run_id, fresh=given.fresh) if state else None,
        )
        choice = TableChoice(named if len(named) > 1 else (), patterns, _names(given.exclude_table))
        return cls(job, run_id, choice, versions, markers, files, on_spark)


def _endpoints(given: Options, table: str, target_table: str) -> tuple[Endpoint, Endpoint]:
    saved = {
        "delimiter": parsed(options.delimiter_from, given.delimiter, "--delimiter"),
        "encoding": given.encoding,
        "decimal_mark": chosen(options.DecimalMark, given.decimal_mark, "--decimal-mark"),
        "date_order": chosen(options.DateOrder, given.date_order, "--date-order"),
        "sheet": given.sheet,
        "header": parsed(options.header_from, given.header, "--header"),
        "escape": chosen(options.FileEscape, given.escape, "--escape"),
        "extended_json": given.extended_json or None,
    }
    schema, target_schema = request.schemas(given.schema, given.target_schema)
    source, target = endpoints(given.source, given.target, saved)
    source = narrowed(
        source,
        schema=schema,
        table=table or None,
        query=given.query,
        where=given.where,
    )
    target_where = given.where if given.target_where is None else given.target_where
    target = narrowed(
        target,
        schema=target_schema,
        table=target_table or None,
        query=given.target_query,
        where=target_where,
        mapping=_by_column(given.mapping),
    )
    return source, target


def _rules(given: Options, versions: Sequence[str], markers: Sequence[Deleted]) -> Rules:
    by_column = options.column_rules(
        _by_column(given.casts),
        _by_column(given.abs_tol),
        _by_column(given.rel_tol),
    )
    amendments: dict[str, Any] = {
        "mode": chosen(Mode, given.mode or None, "--mode"),
        "order_by": _names(given.order_by) or None,
        "group_by": _names(given.group_by) or None,
        "measures": _names(given.measures) or None,
        "deleted": next(iter(markers), None),
        "digest": chosen(Algorithm, given.digest, "--digest"),
        "rollup": chosen(RollupFamily, given.rollup, "--rollup"),
    }
    share = parsed(options.share_from, given.sample, "--sample")
    return Rules(
        key=_names(given.key),
        columns=_names(given.columns),
        exclude=_names(given.exclude),
        version_column=next(iter(versions), None),
        profile=options.profile(given.profile).amended(columns=by_column, **amendments),
        must_exist=tuple(by_column),
        structure=given.structure,
        shared_only=given.shared_only,
        settle=parsed(options.settle_from, _spelled(given.settle), "--settle"),
        window=_window(given, versions),
        sample=None if share == 1 else share,
        fail_fast=given.fail_fast,
    )


def _window(given: Options, versions: Sequence[str]) -> Window | None:
    since = partial(options.start_from, now=clock.now())
    if not (start := parsed(since, _spelled(given.since), "--since")):
        return None
    if not versions:
        raise InputError(
            "--since needs the column of each row's time. Name it with --version-column."
        )
    return Window(versions[0], start, options.OPEN_END)


def _spelled(given: object) -> object:
    """Spell a `timedelta` as a flag would have it, in the largest unit that is exact."""
    if isinstance(given, timedelta):
        for unit, seconds in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
            if not given.total_seconds() % seconds:
                return f"{int(given.total_seconds()) // seconds}{unit}"
    return given


def _tuning(given: Options) -> Tuning:
    for flag, number, most in (
        ("--jobs", given.jobs, options.MOST_JOBS),
        ("--range-rows", given.range_rows, options.MOST_RANGE_ROWS),
    ):
        if not 1 <= number <= most:
            raise InputError(f"{flag} must be a whole number from 1 to {most:,}.")
    return Tuning(
        jobs=given.jobs,
        range_rows=given.range_rows,
        pushdown=chosen(options.Pushdown, given.pushdown, "--pushdown") or options.Pushdown.AUTO,
        memory=parsed(options.memory_from, given.memory, "--memory") or options.DEFAULT_MEMORY,
    )


def _files(given: Options) -> Files:
    def path(file: File | None) -> Path | None:
        return None if file is None else Path(file)

    reports = [given.report] if isinstance(given.report, str | os.PathLike) else given.report
    return Files(
        breaks=path(given.breaks_out),
        digests=path(given.digests_out),
        reports=list(map(Path, reports or ())),
        evidence=path(given.evidence),
        repair=path(given.repair_out),
        checkpoints=path(given.resume),
        baselines=path(given.incremental),
    )


def _markers(given: object) -> list[Deleted]:
    """Return the delete markers: columns, or columns with the values that mean deleted."""
    by_column = given if isinstance(given, Mapping) else dict.fromkeys(_names(given))
    return [Deleted(str(column), _names(values)) for column, values in by_column.items() if column]


def _names(given: object) -> tuple[str, ...]:
    """Return one name or several as text. A pandas column can be named by a number."""
    if given is None:
        return ()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)


def _by_column(given: Mapping[str, object] | None) -> dict[str, str]:
    return {str(name): str(value) for name, value in (given or {}).items()}


THROUGH_SQLALCHEMY = "sqlalchemy://"


def endpoints(source: Side, target: Side, saved: Mapping[str, Any]) -> tuple[Endpoint, Endpoint]:
    """Build both endpoints, with the file options in `saved`. One object is opened only once."""
    first = _endpoint(source, saved)
    return first, first if target is source else _endpoint(target, saved)


def narrowed(side: Endpoint, **relation: Any) -> Endpoint:
    """Add the table or query, the filter and the mapping. A DuckDB relation is its own table."""
    if isinstance(side, BorrowedEndpoint) and side.table:
        relation |= {"table": side.table, "schema": None}
    return replace(side, **relation)


def is_held(side: Endpoint) -> bool:
    """Whether the side is an object of this process."""
    return side.frame is not None or isinstance(side, BorrowedEndpoint)


def _endpoint(side: Any, saved: Mapping[str, Any]) -> Endpoint:
    # A library that is not loaded cannot have made the object, and takes time to load.
    sa, duckdb = sys.modules.get("sqlalchemy"), sys.modules.get("duckdb")
    if sa and isinstance(side, sa.URL):
        side = side.render_as_string(hide_password=False)
    if isinstance(side, str):
        return request.endpoint(side, saved)
    if side is None:
        raise InputError("A side is None. Give a URL, a path, a frame or a connection.")
    file_options = FileOptions(**saved)
    if isinstance(side, os.PathLike):
        return Endpoint(os.fspath(side), file_options=file_options)
    if sa and isinstance(side, sa.Engine | sa.Connection):
        from recon_assets.engines.sql.generic.borrowed import BorrowedSession

        session = BorrowedSession(side)
        return BorrowedEndpoint(THROUGH_SQLALCHEMY, file_options=file_options, session=session)
    if duckdb and isinstance(side, duckdb.DuckDBPyConnection | duckdb.DuckDBPyRelation):
        from recon_assets.engines.sql.duckdb.borrowed import session_of

        own, table = session_of(side)
        return BorrowedEndpoint("duckdb://", table, file_options=file_options, session=own)
    return Endpoint("", file_options=file_options, frame=Frame(side))


def check_together(given: Options, rules: Rules, source: Endpoint, target: Endpoint) -> None:
    on_spark = given.executor == Executor.SPARK.value
    if given.incremental and on_spark:
        raise InputError("--incremental runs in one process. Drop --executor.")
    if given.fresh and not given.incremental:
        raise InputError("--fresh is for a run with --incremental.")
    if given.repair_out and target.location == THROUGH_SQLALCHEMY:
        raise InputError("--repair-out needs the target as a URL, such as the engine's `url`.")
    elsewhere = {"--resume": given.resume, "--executor": on_spark}
    if (flag := first_given(elsewhere)) and any(map(is_held, (source, target))):
        raise InputError(
            f"{flag} needs sides that another process can open, and a frame or a connection is "
            "not one. Give a URL or a path."
        )
    # Evidence is of root digests, a repair is of every break, and a break that settles is none.
    whole = {
        "--evidence": given.evidence,
        "--repair-out": given.repair_out,
        "--settle": given.settle,
    }
    with_state = elsewhere | {"--incremental": given.incremental}
    if rules.sample and (flag := first_given(whole | with_state)):
        raise InputError(
            f"{flag} needs every range, and --sample takes only some. Drop one of them."
        )
    if rules.fail_fast and (flag := first_given(whole)):
        raise InputError(
            f"{flag} needs every range, and --fail-fast can stop early. Drop one of them."
        )


def first_given(values: Mapping[str, object]) -> str | None:
    """Return the first of these flags that has a value."""
    return next((flag for flag, value in values.items() if value), None)
