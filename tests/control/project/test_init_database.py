"""`recon init` on two databases, which writes one spec for all their tables."""

import json
import random
import re
from fnmatch import fnmatchcase
from pathlib import Path

import jsonschema
import pymongo
import pytest

from tests.command import recon
from tests.control.project.test_init import database, spec

PLAIN = "(id int PRIMARY KEY, amount int, currency text, email text, updated_at timestamp)"


def both(*statements):
    return database("core.db", *statements), database("copy.db", *statements)


def edit(name, old, new):
    file = Path(f"profiles/{name}.yaml")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def run(*flags):
    return recon("run", "core", "--json", *flags)


def test_two_hundred_plain_tables_need_no_entry_and_few_lines():
    said = recon("init", *both(*(f"CREATE TABLE t{n} {PLAIN}" for n in range(200)))).stdout
    assert [path.name for path in Path("profiles").iterdir()] == ["core.yaml"]
    assert (spec("core")["tables"], spec("core")["version_column"]) == ({"*": {}}, "updated_at")
    assert ("200 tables" in said, "recon run core" in said) == (True, True)
    assert len(said.splitlines()) < 15


def test_many_tables_that_each_need_a_decision_are_counted():
    source = database("core.db", *(f"CREATE TABLE t{n} (k{n} int, v int)" for n in range(40)))
    target = database("copy.db", *(f"CREATE TABLE t{n} (k{n} int)" for n in range(40)))
    said = recon("init", source, target).stdout
    assert (said.count("To decide"), "and 30 more" in said) == (10, True)
    assert Path("profiles/core.yaml").read_text().count("TO DECIDE") == 40


def test_a_table_gets_an_entry_for_what_it_needs_and_the_spec_runs():
    same = "CREATE TABLE plain (id int PRIMARY KEY)", "CREATE TABLE log (line text)"
    same += ("CREATE TABLE customers (customer_id int, row_version int)",)
    source = database(
        "core.db",
        *same,
        "CREATE TABLE payments (ref int PRIMARY KEY, amount int, updated_at timestamp)",
        "INSERT INTO payments VALUES (1, 5, '2026-01-02')",
    )
    target = database(
        "copy.db",
        *same,
        "CREATE TABLE Payments (ref int, amt int, UpdatedAt timestamp, _dlt_id text)",
        "INSERT INTO Payments VALUES (1, 4, '2026-01-01', 'x')",
        "CREATE TABLE _dlt_loads (id int)",
    )
    said = recon("init", source, target).stdout
    entries = spec("core")["tables"]
    assert list(entries.pop("_dlt_loads")) == ["skip"]
    assert entries == {
        "*": {},
        "log": {"mode": "bag"},
        "customers": {"key": ["customer_id"], "version_column": "row_version"},
        "payments": {
            "key": ["ref"],
            "version_column": "updated_at",
            "mapping": {"amount": "amt"},
            "exclude": ["_dlt_id"],
        },
    }
    assert ("leaves out _dlt_id" in said, "Not compared: _dlt_loads" in said) == (True, True)
    assert (recon("check").exit, run().breaks) == (0, {"stale": 1})
    schema = json.loads(Path("spec.schema.json").read_text())
    jsonschema.validate(json.loads(json.dumps(spec("core"), default=str)), schema)


def test_a_table_on_one_side_gives_no_pass_until_the_user_decides():
    source, target = both(f"CREATE TABLE t {PLAIN}")
    database(source, "CREATE TABLE drafts (id int)", "CREATE TABLE old (id int PRIMARY KEY)")
    database(target, "CREATE TABLE new (id int PRIMARY KEY)")
    said = recon("init", source, target).stdout
    assert ("the source: drafts, old." in said, "the target: new." in said) == (True, True)
    assert (run().exit, run().codes.count("unpaired_table")) == (3, 3)
    edit("core", "# drafts: {skip", "drafts: {skip")
    edit("core", "# old: {targets: {target: {table: NAME", "old: {targets: {target: {table: new")
    assert (run().exit, sorted(run().json["tables"])) == (0, ["old", "t"])


def test_a_loaders_column_is_still_compared_where_the_source_has_it_too():
    source, target = both("CREATE TABLE own (id int PRIMARY KEY, _dlt_id text)")
    database(source, *(f"CREATE TABLE {t} (id int PRIMARY KEY)" for t in "ab"))
    database(target, *(f"CREATE TABLE {t} (id int, _dlt_id text, _dlt_load text)" for t in "ab"))
    database(source, "INSERT INTO own VALUES (1, 'x')")
    database(target, "INSERT INTO own VALUES (1, 'y')")
    recon("init", source, target)
    assert (spec("core")["exclude"], run().breaks) == (["_dlt_load"], {"field_divergence": 1})


def test_every_suggestion_works_once_it_is_uncommented(clock):
    odd = "odd (id int PRIMARY KEY, amount text, currency text, updated_at blob)"
    own = "own (id int PRIMARY KEY, net_amt int, ccy text, modified_at timestamp, iban text)"
    source, target = both(*(f"CREATE TABLE {t}" for t in (f"a {PLAIN}", f"b {PLAIN}", odd, own)))
    database(source, "INSERT INTO own VALUES (1, 70, 'EUR', '2020-01-01', 'SECRET')")
    recon("init", source, target)
    file = Path("profiles/core.yaml")
    file.write_text(re.sub(r"# (sensitive|money|window):", r"\1:", file.read_text()))
    written = spec("core")
    assert (written["sensitive"], written["window"]["column"]) == (["email", "iban"], "updated_at")
    assert written["tables"]["odd"] == {"key": ["id"]} | dict.fromkeys(
        ("version_column", "window", "money")
    )
    assert written["tables"]["own"]["money"] == {"amount": "net_amt", "currency": "ccy"}
    assert run().breaks == {}
    swept = run("--sweep")
    assert (swept.breaks, "SECRET" in swept.stdout) == ({"missing": 1}, False)


@pytest.mark.parametrize("seed", range(8))
def test_the_spec_compares_exactly_the_tables_that_the_options_chose(seed):
    chance, tables = random.Random(seed), ["sale", "sales_log", "salt", "tmp_sale", "tmp", "zone"]
    words = ["s*", "sa*", "sale*", "*sale*", "*_log", "t*", "tmp", "sal?", "sale", "*"]
    chosen = [*chance.sample(words, chance.randint(1, 2)), "zone"] if seed % 4 else []
    excluded = chance.sample(words[:-1], chance.randint(1, 2))
    flags = [
        "--exclude-table",
        ",".join(excluded),
        *(["--tables", ",".join(chosen)] * bool(chosen)),
    ]
    recon("init", *both(*(f"CREATE TABLE {t} (id int PRIMARY KEY)" for t in tables)), *flags)

    def among(patterns):
        return {t for t in tables if any(fnmatchcase(t, pattern) for pattern in patterns)}

    expected, found = among(chosen or "*") - among(excluded), run().json
    assert set(found["tables"]) == expected
    assert set(found["left_out"].get("skipped", ())) == set(tables) - expected


def test_any_names_stay_names_and_an_entry_is_for_its_own_table():
    names = ["Order Lines", "no", "a: b #c\nkey: x", "فواتير", "2024", "null"]
    keyless = [f'CREATE TABLE "{name}" ("it\'s, [x]" int, "email\n- y" text)' for name in names]
    source, target = both(*keyless, "CREATE TABLE order_lines (id int PRIMARY KEY, v int)")
    database(source, "INSERT INTO order_lines VALUES (1, 1)", 'CREATE TABLE "x\n  y: {}" (a int)')
    database(target, "INSERT INTO order_lines VALUES (1, 2)")
    recon("init", source, target)
    assert set(spec("core")["tables"]) == {"*", "order_lines", *names}
    found = run().json
    assert found["tables"]["order_lines"]["columns"] == {"v": 1}
    assert set(found["tables"]) == {"order_lines", *names}


def test_a_folder_of_files_is_a_database():
    source = database("core.db", "CREATE TABLE a (id int PRIMARY KEY)", "INSERT INTO a VALUES (1)")
    Path("out").mkdir()
    Path("out/a.csv").write_text("id\n1\n")
    recon("init", source, "out")
    assert run().exit == 0
    database(source, "CREATE TABLE b (id int PRIMARY KEY)")
    Path("out/b.csv").write_text("id\n1\n")
    assert run().breaks == {"phantom": 1}


def test_collections_need_no_entry(stores):
    server = stores.mongodb.create([{"id": 1}]).location.rpartition("/")[0]
    with pymongo.MongoClient(server) as client:
        client.init_source.sales.insert_one({"_id": 1, "v": "a"})
        client.init_target.sales.insert_one({"_id": 1, "v": "b"})
    recon("init", f"{server}/init_source", f"{server}/init_target")
    assert spec("init_source")["tables"] == {"*": {}}
    assert recon("run", "init_source", "--json").breaks == {"field_divergence": 1}


def test_a_second_call_keeps_the_spec_and_another_target_gets_its_own():
    sides = both(f"CREATE TABLE a {PLAIN}", f"CREATE TABLE b {PLAIN}")
    recon("init", *sides, "--tables", "a")
    edit("core", "# sensitive", "sensitive")
    before = Path("profiles/core.yaml").read_text()
    said = recon("init", *sides).stdout
    assert ("already compares" in said, "skips b." in said) == (True, True)
    recon("init", sides[0], database("other.db", f"CREATE TABLE a {PLAIN}"))
    recon("init", *sides, "--table", "a")
    assert Path("profiles/core.yaml").read_text() == before
    assert sorted(path.stem for path in Path("profiles").iterdir()) == ["a", "core", "core_2"]
    assert spec("core_2")["sensitive"] == spec("a")["sensitive"] == ["email"]


def test_the_settings_of_one_table_specs_are_copied_and_their_files_stay():
    source, target = both(*(f"CREATE TABLE {t} {PLAIN}" for t in ("plain", "edited", "later")))
    database(source, "CREATE TABLE old (id int PRIMARY KEY)")
    database(target, "CREATE TABLE new (id int PRIMARY KEY)")
    database(source, "INSERT INTO edited VALUES (1, 5, 'a', 'SECRET', NULL), (9, 0, '', '', NULL)")
    database(target, "INSERT INTO edited VALUES (1, 6, 'a', 'other', '2020-01-01')")
    recon("init", source, target, "--table", "plain,edited")
    recon("init", source, target, "--table", "old", "--target-table", "new")
    edit("edited", "# sensitive", "sensitive")
    edit("edited", "version_column: updated_at", "exclude: [amount, updated_at]")
    edit("edited", "table: edited\ntargets", "table: edited\n  where: id < 9\ntargets")
    before = {path: path.read_text() for path in Path("profiles").iterdir()}
    said = recon("init", source, target).stdout
    assert {path: path.read_text() for path in before} == before
    assert ("compared_twice" in said, "unpaired_table" in said) == (True, False)
    assert sorted(spec("core")["tables"]) == ["*", "edited", "old"]
    answer = run()
    assert sorted(answer.json["tables"]) == ["edited", "later", "old", "plain"]
    assert answer.json["tables"]["edited"]["columns"] == {"email": 1}
    assert (answer.breaks, "SECRET" in answer.stdout) == ({"field_divergence": 1}, False)
