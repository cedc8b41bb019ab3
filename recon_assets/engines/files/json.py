"""The JSON engine. It streams JSON Lines files, and files that hold one array of objects."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, TextIO

import pyarrow as pa

from recon_assets.canonical import spelling
from recon_assets.canonical.cells import matching
from recon_assets.canonical.documents import Element
from recon_assets.canonical.types import INSTANTS
from recon_assets.engines.account import Account
from recon_assets.engines.documents import extended_json
from recon_assets.engines.documents.table import (
    BSON,
    BSON_TEXT_AS,
    DECODER,
    UNREADABLE,
    Document,
    DocumentTable,
    FieldMap,
    not_a_document,
)
from recon_assets.engines.files import partitions
from recon_assets.engines.files.conventions import decide
from recon_assets.engines.files.file import NO_SNAPSHOT, File
from recon_assets.engines.files.listing import ignored_files, list_files
from recon_assets.engines.files.text import encoding_of, open_text
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Field, Selection
from recon_assets.spec import limits
from recon_assets.spec.options import Options
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

_SURVEY_BYTES = 1 << 20

_CHUNK = 1 << 20
_LONGEST_TOKEN = 64  # an error this near the end of the buffer may just be a token cut in two
_CONTENT = re.compile(r"[^ \t\r\n]")
# Advice for common mistakes, by the text at which the parser stopped.
_NOT_JSON = {
    r"(ObjectId|ISODate|Number(Int|Long|Decimal)|BinData|UUID|Timestamp)\(|_id:": (
        "That is the syntax of MongoDB's shell. Use mongoexport, and pass {extended_json}."
    ),
    r"//|/\*|#": "JSON has no comments: remove it.",
    r"```": "Remove the Markdown fence around it.",
    r",\s*[\]}]": "Remove the comma after the last item.",
    r"'": "JSON needs double quotes.",
}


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
        self._encodings = {file: given or encoding_of(file) for file in self._listing.files}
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
            f'{{"$date": ...}} were read as objects. Pass {Options.extended_json} to read them '
            "by their types."
        )
        notes = (Diagnostic("looks_extended", message),) if self._seems_extended else ()
        return replace(account, guessed=(*account.guessed, *detected), notes=notes)

    def parts(self) -> dict[str, str]:
        """Return a single part, since all the files together decide the date order."""
        check_filter(self.sql_where, None)
        return {"": " ".join(file.fingerprint() for file in self._encodings)}

    def close(self) -> None:
        """Do nothing, as files are open only while they are read."""


class ExtendedJsonTable(JsonTable):
    """An export of a MongoDB collection. Its values keep their BSON types."""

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
        """Rewrite dates only under a cast. Otherwise text stays text, as it does in MongoDB."""
        return super().rewrite_locale_formats(values, field, fields) if field.rule.cast else values


def _texts(values: list[Any]) -> pa.Array:
    texts = [value if type(value) is str and value.isascii() else None for value in values]
    return pa.array(texts, pa.large_string())


class JsonParser:
    """Streams a file's objects, whether they are on lines, back to back or in one array."""

    def __init__(self, file: File, text: TextIO, *, extended: bool) -> None:
        self._file, self._text, self._extended = file, text, extended
        self.is_blank = False
        self.looks_extended = False  # whether it has read a wrapper of extended JSON as an object
        self._buffer, self._at, self._lines_before = "", 0, 0

    def documents(self) -> Iterator[tuple[Document, int]]:
        """Yield each object with its length in characters."""
        self.is_blank = not self._peek()
        if self._peek() != "[":
            while self._peek():
                yield self._document()
            return
        self._at += 1
        if self._peek() != "]":
            yield self._document()
            while self._peek() == ",":
                self._at += 1
                if self._peek() == "]":
                    raise self._invalid("a comma ends the array", ",]")
                yield self._document()
        if self._peek() != "]":
            raise self._invalid("expected a comma or the end of the array")
        self._at += 1
        if self._peek():
            raise self._invalid("there is more after the end of the array")

    def _peek(self) -> str:
        """Move to the next character that is not white space and return it, or "" at the end."""
        while not (found := _CONTENT.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _document(self) -> tuple[Document, int]:
        value, end = self._value()
        if type(value) is not dict:
            raise not_a_document(value, self._location())
        size, self._at = end - self._at, end
        return value, size

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._at)
                return extended_json.typed(value) if self._extended else value, end
            except extended_json.MalformedError as error:
                raise InputError(
                    f"{self._location()}: {error} holds a value that extended JSON does not allow. "
                    f"Correct it, or leave out {Options.extended_json}."
                ) from None
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._buffer) - _LONGEST_TOKEN or "Unterminated" in error.msg
                past_start = error.pos - self._at
                if not cut or not self._read_more():
                    self._at += past_start
                    raise self._invalid(error.msg.lower().removesuffix(" at")) from None
            except UNREADABLE:
                raise self._invalid("a number is out of all range") from None
            except RecursionError:
                raise limits.NestedTooDeeplyError(f"{self._location()}: a document") from None

    def _read_more(self) -> bool:
        self._lines_before += self._buffer.count("\n", 0, self._at)
        self._buffer, self._at = self._buffer[self._at :], 0
        if (room := limits.VALUE_BYTES - len(self._buffer)) < 0:
            raise limits.value_too_large(f"{self._location()}: a document")
        more = self._text.read(max(_CHUNK, min(len(self._buffer), room)))
        self._buffer += more
        if not (self._extended or self.looks_extended):
            self.looks_extended = bool(extended_json.WRAPPER.search(self._buffer))
        return bool(more)

    def _location(self) -> str:
        line = 1 + self._lines_before + self._buffer.count("\n", 0, self._at)
        return f"{self._file}, line {line}"

    def _invalid(self, reason: str, found: str = "") -> InputError:
        here = found or self._buffer[self._at : self._at + _LONGEST_TOKEN]
        if here.startswith(("]", "}")) and self._buffer[: self._at].rstrip().endswith(","):
            here = f",{here}"
        causes = (said for form, said in _NOT_JSON.items() if re.match(form, here))
        advice = next(causes, "Is the file whole?").format(extended_json=Options.extended_json)
        return InputError(f"{self._location()}: this is not valid JSON ({reason}). {advice}")
