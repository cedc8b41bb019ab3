import pytest

from recon_assets.spec import yaml_file
from recon_assets.spec.models import Spec
from recon_assets.support.errors import InputError


def spec_of(tables, **more):
    sides = {
        "source": {"resource": "a"},
        "targets": {"x": {"resource": "b"}, "y": {"resource": "c"}},
    }
    return yaml_file.validate(
        {"version": 1, "name": "p", **sides, "tables": tables, **more}, Spec, "p"
    )


def test_patterns_apply_from_the_shortest_to_the_longest_and_a_name_last():
    entries = {"payments": {"key": "c"}, "pay*": {"key": "b"}, "*": {"key": "a"}}
    for tables in (entries, dict(reversed(entries.items()))):
        spec = spec_of(tables, key="top")
        keys = [spec.for_table(name).key for name in ("loans", "payees", "PAYMENTS")]
        assert keys == [("a",), ("b",), ("c",)]
    assert spec_of({}, key="top").for_table("loans").key == ("top",)


def test_no_entry_can_show_a_column_that_another_one_hides():
    tables = {
        "*": {"sensitive": "iban", "exclude": "note"},
        "t": {"sensitive": [], "exclude": "at"},
    }
    own = spec_of(tables, sensitive="name").for_table("t")
    assert (own.sensitive, own.exclude) == (("name", "iban"), ("note", "at"))


def test_casts_and_mappings_merge_by_column_and_each_side_keeps_its_own_settings():
    own = spec_of(
        {
            "*": {"casts": {"a": "text", "b": "text"}, "mapping": {"a": "p"}, "where": "all"},
            "t": {
                "casts": {"b": "integer"},
                "source": {"where": None},
                "targets": {"y": {"table": "u", "where": "own", "mapping": {"b": "q"}}},
            },
        }
    ).for_table("t")
    assert own.casts == {"a": "text", "b": "integer"}
    assert [(side.table, side.where) for side in own.sides] == [
        ("t", None),
        ("t", "all"),
        ("u", "own"),
    ]
    assert [side.mapping for side in own.targets.values()] == [{"a": "p"}, {"a": "p", "b": "q"}]


def test_a_mode_with_no_key_drops_the_key_that_it_would_inherit():
    own = spec_of({"*": {"key": "id", "version_column": "at"}, "log": {"mode": "bag"}}).for_table(
        "log"
    )
    assert (own.key, own.version_column) == ((), None)


def test_a_later_entry_can_undo_a_skip_or_a_window():
    tables = {
        "*": {"skip": "Old.", "window": {"column": "at"}},
        "t": {"skip": False, "window": None},
    }
    spec = spec_of(tables | {"u": {"key": "id"}})
    assert ([spec.skip_reason(name) for name in "tu"], spec.named_tables) == ([None, "Old."], ["t"])
    assert [spec.for_table(name).window.column for name in "tu"] == [None, "at"]


def test_the_spec_of_a_table_knows_where_it_came_from():
    spec = spec_of({})
    own = spec.for_table("t")
    assert (own.name, own.table_name, own.whole, own.is_database) == ("p", "t", spec, False)
    assert (spec.for_table(None), own.for_table("u").source.table) == (spec, "u")


@pytest.mark.parametrize(
    ("tables", "more", "said"),
    [
        ({"t": {"skip": True}}, {}, "needs a reason"),
        ({"t": {"skip": " "}}, {}, "needs a reason"),
        ({"t": {"keys": "id"}}, {}, "Did you mean 'key'"),
        ({"t": {"settle": "1m"}}, {}, "unknown key 'tables.t.settle'"),
        ({"t": {"targets": {"z": {}}}}, {}, "names no target"),
        ({"t*": {"targets": {"x": {"table": "u"}}}}, {}, "cannot rename"),
        ({}, {"source": {"resource": "a", "table": "t"}}, "no side can have a table"),
        ({}, {"window": {"lag": "1m"}}, "'window.column' is required"),
        (None, {"window": {"lag": "1m"}}, "'window.column' is required"),
        (["t"], {}, "`key: value` pairs"),
    ],
)
def test_a_mistake_is_named_when_the_spec_loads(tables, more, said):
    with pytest.raises(InputError, match=said):
        spec_of(tables, **more)
