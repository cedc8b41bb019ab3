"""The commands and examples of the manual are run, and must print what it shows."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import psycopg
import pytest

from recon_assets.control.project import demo

REPOSITORY = Path(__file__).parents[1]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]
COMMAND = re.compile(r"^\$ (.*<<'END'\n(?s:.*?)\nEND|.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
VARYING = re.compile(r"\d{4}-\d\d-\d\d(?: [\d:]{8})?|\d+\.\d s")
# tests/test_installing.py runs these, as one takes minutes and the other never ends.
ELSEWHERE = "pip install", "recon ui"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (REPOSITORY / page).read_text())


def shell(command, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = ["bash", "-c", f"(exit {status}); {command}"]
    return subprocess.run(script, env=os.environ | {"PATH": path}, capture_output=True, text=True)


def follow(page):
    """A line of `…` stands for any lines."""
    status, commands = 0, COMMAND.findall("".join(blocks(page, "console")))
    for command, shown in (one for one in commands if not one[0].startswith(ELSEWHERE)):
        done = shell(command, status)
        status, printed = done.returncode, VARYING.sub("", done.stdout).rstrip()
        pattern = "(?s:.*)".join(
            map(
                re.escape,
                re.split(r"\n?^…$\n?", VARYING.sub("", shown).rstrip(), flags=re.MULTILINE),
            )
        )
        assert re.fullmatch(pattern, printed), f"$ {command}\n{done.stdout}{done.stderr}"
        assert status == {"FAILED": 1, "INCONCLUSIVE": 3}.get(printed.partition(" ")[0], 0), (
            done.stderr
        )
    return len(commands)


@pytest.mark.slow
def test_the_tutorial_goes_as_it_says():
    assert follow("docs/tutorial.md") > 10


def test_the_readme_shows_real_output():
    demo.create(Path.cwd())
    assert follow("README.md") == 1


@pytest.mark.slow
def test_the_commands_of_the_readme_work_on_real_servers(stores):
    table = "CREATE TABLE payments (id int PRIMARY KEY); INSERT INTO payments VALUES (1)"
    with psycopg.connect(core := stores.postgresql.database()) as connection:
        connection.execute(table)
    stores.mariadb.execute(
        "CREATE DATABASE readme", *table.replace(" payments", " readme.payments").split(";")
    )
    replica = f"{stores.mariadb.url.rpartition('/')[0]}/readme"
    Path("lake").mkdir()
    Path("lake/part.csv").write_text("id\n1\n")
    script = "".join(blocks("README.md", "sh")).replace("run core", f"run {core.split('/')[-1]}")
    script = script.replace("postgresql://me@db/core", core).replace(
        "mysql://me@replica/core", replica
    )
    done = shell(
        "set -e\n" + "\n".join(x for x in script.splitlines() if not x.startswith(ELSEWHERE))
    )
    assert (done.returncode, done.stderr, Path("breaks.csv").exists()) == (0, "", True)


@pytest.mark.slow
def test_the_python_examples_run():
    demo.create(Path.cwd())
    names = {}
    for example in (*blocks("docs/python.md", "python"), *blocks("docs/dagster.md", "python")):
        exec(example, names)
    names["test_the_copy_is_within_a_cent"]()
    dg.Definitions.validate_loadable(names["defs"])


def test_the_schema_that_the_manual_points_to_describes_each_field_of_a_result():
    schema = json.loads((REPOSITORY / "recon_assets/schemas/result.schema.json").read_text())
    assert [
        name for name, about in schema["properties"].items() if "description" not in about
    ] == []


def test_each_path_that_the_architecture_names_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (REPOSITORY / "docs/architecture.md").read_text())
    places = REPOSITORY, REPOSITORY / "recon_assets"
    assert paths
    assert [path for path in paths if not any((top / path).exists() for top in places)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    def leads(link):
        file, _, anchor = link.partition("#")
        if not (path := page.parent / file if file else page).exists():
            return False
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else ()
        return not anchor or anchor in (
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        )

    links = re.findall(r'(?:\]\(|src=")([^)":]+)[)"]', page.read_text())
    assert [link for link in links if not leads(link)] == []
