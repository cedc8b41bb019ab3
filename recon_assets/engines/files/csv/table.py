"""The CSV engine. It detects each file's encoding, delimiter and header."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from recon_assets.engines.account import Account
from recon_assets.engines.files.csv import escapes
from recon_assets.engines.files.csv.escaped_table import EscapedTable
from recon_assets.engines.files.csv.layout import Layout, detect_layout
from recon_assets.engines.files.csv.records import read_blocks
from recon_assets.engines.files.file import File
from recon_assets.engines.files.grid import Block, GridTable, cell_column
from recon_assets.engines.protocol import Column, Selection
from recon_assets.engines.scanning.prefetching import read_ahead
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic


def open_table(endpoint: Endpoint) -> GridTable:
    return EscapedTable(endpoint) if endpoint.file_options.escape else CsvTable(endpoint)


class CsvTable(GridTable):
    """One or more CSV files, read as one table."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._layouts: dict[File, Layout] = {}
        self._seem_escaped: dict[File, None] = {}  # an ordered set
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        layout = self._layouts[file] = detect_layout(file, self.options)
        self.title_rows[file], self.headings[file] = layout.title_rows, layout.heading
        if layout.looks_escaped:
            self._seem_escaped[file] = None
        if layout.encoding != "utf-8":
            self.detected[f"encoding {layout.encoding}"] = None
        if layout.delimiter != ",":
            self.detected[f"{layout.delimiter!r} between cells"] = None
        return [cell_column(name, "CSV text") for name in layout.names if name]

    def blocks(self, file: File, block_bytes: int, *, all_text: bool) -> Generator[Block]:
        blocks = read_blocks(file, self._layouts[file], block_bytes, all_text=all_text)
        with closing(blocks), closing(read_ahead(blocks)) as parsed:
            for block, looks_escaped in parsed:
                if looks_escaped:
                    self._seem_escaped[file] = None
                yield block

    def account(self, selection: Selection | None = None) -> Account:
        account = super().account(selection)
        if not (file := next(iter(self._seem_escaped), None)):
            return account
        message = (
            f"{file} seems to have backslash escapes, which were read as text. {escapes.ADVICE}"
        )
        return replace(account, notes=(*account.notes, Diagnostic("looks_escaped", message)))

    def hints_at_decimal_commas(self, file: File) -> bool:
        return self._layouts[file].delimiter == ";"
