"""How the objects of two catalogs are matched: on real servers, and then on random inventories."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest

from recon_assets.compare.structure.objects import Owner, compare_objects
from recon_assets.engines.inventory import CatalogObject, Firing, Inventory
from recon_assets.spec.structure import Aspect
from tests.command import diff
from tests.databases import new_database

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);"
FLOOR = "CREATE TRIGGER floor_n BEFORE INSERT ON t FOR EACH ROW SET NEW.n = GREATEST(NEW.n, 0);"
VIEW = "CREATE VIEW small AS SELECT id FROM t WHERE n < 5;"
STAMPED = "CREATE TABLE t (id int PRIMARY KEY, at {} NULL {}); INSERT INTO t VALUES (1, NULL);"


def trigger(when="BEFORE INSERT", body="NEW.n = greatest(NEW.n, 0)", name="keep"):
    """A trigger of PostgreSQL, with its function."""
    return f"""
        CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN {body}; RETURN NEW; END';
        CREATE TRIGGER {name} {when} ON t FOR EACH ROW EXECUTE FUNCTION {name}();"""


def states(answer, *kinds):
    """The state of each finding of these kinds. What is kept has none."""
    assert answer.exit == bool(answer.json["structure"]), answer.said
    parts = {"lost": "structure", "unproven": "structure_not_compared"}
    found = ((state, one) for state, part in parts.items() for one in answer.json[part])
    return [state for state, one in found if one["kind"] in kinds]


@pytest.fixture
def compare(stores):
    def run(old, source, new, target, *flags):
        sides = new_database(stores, old, source), new_database(stores, new, target)
        return diff(*sides, "--structure", *flags)

    return run


@pytest.mark.parametrize(
    ("port", "state"),
    [
        (trigger(), "unproven"),
        (trigger("BEFORE INSERT OR UPDATE"), "unproven"),
        (trigger() + "ALTER TABLE t DISABLE TRIGGER keep", "lost"),
        (trigger("AFTER INSERT", name="floor_n"), "lost"),
        (trigger().replace("EACH ROW", "EACH STATEMENT"), "lost"),
        ("", "lost"),
    ],
)
def test_a_trigger_of_another_engine_is_found_by_its_timing_and_events(compare, port, state):
    answer = compare("mariadb", TABLE + FLOOR, "postgresql", TABLE + port)
    assert (states(answer, "trigger")[0], states(answer, "routine")) == (state, [])


def test_the_function_of_a_trigger_is_no_routine_that_another_engine_lost(compare):
    answer = compare("postgresql", TABLE + trigger(), "mariadb", TABLE + FLOOR)
    assert (answer.exit, states(answer, "trigger", "routine")) == (0, ["unproven"])


@pytest.mark.parametrize(
    ("port", "state"),
    [
        (trigger("BEFORE UPDATE", "NEW.at = now()"), "unproven"),
        (trigger("BEFORE UPDATE", "NEW.id = OLD.id"), "lost"),
        (trigger("BEFORE INSERT", "NEW.at = now()"), "lost"),
        ("", "lost"),
    ],
)
def test_on_update_needs_a_trigger_that_names_its_column(compare, port, state):
    source = STAMPED.format("datetime", "ON UPDATE now()")
    answer = compare("mariadb", source, "postgresql", STAMPED.format("timestamp", "") + port)
    assert states(answer, "default") == [state]


def test_a_trigger_may_have_become_on_update(compare):
    source = STAMPED.format("timestamp(0)", "") + trigger("BEFORE UPDATE", "NEW.at = now()")
    answer = compare("postgresql", source, "mariadb", STAMPED.format("datetime", "ON UPDATE now()"))
    assert states(answer, "trigger", "default") == ["unproven"]


def test_within_one_engine_a_trigger_is_kept_under_any_name_and_lost_with_another_body(compare):
    source = "postgresql", TABLE + trigger(), "postgresql"
    renamed = compare(*source, TABLE + trigger(name="other"))
    assert (renamed.exit, renamed.json["assurance"]) == (0, "verified")
    changed = compare(*source, TABLE + trigger(body="NEW.n = length(''PLANTED'')"))
    assert (states(changed, "trigger"), "PLANTED" in changed.stdout) == (["lost"], False)


def test_a_trigger_that_only_the_target_has_rules_out_verified_and_a_view_does_not(compare):
    acting = compare("mariadb", TABLE, "mariadb", TABLE + FLOOR)
    idle = compare("mariadb", TABLE, "mariadb", TABLE + VIEW)
    assert [(one.exit, one.json["assurance"]) for one in (acting, idle)] == [
        (0, "partial"),
        (0, "verified"),
    ]
    surplus = [x["name"] for one in (acting, idle) for x in one.json["structure_only_in_target"]]
    assert surplus == ["floor_n", "small"]


@pytest.mark.parametrize(
    ("kind", "port", "state"),
    [
        ("VIEW", VIEW.replace("small", "SMALL"), "unproven"),
        ("VIEW", VIEW.replace("small", "little"), "lost"),
        ("VIEW", VIEW.replace("VIEW", "TABLE"), "lost"),
        ("MATERIALIZED VIEW", VIEW.replace("VIEW", "TABLE"), "unproven"),
    ],
)
def test_a_view_is_found_by_the_name_that_callers_use(compare, kind, port, state):
    answer = compare("postgresql", TABLE + VIEW.replace("VIEW", kind), "sqlite", TABLE + port)
    assert states(answer, "view") == [state]


def test_a_lost_object_is_one_finding_whatever_belongs_to_it(compare):
    source = f"""{TABLE} {VIEW} CREATE SEQUENCE voucher;
        CREATE FUNCTION fee(int) RETURNS int RETURN $1; GRANT SELECT ON small, voucher TO PUBLIC"""
    lost = compare("postgresql", source, "postgresql", TABLE).json["structure"]
    assert sorted(one["name"] for one in lost) == ["fee", "small", "voucher"]


def test_privileges_are_compared_only_within_one_engine(compare):
    source = "postgresql", f"{TABLE} GRANT SELECT ON t TO PUBLIC"
    assert set(states(compare(*source, "postgresql", TABLE), "privilege")) == {"lost"}
    assert set(states(compare(*source, "sqlite", TABLE), "privilege")) == {"unproven"}


def test_a_partition_is_lost_only_if_the_target_has_no_room_for_its_rows(compare):
    first = """CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10);"""
    source = "postgresql", f"{first} CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20)"
    targets = {
        first: "lost",
        f"{first} CREATE TABLE c PARTITION OF t DEFAULT": "unproven",
        "CREATE TABLE t (id int PRIMARY KEY)": "unproven",
    }
    for target, state in targets.items():
        assert set(states(compare(*source, "postgresql", target), "partition")) == {state}


def ranges(engine, *ends, key="id"):
    """A table whose partitions end at these values. The last is open if it ends at MAXVALUE."""
    table = f"CREATE TABLE t (id int, day date) PARTITION BY RANGE ({key})"
    if engine == "mariadb":
        listed = (f"PARTITION p{n} VALUES LESS THAN ({end})" for n, end in enumerate(ends))
        return engine, f"{table} ({', '.join(listed)})"
    return engine, table + "".join(
        f"; CREATE TABLE p{n} PARTITION OF t FOR VALUES FROM ({start}) TO ({end})"
        for n, (start, end) in enumerate(pairwise(["MINVALUE", *ends]))
    )


BY_YEAR = ranges("mariadb", 2021, 2022, key="year(day)")
_, WHOLE = ranges("postgresql", 9, 20, "MAXVALUE")
BY_LIST = "CREATE TABLE t (id int, day date) PARTITION BY LIST (id)"
LISTED = "mariadb", f"{BY_LIST} (PARTITION a VALUES IN (1, 2))"


@pytest.mark.parametrize(
    ("source", "target", "is_lost"),
    [
        (ranges("mariadb", 9, "MAXVALUE"), ranges("postgresql", 9), True),
        (ranges("postgresql", 9, "MAXVALUE"), ranges("mariadb", 9), True),
        (ranges("mariadb", 9, 20), ranges("postgresql", 9), True),
        (ranges("mariadb", 9, 20), ranges("postgresql", 20), False),
        (("postgresql", WHOLE), ("postgresql", f"{WHOLE}; DROP TABLE p1"), True),
        (BY_YEAR, ranges("postgresql", "'2021-01-01'", key="day"), True),
        (BY_YEAR, ranges("postgresql", "'2022-01-01'", key="day"), False),
        (
            LISTED,
            ("postgresql", f"{BY_LIST}; CREATE TABLE a PARTITION OF t FOR VALUES IN (1)"),
            True,
        ),
        (("mariadb", "CREATE TABLE t (id int, day date)"), ranges("mariadb", 9), True),
    ],
)
def test_partitions_are_lost_if_they_end_sooner(compare, source, target, is_lost):
    assert ("lost" in states(compare(*source, *target), "partition")) == is_lost


def doubling(engine, *names):
    """Triggers that fire in the order of `names`, where `add` and `twice` do not commute."""
    sums = {"add": "NEW.n + 1", "twice": "NEW.n * 2"}
    create = "CREATE TRIGGER {} {} INSERT ON t FOR EACH ROW {};".format
    spelled = {
        "postgresql": lambda name, n: trigger(body=f"NEW.n = {n}", name=name),
        "mariadb": lambda name, n: create(name, "BEFORE", f"SET NEW.n = {n}"),
        "sqlite": lambda name, n: create(name, "AFTER", f"BEGIN UPDATE t SET n = {n}; END"),
    }[engine]
    return engine, TABLE + "".join(spelled(f"t{n}", sums[x]) for n, x in enumerate(names))


@pytest.mark.parametrize(
    ("engine", "state"), [("postgresql", "lost"), ("mariadb", "lost"), ("sqlite", "unproven")]
)
def test_the_firing_order_is_that_of_the_triggers_that_both_sides_have(compare, engine, state):
    source = doubling(engine, "add", "twice")
    assert states(compare(*source, *doubling(engine, "twice", "add")), "trigger") == [state]
    assert states(compare(*source, *doubling(engine, "twice")), "trigger") == ["lost"]


GUARDED = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (n = 1);"
FEE = "CREATE FUNCTION fee(n int) RETURNS int LANGUAGE sql AS 'SELECT n * 2';"
DRAWN = "CREATE SEQUENCE {0} START 2; ALTER TABLE t ALTER n SET DEFAULT nextval('{0}')".format
TYPED = "CREATE TYPE {0} AS ENUM ('a'); ALTER TABLE t ADD s {0}".format


@pytest.mark.parametrize(
    ("source", "target", "lost"),
    [
        (trigger() + "ALTER TABLE t DISABLE TRIGGER keep", trigger(), ["trigger"]),
        (GUARDED, GUARDED + "CREATE POLICY every ON t USING (true)", ["policy"]),
        (GUARDED, GUARDED + "CREATE POLICY few ON t AS RESTRICTIVE USING (id = 1)", []),
        ("", GUARDED, []),
        ("", "GRANT DELETE ON t TO PUBLIC", ["privilege"]),
        ("", "GRANT SELECT ON t TO pg_monitor", []),
        (FEE, FEE + "REVOKE EXECUTE ON FUNCTION fee FROM PUBLIC", ["privilege"]),
        (FEE, FEE.replace("SELECT n * 2", "select n*2 -- twice"), []),
        (FEE, FEE.replace("* 2", "* 3"), ["routine"]),
        (DRAWN("voucher"), "", ["sequence"]),
        (DRAWN("voucher"), DRAWN("ticket"), []),
        (TYPED("state"), TYPED("t_state"), []),
    ],
)
def test_within_one_engine_each_loss_is_one_finding(compare, source, target, lost):
    found = compare("postgresql", TABLE + source, "postgresql", TABLE + target).json
    assert [one["kind"] for one in found["structure"]] == lost
    assert lost or found["assurance"] == "partial"


CHECKED = VIEW.replace(";", " WITH CHECK OPTION;")
EXCLUDED = "ALTER TABLE t ADD EXCLUDE (n WITH =)"
VERSIONED = "ALTER TABLE t ADD SYSTEM VERSIONING"


@pytest.mark.parametrize(
    ("old", "source", "new", "target", "lost"),
    [
        ("mariadb", CHECKED, "postgresql", CHECKED, []),
        ("mariadb", CHECKED, "postgresql", VIEW, ["view"]),
        ("postgresql", CHECKED, "mariadb", VIEW, ["view"]),
        ("mariadb", VIEW, "postgresql", VIEW.replace("VIEW", "MATERIALIZED VIEW"), ["view"]),
        ("postgresql", EXCLUDED, "mariadb", "", ["check"]),
        ("postgresql", EXCLUDED, "mariadb", "ALTER TABLE t ADD UNIQUE (n)", []),
        ("postgresql", EXCLUDED, "mariadb", FLOOR, []),
        ("mariadb", VERSIONED, "postgresql", "", ["setting"]),
        ("mariadb", VERSIONED, "postgresql", trigger("BEFORE UPDATE"), []),
    ],
)
def test_across_engines_what_cannot_do_the_job_is_no_port(compare, old, source, new, target, lost):
    found = compare(old, TABLE + source, new, TABLE + target).json
    assert [one["kind"] for one in found["structure"]] == lost


def test_a_definition_that_uses_a_renamed_column_is_unproven_and_not_lost(compare):
    renamed = TABLE.replace("n int", "m int") + FLOOR.replace("NEW.n", "NEW.m")
    answer = compare("mariadb", TABLE + FLOOR, "mariadb", renamed, "--table", "t", "--map", "n=m")
    assert (answer.exit, states(answer, "trigger")) == (0, ["unproven"])


def random_objects(chance):
    """Objects of which no two could be each other's counterpart."""
    for timing in ("before", "after"):
        for event in chance.sample(["insert", "update", "delete"], chance.randint(0, 3)):
            name, firing = f"on_{timing}_{event}", Firing(timing, {event})
            yield CatalogObject(Aspect.TRIGGER, "trigger", name, {"body": name}, firing=firing)
    for kind in (Aspect.VIEW, Aspect.ROUTINE, Aspect.OTHER):
        for name in (f"{kind}_{n}" for n in range(chance.randint(1, 4))):
            yield CatalogObject(kind, str(kind), name, {"body": name}, is_called_by_name=True)


CHANGES = {
    "none": lambda one: [one],
    "dropped": lambda one: [],
    "renamed": lambda one: [replace(one, name=f"new_{one.name}")],
    "rewritten": lambda one: [replace(one, definition={"body": "other"})],
    "switched off": lambda one: [replace(one, is_active=False)],
    "unreadable": lambda one: [replace(one, definition=None)],
}


def expected_state(kind, change, server, hidden):
    if change == "renamed":
        change = "none" if kind == "trigger" else "dropped"
    if change == "dropped":
        has_no_rule = kind == "other" and server == "another product"
        return "unproven" if kind in hidden or has_no_rule else "lost"
    if change == "switched off" or (change, server) == ("rewritten", "the same"):
        return "lost"
    return "kept" if change == "none" and server != "another product" else "unproven"


@pytest.mark.parametrize("seed", range(60))
def test_each_object_ends_in_the_state_that_its_change_calls_for(seed):
    chance = random.Random(seed)
    servers = {"the same": ("A", "1"), "another release": ("A", "2"), "another product": ("B", "1")}
    server = chance.choice(list(servers))
    hidden = dict.fromkeys(chance.sample([Aspect.TRIGGER, Aspect.ROUTINE], seed % 2), "no right")
    changes = [(one, chance.choice(list(CHANGES))) for one in random_objects(chance)]
    copies = [copy for one, change in changes for copy in CHANGES[change](one)]
    chance.shuffle(copies)
    source = Inventory("A", "1", [one for one, _ in changes])
    found = compare_objects(source, Inventory(*servers[server], copies, hidden), Owner())
    wanted = {one.name: expected_state(one.kind, change, server, hidden) for one, change in changes}
    said = {one.name: "lost" for one in found.lost}
    said |= {one.name: "unproven" for one in found.unproven if one.source and one.name}
    assert dict.fromkeys(wanted, "kept") | said == wanted
    assert found.kept == Counter(wanted.values())["kept"]
    assert [one.kind for one in found.unproven if not one.name] == list(hidden)
