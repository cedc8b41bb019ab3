"""Opens a text file, plain or compressed, in the encoding that it was saved with."""

import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TextIO, cast

import numpy as np
import pyarrow as pa

from recon_assets.engines.files.file import File
from recon_assets.spec import limits
from recon_assets.spec.options import Options
from recon_assets.support.errors import InputError

_BLOCK = 1 << 20
_SAMPLE_BLOCK = 1 << 16
_UNMARKED = "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"  # with no byte-order mark
# The encodings that need no option, by chardet's name, with the name that Recon reports.
_ENCODINGS = {
    **{name: name for name in ("utf-8", "utf-16", "utf-32", *_UNMARKED)},
    "utf-8-sig": "utf-8",
    "cp1252": "windows-1252",
}
# In UTF-16 and UTF-32, the first line has a zero byte, if only as part of its line break.
_WIDE_START = re.compile(rb"[^\r\n\0]*+[\r\n]?\0")
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"  # the first block, or the end of no blocks
    rb"|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
)
_PACKED_BLOCK = 1 << 16
_WINDOW_BYTES = 1 << 27  # zstd's own limit, and twice what `xz -9` needs


def encoding_of(file: File, *, in_rows: bool = False) -> str:
    """Return the encoding that chardet finds in a sample of the file. The default is UTF-8.

    `open_text` decodes strictly, so it refuses a file whose other bytes contradict the sample.
    With `in_rows`, a line past the size limit is refused without reading the file to its end.
    """
    sample = _sample(file, in_rows)
    if sample.isascii() and b"\0" not in sample:  # UTF-16 has zero bytes
        return "utf-8"
    import chardet  # slow to load

    # A longer sample than `max_bytes` tells chardet that the cut may fall inside a character.
    found = chardet.detect(
        sample, max_bytes=3 * _SAMPLE_BLOCK, include_encodings=_ENCODINGS, compat_names=False
    )
    encoding = _ENCODINGS.get(found["encoding"] or "", "utf-8")
    # chardet goes by the share of zero bytes. NULs in values raise it, and Cyrillic text lowers it.
    if not _WIDE_START.match(sample):
        return "utf-8" if encoding in _UNMARKED else encoding
    if encoding in ("utf-8", "windows-1252"):
        raise not_text(file)
    return encoding


def not_text(file: File) -> InputError:
    return InputError(
        f"{file} is not in a format that Recon reads. Export it as CSV or Parquet. If it is "
        f"text, name its encoding with {Options.encoding}."
    )


def _sample(file: File, in_rows: bool) -> bytes:
    """Return the file's first block, and the blocks from its first byte that is not ASCII."""
    with _open_bytes(file) as stream:
        first = block = stream.read(_SAMPLE_BLOCK)
        line_bytes = 0
        while block and block.isascii():
            line_bytes = 0 if b"\n" in block or b"\r" in block else line_bytes + len(block)
            if in_rows and line_bytes > limits.row_bytes():
                raise limits.row_too_large(f"{file}: a line")
            block = stream.read(_SAMPLE_BLOCK)
        return (b"" if block is first else first) + block + stream.read(3 * _SAMPLE_BLOCK)


@contextmanager
def open_text(file: File, encoding: str) -> Iterator[TextIO]:
    """Open a file as text. Lines keep their own endings, and a byte-order mark is dropped."""
    with _open_bytes(file) as stream:
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            text = io.TextIOWrapper(stream, codec, newline="")
        except LookupError:
            raise InputError(f"There is no encoding named {encoding!r}. Try utf-8.") from None
        try:
            yield text
        except UnicodeError:
            raise InputError(
                f"{file} is not text in {encoding}. Name its encoding with {Options.encoding}, or "
                "save it as UTF-8."
            ) from None


def read_line(file: File, text: TextIO) -> str:
    """Read the rest of the current line. Refuse one past the limit before it fills memory."""
    pieces, size = [text.readline(_BLOCK)], 0
    while len(pieces[-1]) == _BLOCK and pieces[-1][-1] != "\n":
        if (size := size + len(pieces[-1].encode())) > limits.row_bytes():
            raise limits.row_too_large(f"{file}: a line")
        pieces.append(text.readline(_BLOCK))
    return "".join(pieces)


def read_lines(file: File, text: TextIO, size: int) -> str:
    """Read whole lines, of about `size` characters in all."""
    lines = text.read(size)
    return lines if lines.endswith("\n") else lines + read_line(file, text)


def split_lines(lines: str) -> list[str]:
    """Split at LF, CR and CRLF only, and keep them."""
    return io.StringIO(lines, newline="").readlines()


def count_lines(lines: str) -> int:
    """Count the lines that `split_lines` would return, faster than splitting them."""
    lone_returns = lines.count("\r") - lines.count("\r\n") if "\r" in lines else 0
    feeds = np.count_nonzero(np.frombuffer(lines.encode(), np.uint8) == ord("\n"))  # 4x str.count
    return int(feeds) + lone_returns + (lines[-1:] not in "\r\n")


@contextmanager
def _open_bytes(file: File) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream, _decompressed(stream, str(file)) as content:
            yield content
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from None


@contextmanager
def _decompressed(stream: io.BufferedReader, label: str) -> Iterator[IO[bytes]]:
    """Yield a file's content, decompressed if its first bytes show gzip, bzip2, xz or zstd."""
    magic = _MAGIC.match(stream.peek(10))
    if not (compression := magic and magic.lastgroup):
        yield stream
        return
    try:
        with io.BufferedReader(_decompressor(compression, stream), _PACKED_BLOCK) as content:
            yield cast(IO[bytes], content)
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if "memory" in str(error).lower():
            raise InputError(
                f"{label} needs more than {_WINDOW_BYTES >> 20} MiB to decompress, which is the "
                f"limit. Decompress it with {compression} first."
            ) from None
        raise InputError(
            f"{label} is a truncated or damaged {compression} file ({error}). Copy it again."
        ) from None


def _decompressor(compression: str, stream: IO[bytes]) -> Any:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=stream)
    if compression == "xz":
        return _XzStreams(stream)
    return pa.CompressedInputStream(stream, "bz2" if compression == "bzip2" else compression)


class _XzStreams(io.RawIOBase):
    """Reads every stream of an xz file.

    `lzma.open` stops without an error at the padding between two streams, and at a later stream
    that is damaged near its start. The rows after that point would be lost.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._current = lzma.LZMADecompressor(lzma.FORMAT_XZ, _WINDOW_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            if self._current.eof:
                if not (packed := self._past_padding()):
                    return 0
                self._current = lzma.LZMADecompressor(lzma.FORMAT_XZ, _WINDOW_BYTES)
            elif not self._current.needs_input:
                packed = b""
            elif not (packed := self._stream.read(_PACKED_BLOCK)):
                raise EOFError("it ends inside a stream")
            content = self._current.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _past_padding(self) -> bytes:
        packed = self._current.unused_data.lstrip(b"\0")
        while not packed and (more := self._stream.read(_PACKED_BLOCK)):
            packed = more.lstrip(b"\0")
        return packed
