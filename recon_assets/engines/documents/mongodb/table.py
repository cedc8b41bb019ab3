"""Reads a MongoDB collection or view, in a snapshot where the server supports one."""

import struct
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import bson
import pymongo
from bson import json_util
from bson.errors import BSONError
from pymongo.client_session import ClientSession
from pymongo.database import Database as DriverDatabase
from pymongo.errors import ConnectionFailure, ExecutionTimeout, PyMongoError
from pymongo.read_concern import ReadConcern
from pymongo.uri_parser import parse_uri

from recon_assets.engines.catalog import Catalog, Database, find_table, made_up_name, refuse_query
from recon_assets.engines.connections.options import (
    TEXT,
    TLS_SWITCH,
    Syntax,
    UrlOption,
    is_about_tls,
)
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.documents.mongodb import structure
from recon_assets.engines.documents.mongodb.elements import Elements
from recon_assets.engines.documents.mongodb.values import plain_values
from recon_assets.engines.documents.table import (
    BSON,
    BSON_TEXT_AS,
    PARSED_SIZE,
    Document,
    DocumentTable,
    FieldMap,
    is_json,
)
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Field, Selection
from recon_assets.engines.scanning.conversion import Raw
from recon_assets.engines.scanning.reader import read_ahead
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import ConnectError, InputError, ReadError, SnapshotLostError

# PyMongo refuses an unknown option itself, but takes the last of two that have one name.
_SYNTAX = Syntax(
    {"tls": TLS_SWITCH, "ssl": TLS_SWITCH, "readPreferenceTags": UrlOption(repeats=True)},
    drivers=["srv"],
    others=lambda _: TEXT,
)
_SNAPSHOTS_SINCE = 13  # the wire version of MongoDB 5.0
_SNAPSHOT_TOO_OLD = 239
_MAJORITY_TIMEOUT = 60_000  # milliseconds


def open_table(endpoint: Endpoint) -> "MongoTable":
    with ExitStack() as opened:
        database = opened.enter_context(_database(endpoint))
        return MongoTable(database, _catalog(database, endpoint.location), endpoint, opened)


def open_database(endpoint: Endpoint) -> "MongoDatabase":
    return MongoDatabase(endpoint)


class MongoDatabase(Database):
    """The collections of one database, on one client.

    Each collection has its own snapshot, since by default the server keeps a snapshot for only five
    minutes.
    """

    schemas_are_databases = True

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self._database = opening.enter_context(_database(endpoint))
            self._url = endpoint.location
            super().__init__(_label(endpoint), _catalog(self._database, endpoint.location))
            self._cleanup = opening.pop_all()

    def open_table(self, endpoint: Endpoint) -> "MongoTable":
        with ExitStack() as opened:
            return MongoTable(self._database, self.catalog, endpoint, opened)

    def hidden_tables(self) -> str | None:
        """Return the reason why collections may be hidden, unless the user may list or read all."""
        database = self._database
        for command in ({"listCollections": 1, "filter": {"name": ""}}, {"find": made_up_name()}):
            with suppress(PyMongoError):
                database.command(command, read_preference=database.read_preference)
                return None
        return (
            "MongoDB lists only the collections that a user has a privilege on, and this user "
            f"has neither `find` nor `listCollections` on all of {database.name}"
        )

    def inventory(self) -> Inventory:
        try:
            return structure.database_inventory(self._database)
        except PyMongoError as error:
            raise ReadError(self.label, _reason(error, self._url)) from None

    def tables_by_schema(self) -> dict[str, Sequence[str]]:
        client = self._database.client
        with suppress(PyMongoError):
            listed = set(client.list_database_names()) - {"admin", "config", "local"}
            return {name: client[name].list_collection_names() for name in sorted(listed)}
        return {}

    def close(self) -> None:
        self._cleanup.close()


class MongoTable(DocumentTable):
    """A collection or a view, read as documents."""

    identity = "_id"
    primary_key = ("_id",)
    variant = BSON
    text_as = BSON_TEXT_AS

    def __init__(
        self, database: DriverDatabase[Any], catalog: Catalog, endpoint: Endpoint, opened: ExitStack
    ) -> None:
        self._url, server = endpoint.location, _label(endpoint)
        refuse_query(endpoint, server)
        listed = [*catalog.tables, *catalog.views]
        name = find_table(endpoint.table, dict(zip(listed, listed, strict=True)), server)
        self.label, self._collection = f"{server} {name}", database[name]
        self._filter = _filter(endpoint.where) if endpoint.where and is_json(endpoint.where) else {}
        self.sql_where = None if is_json(endpoint.where) else endpoint.where
        self._is_a_view = name in catalog.others
        self._session: ClientSession | None = None
        self._rows = 0
        try:
            self._take_snapshot(database, opened)
        except PyMongoError as error:
            raise InputError(
                f"Cannot read {self.label}: {_reason(error, self._url)}. Check the filter, and "
                "that the user may `find` in it."
            ) from None
        self._opened = opened.pop_all()

    def documents(self, stored_bytes: int) -> Generator[list[Document]]:
        with closing(self._stored(stored_bytes)) as parts:
            yield from (self._decoded(raw) for raw, _ in parts)

    def batches(
        self, fields: Sequence[Field], names: FieldMap, size: int
    ) -> Iterator[Sequence[Raw]]:
        simple = not names.has_paths and not any(field.rule for field in fields)
        with closing(self._stored(size // 2)) as parts:
            for raw, starts in parts:
                if simple and (elements := Elements.find(raw, starts)):
                    names.learn(sorted(elements.fields))
                    found = [
                        elements.column(names.field_of.get(f.column.name), f.common.kind)
                        for f in fields
                    ]
                    if all(column is not None for column in found):
                        yield found
                        continue
                for part, _ in _cut(raw, 1 + size // PARSED_SIZE):
                    documents = names.read(self._decoded(part))
                    yield [self.values(documents, field, names) for field in fields]

    def total_rows(self) -> int:
        return self._rows

    def estimated_rows(self, selection: Selection) -> int | None:
        with self._errors():  # a view's count would run its pipeline
            return None if self._is_a_view else self._collection.estimated_document_count()

    def structure(self) -> Structure | None:
        with self._errors():
            return None if self._is_a_view else structure.read_structure(self._collection)

    def inventory(self) -> Inventory:
        with self._errors():
            return structure.collection_inventory(self._collection)

    def plain(self, values: list[Any]) -> list[Any]:
        return plain_values(values)

    def close(self) -> None:
        self._opened.close()

    def _stored(self, size: int) -> Generator[tuple[bytes, list[int]]]:
        with self._errors():
            # Counted first, as the snapshot may be gone by the end of the other side's read.
            self._rows = self._collection.count_documents(self._filter, session=self._session)
            cursor = self._collection.find_raw_batches(self._filter, session=self._session)
            with cursor, closing(read_ahead(cursor)) as batches:
                for raw in batches:
                    yield from _cut(raw, size)

    def _decoded(self, raw: bytes) -> list[Document]:
        with self._errors():
            return bson.decode_all(raw, self._collection.codec_options)

    def _take_snapshot(self, database: DriverDatabase[Any], opened: ExitStack) -> None:
        hello = database.command("isMaster", read_preference=database.read_preference)
        replicated = "setName" in hello or hello.get("msg") == "isdbgrid"
        level = database.read_concern.level
        if level not in (None, "snapshot"):
            self.snapshot = f"none; the URL asks for readConcernLevel={level}"
        elif not replicated or hello["maxWireVersion"] < _SNAPSHOTS_SINCE:
            self.snapshot = "none; that takes a replica set of MongoDB 5.0 or later"
        else:
            self._wait_for_the_majority(database)
            self._session = opened.enter_context(database.client.start_session(snapshot=True))
        self._collection.find_one(self._filter, {"_id": True}, session=self._session)
        if self._session:
            role = "secondary" if hello.get("secondary") else "primary"
            self.snapshot = f"majority-committed snapshot, read from a {role}"

    def _wait_for_the_majority(self, database: DriverDatabase[Any]) -> None:
        """Wait until a majority of the replica set has every write that is visible here.

        A snapshot holds only majority-committed writes, which can be fewer than were acknowledged.
        """
        with database.client.start_session(causal_consistency=True) as session:
            try:
                for level in ("local", "majority"):  # the second waits for all that the first saw
                    collection = self._collection.with_options(read_concern=ReadConcern(level))
                    collection.find_one(
                        {}, {"_id": True}, session=session, max_time_ms=_MAJORITY_TIMEOUT
                    )
            except ExecutionTimeout:
                raise ReadError(
                    self.label, "a majority of the replica set lags, so a snapshot would be stale"
                ) from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (PyMongoError, BSONError) as error:
            reason = _reason(error, self._url)
            if getattr(error, "code", None) == _SNAPSHOT_TOO_OLD:
                reason = (
                    "the read outlasted its snapshot. Raise minSnapshotHistoryWindowInSeconds, or "
                    "do without one by adding readConcernLevel=majority to the URL"
                )
            kind = SnapshotLostError if isinstance(error, ConnectionFailure) else ReadError
            raise kind(self.label, reason) from None


@contextmanager
def _database(endpoint: Endpoint) -> Iterator[DriverDatabase[Any]]:
    url, deadline = endpoint.location, endpoint.load_limits.deadline()
    server, tls = public(url), _tls(Url.parse(url))
    seconds = {
        "serverSelectionTimeoutMS": min(15, deadline),
        "connectTimeoutMS": min(20, deadline),
        "socketTimeoutMS": deadline,
    }
    timeouts_ms = {n: int(1000 * s) for n, s in seconds.items() if n.lower() not in url.lower()}
    try:
        named = parse_uri(url)["database"]  # the client would only warn of a wrong option
        client: pymongo.MongoClient[Any] = pymongo.MongoClient(
            url,
            datetime_conversion="DATETIME_AUTO",
            unicode_decode_error_handler="strict",
            tz_aware=False,
            **tls,
            **timeouts_ms,  # type: ignore[arg-type]
        )
    except (PyMongoError, ValueError, OSError) as error:
        raise ConnectError(server, _reason(error, url)) from None
    with client:
        if not (named := endpoint.schema or named):
            raise InputError(f"Name a database in the URL, as in {server.rstrip('/')}/sales.")
        try:
            database = client[named]
        except PyMongoError as error:
            raise InputError(f"{server} cannot have a database {named!r}: {error}.") from None
        yield database


def _tls(url: Url) -> dict[str, Any]:
    """Turn TLS on if any option concerns it. PyMongo does so only for options that name a file."""
    options = _SYNTAX.read(replace(url, query=(url.query or "").replace(";", "&")))
    is_implied = options.tls is None and any(map(is_about_tls, options.values))
    return {"tls": True} if is_implied else {}


def _label(endpoint: Endpoint) -> str:
    return f"{public(endpoint.location)} {endpoint.schema or ''}".rstrip()


def _catalog(database: DriverDatabase[Any], url: str) -> Catalog:
    """List the collections, with the form of the command that needs only the `find` privilege."""
    try:
        command = {"listCollections": 1, "nameOnly": True, "authorizedCollections": True}
        listed = database.cursor_command(command, read_preference=database.read_preference)
        kinds = {one["name"]: "view" if one["type"] == "view" else "table" for one in listed}
    except PyMongoError as error:
        raise ConnectError(public(url), _reason(error, url)) from None
    kinds |= {name: "system collection" for name in kinds if name.startswith("system.")}
    return Catalog.of(kinds.items())


def _filter(where: str) -> Document:
    try:
        return dict(json_util.loads(where))
    except (ValueError, TypeError, BSONError) as error:
        raise InputError(f"The filter {where!r} is not valid extended JSON: {error}.") from None


def _reason(error: Exception, url: str) -> str:
    said = str(error).split(", full error:")[0].split(" (configured timeouts")[0]
    return scrub(said.split(", Timeout:")[0], url).rstrip(".")


def _cut(raw: bytes, size: int) -> Iterator[tuple[bytes, list[int]]]:
    """Split BSON into chunks of whole documents of about `size` bytes, with each one's offset."""
    length_at, end = struct.Struct("<I").unpack_from, 0
    while (first := end) < len(raw):
        starts, enough = [], min(first + max(1, size), len(raw))
        while end < enough:
            starts.append(end - first)
            end += length_at(raw, end)[0] or 1
        yield raw[first:end], starts
