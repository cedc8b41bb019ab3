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
from recon_assets.support.errors import InputError

_BLOCK = 1 << 20
_MARKS = (  # UTF-32 first: its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"  # the first block, or the end of no blocks
    rb"|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
)
_PACKED_BLOCK = 1 << 16
_WINDOW_BYTES = 1 << 27  # zstd's own limit, and twice what `xz -9` needs


def detect_encoding(file: File, *, in_rows: bool = False) -> str:
    """Detect a file's encoding.

    A byte-order mark decides first, then the zero bytes of UTF-16. Otherwise it is UTF-8 if the
    whole file is valid as that, and else Windows-1252. With `in_rows`, a line past the size limit
    is refused without reading the file to its end.
    """
    with _open_bytes(file) as stream:
        block = stream.read(_BLOCK)
        if marked := next((name for mark, name in _MARKS if block.startswith(mark)), None):
            return marked
        for start, name in ((1, "utf-16-le"), (0, "utf-16-be")):
            halves = block[start:64:2]
            if halves and halves.count(0) > len(halves) / 2 > block[1 - start : 64 : 2].count(0):
                return name
        decoder = codecs.getincrementaldecoder("utf-8")()
        unbroken = 0
        try:
            while block:
                if not block.isascii() or decoder.getstate()[0]:
                    decoder.decode(block)
                unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
                if in_rows and unbroken > limits.row_bytes():
                    raise limits.row_too_large(f"{file}: a line")
                block = stream.read(_BLOCK)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return "windows-1252"
    return "utf-8"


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
                f"{file} is not text in {encoding}. Name its encoding with --encoding, or save "
                "it as UTF-8."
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
    """Return the length of `split_lines`, without the time that splitting takes."""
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
    """Yield the content of a file, which may be several compressed streams, or not compressed."""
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

    `lzma.open` ends without an error at the padding between two streams, and at a later stream
    that is damaged near its start. The rows after that would be lost.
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
