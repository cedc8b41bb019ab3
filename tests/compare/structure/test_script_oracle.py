"""Changes one thing in a rich schema of MariaDB, MySQL, SQLite or DuckDB. It must be noticed."""

import random
import re
from functools import cache

import pytest

from tests.command import diff
from tests.compare.structure.rich_schemas import REFUSALS, RichSchema
from tests.databases import execute

ENGINES = ["mariadb", pytest.param("mysql", marks=pytest.mark.heavy), "sqlite", "duckdb"]
FAULTS = "structure", "structure_not_compared"
SHARES = 4


@pytest.fixture(scope="module")
def originals(stores, tmp_path_factory):
    """Each engine's rich schema and a database of it, made when it is first asked for."""

    @cache
    def of(engine):
        rich = RichSchema(stores, engine)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp(engine))
            return rich, rich.build(rich.script)

    return of


def assert_verified(source, target):
    answer = diff(source, target, "--structure")
    assert [x for key in (*FAULTS, "structure_only_in_target") for x in answer.json[key]] == []
    assert (answer.exit, answer.json["assurance"]) == (0, "verified"), answer.said


def is_noticed(original, copy, mutation):
    result = diff(original, copy, "--structure").json
    if "://" in copy:
        execute(copy, f"DROP DATABASE {copy.rpartition('/')[2]}")
    if (result["outcome"], result["assurance"]) != ("passed", "verified"):
        return result["outcome"] == "inconclusive" or any(result[key] for key in FAULTS)
    return mutation.only_adds and bool(result["structure_only_in_target"])


def unnoticed(rich, original, mutations):
    return [one.said for one in mutations if not is_noticed(original, rich.build(one.script), one)]


@pytest.mark.parametrize("engine", ["mariadb", "sqlite", "duckdb"])
def test_a_dump_that_is_restored_whole_is_verified(originals, engine):
    rich, original = originals(engine)
    assert_verified(original, rich.restored(original))


@pytest.mark.parametrize("engine", ENGINES)
def test_other_names_comments_and_spaces_change_nothing(originals, engine):
    rich, original = originals(engine)
    script = re.sub(r"\b((by|c|t|p|e)_[a-z]+)\b", r"\1_2", rich.script)
    script = script.replace("COMMENT '", "COMMENT 'now ").replace(" WHERE ", " /* ' */\n WHERE  ")
    assert_verified(original, rich.build(script))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sample_of_changes_is_noticed(originals, engine):
    rich, original = originals(engine)
    sample = random.Random(7).sample(list(rich.marked_mutations()), 3)
    assert unnoticed(rich, original, sample) == []


@pytest.mark.heavy
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("engine", ENGINES)
def test_every_marked_change_is_noticed(originals, engine, share):
    rich, original = originals(engine)
    assert unnoticed(rich, original, list(rich.marked_mutations())[share::SHARES]) == []


@pytest.mark.heavy
@pytest.mark.parametrize("engine", ["mariadb", "mysql", "duckdb"])  # SQLite prints what was typed
def test_any_edit_that_changes_a_definition_is_noticed(originals, engine):
    rich, original = originals(engine)
    before, noticed = rich.definitions(original), {}
    for mutation in random.Random(7).sample(list(rich.blind_mutations()), 100):
        try:
            copy = rich.build(mutation.script)
        except REFUSALS:
            continue
        if rich.definitions(copy) != before:
            noticed[mutation.said] = is_noticed(original, copy, mutation)
    assert [said for said in noticed if not noticed[said]] == []
    assert len(noticed) > 20
