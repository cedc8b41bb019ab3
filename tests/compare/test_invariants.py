"""Each of these closes a way to a false verdict. docs/architecture.md lists them."""

from dataclasses import replace

import pytest

from recon_assets.pipeline import run_files
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.stages import StageListener, reconcile
from recon_assets.spec.request import Endpoint, Rules, Tuning
from recon_assets.support.errors import InconclusiveError
from tests.command import diff
from tests.faults import record, tap

KEYED = "id int PRIMARY KEY, a text, b text"
HUNDRED = "SELECT n, 'a' || n, 'b' || n FROM generate_series(1, 100) AS n"


def endpoint(place):
    return Endpoint(place.location, place.table)


class TestOnePlan:
    def test_columns_pair_under_the_names_of_the_source(self, stores):
        source = stores.sqlite.create("order_id int, net_pay int", "(1, 2)")
        target = stores.csv.create("Net Pay,OrderID\n3,1\n")
        assert diff(source, target, "--key", "order_id").json["columns"] == {"net_pay": 1}

    def test_the_common_type_loses_nothing_of_either_side(self, stores):
        coarse = stores.postgresql.create("id int, v numeric(9, 1)", "(1, 1.1), (2, 1.1)")
        fine = stores.parquet.create(
            "id int, v decimal(30, 20)", "(1, 1.1), (2, 1.1 + 1e-20::decimal(21, 20))"
        )
        for sides in ((coarse, fine), (fine, coarse)):
            assert diff(*sides, "--key", "id").breaks == {"field_divergence": 1}

    def test_the_root_depends_on_neither_workers_nor_pushdown_nor_storage_order(self, stores):
        table = stores.postgresql.create(KEYED, HUNDRED)
        shuffled = stores.postgresql.create(
            "id int, a text, b text", f"{HUNDRED} ORDER BY md5(n::text)"
        )
        roots = {
            diff(source, table, "--range-rows", 7, *flags).json["digests"]["source"]
            for source in (table, shuffled)
            for flags in (["-j", 1], ["-j", 4], ["--pushdown", "never"])
        }
        assert len(roots) == 1

    def test_roots_under_two_plans_never_agree(self, stores):
        table = stores.sqlite.create("id int, a text", "(1, 'x'), (2, 'y')")
        renamed = stores.sqlite.create("id int, b text", "(1, 'x'), (2, 'y')")
        answers = [
            diff(table, table, "--key", "id"),
            diff(table, table, "--key", "id", "--range-rows", 1),
            diff(table, table, "--key", "id,a"),
            diff(table, table, "--mode", "bag"),
            diff(renamed, renamed, "--key", "id"),
        ]
        assert len({answer.json["digests"]["source"] for answer in answers}) == len(answers)

    def test_targets_share_the_snapshot_and_checksums_of_the_source(self, stores, monkeypatch):
        source, first, second = (stores.postgresql.create(KEYED, HUNDRED) for _ in range(3))
        calls = []
        tap(monkeypatch, source, checksums=record(calls))
        targets = {"first": endpoint(first), "second": endpoint(second)}
        job = Job(endpoint(source), targets, tuning=Tuning(range_rows=10))
        emptying = StageListener(
            on_precheck=lambda *_: stores.postgresql.execute(f"DELETE FROM {source.table}")
        )

        found = reconcile(job, listener=emptying)

        assert stores.postgresql.execute(f"SELECT 1 FROM {source.table}") == []
        assert [result.outcome for result in found.values()] == ["passed", "passed"]
        assert sum(len(ranges) for ranges, *_ in calls) == 10


class TestOneRowOrder:
    def test_keys_are_hashed_too(self, stores):
        source = stores.postgresql.create(KEYED, "(1, 'a', 'b')")
        target = stores.postgresql.create(KEYED, "(2, 'a', 'b')")
        assert diff(source, target).breaks == {"missing": 1, "phantom": 1}

    def test_leftover_duplicates_pair_in_the_order_of_their_columns(self, stores):
        source = stores.csv.create("id,a,b\n1,q,2\n1,p,1\n1,same,0\n")
        target = stores.csv.create("id,a,b\n1,same,0\n1,p,9\n1,q,8\n")
        assert diff(source, target, "--key", "id").json["columns"] == {"b": 2}

    def test_duplicate_and_null_keys_are_counted_across_ranges(self, stores):
        rows = "(1), (1), (1), (2), (3), (3), (NULL)"
        table = stores.postgresql.create("id int", rows, "CREATE INDEX ON $T (id)")
        answer = diff(table, table, "--key", "id", "--range-rows", 2)
        assert answer.breaks == {}
        assert "repeat a key: 3 in the source, 3 in the target" in answer.said
        assert "NULL in the key: 1 in the source, 1 in the target" in answer.said


class TestPartialFetch:
    def test_only_the_key_and_the_differing_column_of_one_range_leave_the_server(
        self, stores, monkeypatch
    ):
        source = stores.postgresql.create(KEYED, HUNDRED)
        target = stores.postgresql.create(KEYED, HUNDRED, "UPDATE $T SET b = '' WHERE id = 55")
        calls = []
        tap(monkeypatch, source, fetch=record(calls))
        assert diff(source, target, "--range-rows", 10).json["columns"] == {"b": 1}
        fetched = [(keys.lower, list(columns)) for keys, columns, _ in calls if not keys.irregular]
        assert fetched == [((51,), [0, 2])]

    def test_a_column_whose_values_alone_cancel_is_not_cleared(self, stores):
        shape, index = "id int, a text, b text", "CREATE INDEX ON $T (id)"
        source = stores.postgresql.create(shape, "(1, 'a', 'x'), (1, 'b', 'y')", index)
        target = stores.postgresql.create(shape, "(1, 'a', 'y'), (1, 'b', 'x')", index)
        assert diff(source, target, "--key", "id").breaks == {"field_divergence": 2}

    def test_a_column_that_slid_to_other_keys_is_not_cleared(self, stores):
        source = stores.postgresql.create(KEYED, "(1, 'a', 'x'), (2, 'b', 'x')")
        target = stores.postgresql.create(KEYED, "(2, 'a', 'x'), (3, 'b', 'x')")
        assert diff(source, target).breaks == {"missing": 1, "phantom": 1, "field_divergence": 1}


class TestCoverage:
    def test_null_and_ill_typed_keys_are_compared_like_any_other(self, stores):
        source = stores.sqlite.create("id int, v int", "(1, 1), (NULL, 2), ('n/a', 3), (1.5, 4)")
        target = stores.sqlite.create("id int, v int", "(1, 1), (NULL, 9), ('n/a', 9), (2.5, 4)")
        answer = diff(source, target, "--key", "id")
        assert answer.breaks == {"field_divergence": 2, "missing": 1, "phantom": 1}
        assert answer.json["ranges"] == {"planned": 2, "finished": 2, "differing": 1}

    def test_a_row_that_a_damaged_index_hides_gives_no_verdict(self, stores):
        ready = "UPDATE pg_index SET indisready = {} WHERE indrelid = '$T'::regclass".format
        rows = "SELECT n, repeat('a', 200), 'b' FROM generate_series(1, 2000) AS n"
        source = stores.postgresql.create(KEYED, rows)
        hidden = "INSERT INTO $T VALUES (0, 'a', 'b')"
        target = stores.postgresql.create(
            KEYED, rows, ready(False), hidden, ready(True), "VACUUM ANALYZE $T"
        )
        answer = diff(source, target)
        assert (answer.exit, answer.codes) == (3, ["count_mismatch"])

    def test_a_scan_that_ends_early_gives_no_verdict(self, stores, monkeypatch):
        source = stores.sqlite.create("id int", "(1)")
        target = stores.sqlite.create("id int", "(1), (2)")
        tap(monkeypatch, target, scan=lambda real, *args: (b.slice(0, 1) for b in real(*args)))
        answer = diff(source, target, "--key", "id")
        assert (answer.json["outcome"], answer.codes) == ("inconclusive", ["count_mismatch"])
        assert answer.json["digests"] == {"source": None, "target": None}

    def test_boundaries_that_do_not_ascend_give_no_verdict(self, stores, monkeypatch):
        table, copy = (stores.postgresql.create(KEYED, HUNDRED) for _ in "ab")
        tap(monkeypatch, table, boundaries=lambda real, rows: reversed(list(real(rows))))
        assert diff(table, copy, "--range-rows", 10).codes == ["keys_out_of_order"]

    def test_rows_from_outside_their_range_give_no_verdict(self, stores, monkeypatch):
        table, copy = (stores.postgresql.create(KEYED, HUNDRED) for _ in "ab")
        tap(monkeypatch, table, fetch=lambda real, keys, *a: real(replace(keys, upper=None), *a))
        answer = diff(table, copy, "--range-rows", 10, "--pushdown", "never")
        assert (answer.exit, answer.codes) == (3, ["keys_out_of_order"])


class TestOneStep:
    def test_writes_during_the_run_reach_no_worker(self, stores, monkeypatch):
        source = stores.postgresql.create(KEYED, HUNDRED)
        target = stores.postgresql.create(KEYED, HUNDRED, "UPDATE $T SET a = '' WHERE id % 9 = 0")

        def after_a_write(real, *args, **options):
            stores.postgresql.execute(f"UPDATE {target.table} SET b = b || '!'")
            return real(*args, **options)

        tap(monkeypatch, target, checksums=after_a_write, fetch=after_a_write)
        answer = diff(source, target, "--range-rows", 2, "-j", 4, "--pushdown", "always")
        assert answer.json["columns"] == {"a": 11}

    def test_fetched_rows_that_do_not_give_the_checksum_give_no_verdict(self, stores):
        source = stores.postgresql.create(KEYED, HUNDRED)
        base = stores.postgresql.create(
            KEYED,
            HUNDRED,
            "CREATE FUNCTION $T_clock() RETURNS text STABLE LANGUAGE plpgsql "
            "AS 'BEGIN RETURN clock_timestamp()::text; END'",
            "CREATE VIEW $T_view AS SELECT id, a, $T_clock() AS b FROM $T",
        )
        answer = diff(source, replace(base, table=f"{base.table}_view"))
        assert (answer.exit, answer.codes) == (3, ["unstable_read"])

    def test_a_range_whose_breaks_were_not_stored_is_not_finished(self, stores, monkeypatch):
        def full_disk(self, breaks):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(run_files._Parquet, "write", full_disk)
        source, target = stores.csv.create("id\n1\n"), stores.csv.create("id\n2\n")
        answer = diff(source, target, "--key", "id", "--breaks-out", "breaks.parquet")
        assert (answer.exit, answer.codes) == (3, ["not_stored"])
        assert answer.json["ranges"]["finished"] == 0

    def test_breaks_found_before_a_failure_are_still_listed(self, stores, monkeypatch):
        source = stores.postgresql.create(KEYED, HUNDRED)
        target = stores.postgresql.create(KEYED, HUNDRED, "DELETE FROM $T WHERE id = 1")

        def failing_late(real, keys, *args):
            if keys.irregular:
                raise InconclusiveError("read_failed", "The connection was lost.")
            return real(keys, *args)

        tap(monkeypatch, target, fetch=failing_late)
        result = diff(source, target, "--range-rows", 5).json
        assert (result["outcome"], result["assurance"]) == ("inconclusive", "unknown")
        assert result["breaks"]["missing"] == 1


class TestBeforePlanning:
    def test_keys_take_their_common_type_before_ranges_are_cut(self, stores):
        rows = "('2030-01-01 00:30+00', 9), ('2030-01-01 01:00+00', 10), ('2030-01-02', 11)"
        source = stores.postgresql.create("at timestamptz, n int, PRIMARY KEY (at, n)", rows)
        target = stores.csv.create(
            "at,n\n2030-01-01T09:30+09:00,09\n2029-12-31T20:00-05:00,10.0\n2030-01-02T00:00Z,11\n"
        )
        assert diff(source, target, "--range-rows", 1).breaks == {}


class TestMemory:
    def test_a_run_with_no_budget_reads_as_one_with_500_mb_does(self, stores, monkeypatch):
        table, calls = stores.sqlite.create("id int PRIMARY KEY", "(1)"), []
        tap(monkeypatch, table, scan=record(calls))

        def batch_bytes(*flags):
            assert diff(table, table, *flags).exit == 0
            return calls[-1][1]

        smaller, same, larger = (batch_bytes("--memory", f"{mb}MB") for mb in (499, 500, 501))
        assert smaller < batch_bytes() == same < larger

    @pytest.mark.parametrize("engine", ["postgresql", "sqlite", "parquet", "csv"])
    def test_batches_are_sized_in_bytes_however_large_the_rows(self, stores, monkeypatch, engine):
        rows = [(n, f"{n:05}" * 4000) for n in range(400)]
        table = stores[engine].write({"id": "integer", "v": "text"}, rows)
        sizes = []

        def measuring(real, *args):
            for batch in real(*args):
                sizes.append(batch.nbytes)
                yield batch

        tap(monkeypatch, table, scan=measuring)
        tuning = Tuning(jobs=2, memory=40_000_000)
        job = Job(endpoint(table), {"same": endpoint(table)}, Rules(key=("id",)), tuning)
        assert reconcile(job)["same"].outcome == "passed"
        assert max(sizes) < 2 * tuning.batch_bytes < 20_000 * len(rows) / 10
