"""Waivers: what is refused, and what each one accepts."""

import random
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from recon_assets.spec.profile import find_profile
from recon_assets.spec.structure import Aspect, Waiver, Waivers
from recon_assets.support.errors import InputError


def profile(waivers, name="move", more=""):
    Path(f"{name}.yaml").write_text(f"name: {name}\nversion: 1\n{more}\nwaive: [{waivers}]\n")
    return find_profile(f"{name}.yaml", Path())


@pytest.mark.parametrize(
    "reason", ["", '""', "' '", "TODO", "tbd.", "'...'", "<why>", "REASON", "xxx", "'?'"]
)
def test_a_waiver_needs_a_real_reason(reason):
    with pytest.raises(InputError, match=r"move.yaml, line 4: waive.0 needs a reason"):
        profile(f"{{kind: view, reason: {reason} }}")


@pytest.mark.parametrize(
    ("waiver", "said"),
    [
        ("{kind: view}", "'waive.0.reason' is required"),
        ("{reason: Unused.}", "'waive.0.kind' is required"),
        ("{kind: triggers, reason: Unused.}", "waive.0.kind should be .*'trigger'"),
        ("{kind: view, tabel: t, reason: Unused.}", "Did you mean 'table'"),
        ("{kind: view, table: [], reason: Unused.}", "empty `table`"),
        ("{kind: view, table: , reason: Unused.}", "empty `table`"),
        ("{kind: view, name: '', reason: Unused.}", "empty `name`"),
    ],
)
def test_a_malformed_waiver_is_refused(waiver, said):
    with pytest.raises(InputError, match=said):
        profile(waiver)


def test_a_profile_adds_to_the_waivers_of_its_base_and_keeps_its_hash():
    base = profile("{kind: view, reason: 已停用}", "base")
    both = profile("{kind: routine, reason: Unused.}", more="extends: base.yaml")
    assert [one.kind for one in both.waive] == ["routine", "view"]
    assert base.content_hash == both.content_hash == find_profile("exact", Path()).content_hash


@pytest.mark.parametrize(
    ("given", "finding", "accepts"),
    [
        ({"table": "Small"}, (None, (), "small"), True),
        ({"table": "keep"}, ("t", (), "keep"), False),
        ({"table": "?*"}, (None, (), None), False),
        ({"table": "a_b"}, ("ab", (), None), False),
        ({"table": r"a\*"}, ("a*", (), None), True),
        ({"table": r"a\*"}, ("ab", (), None), False),
        ({"table": "a.[b]"}, ("a.[b]", (), None), True),
        ({"columns": ("a", "b*")}, ("t", ("bc", "a"), None), True),
        ({"columns": "a"}, ("t", ("a", "b"), None), False),
        ({"columns": "a"}, ("t", (), None), False),
        ({"source": "INDEX (a, b)"}, ("t", ("a", "b"), None, "INDEX (a, b)"), True),
        ({"source": "INDEX (a, b)"}, ("t", ("a",), None, "INDEX (a)"), False),
    ],
)
def test_a_waiver_accepts_only_what_it_names(given, finding, accepts):
    assert Waiver(Aspect.VIEW, "Unused.", **given).accepts(Aspect.VIEW, *finding) is accepts


@pytest.mark.parametrize("seed", range(20))
def test_the_index_finds_every_waiver_that_a_plain_search_does(seed):
    chance = random.Random(seed)
    words, kinds = ["a", "ab", "b", "Ba"], [Aspect.VIEW, Aspect.TRIGGER]

    def some():
        return tuple(chance.sample([*words, "a*", "?", "*b"], chance.randint(0, 2)))

    def like(name, patterns):
        return not patterns or any(fnmatchcase(name.lower(), one.lower()) for one in patterns)

    given = [(chance.choice(kinds), some(), some()) for _ in range(3)]
    index = Waivers(Waiver(kind, "Unused.", table=a or "*", name=b or "*") for kind, a, b in given)
    for _ in range(50):
        kind, name = chance.choice(kinds), chance.choice(words)
        table = chance.choice(words) if kind == "trigger" else None
        wanted = any(k == kind and like(table or name, a) and like(name, b) for k, a, b in given)
        found = any(one.accepts(kind, table, (), name) for one in index.about(table, name))
        assert found == wanted
