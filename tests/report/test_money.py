"""The money at stake. Expected figures are worked out by hand, or from the tables' own totals."""

import json
import random
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import jsonschema
import pypdf
import pytest

from recon_assets.compare.execution.task import Share
from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import open_state
from recon_assets.spec.project import load_project
from recon_assets.spec.timetable import Timetable
from recon_assets.support.errors import ReadError
from tests.bank import DAY, NOON
from tests.command import recon
from tests.faults import at_call, tap
from tests.live import before_each_new_read
from tests.orchestration.runs import materialized, select
from tests.projects import write_project

MONEY = {"amount": "amount", "currency": "ccy"}
SHAPE = "id int, amount decimal(38, 2), ccy varchar(9), note varchar(9), changed timestamp"
SCHEMA = Path(__file__).parents[2] / "recon_assets/schemas/result.schema.json"

ROWS = ", ".join(f"({n}, {n}.25, '{('USD', 'EUR')[n % 2]}', 'a', '{NOON}')" for n in range(100))
DAMAGE = (
    "DELETE FROM $T WHERE id = 10",
    f"INSERT INTO $T VALUES (200, -7.00, 'USD', 'a', '{NOON}')",
    "UPDATE $T SET amount = 30.00 WHERE id = 30",
    "UPDATE $T SET ccy = 'GBP' WHERE id = 51",
    "UPDATE $T SET note = 'b' WHERE id = 70",
)


def figures(at_stake, net, **parts):
    names = "missing", "phantom", "amount_differs", "currency_differs", "other_columns"
    return dict.fromkeys(names, "0.00") | {"at_stake": at_stake, "net": net, "no_amount": 0} | parts


OF_THE_DAMAGE = {
    "EUR": figures("51.25", "-51.25", currency_differs="51.25"),
    "GBP": figures("51.25", "51.25", currency_differs="51.25"),
    "USD": figures(
        "17.50",
        "-17.50",
        missing="10.25",
        phantom="7.00",
        amount_differs="0.25",
        other_columns="70.25",
    ),
}


def damaged(store, *more, **spec):
    shape = f"{SHAPE}, PRIMARY KEY (id)"
    sides = store.create(shape, ROWS), store.create(shape, ROWS, *DAMAGE, *more)
    declare(*sides, **spec)
    return sides


def declare(source, target, **spec):
    spec = {"key": ["id"], "money": MONEY, "range_rows": 10} | spec
    write_project(source, {"copy": target}, **{k: v for k, v in spec.items() if v is not None})


def in_files(stores, source, target, **spec):
    files = (stores.csv.create(f"id,amount,ccy,note\n{rows}\n") for rows in (source, target))
    declare(*files, **{"casts": {"amount": "decimal"}} | spec)


def run():
    return recon("run", "orders", "--date", DAY, "--json")


def totals(answer, *names):
    return {
        code: tuple(one[name] for name in names or ("at_stake", "net"))
        for code, one in answer.json["money"]["currencies"].items()
    }


def report(form):
    recon("report", "--from", DAY, "--to", DAY, "--out", f"report.{form}")
    if form == "pdf":
        return [page.extract_text() for page in pypdf.PdfReader("report.pdf").pages]
    return Path(f"report.{form}").read_text()


@pytest.mark.parametrize(
    ("engine", "spec"),
    [
        ("parquet", {}),
        ("postgresql", {"pushdown": "always"}),
        ("postgresql", {"pushdown": "never"}),
        ("postgresql", {"window": {"column": "changed"}}),
    ],
    ids=["files", "pushdown", "fetched", "window"],
)
def test_each_type_of_break_has_its_figure_however_the_rows_are_read(stores, engine, spec):
    damaged(stores[engine], **spec)
    answer = run()
    none = {"no_amount": 0, "no_currency": 0, "too_many_currencies": 0}
    whole = MONEY | {"complete": True, "currencies": OF_THE_DAMAGE, "unvalued": none}
    assert answer.json["money"] == whole
    jsonschema.validate(answer.json, json.loads(SCHEMA.read_text()))
    signed = json.loads(Path(answer.json["evidence"], "manifest.json").read_text())
    assert signed["targets"]["copy"]["result"]["money"] == whole


def test_a_table_with_no_index_has_its_amounts_fetched_where_only_another_column_differs(stores):
    damages = [], ["UPDATE $T SET note = 'b' WHERE id = 70"]
    declare(*(stores.postgresql.create(SHAPE, ROWS, *one) for one in damages), pushdown="always")
    assert totals(run(), "at_stake", "other_columns") == {"USD": ("0.00", "70.25")}


def test_a_row_that_left_the_window_in_one_side_is_not_missing_money(stores):
    earlier = "UPDATE $T SET changed = '2026-03-01 12:00:00', amount = 81.00 WHERE id = 81"
    damaged(stores.parquet, earlier, window={"column": "changed"}, version_column="changed")
    found = totals(run(), "missing", "amount_differs", "other_columns")
    assert found["EUR"] == ("0.00", "0.25", "81.25")


def test_a_resumed_run_has_the_figures_of_an_undisturbed_one(stores, monkeypatch):
    source, _ = damaged(stores.postgresql, pushdown="always", range_rows=2, jobs=1)

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        tap(patch, source, checksums=at_call(6, interrupt))
        assert run().exit == 130
    found = run().json
    assert found["telemetry"]["ranges_resumed"] > 15
    assert found["money"]["currencies"] == OF_THE_DAMAGE


def test_a_run_in_steps_has_the_figures_of_one_process(stores, clock):
    damaged(stores.parquet)
    with open_state(load_project(Path.cwd())) as state:
        spec = state.project.spec("orders")
        period = Timetable(spec).daily(Timetable(spec).last_day(clock.now))
        for share in (None, Share(1, of=2), Share(0, of=2)):
            RecordedRun(state, spec, period, "a step").prepare(share)
    found = run().json
    assert found["telemetry"]["ranges_resumed"] == found["ranges"]["planned"]
    assert found["money"]["currencies"] == OF_THE_DAMAGE


def test_breaks_in_ranges_that_are_carried_over_keep_their_money(stores):
    damaged(stores.postgresql, incremental=True)
    run()
    found = run().json
    assert (found["assurance"], found["money"]["currencies"]) == ("carried", OF_THE_DAMAGE)


def test_a_break_that_settles_puts_nothing_at_stake(stores, monkeypatch):
    _, target = damaged(stores.postgresql, "DELETE FROM $T WHERE id = 98", settle="1s")
    late = f"INSERT INTO {target.table} VALUES (98, 98.25, 'USD', 'a', '{NOON}')"
    before_each_new_read(
        monkeypatch, lambda: stores.postgresql.execute(f"{late} ON CONFLICT DO NOTHING")
    )
    found = run().json
    assert (found["settle"]["converged"], found["money"]["currencies"]) == (1, OF_THE_DAMAGE)


def test_a_run_with_no_verdict_never_gives_its_money_as_whole(stores, monkeypatch):
    source, _ = damaged(stores.postgresql, pushdown="never")

    def fetch(real, keys, *more):
        if keys.lower == (50,):
            raise ReadError("the source", "the disk failed")
        return real(keys, *more)

    tap(monkeypatch, source, fetch=fetch)
    answer = run()
    assert (answer.exit, answer.json["money"]["complete"]) == (3, False)
    assert ("money_partial" in answer.codes, list(totals(answer))) == (True, ["USD"])
    assert "at least 17.50" in recon("run", "orders", "--date", DAY).stdout
    assert all(words in report("html") for words in ("at least 17.50", "No verdict."))


def test_a_target_that_was_not_read_has_unknown_money_and_targets_are_not_added(stores):
    source, target = damaged(stores.parquet)
    gone = type(target)("gone.parquet")
    write_project(source, {"a": target, "b": target, "c": gone}, key=["id"], money=MONEY)
    found = run().json
    each = [
        (one["money"]["complete"], one["money"]["currencies"]) for one in found["targets"].values()
    ]
    assert ("money" in found, each) == (False, [*[(True, OF_THE_DAMAGE)] * 2, (False, {})])
    assert ">unknown<" in report("html")


def test_sums_are_exact_past_the_digits_of_floats_and_of_the_default_context(stores):
    large = "9" * 35
    in_files(stores, f"1,{large}.01,USD,\n2,0.1,USD,\n3,0.2,USD,\n4,-1e-30,USD,", "")
    tail = "0" * 27
    assert totals(run()) == {"USD": (f"{large}.31{tail}1", f"-{large}.30{'9' * 28}")}


def test_a_float_counts_as_its_shortest_decimal(stores):
    shape = "id int, amount double, ccy text"
    rows = "(1, 0.1, 'USD'), (2, 0.2, 'USD'), (3, 1e22, 'JPY'), (4, 'NaN', 'JPY')"
    declare(stores.parquet.create(shape, rows), stores.parquet.create(shape))
    assert totals(run(), "at_stake", "no_amount") == {"USD": ("0.3", 0), "JPY": (f"{10**22}", 1)}


def test_each_surplus_copy_counts_in_full_and_their_case_has_them_all(stores):
    in_files(stores, "1,5,USD,\n2,3,USD,\n2,3,USD,", "1,5,USD,\n" * 3 + "2,3,USD,")
    assert totals(run(), "missing", "phantom", "net") == {"USD": ("3", "10", "7")}
    cases = recon("breaks", "list", "--json").json
    assert [case["money"]["currencies"]["USD"]["at_stake"] for case in cases] == ["10", "3"]


@pytest.mark.parametrize("unreadable", ["", "n/a", "-Infinity", "1e500"])
def test_an_amount_that_cannot_be_read_is_counted_and_is_not_zero(stores, unreadable):
    in_files(stores, f"1,100,USD,a\n2,{unreadable},EUR,a\n3,4,USD,a", f"1,{unreadable},USD,a")
    answer = run()
    assert totals(answer, "at_stake", "no_amount") == {"EUR": ("0", 1), "USD": ("4", 1)}
    assert (answer.json["money"]["complete"], "leave out 2 amounts" in answer.said) == (False, True)
    listed = recon("breaks", "list").stdout.splitlines()
    assert ["EUR", *["unknown"] * 3] in map(str.split, listed)
    assert any("at least 4" in line for line in listed)


def test_amounts_with_no_currency_are_not_added_together(stores):
    in_files(stores, f"1,5,,\n2,6, ,\n3,7,{'X' * 65},\n4,8,USD,", "4,8,,")
    answer = run()
    assert totals(answer) == {"USD": ("8", "-8")}
    assert answer.json["money"]["unvalued"]["no_currency"] == 4


@pytest.mark.heavy
def test_past_the_limit_on_currencies_the_rest_are_counted_whatever_the_order(stores):
    codes = ["USD", *(f"junk{n:04}" for n in range(649))]
    for seed in (1, 2):
        shuffled = random.Random(seed).sample(codes * 2, 1300)
        in_files(
            stores, "\n".join(f"{n},1,{c}," for n, c in enumerate(shuffled)), "", range_rows=500
        )
        answer = run()
        assert totals(answer) == dict.fromkeys(codes[:300], ("2", "-2"))
        assert answer.json["money"]["unvalued"]["too_many_currencies"] == 700
    assert len(report("pdf")) == 2


def test_what_the_profile_accepts_is_not_at_stake(stores):
    rules = {"amount": {"abs_tol": "0.01"}, "ccy": {"trim": "both"}}
    Path("profiles/equality").mkdir(parents=True)
    profile = {"name": "near", "version": 1, "columns": rules}
    Path("profiles/equality/near.yaml").write_text(json.dumps(profile))
    in_files(stores, "1,5,USD,a\n2,6,USD ,a", "1,5.01,USD,b\n2,6.02,USD,a", equality="near")
    assert totals(run(), "at_stake", "other_columns") == {"USD": ("0.02", "5.00")}


def test_an_amount_counts_in_the_units_that_the_profile_reads_it_in(stores):
    Path("profiles/equality").mkdir(parents=True)
    profile = {"name": "cents", "version": 1, "columns": {"amount": {"target_factor": "0.01"}}}
    Path("profiles/equality/cents.yaml").write_text(json.dumps(profile))
    in_files(stores, "1,5,USD,a", "1,525,USD,a\n2,150,USD,a", equality="cents")
    assert totals(run()) == {"USD": ("1.75", "1.75")}


@pytest.mark.parametrize("mode", [None, "bag"])
def test_net_is_the_targets_total_less_the_sources(stores, mode):
    draw, expected, sides = random.Random(3), defaultdict(Decimal), []
    for sign in (-1, 1):
        rows = [
            (draw.randrange(150), Decimal(draw.randrange(-9, 9)) / 8, *draw.choices("AB", k=2))
            for _ in range(200)
        ]
        sides.append("\n".join(",".join(map(str, row)) for row in rows))
        for _, amount, code, _ in rows:
            expected[code] += sign * amount
    in_files(stores, *sides, mode=mode, key=None if mode else ["id"])
    assert {code: Decimal(net) for code, (net,) in totals(run(), "net").items()} == expected


def test_a_group_is_valued_by_its_sum_unless_that_leaves_out_a_value(stores):
    source, target = "1,5,USD,\n1,6,USD,\n2,1,EUR,\n2,,EUR,", "1,10,USD,\n2,3,EUR,"
    spec = {"mode": "aggregate", "key": None, "exclude": ["note"]}
    in_files(stores, source, target, **spec, group_by=["id", "ccy"])
    assert totals(run(), "amount_differs", "no_amount") == {"USD": ("1", 0), "EUR": ("0", 1)}
    spec["group_by"] = ["id", "ccy"]
    in_files(stores, source, target, **spec, measures=["sum(amount)"])
    assert "nulls(amount)" in run().refusal
    in_files(stores, source, target, **spec, measures=["sum(amount)", "nulls(amount)"])
    assert totals(run(), "at_stake", "other_columns")["USD"] == ("1", "0")
    del spec["group_by"]
    in_files(stores, source, target, **spec | {"exclude": ["note", "ccy"]}, group_by=["id"])
    assert "'ccy' in `group_by`" in run().refusal


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"money": MONEY | {"amount": "amout"}}, "Did you mean 'amount'?"),
        ({"money": MONEY | {"currency": "Amount"}}, "both the amount and the currency"),
        ({"money": {"amount": "amount"}}, "currency"),
        ({"exclude": ["ccy"]}, "'ccy' is not a compared column"),
        ({"casts": {}}, "casts: {amount: decimal}"),
    ],
)
def test_columns_that_cannot_value_a_row_are_refused_even_on_a_clean_day(stores, spec, words):
    in_files(stores, "1,5,USD,", "1,5,USD,", **spec)
    assert words in run().refusal


@pytest.mark.parametrize("column", ["amount", "CCY"])
def test_a_sensitive_column_gives_no_figure_anywhere(stores, column):
    in_files(stores, "1,4000.5,USD,\n2,777,USD,", "", sensitive=[column])
    answer = run()
    assert ("money" in answer.json, "money_withheld" in answer.codes) == (False, True)
    shown = recon("breaks", "list").stdout + recon("breaks", "show", 1).stdout + report("html")
    assert "at stake" not in shown.lower()
    stored = b"".join(path.read_bytes() for path in Path(".recon").rglob("*") if path.is_file())
    assert [text for text in (b"4777.5", b"gross") if text in stored] == []


def test_cases_and_the_report_give_what_is_still_open(stores):
    damaged(stores.parquet)
    shown = recon("run", "orders", "--date", DAY).stdout
    assert ["USD", "17.50", "-17.50", "70.25"] in map(str.split, shown.splitlines())
    assert "51.25 EUR; 51.25 GBP" in recon("breaks", "show", 3).stdout
    assert "other columns differ on 70.25 USD" in recon("breaks", "show", 4).stdout
    recon("breaks", "resolve", 1, "--as", "accepted", "--by", "A. Person", "--note", "Known.")
    listed = recon("breaks", "list", "--all").stdout
    assert ["USD", "7.25", "-7.25", "70.25"] in map(str.split, listed.splitlines())
    first, second = (" ".join(page.split()) for page in report("pdf"))
    for line in ("open cases USD 7.25 -7.25 70.25", f"daily {DAY} USD 17.50 -17.50 70.25"):
        assert line in second.replace("\u2212", "-"), first
    assert "at stake:</span> <bdi>10.25 USD" in report("html")


def test_a_case_follows_its_amount_and_the_spec_without_changing_its_identity(bank):
    bank.both("ALTER TABLE t ADD amount int DEFAULT 5")
    bank.both("ALTER TABLE t ADD ccy text DEFAULT ', \"money\": [<b>'")
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")

    def affected():
        bank.run()
        [case] = bank.cases("--all")
        return [
            one["other_columns"] for one in case.get("money", {}).get("currencies", {}).values()
        ]

    assert affected() == []
    bank.configure(money=MONEY)
    assert affected() == ["5"]
    bank.both("UPDATE t SET amount = 6")
    assert (affected(), "<b>" in report("html").partition("Money at stake")[2]) == (["6"], False)
    assert bank.history() == ["detected", "OPEN_BREAK"]
    bank.configure(money=MONEY, sensitive=["amount"])
    assert affected() == []


def test_the_asset_of_breaks_lists_the_money_in_each_currency(stores):
    damaged(stores.parquet)
    lines = materialized(select())["breaks"]["money"].records
    assert {line.data["currency"]: line.data["at_stake"] for line in lines} == {
        code: one["at_stake"] for code, one in OF_THE_DAMAGE.items()
    }
