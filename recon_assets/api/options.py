"""The options of an ad-hoc comparison. Each field is a keyword of `diff`, and has a flag."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from recon_assets.spec import options

if TYPE_CHECKING:
    import duckdb
    import polars as pl
    import sqlalchemy as sa


class ArrowStream(Protocol):
    """A pandas frame, an Arrow table, a DuckDB relation, and so on."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


File: TypeAlias = str | os.PathLike[str]
Side: TypeAlias = (
    "File | ArrowStream | pl.LazyFrame | sa.URL | sa.Engine | sa.Connection"
    " | duckdb.DuckDBPyConnection"
)
Names: TypeAlias = str | Collection[str]
Limits: TypeAlias = Mapping[str, str | float | Decimal]


@dataclass(frozen=True, repr=False)  # a side can hold a password
class Options:
    """The options as they were given. `Request` checks them."""

    source: Side
    target: Side
    _: KW_ONLY
    # Which rows and columns
    table: Names | None = None
    target_table: Names | None = None
    tables: Names = ()
    exclude_table: Names = ()
    schema: str | None = None
    target_schema: str | None = None
    query: str | None = None
    target_query: str | None = None
    key: Names = ()
    columns: Names = ()
    exclude: Names = ()
    mapping: Mapping[str, str] | None = None
    where: str | None = None
    target_where: str | None = None
    since: str | date | timedelta | None = None
    sample: str | None = None
    fail_fast: bool = False
    # What counts as equal
    casts: Mapping[str, str] | None = None
    mode: str | None = None
    order_by: Names = ()
    group_by: Names = ()
    measures: Names = ()
    version_column: Names | None = None
    deleted: Names | Mapping[str, object] = ()
    profile: File | Mapping[str, Any] = "exact"
    abs_tol: Limits | None = None
    rel_tol: Limits | None = None
    digest: Literal["sha256", "blake3", "blake2b", "xxh3-128"] | None = None
    rollup: Literal["merkle", "accumulator"] | None = None
    structure: bool = False
    shared_only: bool = False
    settle: str | timedelta | None = None
    # What is given back
    explain: bool = False
    breaks_out: File | None = None
    report: File | Sequence[File] = ()
    evidence: File | None = None
    repair_out: File | None = None
    digests_out: File | None = None
    # How the work is done
    jobs: int = options.DEFAULT_JOBS
    range_rows: int = options.DEFAULT_RANGE_ROWS
    pushdown: Literal["auto", "always", "never"] = "auto"
    memory: str | None = None
    resume: File | None = None
    incremental: File | None = None
    fresh: bool = False
    executor: Literal["threads", "spark"] = "threads"
    # How a file was saved
    delimiter: str | None = None
    encoding: str | None = None
    decimal_mark: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    header: str | int | None = None
    escape: Literal["backslash"] | None = None
    extended_json: bool = False
