"""Reads files with backslash escapes, in which MySQL writes each column's own bytes."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.cells import matching
from recon_assets.canonical.types import Kind
from recon_assets.engines.account import Account
from recon_assets.engines.files.csv.escaped_layout import detect_escaped_layout
from recon_assets.engines.files.csv.escapes import EscapeStyle, read_rows
from recon_assets.engines.files.file import File
from recon_assets.engines.files.grid import Block, GridTable, cell_column
from recon_assets.engines.files.header import heading_of
from recon_assets.engines.files.text import detect_encoding, open_text
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.spec.request import Endpoint
from recon_assets.support import pulse
from recon_assets.support.diagnostics import Diagnostic

_SURVEY_BYTES = 1 << 20
_HEX = r"(\\x|0x)[0-9a-fA-F]*"
_BYTES = "latin-1"  # gives each byte as one character
# MySQL's latin1: Windows-1252, with control characters for the five bytes that it leaves out.
_WINDOWS = {n: bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(0x80, 0xA0)}
_FROM_WINDOWS = {ord(character): n for n, character in _WINDOWS.items()}


@dataclass(frozen=True)
class _EscapedFormat:
    dialect: EscapeStyle
    encoding: str | None  # None if each column has its own
    names: Sequence[str]
    rows_before_data: int


@dataclass(frozen=True)
class _Contents:
    """What a full read found in the columns of a file."""

    not_utf8: set[str]
    hex: set[str]  # most of whose cells are hex digits, as PostgreSQL writes binary values


class EscapedTable(GridTable):
    """One or more files with backslash escapes, read as one table."""

    empty_is_null = False

    def __init__(self, endpoint: Endpoint) -> None:
        self._formats: dict[File, _EscapedFormat] = {}
        self._contents = cache(self._survey)
        self._has_nulls = self._has_empty_cells = False
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        encoding = self.options.encoding or detect_encoding(file, in_rows=True)
        is_mixed = encoding == "windows-1252" and not self.options.encoding
        layout = detect_escaped_layout(file, _BYTES if is_mixed else encoding, self.options)
        top, dialect = layout.top, layout.dialect
        if is_mixed and top.header:
            top = replace(top, header=[_decoded(name, _is_utf8(name)) for name in top.header])
        names = [name or f"column_{n + 1}" for n, name in enumerate(top.column_names(top.width))]
        self._formats[file] = _EscapedFormat(
            dialect, None if is_mixed else encoding, names, top.rows_before_data
        )
        self.title_rows[file], self.headings[file] = len(top.titles), heading_of(top, names)
        detected = {
            f"encoding {encoding}": encoding != "utf-8" and not is_mixed,
            f"{dialect.delimiter!r} between cells": dialect.delimiter != "\t",
            "CRLF at the end of each row": dialect.line_end != "\n",
            "quotes around cells": dialect.enclosed,
            "quotes as part of the cells that they surround": layout.keeps_quotes,
        }
        self.detected |= {how: None for how, applies in detected.items() if applies}
        return [cell_column(name, "CSV text") for name in names]

    def blocks(self, file: File, block_bytes: int, *, all_text: bool) -> Generator[Block]:
        for columns, records in self._stored_cells(file, block_bytes):
            if not self._formats[file].encoding:
                not_utf8 = self._contents(file).not_utf8
                for name, cells in columns.items():
                    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
                        decode = partial(_decoded, is_utf8=name not in not_utf8)
                        columns[name] = _each(cells, decode, cells.type)
            for cells in () if self._has_nulls else columns.values():
                self._has_nulls |= bool(cells.null_count)
                self._has_empty_cells |= bool(pc.any(pc.equal(cells, "")).as_py())
            rows = pa.table(columns)
            yield Block(rows, records, records - len(rows))

    def account(self, selection: Selection | None = None) -> Account:
        """Point out a file that may be ordinary CSV, as the flag applies to both sides."""
        account = super().account(selection)
        if self._has_nulls or not self._has_empty_cells:
            return account
        message = (
            "no cell is `\\N`, and empty cells were read as empty text, under --escape. If this "
            "side is ordinary CSV, set `escape` for the other side alone, in a resource."
        )
        return replace(account, notes=(*account.notes, Diagnostic("file_format", message)))

    def cells(self, file: File, block: Block, field: Field, plain: pa.Array) -> pa.Array:
        """Return a column's own bytes if the other side is binary, and they are not in hex."""
        name, kind, encoding = field.column.name, field.common.kind, self._formats[file].encoding
        if kind == Kind.TEXT and not encoding and name in self._contents(file).not_utf8:
            self.detected[f"encoding windows-1252 in {name}"] = None
        if kind not in (Kind.BINARY, Kind.UUID) or field.rule.binary:
            return plain
        contents = self._contents(file)
        if name in contents.hex or (kind == Kind.UUID and name not in contents.not_utf8):
            return plain
        self.detected[f"raw bytes in {name}"] = None
        own = encoding or (None if name in contents.not_utf8 else "utf-8")
        return _each(whole(block.rows[name]), partial(_encoded, encoding=own), pa.large_binary())

    def _stored_cells(self, file: File, size: int) -> Iterator[tuple[dict[str, pa.Array], int]]:
        saved = self._formats[file]
        with open_text(file, saved.encoding or _BYTES) as text:
            width, skip = len(saved.names), saved.rows_before_data
            blocks = read_rows(file, text, saved.dialect, width=width, skip=skip, block_bytes=size)
            for columns, records in blocks:
                yield dict(zip(saved.names, columns, strict=True)), records

    def _survey(self, file: File) -> _Contents:
        not_utf8, votes = set(), Counter[str]()
        for columns, _ in self._stored_cells(file, _SURVEY_BYTES):
            pulse.beat()
            for name, cells in columns.items():
                filled = cells.drop_null()
                votes[name] += 2 * int(matching(filled, _HEX).sum()) - len(filled)
                if not self._formats[file].encoding:
                    high = filled.filter(pc.invert(pc.string_is_ascii(filled))).to_pylist()
                    if not all(map(_is_utf8, high)):
                        not_utf8.add(name)
        return _Contents(not_utf8, {name for name, lead in votes.items() if lead >= 0})


def _is_utf8(stored: str) -> bool:
    try:
        stored.encode(_BYTES).decode()
    except UnicodeDecodeError:
        return False
    return True


def _decoded(stored: str, is_utf8: bool) -> str:
    return stored.encode(_BYTES).decode() if is_utf8 else stored.translate(_WINDOWS)


def _encoded(text: str, encoding: str | None) -> bytes:
    return text.encode(encoding) if encoding else text.translate(_FROM_WINDOWS).encode(_BYTES)


def _each(cells: pa.Array, change: Callable[[str], str | bytes], arrow: pa.DataType) -> pa.Array:
    return pa.array([None if cell is None else change(cell) for cell in cells.to_pylist()], arrow)
