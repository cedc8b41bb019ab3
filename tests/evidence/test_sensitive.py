import base64
import gzip
import io
import json
from dataclasses import replace
from pathlib import Path

import dagster as dg
import pypdf
import pytest

from recon_assets.orchestration.project import definitions
from tests.bank import DAY, NOON
from tests.command import recon
from tests.projects import stored_breaks, write_project
from tests.servers import smtp

IBAN = "SA0380000000608010167519"
SECRET, NEXT_SECRET = "a1" * 32, "b2" * 32


def all_state():
    for path in (path for path in Path(".recon").rglob("*") if path.is_file()):
        data = path.read_bytes()
        yield gzip.decompress(data) if path.suffix == ".gz" else data
        if path.suffix == ".pdf":
            yield "".join(
                page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages
            ).encode()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
def test_a_planted_account_number_is_in_no_output_and_no_state(stores, bank, monkeypatch):
    monkeypatch.setenv("RECON_TOKEN_KEY", SECRET)
    monkeypatch.setenv("TMPDIR", str(spill := Path("spill").resolve()))
    monkeypatch.setattr("tempfile.tempdir", spill.mkdir() or str(spill))
    shape = 'iban text COLLATE "C" PRIMARY KEY, payee text, fee int, at timestamp'
    rows = ", ".join(f"('{IBAN}{n}', '{IBAN}', 1, '{NOON}')" for n in range(9))
    changes = (
        f"DELETE FROM $T WHERE iban < '{IBAN}4'",
        "UPDATE $T SET payee = payee || ' ', fee = 2",
    )
    source, target = (
        stores.postgresql.create(shape, rows),
        stores.postgresql.create(shape, rows, *changes),
    )
    window = {"column": "at", "start": DAY}
    write_project(
        source, {"copy": target}, sensitive=["iban", "payee"], range_rows=2, window=window
    )
    instance = dg.DagsterInstance.ephemeral()
    with smtp.start() as mail:
        bank.settings(
            report={"smtp": f"smtp://{mail.address}", "from": "a@bank.test", "to": "b@bank.test"}
        )
        job = definitions(Path.cwd()).resolve_job_def("orders_job")
        run = job.execute_in_process(partition_key=DAY, instance=instance, raise_on_error=False)
        commands = [
            *(
                "run orders",
                "run orders --json",
                "run orders --sweep --json",
                "check",
                "repair orders",
            ),
            *("breaks list", "breaks list --json", "breaks show 1", "breaks show 9 --json"),
            *(
                "ledger audit",
                "report --out .recon/r.xml --out .recon/r.jsonld",
                "verify .recon/archive",
            ),
        ]
        answers = [recon(*command.split()) for command in commands]
    assert answers[1].breaks == {"missing": 4, "field_divergence": 5}
    assert {answer.exit for answer in answers} == {0, 1}
    letters = [
        part.get_payload(decode=True) or b""
        for _, letter in mail.received
        for part in letter.walk()
    ]
    said = str([answers, instance.all_logs(run.run_id), bank.hook.received]).encode()
    everything = b"\n".join([said, *letters, *all_state()])
    plain = IBAN.encode()
    assert b"hmac:" in said
    for spelling in (plain[8:], plain.hex().encode(), base64.b64encode(plain), SECRET.encode()):
        assert spelling not in everything
    assert list(spill.rglob("recon*")) == []
    assert {path.stat().st_mode & 0o077 for path in (Path(".recon"), Path(".recon/ledger.db"))} == {
        0
    }


def test_digests_of_a_sensitive_column_cannot_be_made_without_the_key(bank, monkeypatch):
    def digests(secret, **spec):
        monkeypatch.setenv("RECON_TOKEN_KEY", secret)
        bank.configure(**spec)
        manifest = json.loads(Path(bank.run().json["evidence"], "manifest.json").read_text())
        return manifest["targets"]["copy"]["ranges"][0]["source"]["columns"]

    runs = (
        digests(SECRET),
        digests(SECRET, sensitive=["v"]),
        digests(f"{NEXT_SECRET},{SECRET}", sensitive=["v"]),
    )
    assert [len(set(column)) for column in zip(*runs, strict=True)] == [1, 3, 1]


def test_a_case_keeps_its_identity_when_the_key_rotates(each_bank, monkeypatch):
    bank = each_bank
    bank.configure(sensitive=["id", "v"])
    bank.target("DELETE FROM t WHERE id < 3")
    monkeypatch.setenv("RECON_TOKEN_KEY", SECRET)
    before = stored_breaks(bank.run())
    recon(
        "breaks", "resolve", 2, "--as", "accepted", "--by", "the duty manager", "--note", "Known."
    )
    monkeypatch.setenv("RECON_TOKEN_KEY", NEXT_SECRET)
    assert "NEW,OLD" in bank.run().refusal
    for keys in (f"{NEXT_SECRET},{SECRET}", NEXT_SECRET):
        monkeypatch.setenv("RECON_TOKEN_KEY", keys)
        assert stored_breaks(bank.run())[0]["key"] != before[0]["key"]
        assert [case["break_id"] for case in bank.cases("--all")] == [1, 2]
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    bank.run()
    assert bank.cases() == []


def test_a_sealed_key_that_was_moved_to_another_case_is_refused(bank):
    bank.configure(sensitive=["id"])
    bank.target("DELETE FROM t")
    bank.run()
    bank.ledger(
        "UPDATE break_investigations SET entity_key = "
        "(SELECT min(entity_key) FROM break_investigations)"
    )
    assert "changed or moved" in recon("check").refusal


def test_an_error_that_would_quote_a_sensitive_value_does_not(stores):
    table = stores.postgresql.create(
        "id int, iban text", f"(1, '{IBAN}')", "CREATE VIEW $T_v AS SELECT id, iban::int FROM $T"
    )
    view = replace(table, table=f"{table.table}_v")
    numbers = (
        stores.parquet.save({"id": [1], "iban": [1.5]}),
        stores.csv.create("id;iban\n1;608,010\n"),
    )
    for (source, target), value in (((view, view), IBAN), (numbers, "608")):
        for sensitive in ([], ["iban"]):
            write_project(source, {"copy": target}, key=["id"], sensitive=sensitive)
            answer = recon("run", "orders")
            assert (
                answer.exit > 1,
                value in answer.stdout.partition("source ")[0] + answer.stderr,
            ) == (True, not sensitive)


def test_a_key_that_could_be_guessed_is_refused(bank, monkeypatch):
    bank.configure(sensitive=["v"])
    monkeypatch.setenv("RECON_TOKEN_KEY", "hunter2")
    refusal = bank.run().refusal
    assert ("shorter than 32" in refusal, "hunter2" in refusal) == (True, False)
