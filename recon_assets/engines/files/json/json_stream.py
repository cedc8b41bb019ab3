"""Streams the objects of a JSON file, whether on lines, back to back, or in one array."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from recon_assets.engines.documents import extended_json
from recon_assets.engines.documents.fields import Document
from recon_assets.engines.documents.parsing import DECODER, UNREADABLE, not_a_document
from recon_assets.engines.files.file import File
from recon_assets.spec import limits
from recon_assets.support.errors import InputError

_CHUNK = 1 << 20
_LONGEST_TOKEN = 64  # an error this near the end of the buffer may just be a token cut in two
_CONTENT = re.compile(r"[^ \t\r\n]")
# Common causes, by what the text has where the parser stopped.
_NOT_JSON = {
    r"(ObjectId|ISODate|Number(Int|Long|Decimal)|BinData|UUID|Timestamp)\(|_id:": (
        "That is the syntax of MongoDB's shell. Use mongoexport, and pass --extended-json."
    ),
    r"//|/\*|#": "JSON has no comments: remove it.",
    r"```": "Remove the Markdown fence around it.",
    r",\s*[\]}]": "Remove the comma after the last item.",
    r"'": "JSON needs double quotes.",
}


class JsonParser:
    """An incremental parser that holds only a chunk of the file at a time."""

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
                    "Correct it, or leave out --extended-json."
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
        advice = next(causes, "Is the file whole?")
        return InputError(f"{self._location()}: this is not valid JSON ({reason}). {advice}")
