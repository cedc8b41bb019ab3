"""The engine for OpenSearch and Elasticsearch.

    opensearch[+https]://[user:password@]host[:port][/index][?option=value]

It reads each `_source` under a point in time, paging with `search_after`. Partial results give no
verdict.
"""

import json
import re
import ssl
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

import urllib3

from recon_assets.canonical.documents import Element
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import Catalog, Database, find_table, made_up_name, refuse_query
from recon_assets.engines.connections.options import (
    BOOLEAN,
    NUMBER,
    TEXT,
    TLS_SWITCHES,
    TLS_TEXT,
    Syntax,
)
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.documents.table import (
    UNREADABLE,
    Document,
    DocumentTable,
    is_json,
    not_a_document,
    paths_to,
)
from recon_assets.engines.protocol import Selection
from recon_assets.engines.scanning.reader import read_ahead
from recon_assets.spec import limits, names
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import (
    ConnectError,
    InconclusiveError,
    InputError,
    ReadError,
    RetryableReadError,
    SnapshotLostError,
    TransientReadError,
)

_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("ca_certs", "client_cert", "client_key"), TLS_TEXT),
        "verify_certs": replace(BOOLEAN, needs_tls=True),
        "api_key": TEXT,
        "timeout": NUMBER,
    },
    has_https=True,
)
_HTTPS_PORT = 443
# The server refuses a document that repeats a name, so no member is lost in a dictionary.
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)

_KEEP_ALIVE = "30m"  # from one request to the next
_FIRST_PAGE, _LARGEST_PAGE = 4, 5000
# No `filter_path` and no source filter: either has the server parse numbers into doubles.
_SEARCH = "/_search?allow_partial_search_results=false"
# Finds `max_result_window` in the server's error, as reading the setting needs another privilege.
_RESULT_WINDOW = re.compile(r"Result window is too large.*?\[([0-9]+)\]")


class Cluster:
    """An HTTP client for one cluster. The official clients would parse numbers into floats."""

    def __init__(self, endpoint: Endpoint) -> None:
        url = Url.parse(location := endpoint.location)
        server = url.server()
        self.name = public(location).removesuffix(f"/{url.database}")
        parsed = _SYNTAX.read(url, self.name)
        options = parsed.values
        self.index, self._location = url.database or None, location
        self.elastic = url.engine == "elasticsearch"
        headers = {"Content-Type": "application/json"}
        if server.user:
            credentials = f"{server.user}:{server.password or ''}".encode().decode("latin-1")
            headers |= urllib3.make_headers(basic_auth=credentials)
        if key := options.get("api_key"):
            headers["Authorization"] = f"ApiKey {key}"
        secure = server.port == _HTTPS_PORT if parsed.tls is None else parsed.tls
        try:
            deadline = options.get("timeout", endpoint.load_limits.deadline(300))
            timeout = urllib3.Timeout(connect=15, read=deadline)
            settings = _tls(options) if secure else {}
        except (OSError, ValueError) as error:
            raise InputError(f"An option of {self.name} cannot be used: {error}.") from None
        pool = urllib3.HTTPSConnectionPool if secure else urllib3.HTTPConnectionPool
        self._pool = pool(
            server.host or "localhost",
            server.port or 9200,
            timeout,
            headers=headers,
            retries=False,
            **settings,
        )

    def ask(self, method: str, path: str, body: object = None) -> tuple[Any, int]:
        """Send a request, and return the parsed response and its size in bytes.

        Redirects are not followed, so credentials go nowhere else.
        """
        try:
            data = body if isinstance(body, str | None) else json.dumps(body)
            response = self._pool.urlopen(method, path, data and data.encode(), redirect=False)
        except urllib3.exceptions.HTTPError as error:
            said = str(error).rpartition("): ")[2]
            raise SnapshotLostError(self.name, scrub(said, self._location).rstrip(".")) from None
        try:
            answer = _DECODER.decode(response.data.decode())
        except RecursionError:
            raise limits.NestedTooDeeplyError(f"A document in {self.name}") from None
        except UNREADABLE:
            answer = None
        if response.status != 200 or not isinstance(answer, dict):
            reason = f"HTTP {response.status}, {_cause(answer)}"
            kind = TransientReadError if response.status in (429, 502, 503, 504) else ReadError
            raise kind(self.name, scrub(reason, self._location), str(response.status))
        return answer, len(response.data)

    def close(self) -> None:
        self._pool.close()


def _tls(options: dict[str, Any]) -> dict[str, Any]:
    context = ssl.create_default_context(cafile=options.get("ca_certs"))
    if "client_cert" in options:
        context.load_cert_chain(options["client_cert"], options.get("client_key"))
    if not options.get("verify_certs", True):
        warnings.filterwarnings("ignore", category=urllib3.exceptions.InsecureRequestWarning)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return {"ssl_context": context}


def _cause(answer: Any) -> str:
    error = answer.get("error") if isinstance(answer, dict) else None
    if not isinstance(error, dict):
        return str(error or "and no JSON answer")
    deepest = (error.get("root_cause") or [error.get("caused_by") or error])[0]
    return str(deepest.get("reason") or deepest.get("type")).rstrip(".")


def open_table(endpoint: Endpoint) -> "IndexTable":
    with ExitStack() as opened:
        cluster = opened.enter_context(closing(Cluster(endpoint)))
        return IndexTable(cluster, endpoint, opened)


def open_database(endpoint: Endpoint) -> Database | None:
    with closing(Cluster(endpoint)) as cluster:
        return None if cluster.index else IndexDatabase(cluster)


class IndexDatabase(Database):
    """The indexes and aliases of a cluster. Each is opened on a connection of its own."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.name, _catalog(cluster))
        self._may_read_any = False
        try:
            cluster.ask("GET", f"/{made_up_name()}/_count")
        except ReadError as error:
            self._may_read_any = error.state == "404"

    def hidden_tables(self) -> str | None:
        if self._may_read_any:
            return None
        return (
            "the cluster lists only the indexes that a user has a privilege on, and this user "
            "lacks `read` on `*`"
        )


def _catalog(cluster: Cluster) -> Catalog:
    """List the indexes, hidden and closed ones too. A data stream counts as one table."""
    try:
        found, _ = cluster.ask("GET", "/_resolve/index/*?expand_wildcards=all")
    except ReadError as error:
        raise ConnectError(cluster.name, error.reason) from None
    stored = (*found.get("indices", ()), *found.get("data_streams", ()))
    names = [one["name"] for one in stored if "data_stream" not in one]
    kinds = dict.fromkeys(names, "table") | {one["name"]: "alias" for one in found["aliases"]}
    kinds |= {name: "system index" for name in kinds if name.startswith(".")}
    return Catalog.of(kinds.items())


class IndexTable(DocumentTable):
    """An index, alias or data stream, read as documents under a point in time."""

    identity = "_id"
    primary_key = ("_id",)
    snapshot = "point in time, as of the last refresh"

    def __init__(self, cluster: Cluster, endpoint: Endpoint, opened: ExitStack) -> None:
        refuse_query(endpoint, cluster.name)
        self._cluster, self._query = cluster, '{"match_all": {}}'
        if endpoint.where and is_json(endpoint.where):
            self._query = _checked_json(endpoint.where)
        else:
            self.sql_where = endpoint.where
        wanted = cluster.index or endpoint.table
        if not wanted or not self._open(wanted):
            catalog = _catalog(cluster)
            listed = [*catalog.tables, *catalog.views]
            found = find_table(wanted, dict(zip(listed, listed, strict=True)), cluster.name)
            if not self._open(found):
                raise InputError(f"Cannot open {cluster.name} {found}. Is the index closed?")
        opened.callback(self._close_point_in_time)
        try:
            self._rows = self._count()
        except ReadError as error:
            if error.state != "400":
                raise
            raise InputError(f"{self.label} refuses the filter: {error.reason}.") from None
        self._opened = opened.pop_all()

    def documents(self, stored_bytes: int) -> Generator[list[Document]]:
        return read_ahead(self._pages(stored_bytes))

    def _pages(self, stored_bytes: int) -> Generator[list[Document]]:
        page: dict[str, Any] = {
            "size": _FIRST_PAGE,
            "sort": self._order(),
            "track_total_hits": False,
        }
        largest = _LARGEST_PAGE
        while True:
            try:
                answer, size = self._search(page)
            except ReadError as error:
                window = _RESULT_WINDOW.search(error.reason)
                if not window or not 0 < int(window[1]) < page["size"]:
                    raise
                page["size"] = largest = int(window[1])
                continue
            if not (hits := answer.get("hits", {}).get("hits")):
                return
            yield list(map(self._document, hits))
            fitting = 2 * stored_bytes * len(hits) // size
            page["size"] = max(1, min(fitting, 8 * len(hits), largest))
            page["search_after"] = hits[-1]["sort"]

    def total_rows(self) -> int:
        return self._rows

    def account(self, selection: Selection | None = None) -> Account:
        if not selection:
            return Account()
        try:
            mappings, _ = self._cluster.ask("GET", f"/{self._index}/_mapping/field/*")
        except RetryableReadError:
            raise
        except ReadError as error:
            message = (
                f"the mapping cannot be read ({error.reason}), so fields that it keeps out of "
                "`_source` would go unseen. Give the user the right to get field mappings."
            )
            return Account(unread=(Diagnostic("unread_mapping", message),))
        reason = "the mapping keeps it out of `_source`"
        return Account(unproven=dict.fromkeys(_kept_out_of_source(mappings, selection), reason))

    def close(self) -> None:
        self._opened.close()

    def _open(self, index: str) -> bool:
        self.label, self._index = f"{self._cluster.name} {index}", quote(index, safe="*,")
        path, name = (
            ("_pit?", "id")
            if self._cluster.elastic
            else ("_search/point_in_time?allow_partial_pit_creation=false&", "pit_id")
        )
        try:
            answer, _ = self._cluster.ask("POST", f"/{self._index}/{path}keep_alive={_KEEP_ALIVE}")
        except ReadError as error:
            if error.state == "404":
                return False
            if error.state.startswith("5"):
                raise self._partial(error.reason) from None
            raise ConnectError(self.label, error.reason) from None
        self._point = answer[name]
        self._shards = answer.get("_shards", {}).get("total")
        return True

    def _close_point_in_time(self) -> None:
        path, name = (
            ("/_pit", "id") if self._cluster.elastic else ("/_search/point_in_time", "pit_id")
        )
        with suppress(ReadError):  # it expires by itself
            self._cluster.ask("DELETE", path, {name: self._point})

    def _count(self) -> int:
        answer, _ = self._search({"size": 0, "track_total_hits": True})
        return int(answer["hits"]["total"]["value"])

    def _order(self) -> list[str]:
        """Return a sort order with no ties, since ties would make paging skip documents."""
        try:
            self._search({"size": 1, "sort": ["_shard_doc"], "_source": False})
        except ReadError as error:
            if error.state != "400":
                raise
            return ["_doc", "_index", "_id"]  # OpenSearch before 3.3
        return ["_doc", "_shard_doc"]  # with `_doc` first, a page need not visit every document

    def _search(self, body: dict[str, Any]) -> tuple[Any, int]:
        # The user's query goes as it was typed, so that its numbers keep their digits.
        rest = json.dumps(body | {"pit": {"id": self._point, "keep_alive": _KEEP_ALIVE}})
        answer, size = self._cluster.ask("POST", _SEARCH, f'{{"query": {self._query}, {rest[1:]}')
        shards = answer.get("_shards", {})
        expected = self._shards or shards.get("total")
        if answer.get("timed_out", True) or (answer.get("terminated_early") and not body["size"]):
            raise self._partial("the search timed out or was ended early")
        if shards.get("failed") or not expected or shards.get("successful") != expected:
            raise self._partial(f"{shards.get('successful')} of {expected} shards answered")
        self._point = answer.get("pit_id", self._point)
        return answer, size

    def _document(self, hit: dict[str, Any]) -> Document:
        source = hit.get("_source")
        if source is None:
            raise InconclusiveError("no_source", f"{self.label} keeps no `_source` to compare.")
        if type(source) is not dict:
            raise not_a_document(source, self.label)
        source["_id"] = Element(hit["_id"])  # always text, whatever it was made from
        return source

    def _partial(self, reason: str) -> InconclusiveError:
        message = f"Not all of {self.label} could be read: {reason}. Check the cluster's health."
        return InconclusiveError("partial_results", message)


def _checked_json(where: str) -> str:
    try:
        json.loads(where)
    except ValueError as error:
        raise InputError(f"The filter {where!r} is not valid JSON: {error}.") from None
    return where


def _kept_out_of_source(indexes: Mapping[str, Any], selection: Selection) -> list[str]:
    """Return the selected fields that the index holds but keeps out of `_source`.

    `indexes` is the response of `_mapping/field/*`. Recon reads only `_source`, so it cannot
    compare these fields.
    """
    wanted = [paths_to(field.column.name) for field in selection.all_fields]
    excluded = set(map(names.loose, selection.excluded))

    def matters(field: str) -> bool:
        own = paths_to(field)
        overlaps = any(own[-1] in path or path[-1] in own for path in wanted)
        return excluded.isdisjoint(own) and (overlaps or not selection.only_these)

    hidden = {field for index in indexes.values() for field in _hidden(index["mappings"])}
    return sorted(filter(matters, hidden))


def _hidden(fields: Mapping[str, Any]) -> Iterator[str]:
    source = fields.get("_source", {}).get("mapping", {}).get("_source", {})
    includes, excludes = source.get("includes") or ["*"], source.get("excludes") or []
    declared: dict[str, Any] = {
        name: next(iter(one["mapping"].values()), {}) for name, one in fields.items()
    }
    # Skip the fields that hold no values of their own: metadata, aliases and multi-fields.
    own = [
        name
        for name, mapping in declared.items()
        if mapping.get("type") not in (None, "alias") and name.rpartition(".")[0] not in declared
    ]
    yield from (name for name in own if _covers(excludes, name) or not _covers(includes, name))
    named = (pattern for pattern in excludes if "*" not in pattern)
    yield from (name for name in named if not any(_covers([name], field) for field in own))


def _covers(patterns: list[str], field: str) -> bool:
    """Whether a pattern matches the field or an object that holds it."""
    paths = [field[:n] for n, c in enumerate(f"{field}.") if c == "."]
    return any(fnmatchcase(path, pattern) for path in paths for pattern in patterns)
