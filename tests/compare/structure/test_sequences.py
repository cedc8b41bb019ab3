import pytest

from tests.command import diff
from tests.compare.structure.copies import copies_fixture, each_of, kept, lost, reply, unproven
from tests.databases import new_database

NEXT = "INSERT INTO $ (n) VALUES (0); SELECT max(id) FROM $"
TWO = f"INSERT INTO $ (n) VALUES (0); {NEXT}"
AUTO = "id int AUTO_INCREMENT PRIMARY KEY, n int"
ROW_ID = "id integer PRIMARY KEY {}, n bigint"
DELETED = "; INSERT INTO $ (n) VALUES (0), (0); DELETE FROM $"


def drawn(options="", type_="int"):
    return (
        f"CREATE SEQUENCE $_s {options} => id {type_} DEFAULT nextval('$_s') PRIMARY KEY, n {type_}"
    )


def invoice(start):
    default = "DEFAULT 'INV-' || nextval('$_s')"
    return f"CREATE SEQUENCE $_s; SELECT setval('$_s', {start}) => id text {default}, n int"


def at(value, options="", type_="int"):
    return f"{drawn(options, type_)}; SELECT setval('$_s', {value})"


COPIES = [
    kept("sequence", "pg pg", at(500), at(500), NEXT),
    kept("sequence", "pg pg", at(500), at(501)),
    lost("sequence", "pg pg", at(500), at(499), NEXT),
    lost("sequence", "pg pg", at(-500, "INCREMENT -1"), at(-499, "INCREMENT -1"), NEXT),
    lost("sequence", "pg pg", at(9), at(9, "INCREMENT 2"), NEXT),
    lost("sequence", "pg pg", at(9), at(9, "MAXVALUE 9"), NEXT),
    lost("sequence", "pg pg", at(9), at(9, "MAXVALUE 10"), TWO),
    lost("sequence", "pg pg", at(9), at(2**31 - 1), NEXT),
    lost("sequence", "pg pg", at(9, "MAXVALUE 9"), at(9, "MAXVALUE 9 CYCLE"), NEXT),
    lost("sequence", "pg pg", at(9, "MAXVALUE 9 CYCLE"), at(9, "MAXVALUE 9"), NEXT),
    kept("sequence", "pg pg", at(9, "MAXVALUE 9 CYCLE"), at(9, "MAXVALUE 9 CYCLE"), NEXT),
    unproven("sequence", "pg pg", at(9, "MAXVALUE 99"), at(9), NEXT),
    kept("sequence", "pg pg", invoice(7), invoice(7), NEXT),
    lost("sequence", "pg pg", invoice(7), invoice(1), NEXT),
    lost(
        "sequence",
        "pg pg",
        *(f"id int GENERATED {when} AS IDENTITY, n int" for when in ("ALWAYS", "BY DEFAULT")),
        "INSERT INTO $ VALUES (1, 1)",
    ),
    lost("sequence", "my my", AUTO + DELETED, AUTO, NEXT),
    kept("sequence", "my my", AUTO + DELETED, f"{AUTO}; ALTER TABLE $ AUTO_INCREMENT = 3", NEXT),
    lost("sequence", "my pg", AUTO + DELETED, drawn(), NEXT),
    kept("sequence", "my pg", AUTO + DELETED, at(2), NEXT),
    lost("sequence", "my pg", AUTO, drawn("AS smallint")),
    lost("sequence", "pg my", at(2), AUTO, NEXT),
    kept("sequence", "pg my", drawn(), AUTO, NEXT),
    kept("sequence", "lite pg", ROW_ID.format("") + DELETED, drawn("", "bigint"), NEXT),
    lost("sequence", "lite pg", ROW_ID.format(""), "id bigint PRIMARY KEY, n bigint", NEXT),
    lost(
        "sequence", "lite pg", ROW_ID.format("AUTOINCREMENT") + DELETED, drawn("", "bigint"), NEXT
    ),
    lost(
        "sequence",
        "lite lite",
        ROW_ID.format("AUTOINCREMENT"),
        ROW_ID.format(""),
        f"{DELETED[1:]}; {NEXT}",
    ),
    lost("sequence", "duck pg", drawn("START 5"), drawn(), NEXT),
    kept("sequence", "duck pg", drawn("START 5"), at(4), NEXT),
]
copies = copies_fixture(COPIES)


@each_of(COPIES)
def test_a_sequence_is_judged_by_the_numbers_that_it_gives(copies, copy):
    copies.check(copy)


def test_sequences_that_no_column_draws_on_are_paired_by_name(stores):
    script = "CREATE TABLE t (n int); CREATE SEQUENCE same; CREATE SEQUENCE behind;"
    source = script + "CREATE SEQUENCE gone; SELECT setval('behind', 500)"
    sides = [
        new_database(stores, "postgresql", x) for x in (source, script + "CREATE SEQUENCE new")
    ]
    found = diff(*sides, "--structure").json
    names = [one["name"] for one in found["structure"] if one["kind"] == "sequence"]
    assert names == ["behind", "gone"]
    assert [one["name"] for one in found["structure_only_in_target"]] == ["new"]
    assert [reply(side, "SELECT nextval('behind')") for side in sides] == [[(501,)], [(1,)]]


@pytest.mark.parametrize("path", ["public", "a, b"])
def test_sequences_of_one_name_in_two_schemas_are_told_apart(stores, path):
    script = f"""
        CREATE SCHEMA a; CREATE TABLE a.t (n int); CREATE SEQUENCE a.voucher;
        CREATE SCHEMA b; CREATE TABLE b.u (n int); CREATE SEQUENCE b.voucher;
        DO $$ BEGIN
            EXECUTE format('ALTER DATABASE %I SET search_path = {path}', current_database());
        END $$;
    """
    target = new_database(stores, "postgresql", script)
    source = f"{script} SELECT setval('a.voucher', 5), setval('b.voucher', 9)"
    found = diff(new_database(stores, "postgresql", source), target, "--structure").json
    assert len({one["source"] for one in found["structure"]}) == 2, found["structure"]


def test_a_sequence_of_mariadb_is_kept_by_one_of_postgresql(stores):
    script = "CREATE TABLE t (n int); CREATE SEQUENCE voucher START {}"
    source = new_database(stores, "mariadb", script.format(7))
    targets = (new_database(stores, "postgresql", script.format(start)) for start in (7, 6))
    assert [diff(source, target, "--structure").exit for target in targets] == [0, 1]


@pytest.mark.parametrize(("drawn", "start", "exit"), [(500, 501, 0), (500, 500, 1), (5000, 1, 1)])
def test_a_cached_sequence_that_was_set_is_compared_as_closely_as_it_can_be(
    stores, drawn, start, exit
):
    script = "CREATE TABLE t (n int); CREATE SEQUENCE voucher START {};".format
    source = new_database(stores, "mariadb", f"{script(1)} DO setval(voucher, {drawn})")
    assert diff(source, new_database(stores, "mariadb", script(start)), "--structure").exit == exit
    assert reply(source, "SELECT nextval(voucher)") == [(drawn + 1,)]


def test_a_clone_that_draws_on_the_sequence_of_its_original(stores):
    script = """
        CREATE SCHEMA a; CREATE SCHEMA own; CREATE SCHEMA clone;
        CREATE TABLE a.t (id serial); CREATE TABLE own.t (id serial);
        CREATE TABLE clone.t (LIKE a.t INCLUDING ALL)
    """
    url = new_database(stores, "postgresql", script)
    own, clone = (
        diff(url, url, "--schema", "a", "--target-schema", name, "--structure").json["structure"]
        for name in ("own", "clone")
    )
    assert (own, [one["why"] for one in clone]) == (
        [],
        ["the target draws on a sequence of the schema a"],
    )
    later = "INSERT INTO clone.t DEFAULT VALUES; SELECT nextval('a.t_id_seq')"
    assert reply(url, later) == [(2,)]


def test_behind_a_live_source_is_unproven_and_behind_the_keys_is_still_lost(stores):
    script = "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (5);"
    source, lagging, broken = (
        new_database(stores, "postgresql", f"{script} SELECT setval('t_id_seq', {last})")
        for last in (9, 5, 4)
    )
    assert diff(source, lagging, "--structure").exit == 1
    live = diff(source, lagging, "--structure", "--settle", "1s")
    assert (live.exit, [x["kind"] for x in live.json["structure_not_compared"]]) == (
        0,
        ["sequence"],
    )
    assert diff(source, broken, "--structure", "--settle", "1s").exit == 1


def test_behind_the_keys_is_lost_even_if_the_sources_sequence_is_hidden(stores):
    source, target = (stores.postgresql.create("id serial PRIMARY KEY", "(5)") for _ in range(2))
    reader = stores.postgresql.as_user(source, "GRANT SELECT ON $T TO $U")
    found = diff(reader, target, "--structure").json["structure"]
    assert [one["why"] for one in found if one["kind"] == "sequence"] == [
        "the target's gives 1 next, and the keys reach 5; the user may not read the source's"
    ]
