"""CSV. It declares no types, so each column is read as the kind that the other side has."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.types import INSTANTS, UNDECLARED_TEXT, Kind
from recon_assets.diagnostics import Diagnostic, counted
from recon_assets.engines.files import conventions, spelling
from recon_assets.engines.files.layout import Layout, detect_layout
from recon_assets.engines.files.listing import File
from recon_assets.engines.files.records import read_blocks
from recon_assets.engines.files.table import FileTable
from recon_assets.engines.protocol import Column, Field
from recon_assets.spec.request import DateOrder, DecimalMark, Endpoint

_NOTATIONS = {Kind.INTEGER: spelling.NUMBERS, Kind.DECIMAL: spelling.NUMBERS} | dict.fromkeys(
    INSTANTS, spelling.DATES
)
_DESCRIPTIONS: dict[spelling.Convention, str] = {
    DecimalMark.COMMA: "decimal commas",
    DateOrder.DMY: "the day first",
    DateOrder.MDY: "the month first",
}


def open_table(endpoint: Endpoint) -> "CsvTable":
    return CsvTable(endpoint)


class CsvTable(FileTable):
    def __init__(self, endpoint: Endpoint) -> None:
        self._options = endpoint.csv
        self._layouts: dict[File, Layout] = {}
        self._rows: dict[File, int] = {}
        self._skipped: dict[File, int] = {}
        self._detected: dict[str, None] = {}  # an ordered set
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        layout = self._layouts[file] = detect_layout(file.path, self._options)
        if layout.encoding != "utf-8":
            self._detected[f"encoding {layout.encoding}"] = None
        if layout.delimiter != ",":
            self._detected[f"{layout.delimiter!r} between cells"] = None
        return [Column(name, UNDECLARED_TEXT, "CSV text") for name in layout.names if name]

    def count(self, file: File) -> int:
        return self._rows[file]

    def read(
        self, file: File, fields: Sequence[Field], batch_bytes: int
    ) -> Iterator[Sequence[pa.Array]]:
        layout = self._layouts[file]
        decided = self._conventions(file, fields, batch_bytes)
        all_text = all(field.common.kind == Kind.TEXT for field in fields)
        records = skipped = 0
        for block in read_blocks(file.path, layout, batch_bytes, all_text=all_text):
            records += block.records
            skipped += block.skipped
            if len(block.rows):
                yield [_spelled_plainly(block.rows, field, decided) for field in fields]
        self._rows[file] = records - skipped
        self._skipped[file] = skipped + layout.title_rows

    def diagnostics(self) -> Sequence[Diagnostic]:
        found = list(super().diagnostics())
        if self._detected:
            found.append(Diagnostic("csv_format", f"read with {'; '.join(self._detected)}."))
        if skipped := sum(self._skipped.values()):
            message = f"{counted(skipped, 'row')} skipped as a title or as all empty."
            found.append(Diagnostic("skipped_rows", message))
        return found

    def _conventions(
        self, file: File, fields: Sequence[Field], batch_bytes: int
    ) -> dict[str, spelling.Convention]:
        layout = self._layouts[file]
        surveys = {
            field.column.name: spelling.Survey(notation)
            for field in fields
            if (notation := _NOTATIONS.get(field.common.kind))
        }
        if surveys:
            for block in read_blocks(file.path, layout, batch_bytes, all_text=False):
                for name, survey in surveys.items():
                    survey.add(whole(block.rows[name]))
        decided = conventions.decide(file.path, surveys, layout.delimiter, self._options)
        for name, convention in decided.items():
            if convention in _DESCRIPTIONS and (surveys[name].votes or surveys[name].ambiguous):
                self._detected[f"{_DESCRIPTIONS[convention]} in {name}"] = None
        return decided


def _spelled_plainly(
    rows: pa.Table, field: Field, decided: dict[str, spelling.Convention]
) -> pa.Array:
    texts = whole(rows[field.column.name])
    if field.common.kind == Kind.TEXT:
        return texts
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    notation = _NOTATIONS.get(field.common.kind)
    return spelling.rewrite(texts, notation, decided[field.column.name]) if notation else texts
