"""As a new user has it: installed into a clean environment, with nothing from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import psycopg
import pytest

from tests.servers import dagster_ui

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[1]
SHAPE, ROWS = "id int PRIMARY KEY, v varchar(9)", "(1, 'a'), (2, 'b')"


def run(*command, expect=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def clone(tmp_path):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path / "clone"
    shutil.copytree(REPOSITORY / "recon_assets", folder / "recon_assets")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    git = "git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *words)
    return folder


def installed(requirement, clone):
    """The folder of its programs. The clone is gone by then, and the current folder is empty."""
    venv.create("environment", with_pip=True)
    programs = Path("environment/bin").absolute()
    run(programs / "pip", "install", "-c", REPOSITORY / "constraints.txt", requirement)
    shutil.rmtree(clone)
    Path("empty").mkdir()
    os.chdir("empty")
    return programs


def from_init_to_verify(recon, source, target, *flags, **variables):
    run(recon, "init", source, target, *flags)
    run(recon, "check", **variables)
    [spec] = Path("profiles").iterdir()
    result = json.loads(run(recon, "run", spec.stem, "--json", expect=1, **variables))
    assert result["columns"] == {"v": 1}
    Path("trusted.pem").write_text(run(recon, "keys", "public"))
    assert "INTACT" in run(recon, "verify", result["evidence"], "--public-key", "trusted.pem")


@pytest.mark.heavy
def test_the_wheel_alone_runs_the_default_path(stores, clone, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", clone)
    programs = installed(next(tmp_path.glob("*.whl")), clone)
    recon, urls = programs / "recon", [stores.postgresql.database() for _ in range(2)]
    for url, last in zip(urls, "bx", strict=True):
        with psycopg.connect(url) as connection:
            connection.execute(f"CREATE TABLE t ({SHAPE}); INSERT INTO t VALUES (1, '{last}')")
    assert "FAILED" in run(recon, "diff", *urls, expect=1)
    from_init_to_verify(recon, *urls)
    with dagster_ui.start(Path.cwd(), programs) as url:
        assert len(dagster_ui.ask(url, "{ assetNodes { id } }")["assetNodes"]) == 2 + 7 + 2
    assert run(recon, "demo").count("PASSED  3 tables") == 4

    packages = {line.partition("==")[0].lower() for line in run(programs / "pip", "freeze").split()}
    assert packages.isdisjoint(
        {"psycopg2-binary", "pymysql", "duckdb", "boto3", "prometheus_client"}
    )
    Path("recon.yaml").write_text(f"ledger: {urls[0]}")
    assert "recon-assets[storage]" in run(recon, "check", expect=2)


@pytest.mark.heavy
def test_a_git_url_with_an_extra_reads_two_engines(stores, clone):
    programs = installed(f"recon-assets[mysql] @ git+file://localhost{clone}", clone)
    source = stores.postgresql.as_user(
        stores.postgresql.create(SHAPE, ROWS), "GRANT SELECT ON $T TO $U"
    )
    target = stores.mariadb.create(SHAPE, ROWS, "UPDATE $T SET v = 'B' WHERE id = 2")
    tables = "--table", source.table, "--target-table", target.table
    from_init_to_verify(
        programs / "recon",
        source.location,
        target.location,
        *tables,
        SOURCE_PASSWORD="correct-horse",
    )
