"""docs/encoding.md in plain Python, for flat tables under `exact`. It shares no code with Recon."""

import hashlib
import json
import math
import struct
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import blake3
import xxhash

HASHES = {
    "sha256": lambda data: hashlib.sha256(data).digest(),
    "blake3": lambda data: blake3.blake3(data).digest(),
    "blake2b": lambda data: hashlib.blake2b(data, digest_size=32).digest(),
    "xxh3-128": xxhash.xxh3_128_digest,
}
REGULAR, ESCAPE, NULL = range(3)
_BYTES = ("text", "binary", "uuid", "json")
_MICROSECOND = timedelta(microseconds=1)


def cell(type_, value):
    """`(REGULAR, word or bytes)`, `(ESCAPE, literal)` or `(NULL,)`. Floats stay floats."""
    kind, _, scale = type_.removesuffix(")").partition("(")
    if value is None:
        return (NULL,)
    if kind in ("boolean", "integer", "decimal"):
        if not math.isnan(value):
            word = Fraction(value) * 10 ** int(scale or 0)
            if word.denominator == 1 and -(2**63) <= word <= 2**63 - 4:
                return REGULAR, int(word)
        digits = f"{Decimal(value):f}"
        return ESCAPE, (digits.rstrip("0").rstrip(".") if "." in digits else digits).encode()
    return REGULAR, {
        "float": lambda: value + 0.0,
        "date": lambda: (value - date(2000, 1, 1)).days,
        "timestamp": lambda: (value - datetime(2000, 1, 1)) // _MICROSECOND,
        "time": lambda: (datetime.combine(date.min, value) - datetime.min) // _MICROSECOND,
        "text": lambda: value.encode(),
        "binary": lambda: value,
        "uuid": lambda: value.bytes,
        "json": lambda: json.dumps(
            json.loads(value), sort_keys=True, separators=(",", ":")
        ).encode(),
    }[kind]()


def head(type_, cell):
    if type_ in _BYTES:
        return struct.pack(
            ">i", len(cell[1]) if cell[0] == REGULAR else {ESCAPE: -2, NULL: -1}[cell[0]]
        )
    if cell[0] != REGULAR:
        return struct.pack(">q", 2**63 - {ESCAPE: 3, NULL: 2}[cell[0]])
    return struct.pack(">d" if type_ == "float" else ">q", cell[1])


def framed(*parts):
    parts = (part if isinstance(part, bytes) else str(part).encode() for part in parts)
    return b"".join(struct.pack(">i", len(part)) + part for part in parts)


class Table:
    def __init__(self, types, key_count, rows, range_rows, algorithm="sha256"):
        self.types, self.hash = list(types.values()), HASHES[algorithm]
        profile = "sha256:" + hashlib.sha256(b"{}").hexdigest()
        columns = (part for column in types.items() for part in column)
        self.plan = framed("recon", 1, algorithm, profile, key_count, *columns)
        self.rows = sorted(tuple(map(cell, self.types, row)) for row in rows)
        regular = [row for row in self.rows if all(c[0] == REGULAR for c in row[:key_count])]
        bounds = sorted({row[:key_count] for row in regular[range_rows::range_rows]})
        self.ranges = [
            (
                "regular",
                lower,
                upper,
                [
                    r
                    for r in regular
                    if lower <= r[:key_count] and (not upper or r[:key_count] < upper)
                ],
            )
            for lower, upper in pairwise([(), *bounds, ()])
        ]
        self.ranges.append(("irregular", (), (), [row for row in self.rows if row not in regular]))

    def lanes(self, rows, column):
        type_, cells = self.types[column], [row[column] for row in rows]
        values = [c[1] for c in cells if c[0] == REGULAR and type_ in _BYTES]
        return (
            b"".join(head(type_, c) for c in cells),
            b"".join(v if len(v) <= 4096 else self.hash(v).hex().encode() for v in values),
            b"".join(c[1] + b"\n" for c in cells if c[0] == ESCAPE),
        )

    def checksum(self, rows, column):
        return self.hash(b"\2" + b"".join(map(self.hash, self.lanes(rows, column))))

    def merkle(self, leaves):
        if len(leaves) == 1:
            return self.hash(b"\0" + leaves[0])
        split = 1 << (len(leaves) - 1).bit_length() - 1
        return self.hash(b"\1" + self.merkle(leaves[:split]) + self.merkle(leaves[split:]))

    def range_digest(self, kind, lower, upper, rows):
        bounds = (framed(*(c[1] for c in bound)) for bound in (lower, upper))
        checksums = (self.checksum(rows, column) for column in range(len(self.types)))
        return self.merkle([framed(kind, *bounds, len(rows)), *checksums])

    def root(self):
        return self.merkle([self.plan, *(self.range_digest(*each) for each in self.ranges)])

    def row_digest(self, cells, prefix=b"\3"):
        def alone(type_, cell):
            body = cell[1] if cell[0] == REGULAR and type_ in _BYTES else b""
            return head(type_, cell) + (framed(cell[1]) if cell[0] == ESCAPE else body)

        return self.hash(prefix + b"".join(map(alone, self.types, cells)))

    def accumulator(self):
        stretched = (blake3.blake3(self.row_digest(row)).digest(4096) for row in self.rows)
        lanes = zip([0] * 1024, *(struct.unpack("<1024I", row) for row in stretched), strict=True)
        total = struct.pack("<1024I", *(sum(lane) % 2**32 for lane in lanes))
        return self.hash(b"\5" + framed(self.plan) + struct.pack(">q", len(self.rows)) + total)
