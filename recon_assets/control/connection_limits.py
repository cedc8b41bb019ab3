"""Enforce a resource's connection limit across every process that shares the ledger."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice

from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.job import Job
from recon_assets.spec.request import Endpoint
from recon_assets.support import pulse
from recon_assets.support.errors import InputError

_POLL_INTERVAL = 0.5  # seconds


@contextmanager
def with_reserved_connections(ledger: Ledger, job: Job, wanted: int | None = None) -> Iterator[Job]:
    """Reserve connections for a job, and yield a copy of the job that uses only those."""
    with reserve_connections(
        ledger, [job.source, *job.targets.values()], wanted or job.tuning.jobs
    ) as (
        source,
        *targets,
    ):
        yield replace(job, source=source, targets=dict(zip(job.targets, targets, strict=True)))


@contextmanager
def reserve_connections(
    ledger: Ledger, tables: Sequence[Endpoint], wanted: int = 1
) -> Iterator[list[Endpoint]]:
    """Wait for one connection for each table, and take up to `wanted` each if they are free.

    To avoid deadlock between runs, resources are reserved in name order, and all the tables of a
    resource at once.
    """
    limits = {table.load_limits.resource: table.load_limits.connections for table in tables}
    needed = Counter(
        table.load_limits.resource for table in tables if table.load_limits.connections
    )
    per_table = {}
    with ExitStack() as held:
        for resource, count in sorted(needed.items()):
            if count > (limit := limits[resource] or 0):
                raise InputError(
                    f"The run reads {count} tables of {resource} at once, and that resource allows "
                    f"only {limit}. Raise its `connections`."
                )
            per_table[resource] = (
                _acquire(ledger, resource, limit, least=count, wanted=wanted, held=held) // count
            )
        yield [
            replace(
                t,
                load_limits=replace(
                    t.load_limits, connections=per_table.get(t.load_limits.resource)
                ),
            )
            for t in tables
        ]


def _acquire(
    ledger: Ledger, resource: str, limit: int, least: int, wanted: int, held: ExitStack
) -> int:
    """Wait for `least` of a resource's connection leases. Return how many were added to `held`.

    A waiter releases its leases unless it can get enough. So two waiters cannot deadlock, even if
    both come to hold the queue's lease.
    """
    with ledger.lease(f"queue for {resource}"):
        while True:
            with ExitStack() as taken:
                successes = filter(None, _tries(ledger, resource, limit, taken))
                count = sum(islice(successes, least * wanted))
                if count >= least:
                    held.enter_context(taken.pop_all())
                    return count
            pulse.beat()
            time.sleep(_POLL_INTERVAL)


def _tries(ledger: Ledger, resource: str, limit: int, taken: ExitStack) -> Iterator[bool]:
    """Try each of a resource's leases in turn, and yield whether it was added to `taken`."""
    for number in range(limit):
        with ExitStack() as trying:
            name = f"connection {number} to {resource}"
            if acquired := trying.enter_context(ledger.lease(name, wait=False)):
                taken.enter_context(trying.pop_all())
        yield acquired
