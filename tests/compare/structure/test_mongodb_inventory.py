"""Changes one option in a rich MongoDB database. The result must show it."""

from datetime import datetime

import pytest
from bson import Code

from tests.command import diff
from tests.stores import sql

CASELESS = {"locale": "en", "strength": 2}
DOCUMENT = {"_id": 1, "mail": "a", "at": datetime(2190, 1, 1), "n": 1, "home": {"zip": "1"}}
# The commands that make the database, each by a label.
RICH = {
    "client": {
        "create": "client",
        "validator": {"n": {"$gt": 0}},
        "validationLevel": "strict",
        "validationAction": "error",
    },
    "log": {"create": "log", "capped": True, "size": 8192, "max": 50, "collation": CASELESS},
    "rate": {
        "create": "rate",
        "timeseries": {"timeField": "at", "metaField": "pair", "granularity": "hours"},
        "expireAfterSeconds": 600,
    },
    "view": {"create": "large", "viewOn": "client", "pipeline": [{"$match": {"n": {"$gt": 0}}}]},
    "function": {"insert": "system.js", "documents": [{"_id": "fee", "value": Code("x => x")}]},
    "mail": {"key": {"mail": 1}, "unique": True, "collation": CASELESS},
    "expiry": {"key": {"at": 1}, "expireAfterSeconds": 60},
    "nested": {"key": {"home.zip": 1, "n": -1}},
    "sparse": {"key": {"absent": 1}, "unique": True, "sparse": True},
    "partial": {"key": {"n": 1}, "unique": True, "partialFilterExpression": {"n": {"$gt": 0}}},
    "words": {"key": {"mail": "text"}, "weights": {"mail": 5}, "default_language": "german"},
    "shapes": {"key": {"place": "2dsphere"}},
    "hashed": {"key": {"code": "hashed"}},
    "wildcard": {"key": {"$**": 1}, "wildcardProjection": {"home": 1}},
}
# A command's label, and the options that change in it. None leaves out an option, or the command.
CHANGES = [
    *((label, None) for label in RICH if "create" not in RICH[label]),
    ("client", {"validator": {"n": {"$gte": 0}}}),
    ("client", {"validator": None}),
    ("client", {"validationLevel": "moderate"}),
    ("client", {"validationAction": "warn"}),
    ("client", {"changeStreamPreAndPostImages": {"enabled": True}}),
    ("log", {"capped": None, "size": None, "max": None}),
    ("log", {"max": 49}),
    ("log", {"collation": None}),
    ("rate", {"expireAfterSeconds": None}),
    ("rate", {"timeseries": {"timeField": "at", "metaField": "pair"}}),
    ("view", {"pipeline": [{"$match": {"n": {"$gt": -1}}}]}),
    ("function", {"documents": [{"_id": "fee", "value": Code("x => 1")}]}),
    ("mail", {"unique": None}),
    ("mail", {"collation": None}),
    ("mail", {"key": {"Mail": 1}}),
    ("expiry", {"expireAfterSeconds": None}),
    ("expiry", {"expireAfterSeconds": 61}),
    ("nested", {"hidden": True}),
    ("nested", {"key": {"home.zip": 1, "n": 1}}),
    ("nested", {"sparse": True}),
    ("sparse", {"unique": None}),
    ("partial", {"partialFilterExpression": {"n": {"$gt": 1}}}),
    ("words", {"weights": {"mail": 4}}),
    ("words", {"default_language": None}),
    ("shapes", {"key": {"place": "2d"}}),
    ("wildcard", {"wildcardProjection": {"n": 1}}),
]


def build(stores, label=None, change=None):
    database = stores.mongodb.client[sql.new_name()]
    for own, command in RICH.items():
        if own == label and change is None:
            continue
        merged = command | (change if own == label else {})
        options = {name: value for name, value in merged.items() if value is not None}
        if "key" in options:
            options = {"createIndexes": "client", "indexes": [options | {"name": sql.new_name()}]}
        database.command(options)
    database["client"].insert_one(DOCUMENT)
    return f"{stores.mongodb.url.rpartition('/')[0]}/{database.name}"


@pytest.fixture(scope="module")
def original(stores):
    return build(stores)


def test_a_faithful_copy_with_other_names_has_nothing_unproven(stores, original):
    answer = diff(original, build(stores), "--structure")
    keys = "structure", "structure_not_compared", "structure_only_in_target"
    assert [one for key in keys for one in answer.json[key]] == []
    assert (answer.exit, answer.json["assurance"]) == (0, "verified"), answer.said


@pytest.mark.parametrize(
    ("label", "change"),
    [pytest.param(*x, marks=[pytest.mark.heavy] * (n % 20 != 3)) for n, x in enumerate(CHANGES)],
    ids=str,
)
def test_each_change_is_lost_or_unproven(stores, original, label, change):
    result = diff(original, build(stores, label, change), "--structure").json
    assert result["structure"] or (change and result["structure_not_compared"])


def test_a_role_is_a_privilege(stores):
    source, target = (stores.mongodb.client[sql.new_name()] for _ in "12")
    for database in (source, target):
        database.t.insert_one({"_id": 1})
    may = {"resource": {"db": source.name, "collection": "t"}, "actions": ["find"]}
    source.command("createRole", "clerk", privileges=[may], roles=[])
    server = stores.mongodb.url.rpartition("/")[0]
    answer = diff(f"{server}/{source.name}", f"{server}/{target.name}", "--structure")
    assert [one["source"] for one in answer.json["structure"]] == ["privilege of clerk find t"]
