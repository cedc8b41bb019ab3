"""The advice in a refusal of two types works when it is followed."""

import re
import shlex
import struct

import pyarrow as pa
import pytest
import yaml

from tests.command import diff
from tests.projects import write_profile

# Each side's engine, type and two values. Only the second values differ.
REFUSED = [
    (("mariadb", "year", "0", "2024"), ("postgresql", "text", "'0000'", "'2025'")),
    (("postgresql", "float8", "0.5", "1"), ("postgresql", "text", "'0.50'", "'2'")),
    (("postgresql", "boolean", "true", "true"), ("duckdb", "text", "'t'", "'f'")),
    (("duckdb", "date", "'2030-01-02'", "NULL"), ("duckdb", "text", "'2030-01-02T00:00'", "''")),
    (("duckdb", "blob", "'a'", "'b'"), ("postgresql", "text", r"'\x61'", r"'\x63'")),
    (("postgresql", "int[]", "'{1,2}'", "'{}'"), ("duckdb", "text", "'[1, 2]'", "'[0]'")),
    (("postgresql", "int[]", "'{1,2}'", "'{}'"), ("duckdb", "text", "'{1,2}'", "'{0}'")),
    (("duckdb", "date", "'1970-01-03'", "'1970-01-03'"), ("duckdb", "int", "2", "3")),
    (("duckdb", "timestamp", "'1970-01-01 00:01'", "NULL"), ("duckdb", "int", "60", "0")),
    (("postgresql", "xml", "'<a/>'", "'<a/>'"), ("mariadb", "text", "'<a/>'", "'<b/>'")),
    (("postgresql", "xml", "'<a/>'", "'<a/>'"), ("postgresql", "text", "'<a/>'", "'<b/>'")),
    (("postgresql", "point", "'1,2'", "'1,2'"), ("postgresql", "tid", "'(1,2)'", "'(1,3)'")),
    (
        ("postgresql", "int4range", "'[1,5)'", "NULL"),
        ("postgresql", "numrange", "'[1,5)'", "'(,)'"),
    ),
    (("postgresql", "jsonb", "'1'", "'2'"), ("duckdb", "int", "1", "3")),
]
# No cast makes equal values of these equal, so none is advised.
HOPELESS = [
    (("duckdb", "date", "'2030-01-02'"), ("duckdb", "time", "'10:00'")),
    (("postgresql", "point", "'1,2'"), ("mariadb", "point", "POINT(1, 2)")),
    (("postgresql", "timetz", "'12:00+02'"), ("duckdb", "time", "'10:00'")),
    (("postgresql", "interval", "'1 day'"), ("duckdb", "int", "86400")),
    (("postgresql", "inet", "'10.0.0.1'"), ("mariadb", "varbinary(16)", "X'0a000001'")),
]


def create(stores, engine, type_, *cells):
    rows = ", ".join(f"({n}, {cell})" for n, cell in enumerate(cells))
    return stores[engine].create(f"id int PRIMARY KEY, v {type_}", rows)


def advised(sides, *flags):
    """The flags of each remedy that the refusal gives, with the exclusion last."""
    answer = diff(*sides, *flags)
    assert answer.exit == 3, answer.stdout + answer.stderr
    profiles = (
        write_profile(**yaml.safe_load(text)) for text in re.findall("`(.*: .*?)`", answer.said)
    )
    given = re.findall(r"--(?:cast|exclude) (?:'[^']*'|[^ ,]+)", answer.said)
    return [*profiles, *map(shlex.split, given)]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: f"{case[0][1]}-{case[1][1]}")
def test_the_remedy_accepts_the_copy_and_finds_the_difference(stores, case):
    sides = [create(stores, *side) for side in case]
    remedy, exclusion = advised(sides)
    assert advised(sides[::-1]) == [remedy, exclusion]
    assert diff(*sides, *remedy).breaks == {"field_divergence": 1}
    assert diff(*sides, *exclusion).breaks == {}


@pytest.mark.parametrize("case", HOPELESS, ids=lambda case: f"{case[0][1]}-{case[1][1]}")
def test_no_cast_is_advised_that_would_break_every_row(stores, case):
    sides = [create(stores, *side) for side in case]
    assert advised(sides) == [["--exclude", "v"]]


def test_no_cast_is_advised_for_a_type_that_has_no_text(stores):
    opaque = pa.opaque(pa.binary(), "sdo_geometry", "oracle")
    file = stores.parquet.save({"id": [1], "v": pa.array([b"a"]).cast(opaque)})
    [exclusion] = advised([file, file], "--key", "id")
    assert diff(file, file, "--key", "id", *exclusion).breaks == {}


def test_the_advice_quotes_an_awkward_name(stores):
    sides = [stores.parquet.save({"id": [1], "a, b=c": [value]}) for value in (7, "07")]
    for flags in advised(sides, "--key", "id"):
        assert diff(*sides, "--key", "id", *flags).breaks == {}


def test_a_cast_that_is_the_cause_is_named(stores):
    sides = create(stores, "duckdb", "uuid", "NULL"), create(stores, "duckdb", "text", "'a'")
    assert "Remove its cast" in diff(*sides, "--cast", "v=integer").said
    assert diff(*sides).exit == 1


def test_two_coordinate_systems_compare_only_once_they_are_set_aside(stores):
    def file(crs, x):
        details = {
            "ARROW:extension:name": "geoarrow.wkb",
            "ARROW:extension:metadata": f'{{"crs":"{crs}"}}',
        }
        schema = pa.schema([("id", pa.int64()), pa.field("v", pa.binary(), metadata=details)])
        points = [struct.pack("<BI2d", 1, 1, each, 2) for each in (1, x)]
        return stores.parquet.save(pa.table([[0, 1], points], schema=schema))

    sides = file("EPSG:4326", 1), file("ESRI:54009", 5)
    remedy, _ = advised(sides, "--key", "id")
    assert diff(*sides, "--key", "id", *remedy).breaks == {"field_divergence": 1}
