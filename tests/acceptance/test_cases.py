"""Small tables on which comparison tools are known to go wrong.

In the YAML files beside this one, a side is an engine and the arguments of its store's `create`.
`args` is `--key id` unless given. `expect` holds the breaks that are not zero, and may hold `exit`,
`columns`, `assurance`, and `says` for a text that the output must hold.
"""

import shlex
from pathlib import Path

import pytest
import yaml

from tests.command import diff

CASES = {
    name: case
    for path in sorted(Path(__file__).parent.glob("*.yaml"))
    for name, case in yaml.safe_load(path.read_text(encoding="utf-8")).items()
}
OPPOSITE = {"missing": "phantom", "phantom": "missing"}
WAYS = {
    "as written": [],
    "swapped in ranges of two": ["--range-rows", 2],
    "with no pushdown": ["--pushdown", "never", "--range-rows", 1, "-j", 3],
}


def _runs():
    """A case for MySQL also runs on MariaDB."""
    for name, case in CASES.items():
        sides = case["source"], case["target"]
        yield pytest.param(case, {}, id=name)
        if any(engine == "mysql" for engine, *_ in sides):
            yield pytest.param(case, {"mysql": "mariadb"}, id=f"{name}-on-mariadb")


@pytest.mark.parametrize(("case", "instead"), list(_runs()))
def test_the_answer_is_the_expected_one_whichever_way_it_is_asked(stores, case, instead):
    sides = [
        stores[instead.get(engine, engine)].create(*body)
        for engine, *body in (case["source"], case["target"])
    ]
    for way, flags in WAYS.items():
        swapped = way.startswith("swapped")
        arguments = shlex.split(case.get("args", "--key id"))
        _check(diff(*sides[:: -1 if swapped else 1], *arguments, *flags), case["expect"], swapped)


def _check(answer, expect, swapped):
    expect = dict(expect)
    assert expect.pop("says", "") in answer.stdout + answer.stderr
    if "exit" in expect:
        assert answer.exit == expect["exit"]
        return
    if "columns" in expect:
        assert sorted(map(str.lower, answer.json["columns"])) == sorted(expect.pop("columns"))
    if "assurance" in expect:
        assert answer.json["assurance"] == expect.pop("assurance")
    assert answer.breaks == {OPPOSITE.get(k, k) if swapped else k: n for k, n in expect.items()}
