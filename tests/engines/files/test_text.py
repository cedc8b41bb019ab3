"""Finding a text file's encoding. The oracle is the text that each file was encoded from."""

import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from recon_assets.engines.files.listing import list_files
from recon_assets.engines.files.text import encoding_of, open_text
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError
from tests.command import diff

ID = "--key", "id"
BLOCK = 1 << 16  # the sample is cut at multiples of this
WESTERN = "éèüßñÃÂ©€’“—œŽÿþ\xa0"
OTHER = "😀𝄞中文ЖאΩ\u0301\ufffd"
# Text that a detector could take for a file signature or for a declaration of a charset.
DECOYS = "", "ID3", "MZ", "+AGE-", '<meta charset="windows-1252">', '<?xml encoding="utf-16"?>'


def saved(content):
    Path("t.csv").write_bytes(content)
    return list_files(Endpoint("t.csv")).files[0]


def read(content):
    file = saved(content)
    with open_text(file, encoding_of(file)) as text:
        return text.read()


def random_text(draw, alphabet):
    letters = [*draw.sample(alphabet, draw.choice([1, 2, 9])), *"abc " * draw.choice([0, 1, 30])]
    cells = ("".join(draw.choices(letters, k=draw.randint(1, 9))) for _ in range(40))
    rows = [f"{n},{next(cells)}" for n in range(draw.choice([1, 1, 2, 40]))]
    ascii_rows = "0,abcde\n" * draw.choice([0, 0, 0, BLOCK // 8 - 1, 5 * BLOCK // 8])
    return f"{draw.choice(DECOYS)}id,v\n{ascii_rows}" + "\n".join(rows) + draw.choice(["", "\n"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_random_unicode_text_is_read_as_it_was_written(encoding):
    draw = random.Random(encoding)
    for _ in range(80):
        text = random_text(draw, WESTERN + OTHER)
        assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
def test_random_western_text_is_read_as_it_was_written(encoding):
    draw = random.Random(encoding)
    for _ in range(80):
        text = random_text(draw, WESTERN).replace("\n", "\n9,é \n", 1)  # so it is never UTF-8 too
        assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["é", "v\né", "v\ncafé", "v\n€\n"])
def test_one_accent_in_a_short_file_is_enough(text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_a_sample_may_be_cut_inside_a_character(encoding, shift):
    for text in ("v\n" + "x" * shift + "😀" * 2 * BLOCK, "v\n" + "x" * (BLOCK - 3 - shift) + "😀"):
        assert read(text.encode(encoding)) == text


def test_a_late_accent_is_found_without_holding_the_file():
    encoding_of(saved(b"v\n\xe9\n"))  # loads the library's models
    file = saved(b"0,abcde\n" * 4_000_000 + b"1,\xe9\n")
    tracemalloc.start()
    encoding, peak = encoding_of(file), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert encoding == "windows-1252"
    assert peak < 4_000_000


@pytest.mark.parametrize("content", [b"v\n\xe9\x81\n", b"v\n\xc3\xa9\xc3", b"\xff\xfev\0\n"])
def test_a_byte_with_no_meaning_or_half_a_character_is_refused(content):
    with pytest.raises(InputError, match="Name its encoding with --encoding"):
        read(content)


def test_utf8_with_a_late_windows_byte_is_refused_until_the_option_is_given(stores):
    rows = "".join(f"{n},{'é' * 200}\n" for n in range(1000))
    mixed = stores.csv.create(f"id,v\n{rows}".encode() + b"-1,\xe9\n")
    copy = stores.csv.create(Path(mixed.location).read_bytes())
    assert "Name its encoding with --encoding" in diff(mixed, copy, *ID).refusal
    assert diff(mixed, copy, *ID, "--encoding", "cp1252").breaks == {}


@pytest.mark.parametrize("cell", ["Jones Ltd\x1a\0", "Miller and sons\x1f\0", "Müller\0"])
def test_utf8_whose_values_end_in_nul_is_not_taken_for_utf16(cell):
    for rows in range(1, 20):
        text = "id,name\n" + "".join(f"{n},{cell}\n" for n in range(rows))
        assert read(text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-32-be"])
def test_utf32_needs_no_byte_order_mark(encoding):
    assert read("1,Иванов\n".encode(encoding)) == "1,Иванов\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("escape", [(), ("--escape", "backslash")])
def test_utf16_that_is_not_detected_is_refused_and_gives_no_false_breaks(stores, encoding, escape):
    text = "".join(f"{n}\t{'Привет' * 40}\n" for n in range(30))
    sides = stores.csv.create(text, encoding), stores.csv.create(text, encoding)
    flags = "--key", "column_1", "--header", "none", *escape
    assert "name its encoding with --encoding" in diff(*sides, *flags).refusal
    assert diff(*sides, *flags, "--encoding", encoding).breaks == {}


def test_text_that_was_encoded_twice_differs_from_the_original(stores):
    source, target = stores.csv.create("id,v\n1,é\n", "cp1252"), stores.csv.create("id,v\n1,Ã©\n")
    assert diff(source, target, *ID).breaks == {"field_divergence": 1}


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-16-be", "utf-32"])
def test_a_detected_encoding_is_reported(stores, encoding):
    text = "id,v\n1,Zoë\n"
    answer = diff(stores.csv.create(text), stores.csv.create(text, encoding), *ID)
    assert answer.breaks == {}
    assert f"read with encoding {encoding}." in answer.said


def test_parquet_and_ascii_files_do_not_load_the_detector(stores):
    sides = stores.parquet.save({"id": [1]}).location, stores.csv.create("id\n1\n").location
    probe = (
        "import sys; from recon_assets import assert_equal; "
        "assert_equal(*sys.argv[1:], key='id'); sys.exit('chardet' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", probe, *sides], check=True)
