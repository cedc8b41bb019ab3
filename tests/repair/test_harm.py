"""Each way in which a script could harm its target, and the repair that is still made."""

from pathlib import Path

import duckdb
import psycopg
import pytest

import recon_assets
from tests.command import Place, diff, recon
from tests.databases import execute, new_database
from tests.projects import write_profile, write_project
from tests.repair.clients import rows_of, run_to_the_end

ENGINES = ["postgresql", "mariadb", "sqlite", "duckdb"]
WITH_ACTIONS = ["postgresql", "mariadb", "sqlite"]
T = "SELECT * FROM t ORDER BY 1, 2"
P, C = "SELECT * FROM p ORDER BY 1", "SELECT * FROM c ORDER BY 1"
ON_DELETE = {
    "postgresql": "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM "
    "keep; RETURN NULL; END'; CREATE TRIGGER tidy AFTER DELETE ON t EXECUTE FUNCTION f()",
    "mariadb": "CREATE TRIGGER tidy AFTER DELETE ON t FOR EACH ROW DELETE FROM keep",
    "sqlite": 'CREATE TRIGGER "tidy update" DELETE ON T BEGIN DELETE FROM keep; END',
    "duckdb": "CREATE TRIGGER tidy AFTER DELETE ON t FOR EACH STATEMENT DELETE FROM keep",
}


def sides(stores, engine, schema, source, target, source_engine=None):
    """Two databases. Each side's rows are given as the VALUES of each table."""

    def script(rows):
        rows = rows if isinstance(rows, dict) else {"t": rows}
        return "; ".join([schema, *(f"INSERT INTO {t} VALUES {x}" for t, x in rows.items() if x)])

    return (
        new_database(stores, source_engine or engine, script(source)),
        new_database(stores, engine, script(target)),
    )


def script_for(source, target, *flags):
    answer = diff(source, target, "--repair-out", "fix.sql", *flags)
    assert answer.exit in (1, 3), answer.stdout + answer.stderr
    return Path("fix.sql").read_text()


def repaired(source, target, *flags):
    """Run the script twice, with no error. Return it."""
    script = script_for(source, target, *flags)
    for _ in range(2):
        execute(target, script)
    return script


def family(action):
    return (
        "CREATE TABLE p (id int PRIMARY KEY); "
        f"CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) {action})"
    )


class TestFilters:
    KEYED = "CREATE TABLE t (id int PRIMARY KEY, v int)"

    def test_a_row_that_only_the_targets_window_holds_is_updated(self, stores):
        schema = "CREATE TABLE t (id integer PRIMARY KEY, v int, at timestamp)"
        rows = "(1, 1, '2030-01-01 00:00:00')", "(1, 9, '2030-06-02 00:00:00')"
        source, target = sides(stores, "sqlite", schema, *rows)
        repaired(source, target, "--table", "t", "--version-column", "at", "--since", "2030-06-01")
        assert rows_of(target, T) == [(1, 1, "2030-01-01 00:00:00")]

    @pytest.mark.parametrize("engine", ENGINES)
    def test_a_row_that_the_filter_takes_on_one_side_is_updated(self, stores, engine):
        rows = "(1, 9), (2, 1), (3, 1), (5, 8)", "(1, 1), (2, 9), (4, 1), (5, 9), (6, 9)"
        source, target = sides(stores, engine, self.KEYED, *rows)
        repaired(source, target, "--where", "v < 5")
        assert rows_of(target, T) == [(1, 9), (2, 1), (3, 1), (5, 9), (6, 9)]

    def test_a_specs_filter_is_lifted_too(self, stores):
        source, target = sides(stores, "sqlite", self.KEYED, "(1, 9)", "(1, 1), (2, 1)")
        write_project(Place(source, "t"), {"copy": Place(target, "t")}, {"where": "v < 5"})
        spec = Path("profiles/orders.yaml")
        spec.write_text(spec.read_text().replace("source:\n", "source:\n  where: v < 5\n"))
        assert recon("run", "orders", "--json").breaks == {"phantom": 2}
        execute(target, recon("repair", "orders").stdout)
        assert rows_of(target, T) == [(1, 9)]

    def test_under_two_filters_a_row_outside_either_is_left_alone(self, stores):
        rows = "(1, 9), (2, 1), (3, 1)", "(1, 7), (2, 3), (4, 7)"
        source, target = sides(stores, "sqlite", self.KEYED, *rows)
        script = repaired(source, target, "--where", "v < 5", "--target-where", "v > 5")
        assert rows_of(target, T) == [(1, 7), (2, 3), (3, 1)]
        assert script.count("outside the filter") == 2

    def test_a_key_that_is_unique_only_within_the_filter(self, stores):
        schema = "CREATE TABLE t (shop int, id int, v int, PRIMARY KEY (shop, id))"
        source, target = sides(
            stores,
            "postgresql",
            schema,
            "(1, 1, 1), (2, 1, 5), (1, 2, 1), (2, 2, 5), (2, 3, 5), (1, 4, 1)",
            "(1, 1, 0), (2, 1, 5), (2, 2, 5), (1, 3, 0), (2, 3, 5), (2, 4, 5)",
        )
        repaired(source, target, "--table", "t", "--key", "id", "--where", "shop = 1")
        assert rows_of(target, T) == [(1, 1, 1), (1, 2, 1), *((2, n, 5) for n in (1, 2, 3, 4))]

    def test_values_are_swapped_though_the_rows_leave_the_filter_on_the_way(self, stores):
        schema = "CREATE TABLE t (id int PRIMARY KEY, desk int UNIQUE)"
        source, target = sides(stores, "sqlite", schema, "(1, 2), (2, 1)", "(1, 1), (2, 2)")
        repaired(source, target, "--where", "desk < 5")
        assert rows_of(target, T) == [(1, 2), (2, 1)]

    def test_a_row_that_the_profile_skips_in_the_source_is_kept(self, stores):
        source, target = sides(stores, "sqlite", self.KEYED, "(1, 7)", "(1, 7), (2, 2)")
        repaired(source, target, *write_profile(source_skip_rows=[{"v": "7"}]))
        assert rows_of(target, T) == [(1, 7)]

    def test_a_query_that_stands_for_a_filter_deletes_nothing(self, stores):
        source, target = sides(stores, "sqlite", self.KEYED, "(1, 9), (2, 2)", "(1, 1)")
        query = "--query", "SELECT * FROM t WHERE v < 5", "--target-table", "t"
        repaired(source, target, *query, "--target-where", "v < 5")
        assert rows_of(target, T) == [(1, 1), (2, 2)]

    @pytest.mark.parametrize(
        "flags", [("--deleted", "v=9"), ("--mode", "keyed_latest", "--version-column", "v")]
    )
    def test_rows_that_a_mode_hides_get_no_statement(self, stores, flags):
        source, target = sides(stores, "sqlite", self.KEYED, "(1, 9)", "(1, 1)")
        assert "no statement" in repaired(source, target, "--table", "t", *flags)
        assert rows_of(target, T) == [(1, 1)]


class TestPairing:
    BAG = "CREATE TABLE t (a int, b varchar(9), loaded varchar(9))"

    @pytest.mark.parametrize("narrowing", [("--exclude", "loaded"), ("--where", "b = 'y'")])
    def test_a_keyless_row_stays_unless_the_missing_ones_are_added(self, stores, narrowing):
        source, target = sides(stores, "sqlite", self.BAG, "(1, 'x', 'l')", "(1, 'y', 'l')")
        assert "damaged form" in repaired(source, target, *narrowing)
        assert rows_of(target, T) == [(1, "y", "l")]

    def test_a_keyless_row_stays_if_only_its_own_case_is_chosen(self, stores):
        source, target = sides(stores, "sqlite", self.BAG, "(1, 'x', 'l')", "(1, 'y', 'l')")
        write_project(Place(source, "t"), {"copy": Place(target, "t")}, mode="bag")
        recon("run", "orders")
        cases = recon("breaks", "list", "--json").json
        [phantom] = (case["break_id"] for case in cases if case["break_type"] == "phantom")
        script = recon("repair", "orders", phantom).stdout
        execute(target, script)
        assert "does not cover" in script
        assert rows_of(target, T) == [(1, "y", "l")]

    def test_a_keyless_row_goes_if_none_is_missing(self, stores):
        rows = "(1, 'x', 'l')", "(1, 'x', 'l'), (2, 'y', 'l')"
        source, target = sides(stores, "sqlite", self.BAG, *rows)
        repaired(source, target, "--exclude", "loaded")
        assert rows_of(target, T) == [(1, "x", "l")]

    def test_no_copy_is_chosen_among_those_that_an_excluded_column_tells_apart(self, stores):
        rows = "(1, 'x', 'good')", "(1, 'x', 'good'), (1, 'x', 'bad')"
        source, target = sides(stores, "sqlite", self.BAG, *rows)
        repaired(source, target, "--exclude", "loaded")
        assert (1, "x", "good") in rows_of(target, T)

    def test_a_column_that_only_the_target_has_is_not_lost(self, stores):
        source = new_database(stores, "sqlite", "CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
        target = new_database(
            stores, "sqlite", "CREATE TABLE t (a int, note text); INSERT INTO t VALUES (2, 'mine')"
        )
        assert "would lose its note" in repaired(source, target, "--exclude", "note")
        assert rows_of(target, T) == [(1, None), (2, "mine")]

    @pytest.mark.parametrize(("unique", "v"), [("UNIQUE", 0), ("", 5)])
    def test_a_row_whose_key_is_damaged_stays_unless_it_is_put_back(self, stores, unique, v):
        schema = f"CREATE TABLE t (id int PRIMARY KEY, code text {unique}, v int, loaded text)"
        rows = "(1, 'x', 5, 'l')", f"(2, 'x', {v}, 'l'), (3, 'z', 0, 'l')"
        source, target = sides(stores, "sqlite", schema, *rows)
        repaired(source, target, "--exclude", "loaded")
        assert [row[0] for row in rows_of(target, T)] == [2]

    @pytest.mark.parametrize("engine", ENGINES)
    def test_a_delete_is_undone_if_the_target_refuses_its_insert(self, stores, engine):
        source = new_database(stores, "sqlite", "CREATE TABLE t (a int); INSERT INTO t VALUES (9)")
        target = new_database(
            stores, engine, "CREATE TABLE t (a int CHECK (a < 5)); INSERT INTO t VALUES (1)"
        )
        assert run_to_the_end(target, script_for(source, target))
        assert rows_of(target, "SELECT * FROM t") == [(1,)]

    @pytest.mark.parametrize("engine", [*ENGINES, pytest.param("mysql", marks=pytest.mark.slow)])
    def test_a_swap_that_stops_half_way_is_undone(self, stores, engine):
        schema = "CREATE TABLE t (id int PRIMARY KEY, desk int UNIQUE, v int)"
        rows = "(1, 2, 0), (2, 1, 0)", "(1, 1, 0), (2, 2, 0)"
        source, target = sides(stores, engine, schema, *rows, "sqlite")
        script = script_for(source, target)
        execute(target, "UPDATE t SET v = 7 WHERE id = 2")
        assert run_to_the_end(target, script)
        assert rows_of(target, T) == [(1, 1, 0), (2, 2, 7)]

    def test_no_value_is_set_to_null_for_a_step_that_cannot_follow(self, stores):
        schema = family("") + "; ALTER TABLE p ADD note text"
        rows = {"p": "(1, 'n'), (2, 'n')", "c": "(10, 1)"}, {"p": "(2, 'n')", "c": "(10, 2)"}
        source, target = sides(stores, "postgresql", schema, *rows)
        repaired(source, target, "--exclude", "note")
        assert rows_of(target, C) == [(10, 2)]

    def test_a_table_with_no_transactions_is_given_no_steps_that_depend_on_others(self, stores):
        schema = "CREATE TABLE t (a int, b int) ENGINE MyISAM"
        source, target = sides(stores, "mariadb", schema, "(1, 1)", "(1, 2)")
        assert "has no transactions" in repaired(source, target)
        repaired(source, target)
        assert rows_of(target, T) == [(1, 1)]


class TestForeignKeys:
    MOVED = {"p": "(1)", "c": "(10, 1)"}, {"p": "(1), (2)", "c": "(10, 2)"}

    @pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT"])
    def test_a_child_moves_before_its_parent_goes_though_the_key_is_deferrable(
        self, stores, action
    ):
        schema = family(f"ON DELETE {action} DEFERRABLE")
        source, target = sides(stores, "postgresql", schema, *self.MOVED)
        repaired(source, target)
        assert rows_of(target, P, C) == [[(1,)], [(10, 1)]]

    def test_a_new_child_waits_for_its_parents_to_swap_their_values(self, stores):
        schema = """CREATE TABLE p (id int PRIMARY KEY, code text UNIQUE);
            CREATE TABLE c (id int PRIMARY KEY, code text REFERENCES p (code)
                ON UPDATE CASCADE DEFERRABLE)"""
        rows = {"p": "(1, 'a'), (2, 'b')", "c": "(10, 'a')"}, {"p": "(1, 'b'), (2, 'a')"}
        source, target = sides(stores, "postgresql", schema, *rows)
        repaired(source, target)
        assert rows_of(target, P, C) == [[(1, "a"), (2, "b")], [(10, "a")]]

    def test_a_deferred_key_lets_rows_that_need_each_other_be_added(self, stores):
        schema = "CREATE TABLE t (id int PRIMARY KEY, other int NOT NULL REFERENCES t DEFERRABLE)"
        source, target = sides(stores, "postgresql", schema, "(1, 2), (2, 1)", "(3, 4), (4, 3)")
        repaired(source, target)
        assert rows_of(target, T) == [(1, 2), (2, 1)]

    @pytest.mark.parametrize("engine", WITH_ACTIONS)
    def test_swapped_values_do_not_cascade_into_rows_that_are_right(self, stores, engine):
        schema = """CREATE TABLE p (id int PRIMARY KEY, code varchar(9) UNIQUE);
            CREATE TABLE c (id int PRIMARY KEY, code varchar(9),
                FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE)"""
        children = {"c": "(10, 'a'), (11, 'b')"}
        rows = ({"p": x} | children for x in ("(1, 'a'), (2, 'b')", "(1, 'b'), (2, 'a')"))
        source, target = sides(stores, engine, schema, *rows)
        assert repaired(source, target).count("rows of c would still refer to it") == 2
        assert rows_of(target, C) == [(10, "a"), (11, "b")]

    @pytest.mark.parametrize("engine", WITH_ACTIONS)
    @pytest.mark.parametrize("flags", [("--table", "p"), ("--tables", "p"), ("--exclude", "c.p")])
    def test_a_parent_stays_while_children_that_were_not_compared_refer_to_it(
        self, stores, engine, flags
    ):
        source, target = sides(stores, engine, family("ON DELETE CASCADE"), *self.MOVED)
        execute(target, "INSERT INTO p VALUES (3); INSERT INTO c VALUES (11, 1)")
        assert "rows of c would still refer to it" in repaired(source, target, *flags)
        assert rows_of(target, P, "SELECT * FROM c WHERE id = 10") == [[(1,), (2,)], [(10, 2)]]

    def test_a_child_with_no_verdict_keeps_its_rows(self, stores):
        source, target = sides(stores, "postgresql", family("ON DELETE CASCADE"), *self.MOVED)
        execute(source, "ALTER TABLE c ADD extra int")
        repaired(source, target)
        assert rows_of(target, C) == [(10, 2)]

    @pytest.mark.parametrize("engine", ["postgresql", "mariadb"])
    def test_a_child_in_another_schema_keeps_its_rows(self, stores, engine):
        source, target = sides(
            stores, engine, "CREATE TABLE t (id int PRIMARY KEY)", "", "(1), (2)"
        )
        name = target.rpartition("/")[2]
        parent, child = "t" if engine == "postgresql" else f"{name}.t", f"{name}_other.c"
        execute(
            target,
            f"CREATE SCHEMA {name}_other; CREATE TABLE {child} (t int, FOREIGN KEY (t) "
            f"REFERENCES {parent} (id) ON DELETE SET NULL); INSERT INTO {child} VALUES (1)",
        )
        repaired(source, target, "--table", "t")
        assert rows_of(target, "SELECT * FROM t", f"SELECT * FROM {child}") == [[(1,)], [(1,)]]

    @pytest.mark.parametrize("engine", WITH_ACTIONS)
    def test_a_child_that_arrives_after_the_comparison_keeps_its_parent(self, stores, engine):
        source, target = sides(stores, engine, family("ON DELETE CASCADE"), {}, {"p": "(1), (2)"})
        script = script_for(source, target)
        execute(target, "INSERT INTO c VALUES (10, 2)")
        execute(target, script)
        assert rows_of(target, P, C) == [[(2,)], [(10, 2)]]

    @pytest.mark.parametrize("engine", WITH_ACTIONS)
    def test_a_key_that_is_added_after_the_comparison_undoes_the_script(self, stores, engine):
        parent, child = family("ON DELETE CASCADE").split(";")
        source, target = sides(stores, engine, parent, {}, {"p": "(2)"})
        script = script_for(source, target)
        execute(target, f"{child}; INSERT INTO c VALUES (10, 2)")
        assert "Recon: the target has changed" in run_to_the_end(target, script)[0]
        assert rows_of(target, C) == [(10, 2)]

    @pytest.mark.parametrize("engine", WITH_ACTIONS)
    def test_a_child_is_found_under_the_collation_of_its_parent(self, stores, engine):
        text = {"sqlite": "text COLLATE NOCASE", "mariadb": "varchar(9)", "postgresql": "char(9)"}
        schema = family("ON DELETE CASCADE").replace("p int", f"p {text[engine]}")
        schema = schema.replace("id int", f"id {text[engine]}", 1)
        child = "a  " if engine == "postgresql" else "A"
        source, target = sides(stores, engine, schema, {}, {"p": "('a')", "c": f"(1, '{child}')"})
        repaired(source, target, "--table", "p")
        assert len(rows_of(target, C)) == 1

    @pytest.mark.parametrize("engine", ENGINES)
    def test_a_row_whose_parent_is_lacking_is_left_out_and_the_rest_runs(self, stores, engine):
        rows = {"p": "(1), (2)", "c": "(10, 1), (11, 2)"}, {"p": "(1)"}
        source, target = sides(stores, engine, family(""), *rows)
        assert "refers to a row that p lacks" in repaired(source, target, "--table", "c")
        assert rows_of(target, C) == [(10, 1)]

    @pytest.mark.parametrize("engine", WITH_ACTIONS)
    def test_a_surplus_row_that_refers_to_itself_goes(self, stores, engine):
        schema = "CREATE TABLE t (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES t (id))"
        source, target = sides(stores, engine, schema, "(1, 1)", "(1, 1), (2, 2), (3, 2)")
        repaired(source, target)
        assert rows_of(target, T) == [(1, 1)]

    def test_a_child_that_the_reader_may_not_see_is_guarded_all_the_same(self, stores):
        source, target = sides(stores, "postgresql", family("ON DELETE CASCADE"), *self.MOVED)
        user = f"reader_{target.rpartition('/')[2]}"
        execute(target, f"CREATE USER {user} PASSWORD 'x'; GRANT SELECT ON p TO {user}")
        execute(target, "INSERT INTO p VALUES (3)")
        execute(
            target, script_for(source, target.replace("postgres@", f"{user}:x@"), "--table", "p")
        )
        assert rows_of(target, P, C) == [[(1,), (2,)], [(10, 2)]]

    def test_a_policy_cannot_hide_a_child_from_the_guard(self, stores):
        source, target = sides(stores, "postgresql", family("ON DELETE CASCADE"), {}, {"p": "(2)"})
        user, script = f"writer_{target.rpartition('/')[2]}", script_for(source, target)
        execute(
            target,
            f"CREATE USER {user} PASSWORD 'x'; GRANT ALL ON p, c TO {user};"
            "ALTER TABLE c ENABLE ROW LEVEL SECURITY; INSERT INTO c VALUES (10, 2)",
        )
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            execute(target.replace("postgres@", f"{user}:x@"), script)
        assert rows_of(target, C) == [(10, 2)]

    def test_keys_to_and_from_partitioned_tables_are_followed(self, stores):
        schema = """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
            CREATE TABLE p1 PARTITION OF p DEFAULT;
            CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE)
            PARTITION BY RANGE (id); CREATE TABLE c1 PARTITION OF c DEFAULT"""
        source, target = sides(stores, "postgresql", schema, *self.MOVED)
        repaired(source, target, "--table", "p1")
        assert rows_of(target, C) == [(10, 2)]
        repaired(source, target)
        assert rows_of(target, P, C) == [[(1,)], [(10, 1)]]


class TestWhatAWriteSetsOff:
    TABLES = "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE keep (id int)"
    ROWS = {"t": "(1, 1)", "keep": "(7)"}, {"t": "(2, 2)", "keep": "(7)"}

    @pytest.mark.parametrize(
        ("engine", "trigger"),
        [
            *ON_DELETE.items(),
            ("postgresql", "CREATE RULE tidy AS ON DELETE TO t DO DELETE FROM keep"),
        ],
        ids=[*ON_DELETE, "rule"],
    )
    def test_only_statements_that_fire_no_trigger_are_written(self, stores, engine, trigger):
        source, target = sides(stores, engine, self.TABLES, *self.ROWS)
        execute(target, trigger)
        assert " tidy" in repaired(source, target)
        assert rows_of(target, T, "SELECT * FROM keep") == [[(1, 1), (2, 2)], [(7,)]]

    @pytest.mark.parametrize("is_added_later", [False, True])
    def test_an_action_that_reaches_no_row_fires_no_statement_trigger(self, stores, is_added_later):
        schema = f"{self.TABLES}; CREATE TABLE c (t int REFERENCES t ON DELETE CASCADE)"
        source, target = sides(stores, "postgresql", schema, *self.ROWS)
        earlier = script_for(source, target)
        execute(target, ON_DELETE["postgresql"].replace("ON t", "ON c"))
        errors = run_to_the_end(target, earlier if is_added_later else script_for(source, target))
        assert (bool(errors), rows_of(target, "TABLE keep")) == (is_added_later, [(7,)])

    def test_a_trigger_that_the_reader_cannot_see_undoes_the_script(self, stores):
        source, target = sides(stores, "mariadb", self.TABLES, *self.ROWS)
        name = target.rpartition("/")[2]
        users = f"{name}@localhost, {name}@'%'"
        execute(target, f"CREATE USER {users}; GRANT SELECT ON {name}.* TO {users}")
        execute(target, ON_DELETE["mariadb"])
        assert run_to_the_end(target, script_for(source, target.replace("root@", f"{name}@")))
        assert rows_of(target, "SELECT * FROM keep") == [(7,)]

    @pytest.mark.parametrize("engine", ["mariadb", "mysql"])
    def test_only_an_account_that_would_see_a_trigger_can_run_the_script(self, stores, engine):
        source, target = sides(stores, engine, self.TABLES, *self.ROWS)
        name = target.rpartition("/")[2]
        users, own = f"{name}@localhost, {name}@'%'", target.replace("root@", f"{name}@")
        execute(target, f"CREATE USER {users}")
        execute(target, f"GRANT SELECT, INSERT, UPDATE, DELETE ON {name}.* TO {users}")
        script, before = script_for(source, own), rows_of(target, T)
        assert "lacks the TRIGGER privilege" in str(run_to_the_end(own, script))
        assert rows_of(target, T) == before != rows_of(source, T)
        assert not run_to_the_end(own, f"SET @recon_sees_all = 1;\n{script}")
        assert rows_of(target, T) == rows_of(source, T)
        execute(target, f"GRANT TRIGGER ON {name}.* TO {users}")
        assert not run_to_the_end(own, script)

    def test_sqlite_replaces_no_row_on_a_conflict(self, stores):
        schema = "CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE ON CONFLICT REPLACE)"
        source, target = sides(stores, "sqlite", schema, "(1, 'a'), (2, 'b')", "(1, 'a')")
        script = script_for(source, target)
        execute(target, "UPDATE t SET code = 'b'")
        assert run_to_the_end(target, script)
        assert rows_of(target, T) == [(1, "b")]

    def test_a_value_that_the_targets_collation_calls_a_duplicate_is_left_out(self, stores):
        schema = "CREATE TABLE t (id varchar(9) PRIMARY KEY, v int)"
        rows = "('a', 1), ('A', 2), ('B', 3)", "('a', 1), ('b', 4)"
        source, target = sides(stores, "mariadb", schema, *rows, "sqlite")
        assert "another row keeps its value of id" in repaired(source, target)
        assert rows_of(target, T) == [("a", 1), ("B", 3)]

    def test_mysql_replaces_no_character_that_it_cannot_store(self, stores):
        schema = "CREATE TABLE t (id int PRIMARY KEY, v varchar(3))"
        source, target = sides(stores, "mariadb", schema, "(1, 'ж')", "(1, 'x')", "sqlite")
        execute(target, "ALTER TABLE t CONVERT TO CHARACTER SET latin1")
        assert run_to_the_end(target, script_for(source, target))
        assert rows_of(target, T) == [(1, "x")]

    @pytest.mark.parametrize("engine", ENGINES)
    def test_a_view_is_not_written_to(self, stores, engine):
        schema = f"{self.TABLES}; CREATE VIEW shown AS SELECT * FROM t"
        source, target = sides(stores, engine, schema, *self.ROWS)
        assert "is a view" in repaired(source, target, "--table", "shown", "--key", "id")
        assert rows_of(target, T) == [(2, 2)]


class TestGuards:
    def test_a_guard_tells_times_apart_within_a_millisecond(self, stores):
        schema = "CREATE TABLE t (id timestamp PRIMARY KEY, v int)"
        kept, surplus = (f"('2030-01-01 00:00:00.00000{n}', 1)" for n in (1, 2))
        source, target = sides(stores, "sqlite", schema, kept, f"{kept}, {surplus}")
        repaired(source, target)
        assert rows_of(target, T) == [("2030-01-01 00:00:00.000001", 1)]

    def test_a_guard_does_not_reach_a_long_number_that_sqlite_rounds_to_its_own(self, stores):
        kept, surplus = (f"10000000000000000000{n}.5" for n in (1, 2))
        rows = "CREATE TABLE t (id {} PRIMARY KEY, v int); INSERT INTO t VALUES " + f"('{kept}', 1)"
        source = new_database(stores, "duckdb", rows.format("decimal(30, 1)"))
        target = new_database(stores, "sqlite", rows.format("text") + f", ('{surplus}', 1)")
        repaired(source, target)
        assert (kept, 1) in rows_of(target, T)

    @pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
    def test_a_column_named_rowid_does_not_choose_the_copy(self, stores, engine):
        rows = "(1, 1), (1, 2)", "(1, 1), (1, 1), (1, 2)"
        source, target = sides(stores, engine, "CREATE TABLE t (rowid int, v int)", *rows)
        repaired(source, target)
        assert set(rows_of(target, T)) == {(1, 1), (1, 2)}

    def test_a_source_that_was_not_read_whole_deletes_nothing(self, stores):
        target = new_database(stores, "sqlite", "CREATE TABLE t (id int); INSERT INTO t VALUES (2)")
        Path("parts").mkdir()
        Path("parts/a.csv").write_text("id\n1\n")
        Path("parts/b.dat").write_text("id\n2\n")
        assert "no verdict" in repaired("parts", target, "--target-table", "t", "--key", "id")
        assert rows_of(target, "SELECT * FROM t") == [(2,)]


class TestInheritance:
    TREE = "CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE u (w int) INHERITS (t)"
    EVERY = "SELECT tableoid::regclass::text, * FROM t ORDER BY 2, 1"

    @pytest.mark.parametrize("key", ["", "; ALTER TABLE u ADD PRIMARY KEY (id)"])
    def test_each_row_is_mended_once_in_the_table_that_stores_it(self, stores, key):
        source, target = sides(
            stores,
            "postgresql",
            self.TREE + key,
            {"t": "(1, 1), (2, 2)", "u": "(11, 1, 1), (12, 2, 2)"},
            {"t": "(2, 0), (3, 3)", "u": "(12, 0, 0), (13, 3, 3)"},
        )
        repaired(source, target)
        assert rows_of(target, self.EVERY, "TABLE u ORDER BY 1") == [
            [("t", 1, 1), ("t", 2, 2), ("u", 11, 1), ("u", 12, 2)],
            [(11, 1, 1), (12, 2, 2)],
        ]

    def test_a_row_of_an_heir_that_was_left_out_is_not_put_in_the_parent(self, stores):
        source, target = sides(stores, "postgresql", self.TREE, {"u": "(11, 1, 1)"}, {})
        repaired(source, target, "--table", "t")
        assert rows_of(target, self.EVERY) == []

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_row_in_the_wrong_table_of_a_tree_is_neither_lost_nor_doubled(self, stores, order):
        rows = [{"t": "(1, 1)"}, {"u": "(1, 1, 1)"}][::order]
        source, target = sides(stores, "postgresql", self.TREE, *rows)
        repaired(source, target)
        assert rows_of(target, T) == [(1, 1)]


def test_a_duckdb_connection_is_repaired_like_its_file(stores):
    rows = {"p": "(1)", "c": "(10, 1)"}, {"p": "(2)", "c": "(10, 2)"}
    source, target = sides(stores, "duckdb", family(""), *rows)
    with duckdb.connect(target) as connection:
        recon_assets.diff(source, connection, repair_out="fix.sql")
        connection.execute(Path("fix.sql").read_text())
    assert rows_of(target, P, C) == [[(1,)], [(10, 1)]]


class TestWindows:
    """The key identifies a row only within a day, and the target keeps more days."""

    FLAGS = "--table", "t", "--key", "id", "--version-column", "at", "--since", "2030-06-01"
    OLD, NEW = "2030-01-01 00:00:00", "2030-06-02 00:00:00"

    @pytest.mark.parametrize("key", [", PRIMARY KEY (id, at)", ""])
    def test_a_surplus_row_does_not_take_its_earlier_days_with_it(self, stores, key):
        schema, kept = f"CREATE TABLE t (id int, at timestamp{key})", f"(1, '{self.NEW}')"
        surplus = f"(2, '{self.OLD}'), (2, '{self.NEW}'), (3, '{self.NEW}')"
        source, target = sides(stores, "sqlite", schema, kept, f"{kept}, {surplus}")
        repaired(source, target, *self.FLAGS)
        assert rows_of(target, T) == [(1, self.NEW), (2, self.OLD), (2, self.NEW)]

    def test_a_missing_row_does_not_overwrite_an_earlier_day(self, stores):
        schema = "CREATE TABLE t (id int, at timestamp, PRIMARY KEY (id, at))"
        source, target = sides(stores, "sqlite", schema, f"(1, '{self.NEW}')", f"(1, '{self.OLD}')")
        repaired(source, target, *self.FLAGS)
        assert (1, self.OLD) in rows_of(target, T)

    def test_a_case_of_one_day_does_not_reach_the_others(self, stores):
        schema, kept = "CREATE TABLE t (id int, at timestamp)", "(1, '2020-06-02 00:00:00')"
        surplus = "(2, '2020-01-01 00:00:00'), (2, '2020-06-02 00:00:00')"
        source, target = sides(stores, "sqlite", schema, kept, f"{kept}, {surplus}")
        spec = {"key": ["id"], "window": {"column": "at"}}
        write_project(Place(source, "t"), {"copy": Place(target, "t")}, **spec)
        assert recon("run", "orders", "--date", "2020-06-02").exit == 1
        execute(target, recon("repair", "orders").stdout)
        assert (2, "2020-01-01 00:00:00") in rows_of(target, T)

    def test_a_row_that_was_loaded_twice_still_loses_its_copy(self, stores):
        schema, row = "CREATE TABLE t (id int, at timestamp)", f"(1, '{self.NEW}')"
        source, target = sides(stores, "sqlite", schema, row, f"{row}, {row}")
        repaired(source, target, *self.FLAGS)
        assert rows_of(target, T) == [(1, self.NEW)]


class TestValues:
    def pair(self, stores, engine, *definitions, source_engine=None):
        """Two databases, each from the type of `v` and the rows."""
        script = "CREATE TABLE t (id int PRIMARY KEY, v {}); INSERT INTO t VALUES {}"
        return [
            new_database(stores, own, script.format(*one))
            for own, one in zip((source_engine or engine, engine), definitions, strict=True)
        ]

    @pytest.mark.parametrize(
        ("engine", "wide", "narrow", "fits", "too_much"),
        [
            ("duckdb", "decimal(9, 3)", "decimal(9, 2)", "1.5", "1.005"),
            ("postgresql", "numeric(9, 2)", "int", "10", "1.5"),
            ("postgresql", "int", "boolean", "1", "5"),
            ("mariadb", "bigint", "int", "-2147483648", "2147483648"),
            ("postgresql", "text", "varchar(3)", "'äöü'", "'abc  '"),
            ("mariadb", "varbinary(9)", "varbinary(2)", "'ab'", "'abc'"),
            ("postgresql", "timestamp", "date", "'2030-01-01'", "'2030-01-01 10:00'"),
            ("mariadb", "datetime(6)", "datetime", "'2030-01-01'", "'2030-01-01 00:00:00.5'"),
        ],
    )
    def test_what_the_target_would_round_or_refuse_is_left_out(
        self, stores, engine, wide, narrow, fits, too_much
    ):
        rows = f"(1, {fits}), (2, {too_much}), (3, {too_much})"
        source, target = self.pair(stores, engine, (wide, rows), (narrow, "(1, NULL), (2, NULL)"))
        assert repaired(source, target).count("cannot hold") == 2
        assert rows_of(target, "SELECT id FROM t WHERE v IS NULL OR id = 3") == [(2,)]

    def test_a_value_is_rounded_where_a_tolerance_allows_for_that(self, stores):
        types = ("numeric(9, 3)", "(1, 1.004), (2, 2.006)"), ("numeric(9, 2)", "(1, 5)")
        source, target = self.pair(stores, "postgresql", *types)
        repaired(source, target, "--abs-tol", "v=0.005")
        assert rows_of(target, "SELECT v::text FROM t ORDER BY id") == [("1.00",), ("2.01",)]

    def test_postgresql_is_given_no_nul(self, stores):
        rows = ("text", "(1, 'a' || char(0)), (2, 'b')"), ("text", "(1, 'a')")
        source, target = self.pair(stores, "postgresql", *rows, source_engine="sqlite")
        repaired(source, target)
        assert rows_of(target, T) == [(1, "a"), (2, "b")]

    @pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
    def test_text_with_escapes_is_written_in_any_encoding_of_sqlite(self, stores, encoding):
        schema = f"PRAGMA encoding = '{encoding}'; CREATE TABLE t (id int PRIMARY KEY, v text)"
        rows = "(1, 'a' || char(10, 0, 128512, 39, 34, 92) || 'u0000')", "(1, char(9))"
        source, target = sides(stores, "sqlite", schema, *rows)
        repaired(source, target)
        assert rows_of(target, T) == [(1, "a\n\0\U0001f600'\"\\u0000")]


class TestPartitions:
    def tree(self, stores, bound, rows):
        return new_database(
            stores,
            "postgresql",
            f"""CREATE TABLE t (id int, n int, PRIMARY KEY (id, n)) PARTITION BY RANGE (n);
            CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO ({bound});
            CREATE TABLE high PARTITION OF t DEFAULT; INSERT INTO t VALUES {rows}""",
        )

    @pytest.mark.parametrize(
        ("partition", "bound", "n", "key"), [("low", 20, 15, "id,n"), ("high", 10, 6, "id")]
    )
    def test_a_row_in_another_partition_is_neither_deleted_nor_added(
        self, stores, partition, bound, n, key
    ):
        source = self.tree(stores, 10, "(1, 15), (2, 1), (3, 30)")
        target = self.tree(stores, bound, f"(1, {n}), (4, 2), (5, 31)")
        repaired(source, target, "--table", partition, "--key", key)
        others = {"low": [(2, 1), (5, 31)], "high": [(3, 30), (4, 2)]}[partition]
        assert rows_of(target, T) == [(1, n), *others]
