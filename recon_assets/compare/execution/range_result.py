"""The result of comparing one range, and its form in a checkpoint."""

import json
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import pyarrow as pa

from recon_assets.canonical.rows import Accumulator
from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.breaks.tally import ShownBreak, Tally
from recon_assets.compare.breaks.tolerance import Level
from recon_assets.compare.execution.checkpoints import Checkpoint
from recon_assets.compare.execution.sinks import Output
from recon_assets.compare.hints.examples import Examples, time_columns
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.runtime.spill import Piece, Spill, packed
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.support.errors import ReadError

_LENGTH = struct.Struct(">Q")
_NO_CHECKSUM = RangeChecksum(0, {})


@dataclass
class RangeResult:
    """One range's checksums and breaks. A range that failed has only its error and its costs."""

    number: int
    keys: KeyRange
    source: RangeChecksum = _NO_CHECKSUM
    target: RangeChecksum = _NO_CHECKSUM
    in_engine: tuple[bool, bool] = (False, False)
    tally: Tally = field(default_factory=Tally)
    examples: Examples = field(default_factory=Examples)
    sums: list[Accumulator] = field(default_factory=list)
    error: ReadError | None = None
    attempts: int = 1
    seconds: float = 0
    bytes_moved: int = 0
    read_by: str = ""  # the attempt that saved it, if it comes from a checkpoint
    _spill: Spill = field(default_factory=Spill)
    _pending_outputs: list[tuple[Output, Piece]] = field(default_factory=list)

    def set_aside(self, output: Output, table: pa.Table) -> None:
        """Keep rows on disk until this range's turn, since sinks take them in range order."""
        self._pending_outputs.append((output, self._spill.write(table)))

    def outputs(self) -> Iterator[tuple[Output, pa.Table]]:
        return ((output, self._spill.read(piece)) for output, piece in self._pending_outputs)

    def close(self) -> None:
        self._spill.close()

    def checkpoint(self, snapshots: str, attempt: str) -> Checkpoint:
        """Serialise the result as JSON and Arrow, neither of which runs code when it is read."""
        sides = [
            [
                [digest.hex() for _, digest in sorted(side.columns.items())],
                side.duplicate_keys,
                side.null_keys,
            ]
            for side in (self.source, self.target)
        ]
        costs = [self.in_engine, self.attempts, self.seconds, self.bytes_moved]
        sums = [total.state().hex() for total in self.sums]
        digests = json.dumps([sides, sums, costs, attempt]).encode()
        findings = None
        if self.tally.differences or self._pending_outputs:
            head = json.dumps(
                [_tally_to_json(self.tally), [output for output, _ in self._pending_outputs]]
            ).encode()
            parts = head, *(packed(table, "zstd").to_pybytes() for _, table in self.outputs())
            findings = b"".join(_LENGTH.pack(len(part)) + part for part in parts)
        return Checkpoint(
            number=self.number,
            source_rows=self.source.rows,
            target_rows=self.target.rows,
            snapshots=snapshots,
            digests=digests,
            findings=findings,
        )

    @classmethod
    def restored(cls, saved: Checkpoint, keys: KeyRange, plan: Plan) -> Self:
        """Rebuild a result from its checkpoint."""
        sides, sums, (in_engine, attempts, seconds, moved), read_by = json.loads(saved.digests)
        source, target = (
            RangeChecksum(rows, dict(enumerate(map(bytes.fromhex, columns))), *counts)
            for rows, (columns, *counts) in zip(
                (saved.source_rows, saved.target_rows), sides, strict=True
            )
        )
        result = cls(saved.number, keys, source, target, (in_engine[0], in_engine[1]))
        result.attempts, result.seconds, result.bytes_moved = attempts, seconds, moved
        result.read_by = read_by
        result.sums = [Accumulator.restored(bytes.fromhex(state)) for state in sums]
        if saved.findings:
            head, *tables = _length_prefixed_parts(saved.findings)
            tally, outputs = json.loads(head)
            result.tally = _tally_from_json(**tally)
            # A checkpoint has no examples, so turn off the hints about all the missing rows.
            result.examples = Examples(
                places_known=False, missing_times=dict.fromkeys(time_columns(plan))
            )
            for output, table in zip(outputs, tables, strict=True):
                result.set_aside(Output(output), pa.ipc.open_stream(table).read_all())
        return result


def _length_prefixed_parts(data: bytes) -> Iterator[bytes]:
    place = 0
    while place < len(data):
        start = place + _LENGTH.size
        place = start + _LENGTH.unpack_from(data, place)[0]
        yield data[start:place]


def _tally_to_json(tally: Tally) -> dict[str, Any]:
    return vars(tally) | {"samples": list(map(asdict, tally.samples))}


def _tally_from_json(
    by_type: dict[str, int],
    by_column: dict[str, int],
    accepted: dict[str, int],
    samples: list[dict[str, Any]],
    **counts: int,
) -> Tally:
    return Tally(
        Counter({BreakType(name): rows for name, rows in by_type.items()}),
        Counter(by_column),
        Counter({Level(int(level)): rows for level, rows in accepted.items()}),
        [ShownBreak(BreakType(sample.pop("type")), **sample) for sample in samples],
        **counts,
    )
