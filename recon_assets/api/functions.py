"""The Python API: `diff` and `assert_equal`. docs/python.md is the manual."""

import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import fields
from datetime import date, timedelta
from functools import update_wrapper
from numbers import Number
from types import NoneType
from typing import NamedTuple, ParamSpec

import numpy as np

from recon_assets.api.options import Options
from recon_assets.api.request import endpoints, is_held
from recon_assets.api.result import Diff as Diff
from recon_assets.api.run import open_run
from recon_assets.api.typed_breaks import frame_schemas
from recon_assets.api.wording import KEYWORDS, with_keywords
from recon_assets.compare.execution.sinks import NoProgress
from recon_assets.pipeline.break_records import BreakRecords
from recon_assets.spec import names
from recon_assets.spec.option import Face, facing
from recon_assets.spec.options import FileOptions
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReconError

P = ParamSpec("P")


def _taking(
    options: Callable[P, Options],
) -> Callable[[Callable[[Options], Diff]], Callable[P, Diff]]:
    """Give a function of `Options` their fields for its parameters.

    Its errors name keywords. Their tracebacks end at the caller, as our frames say nothing of the
    cause, and pytest would print their arguments, which can hold a password.
    """
    signature = inspect.signature(options).replace(return_annotation=Diff)

    def decorate(function: Callable[[Options], Diff]) -> Callable[P, Diff]:
        def call(*sides: P.args, **keywords: P.kwargs) -> Diff:
            __tracebackhide__ = True
            if unknown := [name for name in keywords if name not in signature.parameters]:
                advice = names.suggestion(unknown[0], signature.parameters)
                raise TypeError(f"{function.__name__}() has no keyword {unknown[0]!r}. {advice}")
            try:
                with facing(Face.PYTHON):
                    return function(options(*sides, **keywords))
            except ReconError as error:
                error.args = (with_keywords(str(error)),)
                raise error.with_traceback(None) from None

        update_wrapper(call, function, assigned=("__name__", "__qualname__", "__doc__"))
        vars(call)["__signature__"] = signature
        return call

    return decorate


@_taking(Options)
def diff(options: Options) -> Diff:
    """Compare a table or a database with its copy, and name every row and column that differs.

    Each side is a URL, a path, the name of a resource, a data frame, a SQLAlchemy `Engine`,
    `Connection` or `URL`, or a DuckDB connection or relation. The keywords are the flags of
    `recon diff`. Where that would exit with 2, this raises `ReconError`.
    """
    return _compare(options)


@_taking(Options)
def assert_equal(options: Options) -> Diff:
    """As `diff`, but raise `AssertionError` with the report unless the outcome is `passed`."""
    __tracebackhide__ = True
    if not (found := _compare(options)).passed:
        raise AssertionError(str(found))
    return found


def _compare(options: Options) -> Diff:
    check_keywords(options)
    with open_run(options) as run:
        if options.explain:
            return Diff(run.explain())
        found = run.compare(NoProgress(), NoProgress(), breaks := BreakRecords())
        run.write_reports(whole := run.sign(found))
        run.write_repair(found)
        return Diff(whole, found, breaks, frame_schemas(run.job))


class _Takes(NamedTuple):
    """The types that a keyword takes, and their description in an error."""

    description: str
    one: tuple[type, ...]
    each: tuple[type, ...] = ()  # of the items of a collection, if it takes one

    def wrong_part(self, given: object) -> list[object]:
        """Return the value, or its first item, if that is of another type."""
        if _is_one_of(given, self.one):
            return []
        if self.each and isinstance(given, Collection) and not isinstance(given, bytes | Mapping):
            return [item for item in given if not _is_one_of(item, self.each)][:1]
        return [given]


_RELATION = "a DuckDB relation"
_NAME, _PATH = (str, Number), (str, os.PathLike)  # a pandas column can be named by a number
_TEXT = _Takes("a string", (str, NoneType))
_NAMES = _Takes("a name or a list of names", (*_NAME, NoneType), _NAME)
_TAKES = {
    **dict.fromkeys(("table", "target_table", "tables", "exclude_table", "key"), _NAMES),
    **dict.fromkeys(("columns", "exclude", "order_by", "group_by", "measures"), _NAMES),
    **dict.fromkeys(
        ("query", "target_query", "where", "target_where"), _Takes("SQL in a string", _TEXT.one)
    ),
    **dict.fromkeys(
        ("mapping", "casts", "abs_tol", "rel_tol"),
        _Takes("a dictionary, with a column's name for each key", (Mapping, NoneType)),
    ),
    **dict.fromkeys(
        ("breaks_out", "evidence", "repair_out", "digests_out", "resume", "incremental"),
        _Takes("a path", (*_PATH, NoneType)),
    ),
    **{
        f.name: _Takes("True or False", (bool, np.bool_)) for f in fields(Options) if f.type is bool
    },
    **dict.fromkeys(("jobs", "range_rows"), _Takes("a whole number", (int,))),
    "version_column": _NAMES,
    "deleted": _Takes("a name or a dictionary", (*_NAMES.one, Mapping), _NAME),
    "profile": _Takes("a name, a path or a dictionary", (*_PATH, Mapping)),
    "report": _Takes("a path or a list of paths", (*_PATH, NoneType), _PATH),
    "since": _Takes("a string, a time or a timedelta", (*_TEXT.one, date, timedelta)),
    "settle": _Takes("a string or a timedelta", (*_TEXT.one, timedelta)),
    "header": _Takes("a string or a whole number", (*_TEXT.one, int)),
}


def check_keywords(given: Options) -> None:
    """Raise `InputError` for the first keyword that is of the wrong type or would be ignored."""
    for keyword in KEYWORDS.values():
        takes = _TAKES.get(keyword, _TEXT)
        for wrong in takes.wrong_part(getattr(given, keyword)):
            shown = "None" if wrong is None else f"a {type(wrong).__name__}"
            raise InputError(f"{keyword}= must be {takes.description}, and not {shown}.")
    in_order = {"--order-by": given.order_by, "--target-table": given.target_table}
    for flag, names in (in_order | {"--table": given.target_table and given.table}).items():
        if isinstance(names, set | frozenset) and len(names) > 1:
            raise InputError(f"{flag} must be a list, since a set has no order.")
    for keyword, reason in _ignored(given):
        if _is_given(getattr(given, keyword)):
            raise InputError(f"{keyword}= would have no effect, as {reason}. Drop it.")


def _ignored(given: Options) -> Iterator[tuple[str, str]]:
    """Yield each keyword that these sides have no use for, with the reason."""
    ends = endpoints(given.source, given.target, {})
    source, target = map(_one_set_of_rows, ends, (given.query, given.target_query))
    for keyword in ("table", "schema"):  # which serve the target too, unless it has its own
        if target:
            yield f"target_{keyword}", f"the target is {target}"
        if source and (target or _is_given(getattr(given, f"target_{keyword}"))):
            yield keyword, f"the source is {source}"
    for side, kind, query in (("source", source, "query"), ("target", target, "target_query")):
        for keyword in ("tables", "exclude_table") if kind else ():
            yield keyword, f"the {side} is {kind}"
        if kind == _RELATION:
            yield query, f"the {side} is {kind}"
    if target == _RELATION:
        yield "repair_out", f"the target is {target}"
    if all(map(is_held, ends)):
        yield from ((option.name, "neither side is a file") for option in fields(FileOptions))


def _one_set_of_rows(side: Endpoint, query: str | None) -> str | None:
    """Describe a side that has no tables to choose from, or return None for any other."""
    if side.frame is not None:
        return "a frame"
    if is_held(side) and side.table:
        return _RELATION
    return "a query" if query else None


def _is_one_of(given: object, types: tuple[type, ...]) -> bool:
    """Test a value's type, and take no bool for a number."""
    return bool in types if isinstance(given, bool) else isinstance(given, types)


def _is_given(value: object) -> bool:
    return (
        len(value) > 0
        if isinstance(value, Collection)
        else value is not None and value is not False
    )
