"""Turn breaks into cases: give each key its identity in the ledger, and seal sensitive keys."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.cells import Cells, Mask, as_mask, joined, matching, replaced
from recon_assets.compare.breaks.records import MONEY
from recon_assets.compare.breaks.witness import CUT, Found
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.plan.money import MoneyTotals, from_text, to_text
from recon_assets.control.state import State
from recon_assets.ledger import cases
from recon_assets.ledger.case_money import with_stakes
from recon_assets.ledger.cases import Case, Discovery, ObservedBreak
from recon_assets.spec.models import Side, Spec
from recon_assets.support import clock, pulse
from recon_assets.support.hashes import canonical, hash_of

_LONGEST_VALUE = 200  # characters that a case keeps; the evidence has the whole value
_HAS_A_LONG_STRING = rf'.*"([^"\\]|\\.){{{_LONGEST_VALUE + 1}}}.*'
_IDENTITY_BYTES = 20


class Casebook:
    """Identifies and opens the cases of one table and target under one plan."""

    def __init__(self, state: State, spec: Spec, target: str, plan: Plan) -> None:
        self._state, self._spec = state, spec
        key = [plan.pairs[n] for n in plan.key]
        self.key_names = [pair.name for pair in key]
        window = None if plan.rules.mode.keyed else plan.rules.window
        start, end = (window.start, window.end) if window else (None, None)
        table = [] if spec.table_name is None else [spec.table_name]
        self._prefix = canonical([spec.name, target, self.key_names, start, end, *table])
        self.has_a_window = bool(plan.rules.time_column)
        self._keyed = state.seal.keyed if plan.rules.sensitive else bytes
        self._key_rules = [
            [p.common.kind, *(p.field(side).rule.settings for side in SIDES)] for p in key
        ]
        self._mode = plan.rules.mode
        sealed = any(pair.sensitive for pair in key)
        self.discovery = Discovery(
            pipeline_name=spec.name,
            target=target,
            run_id=None,
            basis=self.basis_with(spec.source, spec.targets[target]),
            sealed=sealed,
            quiet=False,
            window_start=start,
            window_end=end,
            table_name=spec.table_name,
        )

    def basis_with(self, source: Side, target: Side) -> str:
        """Return a hash of the sides' tables and filters, and the plan's key rules and mode."""
        basis = [[_relation(source), _relation(target)], self._key_rules, self._mode]
        return hash_of(json.dumps(basis, default=str).encode())[-16:]

    def identity(self, key: bytes) -> bytes:
        """Return the hash that identifies a key's case. For a sensitive key it is a keyed hash."""
        if self.discovery.sealed:
            return self._state.seal.keyed(self._prefix + key)[:_IDENTITY_BYTES]
        return sha256(self._prefix + key).digest()[:_IDENTITY_BYTES]

    def observed_breaks(self, records: Iterable[pa.Table]) -> Iterator[tuple[bytes, ObservedBreak]]:
        """Yield each broken key with its break, merging the adjacent records of one key."""
        seal = self._state.seal if self.discovery.sealed else None
        rows = _merged(chain.from_iterable(map(_rows, records)))
        for key, fingerprint, money, entity_id, type_, detail in rows:
            identity = self.identity(key)
            entity_key = seal.close(key, identity) if seal else key
            fingerprint = self._keyed(fingerprint)[:_IDENTITY_BYTES]
            detail = with_stakes(detail, money) if money else detail
            yield key, ObservedBreak(identity, entity_key, entity_id, type_, detail, fingerprint)

    def open_cases(
        self, seen: Iterable[ObservedBreak], run_id: str | None, *, quiet: bool = False
    ) -> None:
        """Store the breaks as cases, in batches. `quiet` cases raise no open-break alert."""
        discovery = replace(self.discovery, run_id=run_id, quiet=quiet)
        now, seen = clock.now(), iter(seen)
        size = min(cases.BATCH_SIZE, self._spec.tuning().lookup_keys)
        while some := list(islice(seen, size)):
            cases.open_cases(self._state.ledger, discovery, some, now, self._spec.sla)
            pulse.beat()


def key_of(state: State, case: Case) -> bytes:
    """Return a case's encoded key, decrypting it if it is sealed."""
    stored = bytes(case.entity_key)
    return state.seal.open(stored, bytes(case.identity)) if case.sealed else stored


def key_names(case: Case) -> list[str]:
    return list(json.loads(case.detail)["key"])


def as_found(case: Case | ObservedBreak) -> Found:
    return Found(case.break_type, json.loads(case.detail)["target"])


def _rows(records: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Yield each record's key, fingerprint and money, then its entity id, type and detail."""
    key, source, target = (records[name].combine_chunks() for name in ("key", *SIDES))
    columns = (
        records["identity"],
        records["fingerprint"],
        records[MONEY] if MONEY in records.column_names else pa.nulls(len(records)),
        _entity_ids(key),
        records["type"],
        joined(
            '{"key": ', _cut(key), ', "source": ', _cut(source), ', "target": ', _cut(target), "}"
        ),
    )
    return zip(*(column.to_pylist() for column in columns), strict=True)


def _merged(rows: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Merge the adjacent rows of each key into the first, combining fingerprints and money."""
    row = next(rows, None)
    while row:
        key, fingerprint, money, entity_id, type_, detail = row
        fingerprint, total = sha256(fingerprint).digest(), None
        while (row := next(rows, None)) and row[0] == key:
            _, later_fingerprint, later_money, *_ = row
            fingerprint = sha256(fingerprint + later_fingerprint).digest()
            if money:
                total = total or MoneyTotals(from_text(money))
                total.add(from_text(later_money))
        yield key, fingerprint, to_text(total) if total else money, entity_id, type_, detail


def _entity_ids(keys: pa.Array) -> pa.Array:
    """Return each key as display text. Only keys with NULL, escapes or long parts are parsed."""
    quoted = pc.list_slice(pc.split_pattern(keys, '"'), 3, step=4)  # every value, and no name
    plain = pc.binary_join(quoted, pa.scalar(", ", keys.type))
    is_long = pc.greater(pc.utf8_length(keys), _LONGEST_VALUE)
    odd = as_mask(pc.or_(is_long, pc.match_substring_regex(keys, r'\\|": null')))
    return _rewritten(plain, odd, map(_entity_id, keys.filter(odd).to_pylist()))


def _entity_id(key: str) -> str:
    """Return one key as display text. NUL is escaped, as PostgreSQL cannot store it in text."""
    parts = ("NULL" if part is None else _truncated(part) for part in json.loads(key).values())
    return ", ".join(parts).replace("\0", "\\u0000")


def _cut(objects: pa.Array) -> pa.Array:
    """Truncate the long values in JSON objects, and write a missing object as `null`."""
    long = as_mask(pc.greater(pc.utf8_length(objects), 2 * _LONGEST_VALUE))
    long[long] = matching(objects.filter(long), _HAS_A_LONG_STRING)  # a wide row may have none
    cut = (
        {column: text and _truncated(text) for column, text in json.loads(one).items()}
        for one in objects.filter(long).to_pylist()
    )
    texts = (json.dumps(one, ensure_ascii=False) for one in cut)
    return _rewritten(objects, long, texts).fill_null("null")


def _truncated(text: str) -> str:
    return f"{text[:_LONGEST_VALUE]}{CUT}" if len(text) > _LONGEST_VALUE else text


def _relation(side: Side) -> dict[str, Any]:
    """Return the settings that select a side's rows.

    An unset schema is left out, so that the `basis` of cases that are already stored still matches.
    """
    schema = {"schema": side.schema_name} if side.schema_name else {}
    return side.model_dump(include={"resource", "table", "query", "where"}) | schema


def _rewritten(texts: pa.Array, chosen: Mask, new: Iterable[str]) -> pa.Array:
    """Return the texts with the chosen ones replaced by `new`, in order."""
    return replaced(Cells(texts), chosen, Cells(pa.array(new, pa.large_string()))).values
