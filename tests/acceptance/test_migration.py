"""A migration by pgloader, from its first comparison to its sign-off."""

from pathlib import Path

import psycopg
import pypdf
import pytest

from tests.command import diff, recon
from tests.compare.hints.hinted import following
from tests.databases import execute, new_database
from tests.servers import pgloader
from tests.servers.packages import UnavailableError

pytestmark = [pytest.mark.slow, pytest.mark.heavy]

ROW_FAULTS = """
    DELETE FROM member WHERE id = 200;
    DELETE FROM fine WHERE loan_id = 900; DELETE FROM loan WHERE id = 900;
    DELETE FROM librarian WHERE id <= 3;
    INSERT INTO publisher VALUES (-1, 'Ghost'); UPDATE book SET publisher_id = -1 WHERE id = 5;
    UPDATE loan SET changed = changed - interval '1 day' WHERE id = 7;
    UPDATE review SET words = replace(words, chr(10), ' ') WHERE id = 2;
    INSERT INTO visit SELECT * FROM visit LIMIT 2;
"""
BREAKS = {
    "book": {"field_divergence": 1},
    "fine": {"missing": 1},
    "librarian": {"missing": 3},
    "loan": {"missing": 1, "stale": 1},
    "member": {"missing": 1, "field_divergence": 3},  # pgloader makes zero dates NULL
    "publisher": {"phantom": 1},
    "review": {"field_divergence": 1},
    "visit": {"phantom": 2},
}
# Each fault of structure that the script must mend, with the DDL that plants it.
STRUCTURE_FAULTS = {
    ("author", "index"): "DROP INDEX {author_index}",
    ("book", "default"): "ALTER TABLE book ALTER price DROP DEFAULT",
    ("branch", "foreign_key"): "ALTER TABLE branch DROP CONSTRAINT branch_ibfk_1",
    ("country", "unique"): "DROP INDEX {country_index}",
    ("subject", "primary_key"): "ALTER TABLE subject DROP CONSTRAINT {subject_key}",
    ("town", "not_null"): "ALTER TABLE town ALTER name DROP NOT NULL",
    ("volume", "sequence"): "SELECT setval('volume_id_seq', 10)",
}
# What pgloader leaves behind.
TRIGGERS = "lend", "stamp_loan", "cap_stars"
VIEWS = "open_loan", "fines_by_member", "shelf"
ROUTINES = "late_fee", "write_off"
# The only lines that the user writes.
REASONS = {
    "check": "The payments service refuses a fine of zero or less.",
    "collation": "Codes and setting names are written only by our own programs.",
    "type": "An opening time is always a time of day.",
    "trigger": "The lending service does this now.",
    "view": "Replaced by the reporting dashboards.",
    "routine": "Moved into the billing service.",
}


def test_a_migration_is_signed_off_in_three_rounds(stores):
    source = new_database(stores, "mariadb", Path(__file__).with_name("library.sql").read_text())
    target, schema = stores.postgresql.database(), source.rpartition("/")[2]
    try:
        pgloader.migrate(source, target)
    except UnavailableError as error:
        pytest.skip(str(error))
    execute(target, f"ALTER DATABASE {target.rpartition('/')[2]} RESET search_path")
    assert f"16 tables would with --target-schema {schema}" in diff(source, target).said
    names = generated_names(target, schema)
    planted = (plant.format(**names) for plant in STRUCTURE_FAULTS.values())
    execute(target, ";".join([f"SET search_path TO {schema}", ROW_FAULTS, *planted]))
    flags = "--target-schema", schema, "--structure", "--version-column", "changed"

    first = diff(source, target, *flags, "--repair-out", "fix.sql").json
    breaks = {
        name: {type_: count for type_, count in table["breaks"].items() if count}
        for name, table in first["tables"].items()
        if any(table["breaks"].values())
    }
    assert breaks == BREAKS
    assert {(one["table"], one["kind"]) for one in first["structure"]} >= STRUCTURE_FAULTS.keys()
    execute(target, Path("fix.sql").read_text())

    [zero_dates] = [hint for hint in first["tables"]["member"]["hints"] if hint["profile"]]
    files = "--repair-out", "fix.sql", "--waivers-out", "waivers.yaml"
    second = following(zero_dates, source, target, *flags, *files)
    assert second.breaks == {"missing": 1}  # a member with a zero date, which had no statement
    assert {one["kind"] for one in second.json["structure"]} == REASONS.keys()
    execute(target, Path("fix.sql").read_text())
    give_reasons(Path("waivers.yaml"))

    outputs = "--evidence", "proof", "--report", "sign-off.pdf"
    signed = diff(source, target, *flags, "--profile", "waivers.yaml", *outputs)
    assert (signed.exit, signed.json["assurance"], signed.json["structure"]) == (0, "partial", [])
    assert recon("verify", "proof", "--head", signed.json["manifest_hash"]).exit == 0
    pages = pypdf.PdfReader("sign-off.pdf").pages
    text = " ".join(word for page in pages for word in page.extract_text().split())
    expected = "16 of 16 tables passed", "partial", *TRIGGERS, *VIEWS, *ROUTINES, *REASONS.values()
    assert [one for one in expected if one not in text] == []


def give_reasons(waivers):
    lines = waivers.read_text().splitlines(keepends=True)
    for kind, reason in REASONS.items():
        lines = [x.replace('""}', f'"{reason}"}}') if f"kind: {kind}," in x else x for x in lines]
    waivers.write_text("".join(lines))


def generated_names(url, schema):
    """pgloader puts each table's oid into the names of its indexes."""
    with psycopg.connect(url) as connection:
        listed = "SELECT tablename, indexname FROM pg_indexes WHERE schemaname = %s"
        return {
            f"{table}_{'key' if name.endswith('primary') else 'index'}": name
            for table, name in connection.execute(listed, [schema])
        }
