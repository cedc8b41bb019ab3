"""Opening a text file in whatever compression and encoding it was saved with."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from recon_assets.errors import InputError

_BLOCK = 1 << 20
_MARKS = (  # UTF-32 first: its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def detect_encoding(path: Path) -> str:
    """By the byte-order mark, else UTF-8 if the whole file is valid as that, else Windows-1252."""
    with _open_bytes(path) as file:
        block = file.read(_BLOCK)
        if marked := next((name for mark, name in _MARKS if block.startswith(mark)), None):
            return marked
        for start, name in ((1, "utf-16-le"), (0, "utf-16-be")):
            halves = block[start:64:2]
            if halves and halves.count(0) > len(halves) / 2 > block[1 - start : 64 : 2].count(0):
                return name
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                decoder.decode(block)
                block = file.read(_BLOCK)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return "windows-1252"
    return "utf-8"


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Lines keep their own endings, and a byte-order mark is dropped."""
    with _open_bytes(path) as file:
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            text = io.TextIOWrapper(file, codec, newline="")
        except LookupError:
            raise InputError(f"There is no encoding named {encoding!r}. Try utf-8.") from None
        try:
            yield text
        except UnicodeError:
            raise InputError(
                f"{path} is not text in {encoding}. Name its encoding with --encoding, or save "
                "it as UTF-8."
            ) from None


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is a truncated or damaged gzip file. Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
