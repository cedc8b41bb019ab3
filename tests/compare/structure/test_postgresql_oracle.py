"""Changes one thing in a rich PostgreSQL schema. Whatever `pg_dump` shows, the result must show."""

import random
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.command import diff
from tests.compare.structure import postgresql_mutations as mutations
from tests.databases import execute
from tests.servers import postgresql
from tests.stores import sql

SCRIPT = Path(__file__).with_name("rich_postgresql.sql").read_text()
IN_BANK = "SET search_path = bank, public;"
SHARES = 10


class Bank:
    """The rich schema on one server, and copies of it."""

    def __init__(self, server, programs, script):
        self.server, self.programs, self.script = server, programs, script
        self.url = self.database(script)
        self.restored = self.restore(self.dump(self.url))

    def database(self, script="", template="template0"):
        name = sql.new_name()
        execute(f"{self.server}/postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
        execute(f"{self.server}/{name}", script.replace("$DB", name))
        return f"{self.server}/{name}"

    def dump(self, url, *options):
        command = self.programs / "pg_dump", "--inserts", *options, url
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return re.sub(r"(?m)^(--|\\(un)?restrict ).*\n", "", text)

    def restore(self, dump):
        return self.database(dump)

    def definitions(self, url):
        return self.dump(url, "--schema-only", "--create").replace(name_of(url), "")

    def weakenings(self):
        with psycopg.connect(self.url) as connection:
            made = [connection.execute(query).fetchall() for query in mutations.GENERATORS]
        assert all(made)
        return [*sorted(one for rows in made for (one,) in rows), *mutations.WEAKENINGS]

    @contextmanager
    def changed(self, change):
        """Yield the original as it was made or as it was restored, and a copy with the change."""
        if isinstance(change, str):
            original = self.restored
            copy = self.database(IN_BANK + change, template=name_of(original))
        else:
            assert self.script.count(change[0]) == 1, change
            original, copy = self.url, self.database(self.script.replace(*change))
        yield original, copy
        drop = f"DROP DATABASE {name_of(copy)} WITH (FORCE)"
        execute(f"{self.server}/postgres", drop)

    def unnoticed(self, changes, *keys):
        """Return the changes for which the result has nothing under any of the keys."""
        missed, before = [], {url: self.definitions(url) for url in (self.url, self.restored)}
        for change in changes:
            with self.changed(change) as (original, copy):
                assert self.definitions(copy) != before[original], change
                result = compare(self.url, copy).json
            if result["structure"] or result["structure_not_compared"]:
                assert result.get("assurance") != "verified" or result["outcome"] != "passed"
            if not any(result[key] for key in keys):
                missed.append(change)
        return missed

    def missed_weakenings(self, changes):
        return self.unnoticed(changes, "structure", "structure_not_compared")


def name_of(url):
    return url.rpartition("/")[2]


def compare(source, target, schema="bank"):
    return diff(source, target, "--structure", "--schema", "bank", "--target-schema", schema)


def assert_verified(answer):
    keys = "structure", "structure_not_compared", "structure_only_in_target"
    assert [one for key in keys for one in answer.json[key]] == []
    assert (answer.exit, answer.json["assurance"]) == (0, "verified"), answer.said
    assert answer.json["structure_counts"]["kept"] > 150


@pytest.fixture(scope="module")
def bank():
    with postgresql.start(tls=False) as server:
        yield Bank(server, postgresql.programs(), SCRIPT)


@pytest.fixture(scope="module")
def newest_bank():
    with postgresql.start(tls=False, newest=True) as server:
        yield Bank(server, postgresql.programs(newest=True), SCRIPT + mutations.OF_VERSION_18)


@pytest.fixture(scope="module")
def oldest_bank():
    with postgresql.start(tls=False, build=postgresql.oldest()) as server:
        without_icu = re.sub(r"provider = icu.*\)", "locale = 'C')", SCRIPT)
        yield Bank(server, postgresql.oldest(), without_icu)


@pytest.fixture(
    params=[
        "bank",
        *(pytest.param(f"{x}_bank", marks=pytest.mark.heavy) for x in ("oldest", "newest")),
    ]
)
def each_bank(request):
    return request.getfixturevalue(request.param)


def test_a_dump_that_is_restored_whole_is_verified(each_bank):
    assert_verified(compare(each_bank.url, each_bank.restored))
    assert_verified(diff(each_bank.url, each_bank.restored, "--structure"))


def test_other_names_and_session_settings_change_nothing(each_bank):
    dump = re.sub(r"\bbank\b", '"New ""Bank"', each_bank.dump(each_bank.url))
    names = r"\w+_(pkey|fkey|key|check|idx|seq)|by_\w+|no_overlap|placed|noted|own|keep|touch|small"
    dump = re.sub(r"(?<![\w'])'\"New \"\"Bank\"'", "'New \"Bank'", dump)
    dump = re.sub(rf"\b({names}|entry_north)\b", r"\1_2", dump)
    settings = "quote_all_identifiers=on standard_conforming_strings=off DateStyle=German"
    settings += " TimeZone=Asia/Tokyo IntervalStyle=iso_8601 extra_float_digits=-9 search_path=lib"
    options = "%20".join(f"-c{one}" for one in settings.replace("=", "%3D").split())
    assert_verified(
        compare(each_bank.url, f"{each_bank.restore(dump)}?options={options}", 'New "Bank')
    )


def test_an_account_that_may_only_read_proves_all_but_a_user_mapping(each_bank):
    reader = sql.new_name()
    role = f"CREATE ROLE {reader} LOGIN BYPASSRLS PASSWORD 'secret'"
    execute(f"{each_bank.server}/postgres", f"SET password_encryption = 'scram-sha-256'; {role}")
    grants = f"""GRANT USAGE ON SCHEMA bank, lib TO {reader};
        GRANT SELECT ON ALL TABLES IN SCHEMA bank TO {reader};
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA bank, lib TO {reader}"""
    copies = (each_bank.database(grants, name_of(x)) for x in (each_bank.url, each_bank.restored))
    answer = compare(*(url.replace("postgres@", f"{reader}:secret@") for url in copies))
    assert (answer.exit, answer.json["structure"]) == (0, [])
    assert [one["source"] for one in answer.json["structure_not_compared"]] == [
        "user mapping pg_monitor on server archive"
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("older", ["bank", "oldest_bank"])
def test_a_dump_that_is_restored_on_a_later_version_loses_nothing(request, older, newest_bank):
    bank = request.getfixturevalue(older)
    result = compare(bank.url, newest_bank.restore(bank.dump(bank.url))).json
    unproven = {(one["kind"], one["name"]) for one in result["structure_not_compared"]}
    assert result["structure"] == []
    assert {kind for kind, _ in unproven} <= {"extension"}, unproven  # which has a later version


def test_a_sample_of_weakenings_is_never_verified(bank):
    assert bank.missed_weakenings(random.Random(7).sample(bank.weakenings(), 4)) == []


@pytest.mark.heavy
@pytest.mark.parametrize("share", range(SHARES))
def test_no_weakening_is_verified(bank, share):
    assert bank.missed_weakenings(bank.weakenings()[share::SHARES]) == []


@pytest.mark.heavy
def test_no_weakening_is_verified_on_the_newest_version(newest_bank):
    sample = random.Random(18).sample(newest_bank.weakenings(), 20)
    assert newest_bank.missed_weakenings([*mutations.WEAKENINGS_OF_VERSION_18, *sample]) == []


@pytest.mark.heavy
def test_no_weakening_is_verified_on_the_oldest_version(oldest_bank):
    statements = [one for one in oldest_bank.weakenings() if isinstance(one, str)]
    assert oldest_bank.missed_weakenings(random.Random(13).sample(statements, 20)) == []


@pytest.mark.heavy
def test_every_addition_is_shown(bank):
    keys = "structure", "structure_not_compared", "structure_only_in_target"
    assert bank.unnoticed(mutations.ADDITIONS, *keys) == []
