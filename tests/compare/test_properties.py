from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from recon_assets.pipeline.job import Job
from recon_assets.pipeline.stages import reconcile
from recon_assets.spec.options import Pushdown
from recon_assets.spec.profile import EXACT, Algorithm, Deleted, Mode
from recon_assets.spec.request import Endpoint, Rules, Tuning
from recon_assets.spec.value_rule import ValueRule
from tests import tables
from tests.command import diff
from tests.compare import naive

TYPED = ["postgresql", "mariadb", "sqlite", "parquet", "duckdb"]
tunings = st.builds(
    Tuning,
    jobs=st.integers(1, 4),
    range_rows=st.sampled_from([1, 2, 3, 7, 8192]),
    pushdown=st.sampled_from(Pushdown),
    memory=st.sampled_from([2_000, 50_000, 500_000_000]),  # the small ones spill and merge
)


def run(source, target, rules, tuning):
    source_endpoint, target_endpoint = (
        Endpoint(place.location, place.table) for place in (source, target)
    )
    return reconcile(Job(source_endpoint, {"copy": target_endpoint}, rules, tuning))[
        "copy"
    ].to_json()


def counts(result):
    return {type_: n for type_, n in result["breaks"].items() if n}, result["columns"]


@settings(max_examples=120)
@given(st.data(), tunings, st.sampled_from(Algorithm))
def test_the_breaks_are_those_of_a_naive_comparison(stores, data, tuning, algorithm):
    kinds, key = data.draw(tables.schemas(value_kinds=tables.PLAINLY_ORDERED))
    source = data.draw(st.lists(tables.rows(kinds), max_size=25))
    target = data.draw(tables.copies(kinds, source))
    source_table = stores[data.draw(st.sampled_from(TYPED))].write(kinds, source, key)
    target_table = stores[data.draw(st.sampled_from([*TYPED, "csv"]))].write(kinds, target, key)

    rules = Rules(key=tuple(key), version_column="n", profile=EXACT.amended(digest=algorithm))
    result = run(source_table, target_table, rules, tuning)

    expected = naive.compare(kinds, source, target, key, version="n")
    assert counts(result) == expected
    assert result["rows"] == {"source": len(source), "target": len(target)}
    assert result["outcome"] == ("failed" if expected[0] else "passed")


@settings(max_examples=40)
@given(st.data(), tunings, st.sampled_from([Mode.BAG, Mode.SET]))
def test_a_bag_or_a_set_has_the_breaks_of_a_naive_comparison(stores, data, tuning, mode):
    kinds, key = data.draw(tables.schemas())
    source = data.draw(st.lists(tables.rows(kinds), max_size=25))
    target = data.draw(tables.copies(kinds, source))
    source_table = stores[data.draw(st.sampled_from(TYPED))].write(kinds, source, key)
    target_table = stores[data.draw(st.sampled_from([*TYPED, "csv"]))].write(kinds, target, key)

    result = run(source_table, target_table, Rules(profile=EXACT.amended(mode=mode)), tuning)

    rows = map(set if mode == Mode.SET else list, (source, target))
    assert counts(result) == naive.compare(kinds, *rows, key=[])


@settings(max_examples=120)
@given(st.data(), tunings)
def test_lenient_rules_give_the_breaks_and_levels_of_a_naive_comparison(stores, data, tuning):
    texts = st.sampled_from(["a", "A", "a ", "B", "b", "\u00df", "SS", None])
    rows = st.lists(st.tuples(texts, texts, st.sampled_from([0, 1, 2, None])), max_size=25)
    source, target = data.draw(rows), data.draw(rows)
    kinds = {"k": "text", "name": "text", "amount": "integer"}
    profile = EXACT.amended(
        types={"text": ValueRule(case_fold=True, trim="right")},
        columns={"amount": ValueRule(abs_tol=Decimal(1))},
    )
    sides = (stores.parquet.write(kinds, rows) for rows in (source, target))

    result = run(*sides, Rules(key=("k",), profile=profile), tuning)

    levels = {level: n for level, n in result["levels"].items() if n}
    assert (counts(result)[0], levels) == naive.with_rules(source, target)


@settings(max_examples=100)
@given(st.data(), tunings)
def test_a_changelog_has_the_breaks_of_its_naive_replay(stores, data, tuning):
    keys, values = st.sampled_from([1, 2, 3, 4, None]), st.sampled_from(["a", "b", None])
    log = data.draw(
        st.lists(st.tuples(keys, st.integers(-9, 30), st.booleans(), values), max_size=25)
    )
    table = data.draw(st.lists(st.tuples(keys, values), max_size=5))
    kinds = {"k": "integer", "v": "text"}
    changes = stores.parquet.write(
        {"k": "integer", "n": "integer", "gone": "boolean", "v": "text"}, log
    )
    profile = EXACT.amended(mode=Mode.KEYED_LATEST, deleted=Deleted("gone"))
    rules = Rules(key=("k",), version_column="n", profile=profile)

    result = run(changes, stores.parquet.write(kinds, table), rules, tuning)

    if (replayed := naive.latest(log)) is None:
        assert result["outcome"] == "inconclusive"
    else:
        assert result["outcome"] != "inconclusive"
        assert counts(result) == naive.compare(kinds, replayed, table, ["k"])


@settings(max_examples=80)
@given(st.data(), tunings, st.booleans(), st.booleans())
def test_ordered_rows_have_the_breaks_of_a_naive_sort(
    stores, data, tuning, descending, nulls_first
):
    kinds = {name: data.draw(st.sampled_from(tables.PLAINLY_ORDERED)) for name in ("o", "v")}
    source = data.draw(st.lists(tables.rows(kinds), max_size=20))
    target = data.draw(tables.copies(kinds, source))
    order = f"o {'desc' if descending else 'asc'} nulls {'first' if nulls_first else 'last'}"
    profile = EXACT.amended(mode=Mode.ORDERED, order_by=(order,))

    result = run(
        *(stores.parquet.write(kinds, r) for r in (source, target)), Rules(profile=profile), tuning
    )

    rows = (naive.numbered(kinds, rows, descending, nulls_first) for rows in (source, target))
    assert counts(result) == naive.compare({"#": "integer"} | kinds, *rows, ["#"])


@settings(max_examples=80)
@given(st.data(), tunings, st.sampled_from(["integer", "decimal", "wide", "float"]))
def test_totals_differ_where_naive_exact_totals_do(stores, data, tuning, kind):
    kinds = {"g": "date", "v": kind}
    source = data.draw(st.lists(tables.rows(kinds), max_size=25))
    target = data.draw(tables.copies(kinds, source))
    profile = EXACT.amended(mode=Mode.AGGREGATE, group_by=("g",))

    result = run(
        *(stores.parquet.write(kinds, r) for r in (source, target)), Rules(profile=profile), tuning
    )

    source_totals, target_totals = naive.totals(source), naive.totals(target)
    assert result["breaks"] == {
        "missing": len(source_totals.keys() - target_totals.keys()),
        "phantom": len(target_totals.keys() - source_totals.keys()),
        "stale": 0,
        "field_divergence": sum(
            source_totals[g] != target_totals[g]
            for g in source_totals.keys() & target_totals.keys()
        ),
    }


@settings(max_examples=60)
@given(st.data(), tunings)
def test_any_single_change_changes_the_root(stores, data, tuning):
    kinds, key = data.draw(tables.schemas())
    source = data.draw(st.lists(tables.rows(kinds), min_size=1, max_size=12))
    at = data.draw(st.integers(0, len(source) - 1))
    place = data.draw(st.integers(0, len(kinds) - 1))
    row = source[at]
    cell = data.draw(tables.values(list(kinds.values())[place]).filter(lambda v: v != row[place]))
    replacement = data.draw(
        st.sampled_from([[], [row, row], [(*row[:place], cell, *row[place + 1 :])]])
    )
    store = stores[data.draw(st.sampled_from(TYPED))]
    changed = store.write(kinds, [*source[:at], *replacement, *source[at + 1 :]], key)

    result = run(store.write(kinds, source, key), changed, Rules(key=tuple(key)), tuning)

    assert result["digests"]["source"] != result["digests"]["target"]


@settings(max_examples=50)
@given(st.data(), st.sampled_from([1, 3, 100]))
def test_sql_and_arrow_give_the_same_digests(stores, data, range_rows):
    kinds, key = data.draw(tables.schemas())
    unique = st.lists(tables.rows(kinds), max_size=15, unique_by=lambda row: row[: len(key)])
    rows = data.draw(unique)
    table, file = stores.postgresql.write(kinds, rows, key), stores.parquet.write(kinds, rows)
    flags = "--key", ",".join(key), "--range-rows", range_rows, "--pushdown"

    in_sql, in_arrow = (diff(table, file, *flags, how) for how in ("always", "never"))

    assert "no_pushdown" not in in_sql.codes
    assert len({*in_sql.json["digests"].values(), *in_arrow.json["digests"].values()}) == 1


@settings(max_examples=30)
@given(st.data(), st.sampled_from(["postgresql", "mariadb", "duckdb"]))
def test_numbers_in_json_count_with_every_digit(stores, data, engine):
    numbers = [2**53, 2**53 + 1, "0.1", "0.10", "0.10000000000000000001", "1e2", 100, '"100"']
    documents = st.lists(
        st.sampled_from([f'{{"n": [{n}]}}' for n in numbers]), min_size=8, max_size=8
    )
    kinds = {"id": "integer", "v": "json"}
    source, target = (list(enumerate(data.draw(documents))) for _ in range(2))
    written = (stores[engine].write(kinds, rows, ["id"]) for rows in (source, target))
    result = run(*written, Rules(key=("id",)), Tuning())
    assert counts(result) == naive.compare(kinds, source, target, ["id"])
