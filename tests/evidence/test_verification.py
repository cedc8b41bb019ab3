import getpass
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import rfc8785
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from jsonschema import Draft202012Validator
from referencing import Registry

import recon_assets
from tests.bank import NOON
from tests.command import recon
from tests.projects import stored_breaks, write_project

ARCHIVE = Path(".recon/archive")
FILES = ["manifest.json", "manifest.sig", "public-key.pem", "breaks.csv.gz"]


@pytest.fixture
def bundles(bank, clock):
    """A clean run, one with breaks, and a skipped one."""
    bank.configure(range_rows=2)
    answers = [bank.run()]
    bank.target("UPDATE t SET v = '=1+1' WHERE id = 2")
    answers += [bank.run(), bank.run("--skip", "A holiday.")]
    return [Path(answer.json["evidence"]) for answer in answers]


def faults(*arguments):
    answer = recon("verify", *(arguments or [ARCHIVE]), "--json")
    assert answer.exit == bool(answer.json["faults"])
    return [f"{fault['subject']}: {fault['problem']}" for fault in answer.json["faults"]]


def manifest_of(bundle):
    return json.loads((bundle / "manifest.json").read_bytes())


def sign_again(bundle, change):
    """As someone would who has the key."""
    change(manifest := manifest_of(bundle))
    key = load_pem_private_key(Path(".recon/keys/signing-0001.key").read_bytes(), None)
    (bundle / "manifest.json").write_bytes(signed := rfc8785.dumps(manifest))
    (bundle / "manifest.sig").write_bytes(key.sign(signed))


def test_an_archive_verifies_anywhere_with_no_project(bundles, monkeypatch, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("examiner")
    shutil.copytree(ARCHIVE, elsewhere / "handed over")
    (elsewhere / "bank.pem").write_text(recon("keys", "public").stdout)
    monkeypatch.chdir(elsewhere)
    stranger = recon("verify", "handed over")
    assert (stranger.exit, "INTACT" in stranger.stdout) == (3, False)
    for path, count in (("", 3), ("orders", 3), (f"orders/{bundles[1].name}", 1)):
        found = recon("verify", f"handed over/{path}", "--public-key", "bank.pem", "--json").json
        assert (found["intact"], found["key_trusted"], found["bundles"]) == (True, True, count)
    assert sorted(path.name for path in elsewhere.iterdir()) == ["bank.pem", "handed over"]
    assert "no bundle" in recon("verify", tmp_path_factory.mktemp("empty")).refusal


def test_each_file_that_is_changed_or_removed_is_named(bundles):
    for name in FILES:
        path = bundles[1] / name
        original = path.read_bytes()
        for place in (0, len(original) // 2, len(original) - 1):
            path.write_bytes(
                original[:place] + bytes([original[place] ^ 1]) + original[place + 1 :]
            )
            assert all(
                any(name in f and "changed" in f for f in faults(at))
                for at in (ARCHIVE, bundles[1])
            )
        path.unlink()
        assert faults() == [f"orders/{bundles[1].name}/{name}: was removed"]
        path.write_bytes(original)
    (bundles[0] / "note.txt").touch()
    assert faults() == [f"orders/{bundles[0].name}/note.txt: was added"]


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_bundle_that_is_dropped_is_named(bundles, dropped):
    shutil.rmtree(bundles[dropped])
    assert faults() == [f"orders: bundle {dropped + 1} was removed"]
    assert bool(faults(ARCHIVE, "--first", 2)) == bool(dropped)


def test_the_newest_bundle_is_missed_by_the_ledger_by_a_quoted_head_and_by_the_next_run(
    bank, bundles
):
    head = recon("verify", ARCHIVE, "--json").json["heads"]["orders"]
    assert faults(ARCHIVE, "--head", head, "--ledger") == []
    shutil.rmtree(bundles[2])
    assert "would show only with --head or --ledger" in recon("verify", ARCHIVE).stdout
    assert "removed" in faults(ARCHIVE, "--head", head)[0]
    assert faults(ARCHIVE, "--ledger")[0].startswith(f"orders/{bundles[2].name}: is in the ledger")
    bank.run()
    assert faults() == ["orders: bundle 3 was removed"]


def test_bundles_that_are_swapped_or_copied_in_are_named(bundles):
    first, second, third = bundles
    aside = first.rename(first.with_name("aside"))
    second.rename(first)
    aside.rename(second)
    shutil.copytree(third, third.with_name("000004-daily-2026-03-03"))
    named = [fault.partition(": was reordered or copied")[0] for fault in faults()]
    assert named == [
        f"orders/{name}" for name in (first.name, second.name, "000004-daily-2026-03-03")
    ]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            lambda m: m["targets"]["copy"]["ranges"][0]["target"].update(rows=9),
            "target's Merkle root",
        ),
        (lambda m: m["targets"]["copy"]["ranges"].pop(1), "do not hold every key"),
        (
            lambda m: m["targets"]["copy"]["result"]["breaks"].update(field_divergence=0),
            "result_hash",
        ),
        (lambda m: m.update(outcome="passed"), "it passes, and copy does not"),
        (lambda m: m["run"].update(launched_by="someone else"), "link does not hold"),
    ],
)
def test_a_manifest_that_was_signed_again_still_gives_itself_away(bundles, change, named):
    sign_again(bundles[1], change)
    assert any(named in fault for fault in faults())


def test_keys_rotate_and_a_key_that_was_not_given_is_not_trusted(bank, bundles):
    Path("old.pem").write_text(recon("keys", "public").stdout)
    recon("keys", "rotate", "signing")
    bank.run()
    Path("all.pem").write_text(recon("keys", "public").stdout)
    assert faults(ARCHIVE, "--public-key", "all.pem") == []
    assert faults(ARCHIVE) == []  # both are this folder's own
    partly = recon("verify", ARCHIVE, "--public-key", "old.pem", "--json")
    assert (partly.exit, partly.json["intact"], partly.json["faults"]) == (3, False, [])


def test_a_folder_with_a_key_of_its_own_does_not_trust_another_signer(bundles, monkeypatch):
    archive = Path(ARCHIVE).resolve()
    Path("examiner").mkdir()
    monkeypatch.chdir("examiner")
    for side in "ab":
        Path(f"{side}.csv").write_text("id\n1\n")
    recon("diff", "a.csv", "b.csv", "--key", "id", "--evidence", "own")
    assert [recon("verify", path).exit for path in ("own", archive, bundles[0])] == [0, 3, 3]
    (bundles[0] / "breaks.csv.gz").write_bytes(b"")
    assert recon("verify", archive).exit == 1
    monkeypatch.setenv("RECON_SIGNING_KEY", str(archive.parent / "keys/signing-0001.key"))
    assert recon("verify", bundles[1]).exit == 0


def test_the_result_hash_binds_the_data_and_the_window_and_a_rerun_adds_a_bundle(bank, clock):
    clock.advance(days=3)
    empty = [bank.run("--date", day).json["result_hash"] for day in ("2026-03-03", "2026-03-04")]
    bank.both("UPDATE t SET v = 'changed on both sides' WHERE id = 1")
    clean = bank.run("--date", "2026-03-02").json["result_hash"]
    bank.target("DELETE FROM t WHERE id = 2")
    first = bank.run("--date", "2026-03-02").json
    clock.advance(hours=1)
    again = bank.run("--date", "2026-03-02").json
    assert len({*empty, clean, first["result_hash"], again["result_hash"]}) == 4
    files = [Path(run["evidence"], "breaks.csv.gz") for run in (first, again)]
    assert (files[0] != files[1], files[0].read_bytes()) == (True, files[1].read_bytes())


def test_the_live_tables_give_the_recorded_digests_until_they_change(bank, bundles):
    assert faults(bundles[1], "--live") == []
    assert faults(bundles[0], "--live") == ["copy, target: was changed: it gives another root now."]


@pytest.mark.parametrize(
    "spec",
    [{"rollup": "accumulator"}, {"digest": "blake3", "key": ["v", "id"], "sensitive": ["v"]}],
)
def test_every_kind_of_root_can_be_followed_from_its_ranges(bank, spec):
    bank.configure(range_rows=1, **spec)
    bundle = bank.run().json["evidence"]
    if "sensitive" in spec:
        recon("keys", "rotate", "token")
    assert faults(bundle, "--live") == []


def test_breaks_are_stored_whole_and_no_cell_is_a_formula(bank):
    texts = ["=1+1", "'quoted", "", "line\nbreak\r", "nul\0", "ريال" * 500]
    for number, text in enumerate(texts, 10):
        bank.source(
            f"INSERT INTO t VALUES ({-number}, CAST(X'{text.encode().hex()}' AS TEXT), '{NOON}')"
        )
    rows = stored_breaks(bank.run())
    assert [json.loads(row["source_values"])["v"] for row in rows] == texts[::-1]
    assert not any(cell[:1] in tuple("=+-@\t\r") for row in rows for cell in row.values())


def test_the_manifest_says_who_and_what_and_holds_no_secret(stores, hook):
    table = stores.postgresql.create("id int PRIMARY KEY", "(1)")
    user = stores.postgresql.as_user(table, "GRANT SELECT ON $T TO $U", password="s3cret")
    write_project(user, {"copy": table}, {"replay": {"webhook": f"{hook.url}/s3cret"}})
    bundle = Path(recon("run", "orders", "--json").json["evidence"])
    manifest = manifest_of(bundle)
    target = manifest["targets"]["copy"]
    assert (
        b"s3cret"
        not in (bundle / "manifest.json").read_bytes() + Path(".recon/ledger.db").read_bytes()
    )
    assert manifest["run"]["launched_by"].startswith(getpass.getuser())
    assert (manifest["coverage"], manifest["spec"]["content"]["sla"]) == ("whole_table", "14400s")
    assert (target["result"]["source"]["engine"], target["schemas"]["source"]) == (
        "postgresql",
        [["id", "integer"]],
    )


def test_the_commands_in_the_manual_check_a_bundle_without_recon(bundles):
    manual = (Path(__file__).parents[2] / "docs/evidence.md").read_text()
    script = manual.partition("```sh\n")[2].partition("```")[0]
    Path("bank.pem").write_text(recon("keys", "public").stdout)
    names = {
        "BUNDLE": str(bundles[1]),
        "PREVIOUS": str(bundles[0]),
        "KEY": str(Path("bank.pem").resolve()),
    }

    def passes():
        return (
            subprocess.run(
                ["bash", "-ec", script], env=os.environ | names, capture_output=True
            ).returncode
            == 0
        )

    assert passes()
    for path in (*(bundles[1] / name for name in FILES), bundles[0] / "manifest.json"):
        original = path.read_bytes()
        path.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
        assert not passes(), path
        path.write_bytes(original)


def test_results_and_manifests_follow_their_json_schemas(bank, bundles):
    bank.target("ALTER TABLE t ADD fee int")
    results = [
        bank.run().json,
        bank.run("--skip", "x").json,
        recon("diff", "core.db", "copy.db", "--json", "--evidence", "ad hoc").json,
    ]
    results.append(
        recon("diff", "core.db", "copy.db", "--table", "t", "--exclude", "fee", "--json").json
    )
    Path("copy.db").unlink()
    bank.run()
    folder = Path(recon_assets.__file__).with_name("schemas")
    schemas = {path.name: json.loads(path.read_text()) for path in folder.glob("*.json")}
    registry = Registry().with_contents(schemas.items())
    of_result, of_manifest = (
        Draft202012Validator(schemas[f"{name}.schema.json"], registry=registry)
        for name in ("result", "manifest")
    )
    manifests = list(map(manifest_of, (ARCHIVE / "orders").iterdir()))
    assert {m["outcome"] for m in manifests} == {
        "passed",
        "failed",
        "skipped",
        "inconclusive",
        "aborted",
    }
    manifests.append(manifest_of(Path("ad hoc")))
    for validator, documents in ((of_result, results), (of_manifest, manifests)):
        for document in documents:
            validator.validate(document)
            assert not validator.is_valid(document | {"outcome": "fine"})
            assert document.keys() <= validator.schema["properties"].keys()


@pytest.mark.parametrize("also_lost", [[], [".recon/ledger.db"], [ARCHIVE]])
def test_a_lost_key_store_is_not_replaced_in_silence(bank, bundles, also_lost):
    subprocess.run(["rm", "-r", ".recon/keys", *also_lost], check=True)
    for command in (["run", "orders"], ["keys", "public"]):
        assert "has no signing key, and one has been used" in recon(*command).refusal
    assert "lost_key" in recon("check", "--setup").stdout
    assert not Path(".recon/keys").exists()


def test_after_a_loss_a_rotation_goes_on_with_the_chain_and_is_logged(bank, bundles):
    old = recon("keys", "public").stdout
    shutil.rmtree(".recon/keys")
    assert recon("keys", "rotate", "signing").exit == 0
    assert bank.run().exit == 1
    Path("all.pem").write_text(old + recon("keys", "public").stdout)
    assert faults(ARCHIVE, "--public-key", "all.pem", "--ledger") == []
    assert "key_rotated" in recon("ledger", "audit").stdout


def test_a_lost_token_key_is_not_replaced_either(bank):
    bank.configure(sensitive=["v"])
    bank.run()
    Path(".recon/keys/token-0001.key").unlink()
    for command in (["run", "orders"], ["keys", "rotate", "token"]):
        assert "has no token key" in recon(*command).refusal
    assert not list(Path(".recon/keys").glob("token*"))


KILLED = """
import os
from pathlib import Path
from recon_assets.cli import main
from recon_assets.evidence.archive import Chain
{} = lambda *_: os.kill(os.getpid(), 9)
main(["run", "orders", "--date", "2026-03-02"])
"""


@pytest.mark.slow
@pytest.mark.parametrize("step", ["Path.rename", "Chain.upload"])
@pytest.mark.covering("each_bank", "step", one_in=2)
def test_a_run_that_is_killed_after_signing_ends_with_what_it_signed(each_bank, step):
    each_bank.target("DELETE FROM t WHERE id = 1")
    assert subprocess.run([sys.executable, "-c", KILLED.format(step)]).returncode == -9
    assert len(faults(ARCHIVE, "--ledger")) == 1
    recon("check")
    signed = manifest_of(next(ARCHIVE.glob("orders/0*")))["result_hash"]
    row = each_bank.ledger("SELECT status, outcome, break_count, result_hash FROM recon_runs")
    assert (row, faults(ARCHIVE, "--ledger")) == ([("COMPLETED", "failed", 1, signed)], [])


def test_a_failed_run_whose_row_disagrees_with_its_bundle_is_a_fault(bank):
    bank.run()
    bank.ledger("DROP TRIGGER recon_runs_final")
    bank.ledger("UPDATE recon_runs SET status = 'FAILED', outcome = 'aborted', result_hash = NULL")
    assert "outcome of the run" in faults(ARCHIVE, "--ledger")[1]
