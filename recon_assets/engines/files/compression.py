"""Decompresses a text file as it is read: gzip, bzip2, xz or zstd, told by its first bytes."""

import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

import pyarrow as pa

from recon_assets.support.errors import InputError

SUFFIX = r"\.(?:gz|gzip|bz2|xz|zst|zstd)"
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"  # the first block, or the end of no blocks
    rb"|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
)
_BLOCK = 1 << 16
_WINDOW_BYTES = 1 << 27  # zstd's own limit, and twice what `xz -9` needs


def without_suffix(name: str) -> str:
    """Return a file's name without the suffix of its compression: `a.csv` for `a.csv.gz`."""
    return re.sub(f"(?i){SUFFIX}$", "", name)


@contextmanager
def decompressed(stream: io.BufferedReader, label: str) -> Iterator[IO[bytes]]:
    """Yield the content of a file, which may be several compressed streams, or not compressed."""
    magic = _MAGIC.match(stream.peek(10))
    if not (compression := magic and magic.lastgroup):
        yield stream
        return
    try:
        with io.BufferedReader(_decompressor(compression, stream), _BLOCK) as content:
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
            elif not (packed := self._stream.read(_BLOCK)):
                raise EOFError("it ends inside a stream")
            content = self._current.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _past_padding(self) -> bytes:
        packed = self._current.unused_data.lstrip(b"\0")
        while not packed and (more := self._stream.read(_BLOCK)):
            packed = more.lstrip(b"\0")
        return packed
