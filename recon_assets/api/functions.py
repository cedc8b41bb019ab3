"""The Python API: `diff` and `assert_equal`. docs/python.md is the manual."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from typing import ParamSpec

from recon_assets.api.keywords import check_keywords
from recon_assets.api.options import Options
from recon_assets.api.result import Diff as Diff
from recon_assets.api.run import open_run
from recon_assets.api.typed_breaks import frame_schemas
from recon_assets.api.wording import with_keywords
from recon_assets.compare.execution.sinks import NoProgress
from recon_assets.pipeline.break_records import BreakRecords
from recon_assets.spec import names
from recon_assets.spec.option import Face, facing
from recon_assets.support.errors import ReconError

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
