"""A row of a CSV file or a sheet that may be data is never dropped in silence."""

from pathlib import Path

import pytest

from tests.command import Place, diff, recon
from tests.projects import write_project

BAG = "--mode", "bag"


@pytest.fixture(params=["csv", "xlsx"])
def file(request, stores):
    def create(text):
        if request.param == "csv":
            return stores.csv.create(text)
        rows = [[cell or None for cell in line.split(",")] for line in text.splitlines()]
        return stores.xlsx.create(rows=rows)

    return create


@pytest.mark.parametrize(
    ("source", "target", "rest"),
    [
        ("1,apple", "1,APPLE", "2,pear"),
        ("ann,leeds", "Ann,Leeds", "bo,york"),
        ("ann,NULL", "a_nn,NULL", "bo,5"),
        ("1,,", "9,,", "2,a,b\n3,c,d"),
        ("x,,", "y,,", "p,a,b\nq,c,d"),
        ("1,,\nid,a,b", "id,a,b", "2,c,d"),
    ],
)
def test_first_rows_that_may_be_data_and_differ_give_no_verdict(file, source, target, rest):
    sides = file(f"{source}\n{rest}\n"), file(f"{target}\n{rest}\n")
    answer = diff(*sides, *BAG)
    assert (answer.exit, answer.codes[0]) == (3, "header_in_doubt")
    assert "missing" in diff(*sides, *BAG, "--header", "none").breaks


def test_a_number_given_as_the_key_does_not_make_a_header_of_the_first_row(file):
    assert diff(file("1,apple\n2,pear\n"), file("1,APPLE\n2,pear\n"), "--key", "1").exit == 3


def test_first_rows_that_may_be_data_and_agree_pass_with_a_note(file):
    answer = diff(file("1,apple\n2,pear\n"), file("1,apple\n2,pear\n"), *BAG)
    assert (answer.breaks, "header_assumed" in answer.codes) == ({}, True)


@pytest.mark.parametrize(
    ("rows", "flags"),
    [("1,x", BAG), ("w,x", ("--key", "a")), ("w,x", (*BAG, "--header", "first"))],
)
def test_a_header_is_borne_out_by_the_rows_under_it_or_by_the_user(file, rows, flags):
    answer = diff(file(f"a,b\n{rows}\n"), file(f"A,B \n{rows}\n"), *flags)
    assert (answer.breaks, "header_assumed" in answer.codes) == ({}, False)


def test_with_no_header_columns_pair_by_position_and_the_result_says_so(stores, file):
    table = stores.sqlite.create("id int PRIMARY KEY, v text", "(1, 'a'), (2, 'b')")
    for sides in ((table, file("1,A\n2,b\n")), (file("1,A\n2,b\n"), table)):
        answer = diff(*sides, "--header", "none")
        assert (answer.breaks, answer.json["rows"]["target"]) == ({"field_divergence": 1}, 2)
        assert "paired_by_position" in answer.codes
    assert diff(table, file("1,a,x\n2,b,y\n"), "--header", "none").codes[0] == "unpaired_column"


def test_a_folders_columns_still_pair_by_name(stores):
    table = stores.sqlite.create("day text, id int PRIMARY KEY, v text", "('mon', 1, 'a')")
    Path("lake/day=mon").mkdir(parents=True)
    Path("lake/day=mon/0.csv").write_text("1,a\n")
    assert diff(table, "lake", "--header", "none").breaks == {}


def test_the_header_can_be_named_by_its_row(stores, file):
    table = stores.sqlite.create("id int PRIMARY KEY, v text", "(1, 'a')")
    report = file("Report,March\n\nid,v\n1,a\n")
    answer = diff(table, report, "--header", "3")
    assert (answer.breaks, "2 rows skipped" in answer.said) == ({}, True)
    assert "--header must be first, none" in diff(table, report, "--header", "0").refusal


def test_a_resource_says_that_its_own_side_has_no_header(stores):
    write_project(
        stores.csv.create("id,v\n1,a\n"), {"copy": stores.csv.create("1,b\n")}, key=["id"]
    )
    with Path("resources/copy.yaml").open("a") as resource:
        resource.write("header: none\n")
    assert recon("run", "orders", "--json").json["columns"] == {"v": 1}


WHOLE, LOST = "id,iban,note\n1,XX00PLANTED1,a\n", "1,XX00PLANTED1,a\n2,XX00PLANTED2,b\n"


@pytest.mark.parametrize(
    ("source", "target", "spec"),
    [
        ([WHOLE], [LOST], {"key": ["id"]}),
        ([LOST], [WHOLE], {"mode": "bag"}),
        ([LOST], [LOST], {"key": ["id"]}),
        ([WHOLE], [WHOLE, LOST], {"key": ["id"]}),
        ([WHOLE], ["1,XX00PLANTED1,XX00PLANTED1\n"], {"key": ["id"]}),
        ([WHOLE], ["1,XX00PLANTED1,note\n"], {"key": ["id"], "columns": ["note"]}),
        ([LOST], [], {"key": ["id"]}),
    ],
)
def test_a_lost_header_leaks_no_sensitive_value(source, target, spec):
    for folder, parts in (("a", source), ("b", target)):
        Path(folder).mkdir()
        for n, part in enumerate(parts):
            Path(folder, f"{n}.csv").write_text(part)
    write_project(Place("a"), {"b": Place("b"), "c": Place("b")}, sensitive=["iban"], **spec)
    answers = [recon(*command.split()) for command in ("run orders", "run orders --json", "check")]
    assert [answer.exit > 1 for answer in answers[:2]] == [True, True]
    assert not [answer for answer in answers if "PLANTED" in answer.stdout + answer.stderr]
    stored = (path for path in Path(".recon").rglob("*") if path.is_file())
    assert not [path for path in stored if b"PLANTED" in path.read_bytes()]
