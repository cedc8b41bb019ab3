"""`--sample`, `--fail-fast` and `--since`: each reads less, and says so."""

import html
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from pypdf import PdfReader

import recon_assets
from tests.command import diff, recon

SCHEMA = json.loads(
    Path(recon_assets.__file__).with_name("schemas").joinpath("result.schema.json").read_text()
)
IDS = pl.DataFrame({"id": range(1000), "v": 0})
HUNDRED_RANGES = "--range-rows", 10


def changed(*ids):
    return IDS.with_columns(v=pl.col("id").is_in(ids).cast(pl.Int32))


def files(source, target):
    source.write_parquet("a.parquet")
    target.write_parquet("b.parquet")
    return "a.parquet", "b.parquet", "--key", "id", *HUNDRED_RANGES


def in_sample(target, **options):
    return recon_assets.diff(IDS, target, key="id", range_rows=10, sample="5%", **options)


def test_a_sample_finds_the_breaks_in_its_ranges_and_claims_nothing_of_the_rest():
    every = in_sample(changed(*range(1000))).typed_breaks()["key.id"].to_list()
    assert len(every) == 50
    assert [first // 200 for first in every[::10]] == [0, 1, 2, 3, 4]
    assert in_sample(changed(every[17])).breaks["key.id"].to_list() == [str(every[17])]
    missed = in_sample(changed(*set(range(1000)) - set(every)))
    assert (missed.outcome, missed.assurance) == ("passed", "sampled")
    whole = missed.to_dict()
    jsonschema.validate(whole, SCHEMA)
    assert whole["digests"] == {"source": None, "target": None}
    assert (whole["rows"]["source"], whole["scope"]["covered"]) == (50, "some_ranges")
    assert (whole["sample"]["share_read"], whole["sample"]["rows"]["target"]) == (0.05, 1000)


def test_every_output_of_a_sample_says_what_share_was_read():
    forms = "md", "html", "xml", "pdf", "jsonld"
    reports = [part for form in forms for part in ("--report", f"r.{form}")]
    answer = diff(*files(IDS, IDS), "--sample", "5%", *reports, as_json=False)
    printed = PdfReader("r.pdf").pages[0].extract_text()
    for shown in (answer.stdout, printed, *(Path(f"r.{form}").read_text() for form in forms[:3])):
        assert "in a sample of 50 of 1,000 rows (5%)" in shown
        assert "all equal" not in shown
    assert (answer.exit, '"sampled"' in Path("r.jsonld").read_text()) == (0, True)


def test_a_sample_fails_on_different_counts_and_always_reads_null_keys():
    found = in_sample(IDS[:-1])
    assert (found.outcome, len(found.breaks)) == ("failed", 0)
    assert "The source has 1,000 rows and the target 999" in str(found)
    nameless = pl.concat([IDS[:-1], IDS[:1].with_columns(id=None)], how="vertical_relaxed")
    assert in_sample(nameless).breaks["type"].to_list() == ["phantom"]


def test_a_sample_gives_no_verdict_where_a_whole_run_would_give_none():
    tied = pl.concat([IDS, changed(0)[:1]]).with_columns(at=1)
    found = recon_assets.diff(
        tied, tied, key="id", range_rows=10, sample="1%", mode="keyed_latest", version_column="at"
    )
    assert (found.outcome, found.assurance) == ("inconclusive", "unknown")


def test_a_sample_fetches_only_its_share_of_an_indexed_table(stores):
    rows = "id int PRIMARY KEY", "SELECT generate_series(1, 1000)"
    flags = (
        *(stores.postgresql.create(*rows) for _ in "ab"),
        *HUNDRED_RANGES,
        "--pushdown",
        "never",
        "--sample",
    )
    some, every = diff(*flags, "10%").json, diff(*flags, "100%").json
    assert (some["assurance"], every["assurance"]) == ("sampled", "verified")
    assert 10 * some["telemetry"]["bytes_moved"] == every["telemetry"]["bytes_moved"]


def test_fail_fast_stops_after_the_first_range_with_a_break():
    sides = files(IDS, changed(25, 26, 35, 900))
    answer = diff(*sides, "--fail-fast", "--report", "r.md")
    jsonschema.validate(answer.json, SCHEMA)
    assert (answer.breaks, answer.json["assurance"]) == ({"field_divergence": 2}, "stopped")
    assert (answer.json["ranges"]["finished"], answer.json["digests"]["source"]) == (3, None)
    assert Path("r.md").read_text().partition("\n")[0].endswith("; stopped early.")
    assert "stopped early" in diff(*sides, "--fail-fast", as_json=False).stdout.splitlines()[0]


@pytest.mark.parametrize(("ids", "flags"), [((), ()), ((999,), ()), ((5,), ("--abs-tol", "v=1"))])
def test_fail_fast_gives_the_whole_result_where_it_need_not_stop(ids, flags):
    sides = files(IDS, changed(*ids))
    quick, whole = diff(*sides, *flags, "--fail-fast").json, diff(*sides, *flags).json
    for part in ("outcome", "assurance", "digests", "breaks"):
        assert quick[part] == whole[part]


def test_a_database_stops_at_its_first_failed_table_and_is_sampled_table_by_table():
    for side, second in (("a", IDS), ("b", changed(999))):
        Path(side).mkdir()
        for name, rows in (("t1", IDS), ("t2", second), ("t3", second)):
            rows.write_parquet(f"{side}/{name}.parquet")
    sides = "a", "b", "--tables", "*", "--key", "id", *HUNDRED_RANGES
    answer = diff(*sides, "--fail-fast", "--report", "r.md")
    assert (answer.exit, answer.json["assurance"]) == (1, "stopped")
    assert (list(answer.json["tables"]), answer.json["left_out"]["not_reached"]) == (
        ["t1", "t2"],
        ["t3"],
    )
    assert "1 of 3 tables passed" in Path("r.md").read_text()
    assert (
        "3 of 3 tables passed, 0 breaks (in a sample)"
        in diff(*sides, "--sample", "1%", as_json=False).stdout
    )


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite"])
def test_since_compares_the_newer_rows_and_looks_their_keys_up_among_the_older(stores, engine):
    rows = "(1, '{}', '2030-01-01'), (2, 'a', '2030-01-{}'), "
    rows += "(3, 'a', '2030-01-09'), (4, '{}', '2037-01-01')"
    source, target = (
        stores[engine].create("id int PRIMARY KEY, v text, at timestamp NULL", rows.format(*own))
        for own in (["a", "09", "a"], ["b", "02", "b"])
    )
    answer = diff(source, target, "--version-column", "at", "--since", "2030-01-05")
    assert answer.breaks == {"stale": 1, "field_divergence": 1}
    assert answer.json["scope"]["window"]["start"] == "2030-01-05T00:00:00+00:00"
    assert answer.json["rows"] == {"source": 3, "target": 2}


def test_since_takes_a_time_with_its_zone_or_a_length_of_time(clock):
    hours = [clock.now.astimezone(UTC) - timedelta(hours=n) for n in (3, 1)]
    source = pl.DataFrame({"id": [1, 2], "v": [0, 0], "at": hours})

    def passed(since):
        target = source.with_columns(v=pl.Series([1, 0]))
        return recon_assets.diff(source, target, key="id", version_column="at", since=since).passed

    local = hours[0].replace(tzinfo=None).isoformat()
    assert all(map(passed, ("2h", timedelta(minutes=179), f"{local}-01:00", hours[1])))
    assert not any(map(passed, ("3h", timedelta(days=30), local, hours[0].date())))


def test_reports_and_evidence_name_the_window():
    rows = IDS.with_columns(at=datetime(2030, 1, 9))
    window = "--version-column", "at", "--since", "2030-01-05"
    reports = [part for form in ("md", "html", "xml") for part in ("--report", f"r.{form}")]
    assert diff(*files(rows, rows), *window, *reports, "--evidence", "signed").exit == 0
    for file in reports[1::2]:
        assert "rows where 2030-01-05T00:00:00+00:00 <= at" in html.unescape(Path(file).read_text())
    manifest = json.loads(Path("signed/manifest.json").read_text())
    assert (manifest["coverage"], manifest["window"]["column"]) == ("window", "at")
    assert recon("verify", "signed").exit == 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--sample 0.5", "must be a percentage"),
        ("--sample 0%", "must be a percentage"),
        ("--sample 1% --evidence signed", "--evidence needs every range"),
        ("--sample 1% --resume state", "--resume needs every range"),
        ("--fail-fast --settle 1s", "--settle needs every range"),
        ("--since 2030-01-01", "Name it with --version-column"),
        ("--since yesterday --version-column v", "must be a time such as"),
        ("--since 999999d --version-column v", "must be a time such as"),
        ("--since 1h --version-column v", "The window column 'v' is int32"),
    ],
)
def test_a_wrong_call_is_refused(flags, said):
    assert said in diff(*files(IDS, IDS), *flags.split()).refusal


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite", "duckdb", "parquet"])
def test_explain_estimates_the_rows_of_a_table(stores, engine):
    analyse = {"postgresql": "ANALYZE $T", "mariadb": "ANALYZE TABLE $T", "sqlite": "ANALYZE"}
    rows = ", ".join(f"({n})" for n in range(500))
    table = stores[engine].create("id int PRIMARY KEY", rows, *filter(None, [analyse.get(engine)]))
    plan = diff(table, table, "--explain", "--key", "id").json
    assert plan["estimate"]["rows"] == {"source": 500, "target": 500}


def test_explain_estimates_the_documents_of_a_collection(stores):
    IDS[:3].write_csv("a.csv")
    documents = stores.mongodb.write({"id": "integer", "v": "integer"}, IDS[:3].rows())
    plan = diff("a.csv", documents, "--explain", "--key", "id").json
    assert plan["estimate"]["rows"] == {"source": None, "target": 3}


def test_the_estimate_follows_the_filter_the_route_and_the_sample(stores):
    rows = "SELECT n, n FROM generate_series(1, 20000) AS n"
    table = stores.postgresql.create("id int PRIMARY KEY, v int", rows, "ANALYZE $T")
    for flags in ("--pushdown always", "--pushdown never", "--pushdown never --sample 10%"):
        call = table, table, "--range-rows", 1000, *flags.split()
        estimated = diff(*call, "--explain").json["estimate"]["bytes_moved"]
        assert estimated == pytest.approx(diff(*call).json["telemetry"]["bytes_moved"], rel=0.2)
    filtered = diff(table, table, "--explain", "--where", "id <= 2000").json["estimate"]
    assert filtered["rows"]["source"] == pytest.approx(2000, rel=0.1)


def test_a_side_with_no_estimate_is_taken_to_be_like_the_other():
    IDS.write_csv("a.csv")
    said = str(recon_assets.diff(IDS, "a.csv", key="id", explain=True))
    assert "about 1,000 rows in the source; with no breaks, roughly 32.0 kB moved in 1 s" in said
    assert diff("a.csv", "a.csv", "--key", "id", "--explain").json["estimate"] is None
