"""The audit log. Each entry holds the hash of the one before it."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.schema import audit, specs
from recon_assets.support.hashes import canonical, hash_of


def record(db: sa.Connection, now: datetime, actor: str, action: str, **facts: Any) -> None:
    """Append an entry to the audit log.

    Pass the transaction that makes the change, so that the entry and the change commit together.
    """
    sequence, previous = head(db)
    fixed = {"sequence": sequence + 1, "previous": previous, "at": now}
    entry = canonical(facts | fixed | {"actor": actor, "action": action})
    db.execute(
        audit.insert().values(sequence=sequence + 1, entry=entry.decode(), hash=hash_of(entry))
    )


def head(db: sa.Connection) -> tuple[int, str | None]:
    """Return the sequence number and hash of the last entry, or (0, None) if there is none."""
    last = db.execute(audit.select().order_by(audit.c.sequence.desc()).limit(1)).first()
    return (last.sequence, last.hash) if last else (0, None)


def entries(ledger: Ledger) -> Iterator[Row]:
    """Yield every entry in order, reading a page at a time."""
    after = 0
    while page := ledger.rows(
        audit.select().where(audit.c.sequence > after).order_by(audit.c.sequence).limit(1000)
    ):
        yield from page
        after = page[-1].sequence


def faults(ledger: Ledger) -> Iterator[str]:
    """Verify the hash chain, and yield a description of each entry that breaks it."""
    sequence, previous = 0, None
    for row in entries(ledger):
        if row.sequence != sequence + 1:
            yield f"audit entries {sequence + 1} to {row.sequence - 1} were removed"
        elif hash_of(row.entry.encode()) != row.hash:
            yield f"audit entry {row.sequence} was changed"
        elif json.loads(row.entry).get("previous") != previous:
            yield f"audit entry {row.sequence} does not follow from the one before it"
        sequence, previous = row.sequence, row.hash


def note_spec(
    ledger: Ledger, name: str, digest: str, content: Any, project: str, now: datetime, by: str
) -> None:
    """Log a spec and its project, if the spec is new or its hash has changed."""
    own = specs.select().where(specs.c.pipeline_name == name).order_by(specs.c.version_id)
    known = ledger.rows(own)
    if not known or known[-1].hash != digest:
        with ledger.writing() as db:
            known = list(db.execute(own))
            if not known or known[-1].hash != digest:
                db.execute(specs.insert().values(pipeline_name=name, hash=digest, seen_at=now))
                action = "spec_changed" if known else "spec_added"
                record(
                    db, now, by, action, pipeline=name, hash=digest, spec=content, project=project
                )


def spec_versions(ledger: Ledger, name: str) -> list[Row]:
    """Return the versions of a spec that the ledger has seen, oldest first."""
    return ledger.rows(specs.select().filter_by(pipeline_name=name).order_by(specs.c.version_id))


def spec_contents(ledger: Ledger, name: str) -> dict[str, Any]:
    """Return the logged content of each version of a spec, by its hash."""
    marks = '"action":"spec_', f'"pipeline":"{name}"'
    query = sa.select(audit.c.entry).where(*(audit.c.entry.contains(mark) for mark in marks))
    logged = (json.loads(entry) for (entry,) in ledger.rows(query))
    return {
        one["hash"]: one["spec"] for one in logged if one.get("pipeline") == name and "spec" in one
    }


def spans(numbers: Iterable[int]) -> str:
    """Write numbers as ranges: `1-3,7` for 1, 2, 3 and 7."""
    runs = (list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda x: x[1] - x[0]))
    return ",".join("-".join(map(str, dict.fromkeys((run[0][1], run[-1][1])))) for run in runs)
