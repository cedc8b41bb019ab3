"""Geometries as well-known binary (WKB): ISO 13249-3, and PostGIS's extension with an SRID.

Coordinates are copied bit for bit, so no geometry library is needed.
"""

import struct
from array import array
from dataclasses import dataclass, replace

from recon_assets.canonical.types import ANY_SRID, Type
from recon_assets.spec import limits

POINT, LINE, POLYGON, COLLECTION = 1, 2, 3, 7
_LIKE_A_LINE, _LIKE_A_POLYGON = {LINE, 8}, {POLYGON, 17}  # circular strings and triangles
_OF_GEOMETRIES = {4, 5, 6, COLLECTION, 9, 10, 11, 12, 15, 16}
_Z_FLAG, _M_FLAG, _SRID_FLAG = 1 << 31, 1 << 30, 1 << 29
_COUNT = struct.Struct("<I")


@dataclass(frozen=True)
class Geometry:
    """One geometry. A point or a line has one run of coordinates, and a polygon one for each ring.

    A run is little-endian doubles.
    """

    shape: int
    has_z: bool = False
    has_m: bool = False
    runs: tuple[bytes, ...] = ()
    members: tuple["Geometry", ...] = ()
    srid: int = 0

    @property
    def dimensions(self) -> int:
        return 2 + self.has_z + self.has_m


def respell(data: bytes, common: Type) -> bytes | None:
    geometry = parse(data) or parse_mysql(data)
    return canonical(geometry, common) if geometry else None


def canonical(geometry: Geometry, common: Type) -> bytes:
    """Return a geometry's canonical bytes. The SRID is left out if the common type implies it."""
    if common.detail in (ANY_SRID, str(geometry.srid)):
        geometry = replace(geometry, srid=0)
    return written(geometry, extended=bool(geometry.srid))


def with_srid(data: bytes, srid: int) -> bytes | None:
    """Give a geometry its column's SRID, unless it has one of its own."""
    if not (geometry := parse(data)):
        return None
    return written(replace(geometry, srid=geometry.srid or srid), extended=True)


def parse(data: bytes) -> Geometry | None:
    try:
        geometry, end = _read(data, 0, depth=0)
    except (ValueError, struct.error):
        return None
    return geometry if end == len(data) else None


def parse_mysql(data: bytes) -> Geometry | None:
    """Parse what MySQL stores: an SRID, and then WKB that has longitude before latitude."""
    geometry = parse(data[_COUNT.size :])
    if not geometry or geometry.srid:
        return None
    return replace(geometry, srid=_COUNT.unpack_from(data)[0])


def written_for_mysql(geometry: Geometry) -> bytes:
    return _COUNT.pack(geometry.srid) + written(geometry, extended=False)


def written(geometry: Geometry, *, extended: bool) -> bytes:
    """Return little-endian WKB. Only the extended form has the SRID."""
    shape, srid = geometry.shape, geometry.srid if extended else 0
    if extended:
        code = shape | _Z_FLAG * geometry.has_z | _M_FLAG * geometry.has_m | _SRID_FLAG * bool(srid)
    else:
        code = shape + 1000 * geometry.has_z + 2000 * geometry.has_m
    parts = [b"\1", _COUNT.pack(code), _COUNT.pack(srid) if srid else b""]
    if shape != POINT and shape not in _LIKE_A_LINE:
        parts.append(_COUNT.pack(len(geometry.runs or geometry.members)))
    for run in geometry.runs:
        parts += b"" if shape == POINT else _COUNT.pack(len(run) // 8 // geometry.dimensions), run
    parts += (written(member, extended=extended) for member in geometry.members)
    return b"".join(parts)


def _read(data: bytes, at: int, depth: int) -> tuple[Geometry, int]:
    """Read the geometry at offset `at`. Return it with the offset of its end."""
    order = {b"\0": ">", b"\1": "<"}.get(data[at : at + 1])
    if not order or depth > limits.NESTING:
        raise ValueError("not WKB")
    at += 1

    def number() -> int:
        nonlocal at
        at += _COUNT.size
        return int(struct.unpack_from(f"{order}I", data, at - _COUNT.size)[0])

    def run(points: int) -> bytes:
        nonlocal at
        start, at = at, at + 8 * (2 + has_z + has_m) * points
        if at > len(data):
            raise ValueError("cut short")
        doubles = array("Q", data[start:at])
        if order == ">":
            doubles.byteswap()
        return doubles.tobytes()

    code = number()
    thousands, shape = divmod(code & ~(_Z_FLAG | _M_FLAG | _SRID_FLAG), 1000)
    has_z, has_m = bool(code & _Z_FLAG or thousands & 1), bool(code & _M_FLAG or thousands & 2)
    srid = number() if code & _SRID_FLAG else 0
    if thousands > 3 or (srid and depth):
        raise ValueError("not WKB")
    runs, members = [], []
    if shape == POINT:
        runs = [run(1)]
    elif shape in _LIKE_A_LINE | _LIKE_A_POLYGON:
        runs = [run(number()) for _ in range(number() if shape in _LIKE_A_POLYGON else 1)]
    elif shape in _OF_GEOMETRIES:
        for _ in range(number()):
            member, at = _read(data, at, depth + 1)
            members.append(member)
    else:
        raise ValueError("an unknown shape")
    return Geometry(shape, has_z, has_m, tuple(runs), tuple(members), srid), at
