"""Checks that no session property of Trino can change the rows that are read."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from recon_assets.support.errors import InconclusiveError

# Limits that end a query with an error, and choices of how the same result is computed.
_HARMLESS = re.compile(
    r"""
    query_(max_.*|priority) | resource_overcommit | required_workers_.* | execution_policy
    | retry_.* | (query|task)_retry_.* | fault_tolerant_execution_.* | exchange_compression.*
    | task_.* | .*_partition_count | .*_splits_per_.* | .*spill.* | .*writer.* | redistribute_writes
    | join_(distribution_type|reordering_strategy|max_broadcast_table_size) | max_reordered_joins
    | distributed_sort | colocated_join | enable_(large_)?dynamic_filter(ing|s)
    | optimize_(?!metadata_queries)\w+ | (push|prefer|use|merge|rewrite)_\w+
    | iterative_optimizer_timeout | max_recursion_depth | collect_plan_statistics_for_all_queries
    | \w+\.(
        .*statistics.* | .*dynamic_filtering.* | .*writer.* | insert_.* | .*compression_codec
        | target_max_file_size | max_(initial_)?split_size | query_partition_filter_required.*
        | (orc|parquet)_max_.* | (projection|aggregation|join|topn)_pushdown_enabled
    )
    """,
    flags=re.VERBOSE,
)


def check_names(changed: Iterable[str], label: str) -> None:
    if unknown := [name for name in changed if not _HARMLESS.fullmatch(name)]:
        raise InconclusiveError(
            "changed_setting",
            f"The session on {label} has changed properties that could alter its rows: "
            f"{', '.join(unknown)}. Remove them from session_properties, or connect as a user for "
            "whom the server does not set them.",
        )


def check_session(ask: Callable[[str], Sequence[Sequence[Any]]], label: str) -> None:
    """Give no verdict if a property differs from the server's default, unless it is harmless."""
    properties = ask("SHOW SESSION")
    check_names((name for name, value, default, *_ in properties if value != default), label)
