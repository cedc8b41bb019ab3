"""Identities of checkpoints and baselines: hashes of all that checksums depend on but the rows."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from recon_assets.compare.checksums.rollup import plan_leaf
from recon_assets.compare.execution.checkpoints import Identity
from recon_assets.compare.execution.task import OpenTables, Task
from recon_assets.compare.plan.model import Plan
from recon_assets.engines.protocol import Table

_FORMAT = 3  # raise it when a checkpoint's layout, or the way a value is read, changes


def checkpoint_identity(plan: Plan, tables: OpenTables, task: Task) -> Identity:
    """Hash the plan, the two sides and the settings that a checkpoint is valid for."""
    facts = {
        "plan": plan_facts(plan, tables.both),
        "sides": _side_facts(tables),
        "range_rows": task.tuning.range_rows,
        "outputs": sorted(task.outputs),
        "spec_hash": task.spec_hash,
    }
    return Identity(_release(), _hash(json.dumps(facts, sort_keys=True, default=bytes.hex)))


def baseline_identity(plan: Plan, tables: OpenTables, task: Task) -> str:
    """Hash what a baseline is valid for. It has no file stamps, since trackers follow the files."""
    rules = plan.rules
    facts = {
        "release": _release(),
        "plan": plan_facts(plan, tables.both),
        "sides": [side | {"stamp": None} for side in _side_facts(tables)],
        "chosen": (rules.columns, rules.exclude),  # these decide which fields documents may have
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


def _side_facts(tables: OpenTables) -> list[dict[str, Any]]:
    """Return what identifies each side's rows, beyond its label.

    A label leaves out the URL's options, and one address can lead to several servers.
    """
    return [
        {**settings, "server": table.server_id(), "stamp": table.stamp}
        for table, settings in zip(tables.both, tables.settings, strict=True)
    ]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _release() -> str:
    """Name this release. Another may read a value differently, so its checksums are not used."""
    return f"{_version()}/{_FORMAT}"


@cache  # the look-up reads files, and each of many tables asks
def _version() -> str:
    from importlib.metadata import version

    return version("recon-assets")
