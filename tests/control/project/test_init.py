import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import jsonschema
import pytest
import yaml

from recon_assets.orchestration.project import definitions
from tests.command import recon


def database(name, *statements):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(";".join(statements))
    return name


def spec(name):
    return yaml.safe_load(Path(f"profiles/{name}.yaml").read_text())


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


def test_keys_versions_and_mappings_are_proposed_and_the_project_works():
    source = database(
        "core.db",
        "CREATE TABLE payments (ref int PRIMARY KEY, amount int, updated_at timestamp)",
        "INSERT INTO payments VALUES (1, 5, '2026-01-02')",
        "CREATE TABLE customers (customer_id int, row_version int)",
        "CREATE TABLE log (line text)",
        "CREATE TABLE drafts (id int)",
    )
    target = database(
        "copy.db",
        "CREATE TABLE Payments (ref int, amt int, UpdatedAt timestamp, _dlt_id text)",
        "INSERT INTO Payments VALUES (1, 4, '2026-01-01', 'x')",
        "CREATE TABLE customers (customer_id int, row_version int)",
        "CREATE TABLE log (line text)",
    )
    assert "drafts" in recon("init", source, target, "--table", "payments,customers,log").stdout
    payments, customers = spec("payments"), spec("customers")
    assert (payments["key"], payments["version_column"], payments["exclude"]) == (
        ["ref"],
        "updated_at",
        ["_dlt_id"],
    )
    assert payments["targets"]["target"]["mapping"] == {"amount": "amt"}
    assert (customers["key"], customers["version_column"]) == (["customer_id"], "row_version")
    assert spec("log")["mode"] == "bag"
    assert recon("check").exit == 0
    assert recon("run", "payments", "--json").breaks == {"stale": 1}
    schema = json.loads(Path("spec.schema.json").read_text())
    for written in (payments, customers):
        jsonschema.validate(json.loads(json.dumps(written, default=str)), schema)


def test_a_run_is_missed_only_from_the_day_after_the_project_was_made(clock):
    recon("init", *(database(name, "CREATE TABLE t (id int)") for name in ("a.db", "b.db")))
    clock.advance(hours=12)
    assert recon("check").exit == 0
    clock.advance(hours=13)
    assert [alert["kind"] for alert in recon("check", "--json").json["alerts"]] == ["run_late"]


def test_what_could_hide_a_difference_is_left_for_the_user_to_decide(stores):
    source = stores.postgresql.create("id int PRIMARY KEY, branch int, fee int", "(1, 7, 1)")
    target = stores.postgresql.create("id int, branch text", "(1, '007')")
    answer = recon(
        "init",
        source.location,
        target.location,
        "--table",
        source.table,
        "--target-table",
        target.table,
    )
    assert answer.stdout.count("To decide") == 2
    assert recon("run", source.table, "--json").codes[:2] == [
        "incompatible_types",
        "unpaired_column",
    ]
    file = Path(f"profiles/{source.table}.yaml")
    file.write_text(
        file.read_text().replace("# exclude:", "exclude:").replace("# casts:", "casts:")
    )
    assert recon("run", source.table, "--json").breaks == {}


def test_a_password_is_left_to_the_environment(stores):
    secret = "p@ss/w$rd #1"
    table = stores.postgresql.create("id int PRIMARY KEY", "(1)")
    user = stores.postgresql.as_user(table, "GRANT SELECT ON $T TO $U", password=secret).location
    source = user.replace(secret, quote(secret, safe=""))
    target = user.replace(f":{secret}", "") + f"?sslmode=require&password={quote(secret, safe='')}"
    said = recon("init", source, target, "--table", table.table).stdout
    written = "".join(path.read_text() for path in Path().rglob("*") if path.is_file())
    assert "w$rd" not in said + written
    assert "w%24rd" not in said + written
    assert "SOURCE_PASSWORD, which is not set" in recon("check").stdout
    Path(".env").write_text(
        f"\ufeffSOURCE_PASSWORD='{secret}'\r\nexport TARGET_PASSWORD='{secret}'\r\n"
    )
    assert recon("run", table.table, "--json").breaks == {}


def test_any_names_stay_names():
    names = ["Order Lines", "order-lines", "no", "a: b #c\nkey: x", "فواتير", "2024"]
    odd = '("null" int PRIMARY KEY, "it\'s, [x]" int, "email\n- y" text)'
    tables = [f'CREATE TABLE "{name}" {odd}' for name in names]
    sides = database("a: #.db", *tables), database("b.db", *tables)
    assert "line break" in recon("init", *sides, "--table", ",".join(names)).refusal
    assert recon("init", *sides, "--table", ",".join(f'"{name}"' for name in names)).exit == 0
    specs = [spec(path.stem) for path in Path("profiles").iterdir()]
    assert sorted(one["source"]["table"] for one in specs) == sorted(names)
    assert recon("check", "--setup").stdout.count("3 columns paired") == len(names)
    assert len(definitions(Path.cwd()).get_repository_def().schedule_defs) == len(names)


def test_a_second_call_adds_to_the_project_and_replaces_nothing():
    sides = [
        database(name, "CREATE TABLE a (id int)", "CREATE TABLE b (id int)")
        for name in ("x.db", "y.db")
    ]
    Path("dagster.yaml").write_text("# mine")
    recon("init", *sides, "--table", "a")
    edited = Path("profiles/a.yaml").read_text().replace("4h", "1h")
    Path("profiles/a.yaml").write_text(edited)
    recon("init", *sides, "--table", "a,b")
    Path("a.csv").write_text("id\n1\n")
    recon("init", "source", "a.csv")
    assert (Path("profiles/a.yaml").read_text(), Path("dagster.yaml").read_text()) == (
        edited,
        "# mine",
    )
    assert sorted(path.stem for path in Path().glob("*s/*.yaml")) == [
        "a",
        "a_2",
        "b",
        "source",
        "target",
        "target_2",
    ]
    assert recon("run", "a_2", "--json").breaks == {"phantom": 1}


def test_a_project_elsewhere_still_finds_its_files():
    Path("a.csv").write_text("id\n1\n")
    database("b.db", "CREATE TABLE t (id int)")
    os.environ["RECON_PROJECT"] = "deep/project"
    recon("init", "a.csv", "sqlite:///b.db")
    assert recon("run", "t", "--json").breaks == {"missing": 1}


def test_documents_are_given_a_spec_too(stores):
    source = stores.postgresql.create("id int PRIMARY KEY, v text", "(1, 'a')")
    target = stores.mongodb.create([{"id": 1, "v": "b"}])
    recon(
        "init",
        source.location,
        target.location,
        "--table",
        source.table,
        "--target-table",
        target.table,
    )
    assert recon("run", source.table, "--json").breaks == {"field_divergence": 1}


def test_nothing_is_written_if_a_side_cannot_be_read():
    source = database("a.db", "CREATE TABLE a (id int)", "CREATE TABLE b (id int)")
    Path("c.csv").write_text("id\n1\n")
    assert "no file" in recon("init", source, "absent.db").refusal
    assert "It has: a, b" in recon("init", source, "c.csv").refusal
    assert (
        "Did you mean 'id'"
        in recon("init", source, "c.csv", "--table", "a", "--key", "idd").refusal
    )
    assert sorted(map(str, Path().iterdir())) == ["a.db", "c.csv"]


def test_advice_names_a_flag_only_if_init_has_it():
    source = database("a.db", "CREATE TABLE t (id int, v int)", "CREATE TABLE u (id int)")
    target = database("b.db", "CREATE TABLE t (id int, v text)")
    Path("c.csv").write_bytes(b"id\n\xff\n")
    Path("resources").mkdir()
    Path("resources/c.yaml").write_text("url: c.csv\nencoding: utf-8")
    assert "with `encoding` in its resource" in recon("init", source, "c", "--table", "t").refusal
    assert "with --table or --target-table" in recon("init", source, "c").refusal
    said = " ".join(recon("init", source, target).stdout.split())
    assert 'with `casts: {"v": "integer"}`' in said
    assert "with `exclude: v`" in said


def test_a_second_target_table_is_not_dropped():
    tables = "--table", "t", "--target-table", "t", "--target-table", "u"
    assert "--target-table is given more than once" in recon("init", "a", "b", *tables).refusal


def test_a_loaders_tables_are_skipped_with_a_note_and_no_advice():
    source = database("a.db", "CREATE TABLE t (id int)")
    target = database("b.db", "CREATE TABLE t (id int)", "CREATE TABLE _dlt_loads (id int)")
    said = " ".join(recon("init", source, target).stdout.split())
    assert "Not compared: _dlt_loads" in said
    assert "--exclude" not in said
