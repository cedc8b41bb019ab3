from datetime import datetime

import pytest

from tests.command import diff
from tests.compare.structure.copies import copies_fixture, each_of, kept, lost, unproven
from tests.databases import new_database

CASE = "INSERT INTO $ (s) VALUES ('a'), ('A')"
ACCENT = "INSERT INTO $ (s) VALUES ('e'), ('é')"
SPACE = "INSERT INTO $ (s) VALUES ('a'), ('a ')"
SWAP = "INSERT INTO $ VALUES (1), (2); UPDATE $ SET n = 3 - n"
CI, PADDED, EXACT = (
    f"s varchar(9) COLLATE utf8mb4_{name}" for name in ("general_ci", "bin", "nopad_bin")
)
LOWER, UPPER = (f"s varchar(9); CREATE UNIQUE INDEX $_i ON $ ({f}(s))" for f in ("lower", "upper"))
PLAIN, NOCASE = "s varchar(9) UNIQUE", "s varchar(9) COLLATE NOCASE UNIQUE"
WORDS = "s text; CREATE INDEX ON $ USING gin (to_tsvector('simple', s))"


def index(parts, columns="a int, b int, s varchar(9)"):
    return f"{columns}; CREATE INDEX $_i ON $ {parts}"


COPIES = [
    lost("collation", "my pg", f"{CI} UNIQUE", PLAIN, CASE),
    lost("collation", "my pg", f"{CI} PRIMARY KEY", "s varchar(9) PRIMARY KEY", CASE),
    unproven("collation", "my pg", f"{CI} UNIQUE", "s citext UNIQUE", CASE),
    unproven("collation", "my pg", f"{CI} UNIQUE", LOWER, CASE),
    unproven("collation", "my pg", f"{CI} UNIQUE", UPPER, CASE),
    unproven("collation", "my pg", f"{CI} UNIQUE", "s text COLLATE no_accent UNIQUE", ACCENT),
    lost("unique", "my pg", f"{CI} UNIQUE", "s citext", CASE),
    lost("unique", "my pg", f"{CI} UNIQUE", LOWER + " WHERE s > 'b'", CASE),
    unproven("collation", "my pg", f"{PADDED} UNIQUE", PLAIN, CASE),
    unproven("collation", "my pg", f"{CI} PRIMARY KEY", LOWER.replace(";", " PRIMARY KEY;"), CASE),
    kept("collation", "my pg", f"{EXACT} UNIQUE", PLAIN, SPACE),
    unproven("collation", "my pg", CI, "s varchar(9)"),
    lost("collation", "my my", f"{CI} UNIQUE", f"{PADDED} UNIQUE", CASE),
    lost("collation", "my my", f"{CI} UNIQUE", f"{CI.replace('_ci', '_nopad_ci')} UNIQUE", SPACE),
    lost("collation", "my my", f"{PADDED} UNIQUE", f"{CI} UNIQUE", CASE),
    kept("collation", "my my", f"{CI} UNIQUE", f"{CI} UNIQUE", CASE),
    unproven(
        "collation",
        "pg my",
        "s citext UNIQUE CHECK (length(s) < 9)",
        f"{CI} UNIQUE CHECK (char_length(s) < 9)",
        CASE,
    ),
    unproven("collation", "pg my", LOWER, f"{CI} UNIQUE", CASE),
    lost("collation", "pg my", LOWER, f"{EXACT} UNIQUE", CASE),
    lost("collation", "pg my", PLAIN, f"{CI} UNIQUE", CASE),
    unproven("collation", "pg my", PLAIN, f"{PADDED} UNIQUE", CASE),
    lost("collation", "pg pg", LOWER, PLAIN, CASE),
    lost("collation", "pg pg", "s citext UNIQUE", "s text UNIQUE", CASE),
    unproven("collation", "pg pg", "s citext UNIQUE", LOWER.replace("varchar(9)", "text"), CASE),
    lost(
        "collation", "pg pg", *(f"s text COLLATE no_{x} UNIQUE" for x in ("accent", "case")), ACCENT
    ),
    lost(
        "collation",
        "pg pg",
        "s citext UNIQUE",
        "s citext; CREATE UNIQUE INDEX ON $ ((s::text))",
        CASE,
    ),
    lost(
        "unique",
        "my pg",
        "n int, a date, b date, PERIOD FOR p (a, b), UNIQUE (n, p WITHOUT OVERLAPS)",
        "n int, a date NOT NULL, b date NOT NULL, CHECK (a < b), UNIQUE (n, a, b)",
        "INSERT INTO $ VALUES (1, '2020-01-01', '2022-01-01'), (1, '2021-01-01', '2023-01-01')",
    ),
    kept("collation", "pg pg", LOWER, LOWER, CASE),
    lost("collation", "lite pg", NOCASE, PLAIN, CASE),
    unproven("collation", "lite pg", NOCASE, "s citext UNIQUE", CASE),
    lost(
        "collation",
        "lite pg",
        "s text; CREATE UNIQUE INDEX $_i ON $ (s COLLATE NOCASE)",
        "s text UNIQUE",
        CASE,
    ),
    unproven("collation", "lite pg", "s text COLLATE RTRIM UNIQUE", "s text UNIQUE"),
    kept("unique", "lite pg", LOWER, LOWER, CASE),
    lost("unique", "pg pg", "n int UNIQUE DEFERRABLE", "n int UNIQUE", SWAP),
    lost("primary_key", "pg pg", "n int PRIMARY KEY DEFERRABLE", "n int PRIMARY KEY", SWAP),
    lost("unique", "pg my", "n int UNIQUE DEFERRABLE", "n int UNIQUE", SWAP),
    kept("unique", "pg pg", "n int UNIQUE DEFERRABLE", "n int UNIQUE DEFERRABLE", SWAP),
    lost(
        "primary_key",
        "pg pg",
        "n int PRIMARY KEY",
        "n int PRIMARY KEY; UPDATE pg_index SET indisvalid = false, indisready = false"
        " WHERE indrelid = '$'::regclass",
        "INSERT INTO $ VALUES (1), (1)",
    ),
    unproven(
        "primary_key", "pg pg", *(f"a int, b int, PRIMARY KEY ({x})" for x in ("a, b", "b, a"))
    ),
    unproven("index", "my pg", "s text, FULLTEXT (s)", WORDS),
    lost("index", "my pg", "s text, FULLTEXT (s)", index("(s)", "s text")),
    lost("index", "my pg", "r text, s text, FULLTEXT (r, s)", f"r text, {WORDS}"),
    lost("index", "my my", "s text, FULLTEXT (s)", "s text, INDEX (s(9))"),
    unproven("index", "pg my", WORDS, "s longtext, FULLTEXT (s)"),
    lost("index", "pg pg", WORDS, WORDS.replace("simple", "english")),
    kept("index", "pg pg", WORDS, WORDS),
    lost("index", "my my", "p point NOT NULL, SPATIAL (p)", "p point NOT NULL, INDEX (p)"),
    lost("index", "pg pg", index("(a, b DESC)"), index("(a, b)")),
    kept("index", "pg my", index("(a, b DESC)"), index("(a DESC, b)")),
    lost("index", "pg pg", index("(a NULLS FIRST)"), index("(a)")),
    lost("index", "pg pg", index("(s text_pattern_ops)"), index("(s)")),
    unproven("index", "pg my", index("(s text_pattern_ops)"), index("(s)")),
    unproven("index", "pg pg", index("(a) INCLUDE (b)"), index("(a)")),
    lost("index", "pg pg", index("(a)"), index("USING hash (a)")),
    lost("index", "pg pg", index("(lower(s))"), index("(s)")),
    unproven("index", "my pg", index("(s)", CI), index("(lower(s))", "s varchar(9)")),
    lost("index", "my my", index("(s(5))"), index("(s(3))")),
    kept("index", "my pg", index("(s(5))"), index("(s)")),
    unproven("index", "pg my", index("(s)"), index("(s(5))")),
]
copies = copies_fixture(COPIES)


@each_of(COPIES)
def test_a_key_or_an_index_is_judged_as_the_servers_behave(copies, copy):
    copies.check(copy)


def test_every_gap_of_a_key_is_told_so_that_one_waiver_hides_no_other(stores):
    source = "s text UNIQUE NULLS NOT DISTINCT DEFERRABLE"
    no_case = "CREATE EXTENSION citext; CREATE TABLE t ({})".format
    scripts = no_case(source.replace("text", "citext")), no_case("s text UNIQUE")
    found = diff(*(new_database(stores, "postgresql", x) for x in scripts), "--structure").json
    whys = {one["kind"]: one["why"] for one in found["structure"]}
    assert whys["collation"] == "the target does not ignore case"
    assert "takes NULL more than once; the target checks it sooner" in whys["unique"]


@pytest.mark.parametrize(("target", "kinds"), [("s text", ["index"]), (WORDS, [])])
def test_a_full_text_table_of_sqlite_needs_an_index_of_words(stores, target, kinds):
    source = new_database(stores, "sqlite", "CREATE VIRTUAL TABLE t USING fts5(n UNINDEXED, s)")
    columns, _, after = target.replace("$", "t").partition(";")
    copy = new_database(stores, "postgresql", f"CREATE TABLE t (n text, {columns}); {after}")
    assert [one["kind"] for one in diff(source, copy, "--structure").json["structure"]] == kinds


NO_CASE = {"unique": True, "collation": {"locale": "en", "strength": 2}}


@pytest.mark.parametrize(
    ("source", "target", "kinds"),
    [
        ({"expireAfterSeconds": 60}, {"expireAfterSeconds": 60}, []),
        ({"expireAfterSeconds": 60}, {"expireAfterSeconds": 61}, ["index"]),
        ({"expireAfterSeconds": 60}, {}, ["index"]),
        ({}, {"expireAfterSeconds": 60}, ["index"]),
        (NO_CASE, NO_CASE, []),
        (NO_CASE, {"unique": True}, ["collation"]),
        ({"unique": True}, {"unique": True, "sparse": True}, ["unique"]),
    ],
)
def test_the_options_of_an_index_of_documents(stores, source, target, kinds):
    places = [stores.mongodb.create([{"_id": 1, "at": datetime(2190, 1, 1)}]) for _ in range(2)]
    for place, options in zip(places, (source, target), strict=True):
        stores.mongodb.database[place.table].create_index("at", **options)
    found = diff(*places, "--structure").json
    assert [one["kind"] for one in found["structure"]] == kinds
    assert found["structure_not_compared"] == []
