"""Adds the repairs of a target's unresolved cases to a script."""

from collections.abc import Sequence

from recon_assets.control.cases.identity import key_of
from recon_assets.control.cases.investigate import of_target
from recon_assets.control.connection_limits import with_reserved_connections
from recon_assets.control.state import State
from recon_assets.ledger import cases
from recon_assets.ledger.cases import Case, Condition
from recon_assets.repair.collecting import Page
from recon_assets.repair.script import Script
from recon_assets.spec.models import Spec
from recon_assets.support.visible import visible


def add_cases(script: Script, state: State, spec: Spec, target: str, *which: Condition) -> None:
    """Read the keys of the cases again on both sides, and add a repair for each that is broken."""

    def titled(page: Sequence[Case]) -> Page:
        titles = {key_of(state, c): f"Case {c.break_id}, key {visible(c.entity_id)}" for c in page}
        return list(titles), lambda key, _: titles[key]

    with with_reserved_connections(state.ledger, state.job(spec, None, None, target), 1) as job:
        size = job.tuning.lookup_keys
        pages = cases.pages(state.ledger, of_target(spec, target), *which, size=size)
        script.add_table(job, map(titled, pages))
