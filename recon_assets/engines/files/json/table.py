"""The JSON engine. It streams JSON Lines files, and files that hold one array of objects."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from recon_assets.canonical import spelling
from recon_assets.canonical.cells import matching
from recon_assets.canonical.documents import Element
from recon_assets.canonical.types import INSTANTS
from recon_assets.engines.account import Account
from recon_assets.engines.documents.fields import Document, FieldMap
from recon_assets.engines.documents.table import BSON, BSON_TEXT_AS, DocumentTable
from recon_assets.engines.files import partitions
from recon_assets.engines.files.conventions import decide
from recon_assets.engines.files.file import NO_SNAPSHOT, File
from recon_assets.engines.files.json.json_stream import JsonParser
from recon_assets.engines.files.listing import ignored_files, list_files
from recon_assets.engines.files.text import detect_encoding, open_text
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Field, Selection
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic

_SURVEY_BYTES = 1 << 20


def open_table(endpoint: Endpoint) -> "JsonTable":
    is_extended = endpoint.file_options.extended_json
    return ExtendedJsonTable(endpoint) if is_extended else JsonTable(endpoint)


class JsonTable(DocumentTable):
    """One or more JSON files, read as one table of documents."""

    snapshot = NO_SNAPSHOT
    locale_kinds = INSTANTS

    def __init__(self, endpoint: Endpoint) -> None:
        self._listing = list_files(endpoint)
        self.label, self.sql_where = self._listing.label, endpoint.where
        self.stamp = self._listing.stamp
        given = endpoint.file_options.encoding
        self._encodings = {file: given or detect_encoding(file) for file in self._listing.files}
        self._rows, self._saved = 0, endpoint.file_options
        unusual = sorted(set(self._encodings.values()) - {"utf-8"})
        self._detected = [f"encoding {name}" for name in unusual]
        self._date_orders: dict[str, spelling.Convention] = {}
        self._seems_extended: File | None = None
        self._blank: dict[File, None] = {}  # an ordered set

    def documents(self, stored_bytes: int) -> Generator[list[Document]]:
        self._rows = 0
        for batch in self._batches(stored_bytes):
            self._rows += len(batch)
            yield batch

    def rewrite_locale_formats(
        self, values: list[Any], field: Field, fields: FieldMap
    ) -> list[Any]:
        """Rewrite a field's dates as ISO 8601.

        If any date is in another format, the files are read once more, so that the date order is
        decided from all of the field's values.
        """
        if field.common.kind not in self.locale_kinds or field.rule.epoch:
            return values
        texts, name = _texts(values), fields.field_of[field.column.name]
        if matching(texts.drop_null(), spelling.DATES.plain).all():
            return values
        if name not in self._date_orders:
            survey = spelling.ConventionVotes(spelling.DATES)
            for batch in self._batches(_SURVEY_BYTES):
                survey.add(_texts([document.get(name) for document in fields.read(batch)]))
            first = str(self._listing.files[0])
            self._date_orders |= decide(first, {name: survey}, self._saved, commas_likely=False)
            if survey.votes or survey.ambiguous:
                self._detected.append(f"dates as {self._date_orders[name]} in {name}")
        plain = spelling.rewrite(texts, spelling.DATES, self._date_orders[name]).to_pylist()
        return [value if text is None else text for value, text in zip(values, plain, strict=True)]

    def _batches(self, stored_bytes: int) -> Generator[list[Document]]:
        batch: list[Document] = []
        held = 0
        for file, encoding in self._encodings.items():
            file.check_unchanged()
            folders = {n: v if v is None else Element(v) for n, v in file.partition.items()}
            with open_text(file, encoding) as text:
                parser = JsonParser(file, text, extended=bool(self._saved.extended_json))
                for document, size in parser.documents():
                    if parser.looks_extended:
                        self._seems_extended = file
                    if folders:
                        partitions.check_document(file, document)
                    batch.append(folders | document if folders else document)
                    if (held := held + size) >= stored_bytes:
                        yield batch
                        batch, held = [], 0
            if parser.is_blank:
                self._blank[file] = None
        if batch:
            yield batch

    def total_rows(self) -> int:
        for file in self._encodings:
            file.check_unchanged()
        return self._rows

    def account(self, selection: Selection | None = None) -> Account:
        detected = [Diagnostic("file_format", f"read with {how}.") for how in self._detected]
        detected += ignored_files(map(str, self._blank))
        account = self._listing.account
        message = (
            f"{self._seems_extended} seems to be MongoDB's extended JSON, whose values such as "
            '{"$date": ...} were read as objects. Pass --extended-json to read them by their types.'
        )
        notes = (Diagnostic("looks_extended", message),) if self._seems_extended else ()
        return replace(account, guessed=(*account.guessed, *detected), notes=notes)

    def parts(self) -> dict[str, str]:
        """Return one part, since all the files together decide how a date is read."""
        check_filter(self.sql_where, None)
        return {"": " ".join(file.fingerprint() for file in self._encodings)}

    def close(self) -> None:
        """Do nothing, as files are open only while they are read."""


class ExtendedJsonTable(JsonTable):
    """An export of a MongoDB collection. Its values have the types that they had there."""

    identity = "_id"
    variant = BSON
    text_as = BSON_TEXT_AS

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        with closing(self._batches(1)) as batches:
            self.primary_key = ("_id",) if "_id" in next(batches, [{}])[0] else ()

    def rewrite_locale_formats(
        self, values: list[Any], field: Field, fields: FieldMap
    ) -> list[Any]:
        """Rewrite dates only under a cast, since text is otherwise no date here."""
        return super().rewrite_locale_formats(values, field, fields) if field.rule.cast else values


def _texts(values: list[Any]) -> pa.Array:
    texts = [value if type(value) is str and value.isascii() else None for value in values]
    return pa.array(texts, pa.large_string())
