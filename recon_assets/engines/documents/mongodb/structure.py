"""Reads the structure of a collection or a database from what MongoDB lists about it.

Every option of an index or a collection is compared, whether or not any code here knows it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from bson import json_util
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import OperationFailure

from recon_assets.engines.inventory import CatalogObject, Inventory
from recon_assets.engines.structure import (
    BTREE,
    Collation,
    Ignored,
    Index,
    IndexPart,
    Search,
    Structure,
)
from recon_assets.spec import names
from recon_assets.spec.structure import Aspect

Options = dict[str, Any]

_PRODUCT = "MongoDB", ""
_CANNOT_LIST = "the user lacks the listCollections privilege"
# The only options that are not compared: names, formats, and how the data is built or stored.
_NO_BEARING = {
    *("name", "ns", "v", "textIndexVersion", "2dsphereIndexVersion"),
    *("background", "storageEngine", "indexOptionDefaults"),
}
_USUAL = {"default_language": "english", "language_override": "language"}
_SEARCHES = {"text": Search.WORDS, "2d": Search.SHAPES, "2dsphere": Search.SHAPES}
_KEY = "_id"


def read_structure(collection: Collection[Any]) -> Structure:
    first = collection.find_one() or {}
    has_own_id = bool(names.matches("id", first.keys() - {_KEY}))
    listed = (one for one in collection.list_indexes() if dict(one["key"]) != {_KEY: 1})
    return Structure(
        dialect="",
        name=collection.name,
        primary_key=[_KEY],
        indexes=[_index(_bearing(one)) for one in listed],
        aspects={Aspect.PRIMARY_KEY, Aspect.UNIQUE, Aspect.INDEX},
        exact_names=[_KEY] if has_own_id or not first else (),
    )


def collection_inventory(collection: Collection[Any]) -> Inventory:
    database = collection.database
    try:
        listed = database.list_collections(filter={"name": collection.name})
    except OperationFailure:
        kinds = Aspect.CHECK, Aspect.COLLATION, Aspect.SETTING
        return Inventory(*_PRODUCT, hidden=dict.fromkeys(kinds, _CANNOT_LIST))
    objects = [found for one in listed for found in _options(_bearing(one["options"]))]
    sharded = {Aspect.PARTITION: "Recon does not read shard keys"}
    return Inventory(*_PRODUCT, objects, sharded if database.client.is_mongos else {})


def database_inventory(database: Database[Any]) -> Inventory:
    """Read the views, the stored functions and the privileges."""
    objects, hidden = list[CatalogObject](), dict[Aspect, str]()
    for kind, read, needed in (
        (Aspect.VIEW, _views, "listCollections"),
        (Aspect.ROUTINE, _functions, "find on system.js"),
        (Aspect.PRIVILEGE, _privileges, "viewUser and viewRole"),
    ):
        try:
            objects += read(database)
        except OperationFailure:
            hidden[kind] = f"the user lacks {needed}"
    return Inventory(*_PRODUCT, objects, hidden)


def _index(options: Options) -> Index:
    keys, collation = dict(options.pop("key")), _collation(options.pop("collation", None))
    if "_fts" in keys:  # a text index lists its fields with their weights
        weights = options.pop("weights")
        keys = {name: way for name, way in keys.items() if name not in ("_fts", "_ftsx")}
        keys |= dict.fromkeys(sorted(weights), "text")
        options["weights"] = {name: weight for name, weight in weights.items() if weight != 1}
    special = {name: way for name, way in keys.items() if isinstance(way, str)}
    method = next(iter(special.values()), BTREE)
    if len(keys) > len(special) > 0:
        options["special"] = special
    parts = (
        IndexPart(name, descending=name not in special and way < 0, collation=collation)
        for name, way in keys.items()
    )
    partial, is_sparse = options.pop("partialFilterExpression", None), options.pop("sparse", False)
    expiry = options.pop("expireAfterSeconds", None)
    return Index(
        tuple(parts),
        unique=bool(options.pop("unique", False)),
        predicate=_json(partial) if partial else "sparse" if is_sparse else None,
        method="hash" if method == "hashed" else method,
        visible=not options.pop("hidden", False),
        serves=_SEARCHES.get(method),
        expires_after=None if expiry is None else int(expiry),
        rest=", ".join(
            f"{name} {_json(value)}"
            for name, value in sorted(options.items())
            if value not in ({}, _USUAL.get(name))
        ),
    )


def _collation(given: Mapping[str, Any] | None) -> Collation | None:
    if not given or given["locale"] == "simple":
        return None
    strength = given.get("strength", 3)
    ignored = {
        Ignored.CASE: strength < 3 and not given.get("caseLevel"),
        Ignored.ACCENTS: strength == 1,
        Ignored.OTHER: given.get("alternate") == "shifted" or given.get("numericOrdering"),
    }
    name = _json({option: given[option] for option in sorted(given) if option != "version"})
    return Collation(name, frozenset(filter(ignored.get, ignored)))


def _options(options: Options) -> Iterator[CatalogObject]:
    level = options.pop("validationLevel", "strict")
    action = options.pop("validationAction", "error")
    if rule := options.pop("validator", None):
        definition = {"rule": _json(rule), "level": level, "action": action}
        yield CatalogObject(Aspect.CHECK, "validator", "", definition, is_active=level != "off")
    if collation := _collation(options.pop("collation", None)):
        yield CatalogObject(Aspect.COLLATION, "default collation", "", {"rules": collation.name})
    for name, value in options.items():
        parts = _bearing(value) if isinstance(value, Mapping) else {"value": value}
        yield _named(Aspect.SETTING, "collection option", name, parts)


def _views(database: Database[Any]) -> list[CatalogObject]:
    listed = database.list_collections(filter={"type": "view"})
    return [_named(Aspect.VIEW, "view", one["name"], one["options"]) for one in listed]


def _functions(database: Database[Any]) -> list[CatalogObject]:
    stored = database["system.js"].find()
    return [_named(Aspect.ROUTINE, "function", str(one.pop(_KEY)), one) for one in stored]


def _privileges(database: Database[Any]) -> list[CatalogObject]:
    """List each role of this database that someone holds, and what each role may do in it."""
    admin, granted = database.client.admin, list[tuple[str, str]]()
    for user in admin.command("usersInfo", {"forAllDBs": True})["users"]:
        granted += ((user["user"], x["role"]) for x in user["roles"] if x["db"] == database.name)
    for home in {database, admin}:
        for role in home.command("rolesInfo", 1, showPrivileges=True)["roles"]:
            granted += (
                (role["role"], x["role"]) for x in role["roles"] if x["db"] == database.name
            )
            granted += (
                (role["role"], f"{action} {one['resource']['collection']}".rstrip())
                for one in role["privileges"]
                if one["resource"].get("db") == database.name
                for action in one["actions"]
            )
    return [
        CatalogObject(
            Aspect.PRIVILEGE,
            "privilege of",
            who,
            {"right": right},
            detail=right,
            is_called_by_name=True,
        )
        for who, right in sorted(granted)
    ]


def _named(kind: Aspect, noun: str, name: str, parts: Mapping[str, Any]) -> CatalogObject:
    definition = {part: _json(value) for part, value in parts.items()}
    return CatalogObject(kind, noun, name, definition, is_called_by_name=True)


def _bearing(options: Mapping[str, Any]) -> Options:
    return {name: value for name, value in options.items() if name not in _NO_BEARING}


def _json(value: object) -> str:
    return json_util.dumps(value)
