"""Computes a checkpoint's identity: a hash of all that its checksums depend on but the rows."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from recon_assets.compare.checksums.rollup import plan_leaf
from recon_assets.compare.execution.checkpoints import Identity
from recon_assets.compare.execution.task import Task
from recon_assets.compare.plan.model import Plan
from recon_assets.engines.connections.urls import public_options
from recon_assets.engines.protocol import Table
from recon_assets.pipeline.open_table import OpenTable

_FORMAT = 3  # raise it when a checkpoint's layout, or the way a value is read, changes


def identity_of(
    plan: Plan, sides: Sequence[OpenTable], task: Task, spec_hash: str | None
) -> Identity:
    """Hash the plan, the two sides and the settings that a checkpoint is valid for."""
    facts = {
        "plan": plan_facts(plan, [side.table for side in sides]),
        "sides": [_side_facts(side) for side in sides],
        "range_rows": task.tuning.range_rows,
        "outputs": sorted(task.outputs),
        "spec_hash": spec_hash,
    }
    return Identity(_release(), _hash(json.dumps(facts, sort_keys=True, default=bytes.hex)))


def lasting_identity_of(plan: Plan, sides: Sequence[OpenTable], task: Task) -> str:
    """Hash the same for the baseline of incremental runs, whose trackers see changes to files."""
    rules = plan.rules
    facts = {
        "release": _release(),
        "plan": plan_facts(plan, [side.table for side in sides]),
        "sides": [_side_facts(side) | {"stamp": None} for side in sides],
        "chosen": (rules.columns, rules.exclude),  # which decide what fields documents may have
        "ranges": (task.tuning.range_rows, rules.rollup),
    }
    return _hash(json.dumps(facts, sort_keys=True))


def plan_facts(plan: Plan, tables: Sequence[Table]) -> dict[str, Any]:
    """Return what must not change for two attempts to compare the same columns in the same way."""
    rules = plan.rules
    return {
        "tables": [table.label for table in tables],
        "schemas": [[(c.name, c.native) for c in table.columns] for table in tables],
        "leaf": plan_leaf(plan),
        "target_columns": [pair.target.name for pair in plan.pairs],
        "left_out": plan.left_out,
        "version": (rules.version_column, plan.version),
        "window": rules.window and str(rules.window),
        "sensitive": rules.sensitive,
        "token_key": rules.tokens and rules.tokens.id,
    }


def _side_facts(side: OpenTable) -> dict[str, Any]:
    """Return what identifies one side's rows, beyond its label.

    A label leaves out the URL's options, and one address can lead to several servers.
    """
    endpoint = side.endpoint
    return {
        "url_options": public_options(endpoint.location),
        "server": side.table.server_id(),
        "stamp": side.table.stamp,
        "where": endpoint.where,
        "query": endpoint.query,
        "file_options": {
            name: value for name, value in vars(endpoint.file_options).items() if value is not None
        },
    }


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _release() -> str:
    """Name this release. Another may read a value differently, so its checksums are not used."""
    from importlib.metadata import version

    return f"{version('recon-assets')}/{_FORMAT}"
