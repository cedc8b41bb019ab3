"""Hand the cases of one-table specs over to the database spec that has replaced them.

A case is handed over only when a run finds its row different again. Any other stays unwatched,
until a person resolves it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import pyarrow as pa
import sqlalchemy as sa

from recon_assets.compare.plan.model import Plan
from recon_assets.control.cases.identity import Casebook
from recon_assets.control.runs.unwatched import own_projects
from recon_assets.control.state import State
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import UNRESOLVED, Resolution
from recon_assets.spec import names
from recon_assets.spec.models import Side, Spec
from recon_assets.support import clock, pulse


class Handover:
    """Gives one run of a database spec the cases of the specs that compared its tables before."""

    def __init__(self, state: State, spec: Spec, run_id: str) -> None:
        self._state, self._spec, self._run_id = state, spec, run_id

    def take_over(self, table: str, target: str, plan: Plan, records: Iterable[pa.Table]) -> None:
        """Carry the deadlines and acceptances of earlier cases over to a table's breaks."""
        state, own = self._state, self._spec.for_table(table)
        for former, its_target in self._predecessors.get(table, ()):
            if not (
                _is_the_same(former.source, own.source)
                and _is_the_same(former.targets[its_target], own.targets[target])
            ):
                continue
            its_plan = replace(plan, rules=replace(plan.rules, sensitive=former.sensitive))
            new = Casebook(state, own, target, plan)
            old = Casebook(state, former, its_target, its_plan)
            discovery, basis = replace(new.discovery, run_id=self._run_id), old.discovery.basis
            each = ((seen for _, seen in book.observed_breaks(records)) for book in (new, old))
            pairs = zip(*each, strict=True)
            while some := list(islice(pairs, min(cases.BATCH_SIZE, own.tuning().lookup_keys))):
                cases.take_over(state.ledger, discovery, some, basis, now=clock.now(), sla=own.sla)
                pulse.beat()

    @cached_property
    def _predecessors(self) -> dict[str | None, list[tuple[Spec, str]]]:
        """The former specs and targets that have a case to hand over, by their source's table."""
        found, case = defaultdict[str | None, list[tuple[Spec, str]]](list), schema.cases.c
        if formers := list(self._former_specs()):
            holders = sa.select(case.pipeline_name, case.target).distinct()
            holders = holders.where(
                case.pipeline_name.in_({former.name for former in formers}),
                case.table_name.is_(None),
                UNRESOLVED | (case.resolution_type == Resolution.ACCEPTED),
            )
            held = set(map(tuple, self._state.ledger.rows(holders)))
            for former in formers:
                targets = (name for name in former.targets if (former.name, name) in held)
                found[former.source.table] += ((former, name) for name in targets)
        return found

    def _former_specs(self) -> Iterator[Spec]:
        """Yield the last one-table version of this spec, and of each that left the project."""
        own = own_projects(self._state)
        for record in self._state.roster.values():
            if record.name == self._spec.name or (record.removed and own & record.left.keys()):
                for version in [v for v in record.history.versions if not v.spec.is_database][-1:]:
                    # Fingerprints are keyed if any column is sensitive, which the roster omits.
                    sensitive = tuple(version.logged["content"]["sensitive"])
                    yield version.spec.model_copy(update={"sensitive": sensitive})


def _is_the_same(former: Side, own: Side) -> bool:
    """Return True if two sides name one table, whichever rows they select."""
    a, b = ((s.resource, s.schema_name, names.loose(s.table or "")) for s in (former, own))
    return a == b
