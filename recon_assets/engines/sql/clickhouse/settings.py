"""Checks that nothing in a ClickHouse session can hide or change the rows that are read.

ClickHouse has nearly two thousand settings, and gains more with each release. So a setting that
differs from its default must be known to be harmless, or there is no verdict.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recon_assets.support.errors import InconclusiveError, InputError

Ask = Callable[[str], Sequence[Sequence[Any]]]  # runs a query, and returns its rows

_OVERFLOWING = (
    "read",
    "result",
    "timeout",
    "group_by",
    "sort",
    "set",
    "distinct",
    "transfer",
    "join",
)
# Any other value of these could cut a result short with no error, so Recon sends these values.
_NEEDED = {
    **{f"{what}_overflow_mode": "throw" for what in _OVERFLOWING},
    **dict.fromkeys(("read_overflow_mode_leaf", "timeout_overflow_mode_leaf"), "throw"),
    **dict.fromkeys(("limit", "offset", "use_query_cache", "skip_unavailable_shards"), "0"),
    "additional_result_filter": "",
    "output_format_arrow_string_as_string": "1",
}
_WANTED = {
    "max_query_size": "16000000",
    "max_ast_elements": "5000000",
    "max_expanded_ast_elements": "50000000",
    "max_block_size": "16384",
    "session_timezone": "UTC",
}
_HARMLESS = re.compile(
    r"""
    # Limits, which end a query with an error while each overflow mode is `throw`.
    readonly | (max|min)_\w*(bytes|rows|size|threads|memory|bandwidth|execution|streams)\w*
    | max_\w*(concurrent|temporary|_to_read|ast_|parser|_depth|sessions|connections|redirects)\w*
    | \w*(timeout|retries|backoff|_pool_|wait_ms|wait_time)\w*(?<!_mode)(?<!_mode_leaf)
    | memory_\w+ | force_(index_by_date|primary_key) | throw_\w+ | \w*priority | workload\w*
    # Gates, which decide whether a statement is accepted.
    | allow_(experimental|suspicious|deprecated|database|statistic|create|drop|insert)\w*
    | implicit_select | allow_(ddl|introspection_functions|nondeterministic_mutations|hyperscan)
    | allow_(unrestricted_reads_from_keeper|server_credentials_in_user_queries)
    | allow_materialized_view_with_bad_select | enable_\w+_(codec|type|index|table)
    # Writing, DDL and backups.
    | \w*(insert|ddl|backup|deduplicat|on_cluster|replicated_(database|merge_tree))\w*
    | (alter|mutations|lightweight|update|replication|restore|materialize|materialized_views)_\w+
    | (database|default_(table|temporary|view|normal|materialized)|cloud_mode|s3queue|kafka)\w*
    | distributed_directory_monitor\w+ | enable_(lightweight_\w+|sharing_sets_for_mutations)
    | data_type_default_nullable | flatten_nested | ignore_drop_queries_probability
    | compatibility(_ignore_\w+)? | check_\w+_dependencies | stream_\w+ | fsync_metadata
    | number_of_mutations_\w+ | parallel_view_processing | optimize_throw_if_noop
    # Logs, profiles and the client's protocol.
    | (log|send|query_profiler|query_metric_log|opentelemetry|metrics|trace|jemalloc|network)_\w+
    | enable_\w*(log|logging|stack_trace)\w* | calculate_text_stack_trace | chdb_client_name
    | http_(?!allow_|skip_|x_)\w+ | enable_http_compression | add_http_cors_header
    | cancel_http_readonly_queries_on_client_close | interactive_delay | poll_interval
    | output_format_(pretty|json|csv|tsv|parquet|orc|avro|native|arrow_compression)\w*
    | low_cardinality_\w+ | date_time_(input|output)_format | cast_string_to_dynamic_use_inference
    | format_display_secrets_in_show_and_select | show_\w+ | mysql_map_\w+ | session_timezone
    | print_pretty_type_names | push_external_roles_in_interserver_queries
    # Caches of stored data, and ways to read it.
    | \w*(filesystem|page_cache|distributed_cache|uncompressed_cache|prefetch|read_method)\w*
    | query_cache_\w+ | enable_(reads_from|writes_to)_\w+_cache | use_query_condition_cache
    | load_marks_asynchronously | merge_tree_(min|max|use|compact|coarse)_\w+ | cache_warmer_threads
    | (s3|azure)_(max|min|strict|upload|use|check|validate|skip_empty)_\w+ | preferred_\w+_bytes
    | prefer_warmed_unmerged_parts_seconds | skip_download_if_exceeds_query_cache
    # Ways to compute the same result.
    | (query_plan|compile|min_count_to_compile|group_by_two_level|grace_hash|cross_join)_\w+
    | optimize_(move_to_prewhere|(read|aggregation|distinct)_in_(window_)?order)
    | optimize_(use_(implicit_)?projections|trivial_count_query|functions_to_subcolumns)
    | enable_(analyzer|memory_bound_merging_of_aggregation_results|vertical_final)
    | enable_parallel_(replicas|blocks_marshalling) | \w*_for_parallel_replicas
    | max_parallel_replicas | parallel_replicas_(local_plan|for_\w+|prefer_\w+|min_number\w+)
    | distributed_aggregation_memory_efficient | aggregation_memory_efficient_merge_threads
    | join_algorithm | use_(hedged_requests|concurrency_control|skip_indexes) | load_balancing\w*
    | prefer_localhost_replica | connections_with_failover_max_tries | serialize_query_plan
    | select_sequential_consistency | shared_merge_tree_\w+ | async_\w+_for_remote
    | execute_exists_as_scalar_subquery | allow_simdjson
    """,
    flags=re.VERBOSE,
)
_ROW_POLICY = re.compile("Row level filter|Row-level security filter|__row_policy_filter")


@dataclass(frozen=True)
class _Setting:
    value: str
    is_changed: bool
    is_locked: bool


def is_known(name: str) -> bool:
    """Return True if a setting is harmless at any value, or if Recon overrides it."""
    return name in _NEEDED or bool(_HARMLESS.fullmatch(name))


def overrides(ask: Ask, label: str) -> dict[str, str]:
    """Return the settings to send with each query."""
    now = _settings(ask, label)
    wrong = {name: v for name, v in _NEEDED.items() if name in now and now[name].value != v}
    if now["readonly"].value == "1":
        if wrong:
            raise InputError(
                f"The user of {label} may change no setting, and these could alter a result: "
                f"{', '.join(wrong)}. Give it readonly=2."
            )
        return {}
    wanted = _WANTED | ({"readonly": "2"} if now["readonly"].value == "0" else {})
    return wrong | {
        name: v for name, v in wanted.items() if name in now and not now[name].is_locked
    }


def check_session(ask: Ask, label: str) -> None:
    """Give no verdict if any setting differs from its default, and is not known to be harmless."""
    now = _settings(ask, label)
    unknown = {
        name: one.value
        for name, one in now.items()
        if one.is_changed and one.value != _NEEDED.get(name) and not _HARMLESS.fullmatch(name)
    }
    if unknown and "compatibility" in now:
        unknown = _beyond_compatibility(unknown, now, ask, label)
    if unknown:
        raise InconclusiveError(
            "changed_setting",
            f"The session on {label} has changed settings that could alter its rows: "
            f"{', '.join(unknown)}. Connect as a user whose profile leaves them at their defaults, "
            f"or give each its default in the URL, as ch_{next(iter(unknown))}=VALUE.",
        )


def check_row_policies(ask: Ask, relation: str, label: str) -> None:
    """Give no verdict if the plan has a row policy. Listing the policies needs a special right."""
    plan = ask(f"EXPLAIN json = 1, actions = 1 SELECT * FROM {relation}")
    if any(_ROW_POLICY.search(line) for (line,) in plan):
        raise InconclusiveError(
            "row_level_security",
            f"A row policy can hide rows of {label} from this user. Connect as a user who has "
            "none, or whose policy is USING 1.",
        )


def _settings(ask: Ask, label: str, clause: str = "") -> dict[str, _Setting]:
    """Return the settings that are changed, and those that Recon may send.

    The query gives one row, which a `limit` cannot cut short. The row is JSON, since older servers
    lack some of the columns.
    """
    listed = ", ".join(f"'{name}'" for name in (*_NEEDED, *_WANTED, "readonly"))
    found = ask(
        "SELECT arrayStringConcat(groupArray(formatRow('JSONEachRow', * EXCEPT description))) "
        f"FROM system.settings WHERE changed OR name IN ({listed}) {clause}"
    )
    rows = [json.loads(line) for (lines,) in found for line in lines.split("\n") if line]
    settings = {
        row["name"]: _Setting(
            row["value"],
            is_changed=bool(row["changed"]) and row["value"] != row.get("default"),
            is_locked=bool(row["readonly"]),
        )
        for row in rows
        if not row.get("is_obsolete") and not row.get("alias_for")
    }
    if "readonly" not in settings:
        raise InconclusiveError(
            "changed_setting",
            f"The settings of the session on {label} cannot be read, as one of them filters every "
            "result. Connect as a user with no offset, filter or additional_result_filter.",
        )
    return settings


def _beyond_compatibility(
    changed: dict[str, str], now: Mapping[str, _Setting], ask: Ask, label: str
) -> dict[str, str]:
    """Drop the settings that differ only because `compatibility` restores an old default."""
    if now["readonly"].value != "1" and not now["compatibility"].is_locked:
        own = _settings(ask, label, "SETTINGS compatibility = ''")
        return {name: v for name, v in changed.items() if name in own and own[name].is_changed}
    # This user cannot switch it off to look, and needs the right to read the server's history.
    history = ask(
        "SELECT version, change.1, change.2 FROM system.settings_changes "
        "ARRAY JOIN changes AS change"
    )
    kept = _release(now["compatibility"].value)
    earlier = {(name, value) for version, name, value in history if _release(version) > kept}
    return {name: value for name, value in changed.items() if (name, value) not in earlier}


def _release(version: str) -> list[int]:
    return list(map(int, re.findall("[0-9]+", version)[:2]))
