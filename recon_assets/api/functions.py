"""The Python API: `diff` and `assert_equal`. docs/python.md is the manual."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from functools import update_wrapper
from inspect import Parameter, Signature, getdoc
from typing import Any, ParamSpec

import numpy as np

from recon_assets.api.request import DataSource, endpoints, is_held
from recon_assets.api.result import Diff as Diff
from recon_assets.api.run import open_run
from recon_assets.api.typed_breaks import frame_schemas
from recon_assets.compare.execution.sinks import NoProgress
from recon_assets.pipeline.run_files import BreakRecords
from recon_assets.spec import names
from recon_assets.spec.option import Face, Option, declared, facing, with_options
from recon_assets.spec.options import FileOptions, Options
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReconError

P = ParamSpec("P")
_KEYWORDS = {option.name: option for option in declared(Options)}
_RELATION = "a DuckDB relation"


@with_options
class _Arguments(Options):
    """The arguments of `diff`. Type checkers take its signature from this class."""

    source: DataSource = field(kw_only=False, repr=False)  # a side can hold a password
    target: DataSource = field(kw_only=False, repr=False)


def _taking(
    arguments: Callable[P, _Arguments],
) -> Callable[[Callable[[_Arguments], Diff]], Callable[P, Diff]]:
    """Turn a function of `_Arguments` into one of two sides and a keyword for each option.

    Tracebacks end at the caller. Recon's frames say nothing of the cause, and pytest would print
    their arguments, which can hold a password.
    """
    parameters = [
        Parameter(side, Parameter.POSITIONAL_OR_KEYWORD, annotation=DataSource)
        for side in ("source", "target")
    ]
    parameters += (
        Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=option.given)
        for name, option in _KEYWORDS.items()
    )
    signature = Signature(parameters, return_annotation=Diff)
    described = "\n".join(f"    {name}: {option.help}" for name, option in _KEYWORDS.items())

    def decorate(function: Callable[[_Arguments], Diff]) -> Callable[P, Diff]:
        def call(*sides: P.args, **keywords: P.kwargs) -> Diff:
            __tracebackhide__ = True
            if unknown := [name for name in keywords if name not in signature.parameters]:
                advice = names.suggestion(unknown[0], signature.parameters)
                raise TypeError(f"{function.__name__}() has no keyword {unknown[0]!r}. {advice}")
            try:
                signature.bind(*sides, **keywords)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            try:
                with facing(Face.PYTHON):
                    keywords.update(_parsed(keywords))
                    return function(arguments(*sides, **keywords))
            except ReconError as error:
                raise error.with_traceback(None) from None

        update_wrapper(call, function, assigned=("__name__", "__qualname__"))
        call.__doc__ = f"{getdoc(function)}\n\nKeywords:\n{described}"
        vars(call)["__signature__"] = signature
        return call

    return decorate


@_taking(_Arguments)
def diff(given: _Arguments) -> Diff:
    """Compare a table or a database with its copy, and name every row and column that differs.

    Each side is a URL, a path, the name of a resource, a data frame, a SQLAlchemy `Engine`,
    `Connection` or `URL`, or a DuckDB connection or relation. The keywords are the flags of
    `recon diff`. Where the command would exit with 2, this raises `ReconError`.
    """
    return _compare(given)


@_taking(_Arguments)
def assert_equal(given: _Arguments) -> Diff:
    """Compare as `diff` does, and raise `AssertionError` with the report unless the run passes."""
    __tracebackhide__ = True
    if not (found := _compare(given)).passed:
        raise AssertionError(str(found))
    return found


def _compare(given: _Arguments) -> Diff:
    source, target = endpoints(given.source, given.target)
    for option, reason in _ignored(source, target, given):
        if given.first_given(option):
            raise InputError(f"{option.name}= would have no effect, as {reason}. Drop it.")
    with open_run(source, target, given) as run:
        if given.explain:
            return Diff(run.explain())
        found = run.compare(NoProgress(), NoProgress(), breaks := BreakRecords())
        run.write_reports(whole := run.sign(found))
        run.write_repair(found)
        return Diff(whole, found, breaks, frame_schemas(run.job), run.waivers(found))


def _parsed(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Check the type of each option among the keywords, and return their parsed values."""
    given = {
        _KEYWORDS[name]: bool(value) if isinstance(value, np.bool_) else value
        for name, value in keywords.items()
        if name in _KEYWORDS
    }
    for option, value in given.items():
        option.check_type(value)
    parsed = {option.name: option.read(value) for option, value in given.items()}
    paired = [Options.table] if parsed.get(Options.target_table.name) else []
    for option in (Options.order_by, Options.target_table, *paired):
        if isinstance(listed := given.get(option), set | frozenset) and len(listed) > 1:
            raise InputError(f"{option} must be a list, since a set has no order.")
    return parsed


def _ignored(source: Endpoint, target: Endpoint, options: Options) -> Iterator[tuple[Option, str]]:
    """Yield each option that these sides have no use for, with the reason."""
    source_is = _one_set_of_rows(source, options.query)
    target_is = _one_set_of_rows(target, options.target_query)
    # The source's table and schema serve the target too, unless the target has its own.
    for shared, own in (
        (Options.table, Options.target_table),
        (Options.schema, Options.target_schema),
    ):
        if target_is:
            yield own, f"the target is {target_is}"
        if source_is and (target_is or options.first_given(own)):
            yield shared, f"the source is {source_is}"
    for side, kind, query in (
        ("source", source_is, Options.query),
        ("target", target_is, Options.target_query),
    ):
        for option in (Options.tables, Options.exclude_table) if kind else ():
            yield option, f"the {side} is {kind}"
        if kind == _RELATION:
            yield query, f"the {side} is {kind}"
    if target_is == _RELATION:
        yield Options.repair_out, f"the target is {target_is}"
    if is_held(source) and is_held(target):
        yield from ((option, "neither side is a file") for option in declared(FileOptions))


def _one_set_of_rows(side: Endpoint, query: str | None) -> str | None:
    """Describe a side that has no tables to choose from, or return None for any other."""
    if side.frame is not None:
        return "a frame"
    if is_held(side) and side.table:
        return _RELATION
    return "a query" if query else None
