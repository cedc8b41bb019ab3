import inspect
import json
import re
import sqlite3
import subprocess
import sys
from datetime import timedelta
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest
import typer

import recon_assets
from recon_assets import ReconError, assert_equal, diff
from recon_assets.api import run as ad_hoc
from recon_assets.cli import app
from tests import command

ONE = pl.DataFrame({"id": [1, 2], "name": ["a", "b"]})
OTHER = pl.DataFrame({"id": [1, 2], "name": ["A", "c"]})
FLAGS = [one for one in typer.main.get_command(app).commands["diff"].params if "--" in one.opts[-1]]


def database(name, script):
    with sqlite3.connect(name) as connection:
        connection.executescript(script)
    connection.close()
    return f"sqlite:///{name}"


def test_every_flag_has_a_keyword_and_every_keyword_a_flag():
    flags = {one.opts[-1][2:].replace("-", "_") for one in FLAGS} - {"json"}  # which is to_dict()
    keywords = {{"map": "mapping", "cast": "casts"}.get(flag, flag) for flag in flags}
    for function in (diff, assert_equal):
        assert set(inspect.signature(function).parameters) == {"source", "target", *keywords}


def test_each_flag_sets_its_own_keyword_and_no_other(monkeypatch):
    taken = []

    def stop(source, target, options):
        taken.append(vars(options))
        raise ReconError("taken")

    monkeypatch.setattr(ad_hoc, "open_run", stop)
    command.recon("diff", "a", "b")
    assert {name: value for name, value in taken[0].items() if value} == {
        "profile": "exact",
        "jobs": inspect.signature(diff).parameters["jobs"].default,
        "range_rows": 8192,
        "pushdown": "auto",
        "memory": 500_000_000,
        "executor": "threads",
    }
    values = {"mode": "bag", "digest": "blake3", "rollup": "merkle", "pushdown": "never"}
    values |= {"executor": "spark", "decimal_mark": "comma", "date_order": "dmy"}
    values |= {"escape": "backslash", "since": "4h", "settle": "1s", "sample": "1%"}
    values |= {"casts": "a=text", "abs_tol": "a=1", "rel_tol": "a=1", "memory": "1GB"}
    values |= {"delimiter": ";", "header": "2"}
    for one in (one for one in FLAGS if one.opts != ["--json"]):
        value = values.get(one.name, "7" if one.metavar == "N" else "a=b")
        command.recon("diff", "a", "b", one.opts[-1], *([] if one.is_flag else [value]))
        changed = [name for name, value in taken.pop().items() if value != taken[0][name]]
        flag = one.opts[-1][2:].replace("-", "_")
        assert changed == [{"map": "mapping", "cast": "casts"}.get(flag, flag)]


def test_the_options_of_files_apply_to_a_path_as_to_a_string():
    Path("a.csv").write_bytes("1|é|1,234\n2|b|2,500\n".encode("cp850"))
    frame = pl.DataFrame({"id": [1, 2], "name": ["é", "b"], "amount": [1.234, 2.5]})
    saved = {"key": "id", "delimiter": "|", "encoding": "cp850", "header": "none"}
    for file in ("a.csv", Path("a.csv")):
        assert diff(frame, file, **saved, decimal_mark="comma").passed
        assert diff(frame, file, **saved, decimal_mark="point").outcome == "failed"


def test_a_profile_can_be_a_dictionary():
    Path("p.yaml").write_text("name: p\nversion: 1\ncolumns:\n  name: {case_fold: true}\n")
    found = diff(ONE, OTHER, key="id", profile={"columns": {"name": {"case_fold": True}}})
    assert (found.assurance, found.breaks["key.id"].to_list()) == ("approximate", ["2"])
    from_file = diff(ONE, OTHER, key="id", profile=Path("p.yaml")).to_dict()["profile"]
    assert found.to_dict()["profile"] == from_file | {"id": "custom@1"}
    assert diff(ONE[:1], OTHER[:1], key="id", profile={"extends": "p.yaml"}).passed


def test_deleted_rows_are_marked_by_a_column_or_by_its_values():
    log = pl.DataFrame({"id": [1, 2, 3], "name": ["a", "b", "c"], "op": ["c", "u", "d"]})
    assert diff(ONE, log, key="id", deleted={"op": "d"}).passed
    assert diff(ONE, log, key="id", deleted={"op": ["u", "d"]}).breaks["type"].item() == "missing"
    assert diff(ONE, log.with_columns(op=pl.col("id") > 2), key="id", deleted="op").passed


def test_a_call_writes_the_files_that_the_command_writes():
    create = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, '{}')"
    sides = database("a.db", create.format("b")), database("b.db", create.format("c"))
    files = {"breaks_out": "breaks.csv", "digests_out": "digests.csv", "repair_out": "mend.sql"}
    flags = [x for name, file in files.items() for x in (f"--{name.replace('_', '-')}", f"c{file}")]
    printed = command.diff(*sides, "--table", "t", *flags).json
    found = diff(*sides, table="t", **files, report=["r.md", Path("r.html")], evidence="signed")
    for file in ("breaks.csv", "digests.csv"):
        assert Path(file).read_text() == Path(f"c{file}").read_text()
    assert found.breaks.select("key.id", "target.v").rows() == [("2", "c")]
    assert found.to_dict()["digests"] == printed["digests"]
    assert "failed" in Path("r.md").read_text().lower()
    assert command.recon("verify", found.to_dict()["evidence"]).exit == 0
    database("b.db", Path("mend.sql").read_text())
    assert diff(*sides, table="t", resume="state", settle=timedelta(seconds=1)).passed


def test_several_tables_can_be_named():
    create = (
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE {} (id int); CREATE TABLE c (x int);"
    )
    source = database("a.db", create.format("b") + "INSERT INTO c VALUES (1)")
    target = database("b.db", create.format("b2"))
    assert diff(source, target, table=["a", "b"], target_table=["a", "b2"]).passed
    found = diff(source, target, table=["a", "c"], breaks_out="all.jsonl")
    assert found.breaks.select("table", "type").rows() == [("c", "missing")]
    assert json.loads(Path("all.jsonl").read_text())["table"] == "c"
    assert "structure=True adds" in str(found)


def test_a_plan_is_no_pass():
    found = diff(ONE, ONE, key="id", explain=True)
    assert (found.passed, found.to_dict()["ready"], len(found.breaks)) == (False, True, 0)
    with pytest.raises(AssertionError, match="PLAN  nothing was compared"):
        assert_equal(ONE, ONE, key="id", explain=True)


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"key": ()}, 'with key=, or compare whole rows with mode="bag".'),
        ({"mode": "keyed_latest"}, "Name it with version_column=."),
        ({"casts": {"id": "int"}}, 'casts={"id": "int"}: choose from'),
        ({"casts": "id=integer"}, "casts= must be a dictionary"),
        ({"where": pl.col("id") > 1}, "where= must be SQL in a string, and not a Expr"),
        ({"jobs": 0}, "jobs= must be a whole number from 1"),
        ({"settle": timedelta(days=1)}, "settle= must be from 1s to 1h"),
        ({"fresh": True}, "fresh=True is for a run with incremental=."),
        ({"digest": "md5"}, "There is no digest 'md5'"),
        ({"profile": {"colums": {}}}, "profile=: unknown key 'colums'. Did you mean 'columns'"),
        ({"profile": {"name": "exact"}}, "'exact' is a shipped profile"),
        ({"resume": "state"}, "resume= needs sides that another process can open"),
        ({"key": "--mode bag"}, "'--mode bag'"),
    ],
)
def test_an_error_names_the_keyword(keywords, said):
    with pytest.raises(ReconError, match=re.escape(said)):
        diff(ONE, OTHER, **{"key": "id"} | keywords)


def test_a_misspelt_keyword_is_answered_with_the_right_one():
    with pytest.raises(TypeError, match=r"diff\(\) has no keyword 'cast'. Did you mean 'casts'"):
        diff(ONE, OTHER, cast={})


def test_advice_in_a_result_works_when_it_is_pasted():
    loaded = ONE.with_columns(_airbyte_raw_id=pl.lit("x"), _fivetran_synced=1)
    found = diff(ONE, loaded, key="id")
    [advice] = re.findall(r"Add (exclude=.*?\]) to", str(found.to_dict()["diagnostics"]))
    assert advice in str(found)
    assert eval(f"diff(ONE, loaded, key='id', {advice})").passed


def test_a_value_that_looks_like_a_flag_is_shown_as_it_is():
    found = diff(ONE, ONE.with_columns(name=pl.lit("x --key")), key="id", where="name != 'a--key'")
    assert "x --key" in str(found)
    assert "a--key" in str(found)
    assert "key=" not in str(found)


def test_pytest_shows_no_frame_of_ours_and_no_password():
    Path("test_it.py").write_text(
        "import polars as pl\nfrom recon_assets import assert_equal, diff\n"
        "URL, a = 'sqlite://u:hunter2@/none.db', pl.DataFrame({'id': [1]})\n"
        "def test_error(): diff(URL, a, key='id', jobs=0)\n"
        "def test_break(): assert_equal(a, a + 1, key='id')\n"
    )
    run = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "test_it.py"]
    printed = subprocess.run(run, capture_output=True, text=True).stdout
    assert "2 failed" in printed
    assert str(Path(recon_assets.__file__).parent) not in printed
    assert not re.search(r"recon_assets/|hunter2", printed)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_the_report_with_the_users_text_as_text():
    name, value = "<i>[red]n", "<img src=x onerror=alert(1)> --key $1 &amp;"
    source = pl.DataFrame({"<b>": [1, 2], name: ["", "same"]})
    target = pl.DataFrame({"<b>": [1, 2], name: [value, "same"]})
    page = Page(diff(source, target, key="<b>", where="\"<b>\" > 0 OR '<u>' = ''")._repr_html_())
    assert page.tags == {"div", "span", "table", "thead", "tbody", "tr", "th", "td"}
    for shown in ("FAILED  1 break against 2 source rows", "<b>", name, value, "'<u>'"):
        assert shown in page.text
    assert "PASSED" in Page(diff(source, source, key="<b>")._repr_html_()).text
    assert name in Page(diff(source, source, key="<b>", explain=True)._repr_html_()).text
