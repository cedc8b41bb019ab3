"""Compare the keys of a batch of change events on both sides, and update their cases."""

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime

from recon_assets.compare.plan.model import Plan
from recon_assets.control.cases.causes import watch_connector
from recon_assets.control.cases.classification import RecheckOutcome
from recon_assets.control.cases.investigate import investigate
from recon_assets.control.cases.recheck import Rechecker
from recon_assets.control.state import State
from recon_assets.control.streaming.events import EventKey, Readings
from recon_assets.control.streaming.keys import KeyFinder
from recon_assets.ledger import schema
from recon_assets.spec.models import Spec
from recon_assets.support.errors import InputError, redacting

_WORST_FIRST = (
    RecheckOutcome.DIFFERENT,
    RecheckOutcome.UNREAD,
    RecheckOutcome.EQUAL,
    RecheckOutcome.GONE,
)


def keyed_plan(state: State, spec: Spec, target: str) -> tuple[Plan, KeyFinder]:
    """Open the tables to learn their columns, and which of them events name rows by."""
    with redacting(spec.sensitive), closing(Rechecker(state, spec, target)) as rechecker:
        plan, _ = rechecker.planned()
        if not plan.rules.mode.keyed:
            raise InputError(f"Change events name keys, and {spec.name} is compared without one.")
        return plan, KeyFinder(plan, rechecker.tables)


def recheck(
    state: State, spec: Spec, target: str, changes: Mapping[Readings, datetime | None], by: EventKey
) -> dict[Readings, RecheckOutcome]:
    """Recheck the changed keys, and open and update their cases. The caller holds their lock."""
    with redacting(spec.sensitive), closing(Rechecker(state, spec, target)) as rechecker:
        plan, casebook = rechecker.planned()
        finder = KeyFinder(plan, rechecker.tables)
        if [pair.name for pair in finder.pairs] != [column.name for column in by.columns]:
            raise InputError(
                f"The columns that name a row of {spec.name} have changed. Start the stream again. "
                "No event is lost."
            )
        found = finder.find(list(changes), spec.tuning().batch_bytes)
        meant = dict(zip(changes, found, strict=True))
        changed_at = {identity: changes[key] for key in changes for identity in meant[key]}
        rechecked = rechecker.read(list(changed_at))
    casebook.open_cases(
        (seen._replace(changed_at=changed_at[key]) for key, seen in rechecked.broken.items()), None
    )
    if rechecked.broken:
        watch_connector(state, spec, target, [])
    touched = schema.cases.c.identity.in_(list(map(casebook.identity, changed_at)))
    investigate(state, spec, target, touched)
    return {
        key: min(
            (rechecked.result_of(identity).outcome for identity in identities),
            key=_WORST_FIRST.index,
            default=RecheckOutcome.GONE,
        )
        for key, identities in meant.items()
    }
