import bz2
import gzip
import lzma
from pathlib import Path

import pyarrow as pa
import pytest

from tests.command import diff

ID = "--key", "id"
PACK = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
LINES = {
    "csv": (b"id,v\n1,a\n", b"2,b\n"),
    "jsonl": (b'{"id": 1, "v": "a"}\n', b'{"id": 2, "v": "b"}\n'),
}


@pytest.fixture
def table(stores):
    return stores.parquet.save({"id": [1, 2], "v": ["a", "b"]})


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


@pytest.mark.parametrize("suffix", PACK)
@pytest.mark.parametrize("form", LINES)
def test_every_stream_of_a_compressed_file_is_compared(table, form, suffix):
    pack, (first, second) = PACK[suffix], LINES[form]
    write(f"same/0.{form}.{suffix}", pack(first) + pack(second))
    other = write(f"other.{form}.{suffix}", pack(first) + pack(second.replace(b"b", b"c")))
    assert diff(table, "same", *ID).breaks == {}
    assert diff(table, other, *ID).breaks == {"field_divergence": 1}


@pytest.mark.parametrize("suffix", PACK)
@pytest.mark.parametrize("damage", [lambda s: s[:-5], lambda s: b"junk" + s], ids=["cut", "junk"])
def test_a_damaged_last_stream_is_refused_and_not_left_out(table, suffix, damage):
    first, second = map(PACK[suffix], LINES["csv"])
    file = write(f"rows.csv.{suffix}", first + damage(second))
    assert "truncated or damaged" in diff(table, file, *ID).refusal


def test_rows_after_the_padding_of_an_xz_stream_are_read(table):
    first, second = map(lzma.compress, LINES["csv"])
    assert diff(table, write("rows.csv.xz", first + bytes(8) + second), *ID).breaks == {}


def test_a_window_past_the_memory_budget_is_refused(table):
    # A zstd frame of one raw block, whose header asks for a window of 1 GiB.
    frame = b"\x28\xb5\x2f\xfd\x00\xa0" + b"\x19\0\0" + b"id\n"
    assert "128 MiB to decompress" in diff(table, write("rows.csv.zst", frame), *ID).refusal


def test_text_that_starts_as_bzip2_does_is_text():
    file = write("rows.csv", b"BZh9,v\n1,a\n")
    assert diff(file, file, "--key", "BZh9").breaks == {}
