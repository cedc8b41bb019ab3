from hypothesis import given, settings
from hypothesis import strategies as st

from recon_assets.pipeline.stages import Job, reconcile, results
from recon_assets.spec.request import Algorithm, Endpoint, Mode, Pushdown, Rules, Tuning
from tests import naive, tables
from tests.command import diff

TYPED = ["postgresql", "sqlite", "parquet"]
tunings = st.builds(
    Tuning,
    jobs=st.integers(1, 4),
    range_rows=st.sampled_from([1, 2, 3, 7, 8192]),
    pushdown=st.sampled_from(Pushdown),
    memory=st.sampled_from([2_000, 50_000, 500_000_000]),  # the small ones spill and merge
)


def run(source, target, rules, tuning):
    ours, theirs = (Endpoint(place.location, place.table) for place in (source, target))
    return results(reconcile(Job(ours, {"copy": theirs}, rules, tuning)))["copy"].to_json()


def counts(result):
    return {type_: n for type_, n in result["breaks"].items() if n}, result["columns"]


@settings(max_examples=120)
@given(st.data(), tunings, st.sampled_from(Algorithm))
def test_the_breaks_are_those_of_a_naive_comparison(stores, data, tuning, algorithm):
    kinds, key = data.draw(tables.schemas(value_kinds=tables.PLAINLY_ORDERED))
    source = data.draw(st.lists(tables.rows(kinds), max_size=25))
    target = data.draw(tables.copies(kinds, source))
    ours = stores[data.draw(st.sampled_from(TYPED))].write(kinds, source, key)
    theirs = stores[data.draw(st.sampled_from([*TYPED, "csv"]))].write(kinds, target, key)

    rules = Rules(key=tuple(key), version_column="n", algorithm=algorithm)
    result = run(ours, theirs, rules, tuning)

    expected = naive.compare(kinds, source, target, key, version="n")
    assert counts(result) == expected
    assert result["rows"] == {"source": len(source), "target": len(target)}
    assert result["outcome"] == ("failed" if expected[0] else "passed")


@settings(max_examples=40)
@given(st.data(), tunings)
def test_a_bag_has_the_breaks_of_a_naive_comparison(stores, data, tuning):
    kinds, key = data.draw(tables.schemas())
    source = data.draw(st.lists(tables.rows(kinds), max_size=25))
    target = data.draw(tables.copies(kinds, source))
    ours = stores[data.draw(st.sampled_from(TYPED))].write(kinds, source, key)
    theirs = stores[data.draw(st.sampled_from([*TYPED, "csv"]))].write(kinds, target, key)

    result = run(ours, theirs, Rules(mode=Mode.BAG), tuning)

    assert counts(result) == naive.compare(kinds, source, target, key=[])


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
