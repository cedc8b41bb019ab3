import json
from decimal import Decimal
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests import reference, tables
from tests.command import diff

PAGE = (Path(__file__).parents[2] / "docs/encoding.md").read_text(encoding="utf-8")
ROWS = [
    (1, Decimal("12.50"), "é"),
    (2, Decimal("NaN"), ""),
    (3, Decimal("-0.01"), None),
    (None, None, "x"),
]


def published():
    lines = PAGE.rpartition("```text\n")[2].partition("```")[0].splitlines()
    return {
        name.strip(): value.strip() for name, _, value in (line.partition("=") for line in lines)
    }


def vectors():
    types = {"id": "integer", "amount": "decimal(2)", "note": "text"}
    table = reference.Table(types, 1, ROWS, 2)
    first = table.ranges[0][3]
    found = {}
    for column, name in enumerate(types):
        lanes = zip(("heads", "bodies", "escapes"), table.lanes(first, column), strict=True)
        found |= {f"{name} {lane}": data for lane, data in lanes if data}
        found[f"{name} checksum"] = table.checksum(first, column)
    found |= {f"range {n}": table.range_digest(*each) for n, each in enumerate(table.ranges)}
    found |= {"key 2": table.row_digest(first[1][:1], b"\4"), "row 2": table.row_digest(first[1])}
    found["accumulator"] = table.accumulator()
    found |= {f"root {h}": reference.Table(types, 1, ROWS, 2, h).root() for h in reference.HASHES}
    return {name: value.hex() for name, value in found.items()}


def test_the_published_vectors_follow_from_the_specification():
    assert published() == vectors()


def test_recon_gives_the_published_vectors(stores):
    table = stores.postgresql.write(
        {"id": "integer", "amount": "decimal", "note": "text"}, ROWS, ["id"]
    )
    expected, flags = published(), ("--key", "id", "--range-rows", 2)
    for name in reference.HASHES:
        root = diff(table, table, *flags, "--digest", name).json["digests"]["source"]
        assert root == f"{name}:{expected[f'root {name}']}"

    diff(table, table, *flags, "--rollup", "accumulator", "--digests-out", "digests.jsonl")
    lines = map(json.loads, Path("digests.jsonl").read_text().splitlines())
    found = {
        (x["level"], *x["of"]): (x["key_digest"], x["digest"].partition(":")[2]) for x in lines
    }
    assert found["row", "2"] == (f"sha256:{expected['key 2']}", expected["row 2"])
    assert [found["range", n][1] for n in "012"] == [expected[f"range {n}"] for n in "012"]
    assert found["relation",][1] == expected["accumulator"]


@settings(max_examples=150)
@given(st.data(), st.sampled_from([1, 3, 99]), st.sampled_from(list(reference.HASHES)))
def test_any_table_has_the_digests_of_the_specification(stores, data, range_rows, algorithm):
    kinds, key = data.draw(tables.schemas())
    rows = data.draw(st.lists(tables.rows(kinds), max_size=12))
    file = stores.parquet.write(kinds, rows)
    flags = "--key", ",".join(key), "--range-rows", range_rows, "--digest", algorithm

    tree, total = (
        diff(file, file, *flags, "--rollup", how).json for how in ("merkle", "accumulator")
    )

    expected = reference.Table(tree["scope"]["columns"], len(key), rows, range_rows, algorithm)
    assert tree["digests"]["source"] == f"{algorithm}:{expected.root().hex()}"
    assert total["digests"]["source"] == f"{algorithm}+lthash:{expected.accumulator().hex()}"
