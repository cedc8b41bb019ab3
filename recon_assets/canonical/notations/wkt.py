"""Geometries as text: well-known text, with or without `SRID=4326;` before it, or WKB in hex."""

import math
import re
import struct
from collections import deque
from dataclasses import replace

import pyarrow as pa

from recon_assets.canonical.notations import wkb
from recon_assets.canonical.notations.wkb import COLLECTION, LINE, POINT, POLYGON, Geometry
from recon_assets.canonical.types import Type
from recon_assets.spec import limits

_SINGLE = "POINT", "LINESTRING", "POLYGON"
_NAMES = dict(enumerate([*_SINGLE, *(f"MULTI{name}" for name in _SINGLE), "GEOMETRYCOLLECTION"], 1))
_SHAPES = {name: shape for shape, name in _NAMES.items()}
_MULTI = 3  # added to a shape's number to give its MULTI shape
_HEX = re.compile(r"(?:\\x|0x)?((?:[0-9a-fA-F]{2})++)")
_SRID = re.compile(r"(?:SRID=([0-9]{1,9});)?(.*)", flags=re.DOTALL)
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:E[+-]?[0-9]+)?")
_TOKEN = re.compile(r"[(),]|[^\s(),]+")


def respell(text: str, common: Type) -> str | None:
    """Return the canonical bytes of a geometry, as the hex text that `binary` reads."""
    if digits := _HEX.fullmatch(text):
        data = wkb.respell(bytes.fromhex(digits[1]), common)
    else:
        geometry = parse(text)
        data = wkb.canonical(geometry, common) if geometry else None
    return f"\\x{data.hex()}" if data else None


def parse(text: str) -> Geometry | None:
    if not text.isascii() or not (match := _SRID.fullmatch(text.upper())):
        return None
    parser = _WktParser(match[2])
    try:
        geometry = parser.tagged(depth=0)
    except (ValueError, LookupError):
        return None
    return None if parser.tokens else replace(parser.sized(geometry), srid=int(match[1] or 0))


class _WktParser:
    """Reads one geometry. All its parts must have the same dimensions."""

    def __init__(self, text: str) -> None:
        self.tokens = deque(_TOKEN.findall(text))
        self._axes: str | None = None  # the axes after X and Y, once they are known

    def tagged(self, depth: int) -> Geometry:
        if depth > limits.NESTING // 2:
            raise ValueError("nested too deeply")
        word = self.tokens.popleft()
        name = word.rstrip("ZM")
        axes = word[len(name) :] or next((x for x in ("Z", "M", "ZM") if self._takes(x)), "")
        if axes:
            self._has(axes)
        return self._body(_SHAPES[name], depth)

    def sized(self, geometry: Geometry) -> Geometry:
        """Set the dimensions of every part, and fill an empty point with NaNs as WKB does."""
        axes = self._axes or ""
        nans = struct.pack("<d", math.nan) * (2 + len(axes))
        return replace(
            geometry,
            has_z="Z" in axes,
            has_m="M" in axes,
            runs=geometry.runs or {POINT: (nans,), LINE: (b"",)}.get(geometry.shape, ()),
            members=tuple(map(self.sized, geometry.members)),
        )

    def _body(self, shape: int, depth: int) -> Geometry:
        if self._takes("EMPTY"):
            return Geometry(shape)
        if shape in (POINT, LINE):
            return Geometry(shape, runs=(self._run(single=shape == POINT),))
        self._needs("(")
        runs, members = list[bytes](), list[Geometry]()
        while not (runs or members) or self._takes(","):
            if shape == POLYGON:
                runs.append(self._run())
            elif shape == COLLECTION:
                members.append(self.tagged(depth + 1))
            elif shape == POINT + _MULTI and _NUMBER.fullmatch(self.tokens[0]):
                members.append(Geometry(POINT, runs=(self._point(),)))
            else:
                members.append(self._body(shape - _MULTI, depth))
        self._needs(")")
        return Geometry(shape, runs=tuple(runs), members=tuple(members))

    def _run(self, *, single: bool = False) -> bytes:
        self._needs("(")
        points = [self._point()]
        while not single and self._takes(","):
            points.append(self._point())
        self._needs(")")
        return b"".join(points)

    def _point(self) -> bytes:
        numbers = []
        while _NUMBER.fullmatch(self.tokens[0]):
            numbers.append(float(self.tokens.popleft()))
        if not all(map(math.isfinite, numbers)):
            raise ValueError("too large for a double")
        self._has({2: "", 3: "M" if self._axes == "M" else "Z", 4: "ZM"}[len(numbers)])
        return struct.pack(f"<{len(numbers)}d", *numbers)

    def _has(self, axes: str) -> None:
        if axes not in ("", "Z", "M", "ZM") or self._axes not in (None, axes):
            raise ValueError("mixed dimensions")
        self._axes = axes

    def _takes(self, token: str) -> bool:
        return bool(self.tokens and self.tokens[0] == token and self.tokens.popleft())

    def _needs(self, token: str) -> None:
        if not self._takes(token):
            raise ValueError(f"no {token}")


def show(values: pa.Array) -> pa.Array:
    """Format canonical values as WKT. A value that would not round-trip becomes null."""
    return pa.array([data and _shown(data) for data in values.to_pylist()], pa.large_string())


def _shown(data: bytes) -> str | None:
    if not (geometry := wkb.parse(data)):
        return None
    text = (f"SRID={geometry.srid};" if geometry.srid else "") + _tagged(geometry)
    return text if parse(text) == geometry else None


def _tagged(geometry: Geometry) -> str:
    axes = ("Z" if geometry.has_z else "") + ("M" if geometry.has_m else "")
    return " ".join(filter(None, (_NAMES.get(geometry.shape), axes, _body(geometry))))


def _body(geometry: Geometry) -> str:
    points = (struct.iter_unpack(f"<{geometry.dimensions}d", run) for run in geometry.runs)
    runs = [_listed([_point(point) for point in run if not math.isnan(point[0])]) for run in points]
    if geometry.shape in (POINT, LINE):
        return runs[0]
    member = _tagged if geometry.shape == COLLECTION else _body
    return _listed([*runs, *map(member, geometry.members)])


def _point(numbers: tuple[float, ...]) -> str:
    return " ".join(repr(number).removesuffix(".0") for number in numbers)


def _listed(parts: list[str]) -> str:
    return f"({', '.join(parts)})" if parts else "EMPTY"
