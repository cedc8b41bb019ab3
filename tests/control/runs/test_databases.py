"""A spec with `tables`, as a recorded run."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from referencing import Registry

import recon_assets
from recon_assets.compare.execution.task import Share
from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import open_state
from recon_assets.evidence import bundle
from recon_assets.ledger import runs
from recon_assets.pipeline.stages import reconcile
from recon_assets.spec.project import load_project
from recon_assets.spec.timetable import Timetable
from recon_assets.support.errors import ReadError
from tests.command import Place, recon
from tests.damaged import logged
from tests.databases import execute, new_database, outcomes
from tests.faults import at_call, tap
from tests.live import before_each_new_read
from tests.projects import stored_breaks, write_project

SHOP = """
    CREATE TABLE sale (id int PRIMARY KEY, amount int, ccy text, at timestamp);
    INSERT INTO sale VALUES
        (1, 10, 'EUR', '2026-03-02 12:00:00'), (2, 20, 'EUR', '2026-03-01 12:00:00');
    CREATE TABLE client (id int PRIMARY KEY, iban text);
    INSERT INTO client VALUES (1, 'SECRET-1'), (2, 'SECRET-2');"""
LARGE = "CREATE TABLE large (id int PRIMARY KEY, v int); INSERT INTO large VALUES " + ", ".join(
    f"({n}, 0)" for n in range(50)
)


@pytest.fixture
def shop(stores, clock):
    def make(tables=None, engine="sqlite", copies=("copy",), script=SHOP, **spec):
        source, *targets = (new_database(stores, engine, script) for _ in range(1 + len(copies)))
        places = dict(zip(copies, map(Place, targets), strict=True))
        write_project(Place(source), places, tables=tables or {}, **spec)
        return source, *targets

    return make


def run(*flags):
    return recon("run", "orders", "--json", *flags)


def ledger(query):
    with closing(sqlite3.connect(".recon/ledger.db")) as db:
        return db.execute(query).fetchall()


def recorded(target="copy"):
    return json.loads(ledger("SELECT targets FROM recon_runs ORDER BY rowid")[-1][0])[target]


def states(target="copy", field="outcome"):
    return {name: one[field] for name, one in runs.table_states(recorded(target)).items()}


def limits(answer, kind):
    return [(x["text"], x["of"]) for x in answer.json["statement"]["limits"] if x["kind"] == kind]


def everything_kept(*answers):
    said = [answer.stdout + answer.stderr for answer in answers]
    for path in filter(Path.is_file, Path(".recon").rglob("*")):
        data = path.read_bytes()
        said.append((gzip.decompress(data) if path.suffix == ".gz" else data).decode("latin-1"))
    return "".join(said)


def test_one_run_covers_every_table_with_one_row_and_one_bundle(shop):
    source, copy = shop({"tmp_*": {"skip": "Scratch data."}})
    execute(source, "CREATE TABLE tmp_load (id int)")
    execute(copy, "UPDATE sale SET amount = 11 WHERE id = 1")
    answer = run()
    assert (answer.breaks, outcomes(answer)) == (
        {"field_divergence": 1},
        {"client": "passed", "sale": "failed"},
    )
    assert ledger("SELECT status, source_row_count, break_count FROM recon_runs") == [
        ("COMPLETED", 4, 1)
    ]
    assert states() == {"client": "passed", "sale": "failed", "tmp_load": "skipped"}
    assert states(field="reason")["tmp_load"] == "Scratch data."
    assert list(recorded()["tables"]) == ["sale"]
    assert [(row["target"], row["table"]) for row in stored_breaks(answer)] == [("copy", "sale")]
    checked = recon("verify", answer.json["evidence"], "--ledger", "--live")
    assert (checked.exit, "Tables skipped (Scratch data.): tmp_load." in checked.stdout) == (
        0,
        True,
    )
    assert "Scratch data." in recon("run", "orders").stdout
    assert ledger("SELECT count(*) FROM jobs") == [(0,)]


def test_a_table_that_is_added_is_compared_at_once_and_on_one_side_gives_no_pass(shop):
    source, copy = shop()
    assert run().exit == 0
    execute(source, "CREATE TABLE loan (id int PRIMARY KEY); INSERT INTO loan VALUES (1)")
    execute(copy, "CREATE TABLE stray (id int)")
    assert (run().exit, states()["loan"], states()["stray"]) == (
        3,
        "only_in_source",
        "only_in_target",
    )
    assert ledger("SELECT error FROM recon_runs")[-1][0].startswith(
        "2 tables have no verdict: loan, stray."
    )
    assert "'loan' is only in the source" in recon("check", "--setup").stdout
    execute(copy, "DROP TABLE stray; CREATE TABLE loan (id int PRIMARY KEY)")
    assert run().breaks == {"missing": 1}


@pytest.mark.parametrize(
    ("tables", "script", "code"),
    [
        ({"sael": {"key": "id"}}, SHOP, "absent_table"),
        ({"*": {"skip": "Later."}}, SHOP, "no_tables"),
        ({}, "CREATE TABLE t (id int); DROP TABLE t", "no_tables"),
        (
            {"a_b": {"skip": "Old."}},
            f"{SHOP} CREATE TABLE a_b (n int); CREATE TABLE ab (n int)",
            "ambiguous_table",
        ),
    ],
)
def test_a_run_that_cannot_account_for_a_table_does_not_pass(shop, tables, script, code):
    shop(tables, script=script)
    answer = run()
    assert (answer.exit, answer.codes[0], answer.json["assurance"]) == (3, code, "unknown")
    assert recon("verify", ".recon/archive", "--ledger").exit == 0
    assert code in recon("check", "--setup").stdout


def test_a_view_on_one_side_is_a_fault_only_if_the_spec_names_it(shop):
    for tables, exit_code in (({"*": {}}, 0), ({"rich": {}}, 3)):
        source, _ = shop(tables)
        execute(source, "CREATE VIEW rich AS SELECT * FROM sale")
        assert run().exit == exit_code


def test_a_table_without_the_windows_column_is_read_whole_and_a_sweep_reads_all(shop):
    _, copy = shop(window={"column": "at"}, schedule={"intraday": {"every": "1h"}})
    execute(copy, "DELETE FROM sale WHERE id = 2; DELETE FROM client WHERE id = 2")
    for flags in (("--date", "2026-03-02"), ("--intraday", "--date", "2026-03-02T12:30")):
        answer = run(*flags)
        assert outcomes(answer) == {"client": "failed", "sale": "passed"}
        assert [of for _, of in limits(answer, "window")] == [["sale"]]
        assert "(1 in a window)" in answer.json["statement"]["headline"]
        assert states(field="covered") == {"client": "whole_table", "sale": "window"}
        assert recon("verify", answer.json["evidence"], "--live").exit == 0
    swept = run("--sweep")
    assert (swept.breaks, limits(swept, "window")) == ({"missing": 2}, [])


def test_a_late_run_names_the_tables_that_it_read_as_they_are_now(shop, clock):
    shop({"sale": {"window": {"column": "at"}}})
    late = limits(run("--date", "2025-03-02"), "late")
    assert [text.endswith(": client.") for text, _ in late] == [False, True]


def test_a_late_run_does_not_count_if_no_table_has_the_windows_column(shop, clock):
    shop(window={"column": "changed_at", "start": "2026-03-02"})
    clock.now = datetime(2026, 3, 3, 12, tzinfo=UTC)
    recon("check")
    clock.advance(days=2)
    late = run("--date", "2026-03-02").json["late"]
    assert (late["counts"], "does not count" in late["message"]) == (False, True)
    [pipeline] = recon("report", "--date", "2026-03-02", "--json").json["pipelines"]
    assert (pipeline["days"][0]["state"], pipeline["runs"][0]["late"]) == ("missed", late)
    recon("check")
    assert ("daily 2026-03-02",) in ledger("SELECT subject FROM alerts WHERE resolved_at IS NULL")


@pytest.mark.parametrize(
    "entry",
    [
        {"sensitive": "ibna"},
        {"exclude": "ibna"},
        {"key": "ibna"},
        {"casts": {"ibna": "text"}},
        {"mapping": {"ibna": "iban"}},
        {"version_column": "ibna"},
        {"deleted": {"column": "ibna"}},
        {"window": {"column": "ibna"}},
        {"money": {"amount": "id", "currency": "ibna"}},
        {"mode": "aggregate", "measures": ["count", "max(ibna)"]},
    ],
    ids=lambda entry: [*entry][-1],
)
def test_a_misspelt_column_under_a_name_is_an_error_for_that_table(shop, entry):
    _, copy = shop({"client": entry})
    execute(copy, "UPDATE client SET iban = 'SECRET-3'")
    answer = run()
    assert (answer.exit, outcomes(answer)) == (3, {"client": "inconclusive", "sale": "passed"})
    assert "'ibna'" in recorded()["tables"]["client"]["problem"]
    assert "SECRET" not in everything_kept(answer)


@pytest.mark.parametrize(
    ("tables", "more"),
    [
        ({"*": {"sensitive": "ibna"}}, {}),
        ({}, {"sensitive": "ibna"}),
        ({"clinet": {"sensitive": "iban"}}, {}),
        ({"clin*": {"sensitive": "iban"}}, {}),
    ],
)
def test_a_misspelt_name_never_shows_a_sensitive_value(shop, tables, more):
    source, copy = shop(tables | {"tmp": {"skip": "Scratch."}}, **more)
    execute(source, "CREATE TABLE tmp (id int)")
    execute(copy, "UPDATE client SET iban = 'SECRET-3'")
    answer = run()
    assert "sensitive column" in answer.refusal
    assert "SECRET" not in everything_kept(answer)


def test_a_view_hides_what_is_sensitive_in_any_table(shop):
    view = "CREATE VIEW payee AS SELECT * FROM client;"
    _, copy = shop({"client": {"sensitive": "iban"}}, script=SHOP + view)
    execute(copy, "UPDATE client SET iban = 'SECRET-3' WHERE id = 1")
    first = run()
    assert outcomes(first)["payee"] == "failed"
    execute(copy, "UPDATE client SET iban = 'SECRET-4' WHERE id = 1")
    assert "SECRET" not in everything_kept(first, run(), recon("check"), recon("report"))
    execute(copy, "UPDATE client SET iban = 'SECRET-1' WHERE id = 1")
    assert (run().exit, run().json["cases"]) == (0, {"copy": {}})


def test_a_table_is_read_whole_if_one_side_has_the_windows_column_and_it_is_excluded(shop):
    _, copy = shop({"client": {"exclude": "at"}}, window={"column": "at"})
    execute(copy, "ALTER TABLE client ADD at timestamp")
    assert (run().exit, states(field="covered")["sale"]) == (0, "window")
    execute(copy, "ALTER TABLE sale DROP at; DELETE FROM client")
    assert outcomes(run()) == {"client": "failed", "sale": "inconclusive"}


def test_a_wrong_name_in_the_target_and_a_pattern_with_no_quotes_are_explained(shop):
    shop({"sale": {"targets": {"copy": {"table": "sales"}}}})
    assert "with 'sales', which is not a table of the target. Did you mean 'sale'?" in run().said
    Path("profiles/orders.yaml").write_text("tables:\n  *: {key: id}")
    assert "Put quotes around" in run().refusal


def test_a_pattern_applies_to_the_tables_that_have_its_columns(shop):
    every = {
        "sensitive": "iban",
        "money": {"amount": "amount", "currency": "ccy"},
        "exclude": "nope",
    }
    _, copy = shop({"*": every | {"mapping": {"ccy": "currency"}}})
    execute(copy, "UPDATE client SET iban = 'SECRET-3'; UPDATE sale SET amount = amount + 2")
    execute(copy, "ALTER TABLE sale RENAME ccy TO currency")
    answer = run()
    assert answer.breaks == {"field_divergence": 4}
    assert recorded()["money"]["currencies"]["EUR"]["net"] == "4"
    assert "columns that no table has: nope." in answer.said
    assert "SECRET" not in everything_kept(answer, recon("breaks", "list"))
    assert recon("verify", answer.json["evidence"], "--live").exit == 0
    execute(copy, "DROP TABLE client")  # the only table with the column, which is not misspelt
    assert (run().exit, states()["client"]) == (3, "only_in_source")


def test_each_target_has_its_own_pairing_and_one_that_is_down_stops_no_other(shop):
    _, near, far, down = shop(
        {"sale": {"targets": {"far": {"table": "sold"}}}}, copies=("near", "far", "down")
    )
    execute(near, "DROP TABLE client")
    execute(far, "ALTER TABLE sale RENAME TO sold; DELETE FROM sold WHERE id = 1")
    Path(down).unlink()
    answer = run()
    assert (answer.exit, [row["target"] for row in stored_breaks(answer)]) == (3, ["far"])
    assert states("near") == {"client": "only_in_source", "sale": "passed"}
    assert states("far") == {"client": "passed", "sale": "failed"}
    assert states("down") == {"client": "inconclusive", "sale": "inconclusive"}
    assert ledger("SELECT source_row_count FROM recon_runs") == [(4,)]
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_all_tables_and_targets_share_one_snapshot_of_the_source(shop, monkeypatch):
    source, *_ = shop(engine="postgresql", copies=("a", "b"), pushdown="always")
    for name in ("core", "a", "b"):
        path = Path(f"resources/{name}.yaml")
        path.write_text(path.read_text() + "connections: 1\n")
    write = at_call(1, lambda: execute(source, "DELETE FROM sale; DELETE FROM client"))
    tap(monkeypatch, Place(source, "client"), reader=write)
    answer = run()
    assert (answer.breaks, answer.json["rows"]) == ({}, {"source": 8, "target": 8})
    tables = (
        one for target in answer.json["targets"].values() for one in target["tables"].values()
    )
    assert len({table["source"]["snapshot"] for table in tables}) == 1
    assert run().breaks == {"phantom": 8}


@pytest.mark.heavy
def test_the_targets_can_be_of_other_engines_with_other_spellings(stores, clock):
    source = new_database(stores, "postgresql", SHOP.replace(" at ", " seen "))
    script = (
        SHOP.replace("sale", "Sale")
        .replace("at timestamp", "seen datetime")
        .replace("SECRET-2", "SECRET-3")
    )
    copies = {name: Place(new_database(stores, name, script)) for name in ("mariadb", "duckdb")}
    write_project(Place(source), copies, tables={"CLIENT": {"sensitive": "iban"}, "sale": {}})
    answer = run()
    assert [states(name) for name in copies] == [{"client": "failed", "sale": "passed"}] * 2
    assert answer.json["cases"] == {name: {"OPEN_BREAK": 1} for name in copies}
    assert "SECRET" not in everything_kept(answer, recon("breaks", "list"))
    assert recon("verify", answer.json["evidence"], "--live", "--ledger").exit == 0


def test_a_run_that_was_interrupted_resumes_its_large_tables(shop, monkeypatch):
    source, copy = shop(engine="postgresql", script=SHOP + LARGE, range_rows=2, pushdown="always")
    execute(copy, "DELETE FROM large WHERE id IN (0, 49)")

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        tap(patch, Place(source, "large"), checksums=at_call(3, interrupt))
        assert run().exit == 130
    answer = run()
    assert (answer.breaks, outcomes(answer, "assurance")["large"]) == ({"missing": 2}, "resumed")
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_a_database_against_itself_is_trivial(shop):
    source, _ = shop()
    write_project(Place(source), {"copy": Place(source)}, tables={})
    assert (run().json["assurance"], set(states(field="assurance").values())) == (
        "trivial",
        {"trivial"},
    )


def test_the_tables_of_a_folder_are_its_files(clock):
    for folder, amount in (("a", 1), ("b", 2)):
        Path(folder).mkdir()
        Path(folder, "sale.csv").write_text(f"id,amount\n1,{amount}\n")
        Path(folder, "loan.csv").write_text("id,amount\n1,5\n")
    write_project(Place("a"), {"copy": Place("b")}, tables={}, key="id")
    assert outcomes(run()) == {"loan": "passed", "sale": "failed"}
    with open_state(project := load_project(Path.cwd())) as state:
        job = state.job(project.spec("orders").for_table("loan"))
    assert reconcile(job)["copy"].rows == (1, 1)
    write_project(Place("a/sale.csv"), {"copy": Place("b")}, tables={})
    assert "needs a database or a folder" in run().refusal


def test_the_structure_of_each_table_is_compared_under_its_name_in_the_target(shop):
    script = f"{SHOP} CREATE TABLE loan (id int PRIMARY KEY, client int REFERENCES client (id))"
    _, copy = shop(
        {"client": {"targets": {"copy": {"table": "customer"}}}}, script=script, structure=True
    )
    execute(copy, "ALTER TABLE client RENAME TO customer")
    assert (run().exit, recorded()["statement"]["with_structure"]) == (0, True)
    execute(copy, "DROP TABLE loan; CREATE TABLE loan (id int PRIMARY KEY, client int)")
    assert (run().exit, [one["kind"] for one in recorded()["structure"]]) == (1, ["foreign_key"])
    of_the_table = recorded()["tables"]["loan"]
    assert ("structure" in of_the_table, of_the_table["structure_counts"]["lost"]) == (False, 1)
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_the_statement_names_the_tables_whose_structure_was_left_out(shop):
    shop({"client": {"structure": False}}, structure=True)
    assert [text.split(": ")[-1] for text, _ in limits(run(), "structure_of_some")] == ["client."]


def test_a_folder_of_partitions_with_sensitive_names_is_no_database(clock):
    for side in "ab":
        Path(side, "iban=SECRET").mkdir(parents=True)
        Path(side, "iban=SECRET", "part.csv").write_text("id\n1\n")
    write_project(Place("a"), {"copy": Place("b")}, tables={"*": {"sensitive": "iban"}})
    answer = run()
    assert ("in partitions" in answer.refusal, "SECRET" in everything_kept(answer)) == (True, False)


def test_the_tables_keep_to_a_resources_limit_on_connections(shop, stores, monkeypatch):
    source, _ = shop(engine="postgresql", script=SHOP + LARGE, jobs=4)
    Path("resources/core.yaml").write_text(f"{{url: '{source}', connections: 2}}")
    Path("recon.yaml").write_text(f"ledger: {stores.postgresql.database()}")
    sessions = (
        f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{source.rpartition('/')[2]}'"
    )
    seen = []

    def counting(real, *arguments):
        seen.append(stores.postgresql.execute(sessions)[0][0])
        return real(*arguments)

    tap(monkeypatch, Place(source), reader=counting)
    assert (run().exit, max(seen) <= 2) == (0, True)


def test_the_tables_settle_together(shop, monkeypatch):
    _, copy = shop(settle="5s")
    execute(copy, "DELETE FROM sale WHERE id = 2; DELETE FROM client WHERE id = 2")
    catch_up = """INSERT OR IGNORE INTO sale VALUES (2, 20, 'EUR', '2026-03-01 12:00:00');
                  INSERT OR IGNORE INTO client VALUES (2, 'SECRET-2')"""
    before_each_new_read(monkeypatch, lambda: execute(copy, catch_up))
    answer = run()
    assert (answer.breaks, answer.json["assurance"], stored_breaks(answer)) == ({}, "converged", [])


def test_an_incremental_run_keeps_a_baseline_for_each_table(shop):
    source, copy = shop(engine="postgresql", script=SHOP + LARGE, incremental=True, range_rows=10)
    assert run().json["assurance"] == "verified"
    execute(copy, "DELETE FROM large WHERE id = 5")
    answer = run()
    assert (answer.breaks, set(outcomes(answer, "assurance").values())) == (
        {"missing": 1},
        {"carried"},
    )
    assert recon("verify", answer.json["evidence"], "--live").exit == 0
    assert run("--sweep").json["assurance"] == "verified"
    for side in (source, copy):
        execute(side, "DROP TABLE large")
    run()
    assert ledger("SELECT target FROM jobs ORDER BY 1") == [("copy/client",), ("copy/sale",)]


def test_a_dead_letter_names_its_table_and_the_follow_up_resumes_the_others(shop, monkeypatch):
    source, _ = shop(engine="postgresql", script=SHOP + LARGE, range_rows=10, pushdown="always")

    def refuse(real, *arguments):
        raise ReadError("client", "a page is damaged")

    with monkeypatch.context() as patch:
        tap(patch, Place(source, "client"), checksums=refuse)
        assert outcomes(run()) == {"client": "inconclusive", "large": "passed", "sale": "passed"}
    assert {one["target"] for one in recon("dead-letters", "--json").json} == {"copy/client"}
    assert recon("dead-letters", "--retry", "--json").json == []
    assert states(field="assurance") == {
        "client": "verified",
        "large": "resumed",
        "sale": "verified",
    }
    assert ledger("SELECT count(*) FROM jobs") == [(0,)]


def test_steps_share_out_the_tables_and_the_result_names_their_snapshots(shop, monkeypatch):
    source, copy = shop(engine="postgresql", script=SHOP + LARGE, key="id", range_rows=10)
    execute(copy, "UPDATE large SET v = 1 WHERE id IN (3, 44); UPDATE sale SET amount = 0")
    execute(source, "CREATE VIEW wide AS SELECT * FROM large")  # with no size, so split by range
    execute(copy, "CREATE VIEW wide AS SELECT * FROM large")
    monkeypatch.setenv("RECON_LOG", "log.jsonl")
    read = []
    with open_state(project := load_project(Path.cwd())) as state:
        spec = project.spec("orders")
        period = Timetable(spec).daily(date(2026, 3, 2))
        for share in (None, Share(0, of=2), Share(1, of=2)):
            Path("log.jsonl").write_text("")
            assert RecordedRun(state, spec, period, "test", attempt="one").prepare(share) == []
            read.append({entry["table"] for entry in logged("range")})
        execute(source, "UPDATE sale SET ccy = ccy")  # or the snapshots could be equal
        (last := RecordedRun(state, spec, period, "test", attempt="one")).execute()
    assert read == [set(), {"client", "sale", "wide"}, {"large", "wide"}]
    found = last.to_json()
    assert (found["breaks"]["field_divergence"], found["assurance"]) == (6, "verified")
    assert found["databases"]["source"]["outside_snapshot"] == ["client", "large", "sale", "wide"]
    said = [limit["text"] for limit in found["statement"]["limits"]]
    assert "The source's tables were not read in one snapshot." in said


@pytest.mark.parametrize("settings", [{}, {"settle": "1s"}], ids=["at once", "settling"])
def test_a_table_that_grew_after_its_step_is_read_again(shop, settings):
    sides = shop(engine="postgresql", script=SHOP + LARGE, range_rows=10, **settings)
    execute(sides[1], "UPDATE large SET v = 1 WHERE id = 3")
    with open_state(project := load_project(Path.cwd())) as state:
        spec = project.spec("orders")
        period = Timetable(spec).daily(date(2026, 3, 2))
        for share in (None, Share(0, of=1)):
            assert RecordedRun(state, spec, period, "test", attempt="one").prepare(share) == []
    for side in sides:
        execute(side, "INSERT INTO large VALUES (-1, 0)")
    answer = run("--date", "2026-03-02")
    assert (answer.breaks, len(stored_breaks(answer))) == ({"field_divergence": 1}, 1)
    assert outcomes(answer, "assurance")["client"] == "resumed"
    assert answer.json["tables"]["large"]["rows"]["source"] == 51


def test_a_run_can_be_skipped_and_spark_is_refused(shop):
    shop()
    assert run("--skip", "A freeze.").json["outcome"] == "skipped"
    assert "with `steps`" in run("--executor", "spark").refusal
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_the_metrics_add_up_the_tables(shop):
    shop()
    Path("recon.yaml").write_text("metrics: {folder: metrics}")
    run()
    [file] = Path("metrics").iterdir()
    [line] = [line for line in file.read_text().splitlines() if line.startswith("recon_rows{")]
    assert line.endswith(" 4.0")


def test_an_entrys_profile_is_part_of_the_specs_hash(shop):
    shop({"sale": {"equality": "mine.yaml"}})
    for rules in ({}, {"columns": {"amount": {"abs_tol": 1}}}):
        Path("mine.yaml").write_text(yaml.safe_dump({"name": "mine", "version": 1} | rules))
        answer = run()
    assert outcomes(answer, "assurance") == {"client": "verified", "sale": "approximate"}
    assert ledger("SELECT count(DISTINCT hash) FROM spec_versions") == [(2,)]


def test_live_verification_names_each_table_that_has_changed_or_gone(shop):
    source, copy = shop()
    folder = run().json["evidence"]
    execute(source, "UPDATE sale SET amount = 0")
    execute(copy, "DROP TABLE client")
    faults = recon("verify", folder, "--live", "--json").json["faults"]
    assert [fault["subject"] for fault in faults] == ["copy/client", "copy/sale, source"]


def test_a_manifest_follows_its_schema_and_cannot_hide_a_table(shop):
    _, copy = shop({"sale": {"money": {"amount": "amount", "currency": "ccy"}}})
    execute(copy, "UPDATE sale SET amount = 0")
    answer = run()
    files = Path(recon_assets.__file__).with_name("schemas").glob("*.json")
    schemas = {path.name: json.loads(path.read_text()) for path in files}
    manifest = json.loads(Path(answer.json["evidence"], "manifest.json").read_text())
    for name, document in (("result", answer.json), ("manifest", manifest)):
        registry = Registry().with_contents(schemas.items())
        Draft202012Validator(schemas[f"{name}.schema.json"], registry=registry).validate(document)
    assert manifest["format"] == 2

    del manifest["targets"]["copy"]["tables"]["sale"]
    with open_state(load_project(Path.cwd())) as state:
        shutil.rmtree(".recon/archive")
        bundle.write_lone_bundle(Path.cwd() / "edited", manifest, {}, state.keys.signing_key())
    assert "list of tables does not follow" in recon("verify", "edited").stdout


@pytest.mark.parametrize(
    "edit",
    [
        "targets = json_set(targets, '$.copy.outcome', 'passed')",
        "targets = json_remove(targets, '$.copy.table_states[1]')",
        "targets = json_remove(targets, '$.copy.table_states')",
        "targets = json_remove(targets, '$.copy.tables.sale')",
        "targets = json_set(targets, '$.copy.tables.sale.breaks.missing', 0)",
        "targets = json_set(targets, '$.copy.statement.limits', json('[]'))",
        "targets = NULL",
        "period = '2026-03-01'",
        "kind = 'sweep'",
    ],
)
def test_verification_finds_an_edit_of_what_the_report_reads_from_the_ledger(shop, edit):
    _, copy = shop({"client": {"where": "id > 0"}})
    execute(copy, "DELETE FROM sale")
    run("--date", "2026-03-02")
    assert recon("verify", ".recon/archive", "--ledger").exit == 0
    with closing(sqlite3.connect(".recon/ledger.db")) as db, db:
        for (guard,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            db.execute(f"DROP TRIGGER {guard}")
        db.execute(f"UPDATE recon_runs SET {edit}")
    [fault] = recon("verify", ".recon/archive", "--ledger", "--json").json["faults"]
    assert fault["problem"].startswith(f"{edit.split()[0]} of the run of")


def test_the_terminal_counts_the_many_tables_that_passed(shop):
    _, copy = shop(script=SHOP + "".join(f"CREATE TABLE t{n} (id int);" for n in range(21)))
    execute(copy, "DELETE FROM sale")
    lines = [line.split() for line in recon("run", "orders").stdout.splitlines()]
    assert ["sale", "FAILED", "2", "0", "2"] in lines
    assert ["22", "tables", "PASSED", "2", "2", "0"] in lines
