"""Checks the options of an ad-hoc comparison, and builds its job."""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

from recon_assets.api import sides
from recon_assets.api.conflicts import check_together
from recon_assets.api.files import Files
from recon_assets.api.options import File, Options
from recon_assets.pipeline.baseline_files import in_folder
from recon_assets.pipeline.databases.pairing import TableChoice
from recon_assets.pipeline.job import Job
from recon_assets.spec import options, request
from recon_assets.spec.options import chosen, parsed
from recon_assets.spec.profile import Algorithm, Deleted, Mode, RollupFamily
from recon_assets.spec.request import Endpoint, Rules, Tuning, Window
from recon_assets.support import clock
from recon_assets.support.errors import InputError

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
    source, target = sides.endpoints(given.source, given.target, saved)
    source = sides.narrowed(
        source,
        schema=schema,
        table=table or None,
        query=given.query,
        where=given.where,
    )
    target_where = given.where if given.target_where is None else given.target_where
    target = sides.narrowed(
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
