"""Checkpoints are never taken up for a table on another server, nor by another release."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.command import Place, diff
from tests.faults import at_call, tap
from tests.servers import postgresql

FILL = """CREATE TABLE t (id int PRIMARY KEY, v int);
          INSERT INTO t SELECT n, {} FROM generate_series(1, 400) n"""


@pytest.mark.slow
@pytest.mark.parametrize("chosen_by", ["option", "environment"])
def test_two_servers_behind_one_label_do_not_share_checkpoints(stores, monkeypatch, chosen_by):
    copy = stores.sqlite.write(
        {"id": "integer", "v": "integer"}, [(n, n) for n in range(1, 401)], ["id"]
    )

    def interrupt():
        raise KeyboardInterrupt

    def compare(url, *, stop):
        source = Place("postgresql://postgres@127.0.0.1/postgres", "t")
        with monkeypatch.context() as patch:
            patch.setenv("PGPORT", str(urlsplit(url).port))
            if chosen_by == "option":
                source = replace(source, location=f"{source.location}?port={urlsplit(url).port}")
            if stop:
                tap(patch, source, checksums=at_call(4, interrupt))
            flags = "--range-rows", 10, "--pushdown", "always", "-j", 1
            return diff(source, copy, *flags, "--resume", "kept")

    with postgresql.start(tls=False) as equal, postgresql.start(tls=False) as different:
        for url, value in ((equal, "n"), (different, "greatest(n, 2)")):
            with psycopg.connect(url) as connection:
                connection.execute(FILL.format(value))
        assert compare(equal, stop=True).exit == 130
        answer = compare(different, stop=False)
    assert (answer.breaks, "checkpoints_refused" in answer.codes) == ({"field_divergence": 1}, True)


def test_the_baseline_of_another_release_is_dropped_with_the_reason(monkeypatch):
    def run():
        return diff("a.csv", "b.csv", "--key", "id", "--incremental", "state")

    for name in ("a.csv", "b.csv"):
        Path(name).write_text("id\n1\n")
    with monkeypatch.context() as patch:
        patch.setattr("recon_assets.compare.execution.identity._FORMAT", 2)
        run()
    upgraded, again = run(), run()
    assert [bool(answer.json["ranges"].get("carried")) for answer in (upgraded, again)] == [
        False,
        True,
    ]
    assert "the release of Recon has changed" in upgraded.said
