"""Reads an index or alias, paged with `search_after`. Partial results give no verdict."""

import json
import re
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from typing import Any
from urllib.parse import quote

from recon_assets.canonical.documents import Element
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import Catalog, find_table, refuse_query
from recon_assets.engines.database import Database
from recon_assets.engines.documents.fields import Document
from recon_assets.engines.documents.opensearch.cluster import Cluster
from recon_assets.engines.documents.opensearch.mapping import kept_out_of_source
from recon_assets.engines.documents.parsing import is_json, not_a_document
from recon_assets.engines.documents.table import DocumentTable
from recon_assets.engines.grants import made_up_name
from recon_assets.engines.protocol import Selection
from recon_assets.engines.scanning.prefetching import read_ahead
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import (
    ConnectError,
    InconclusiveError,
    InputError,
    ReadError,
    RetryableReadError,
)

_KEEP_ALIVE = "30m"  # from one request to the next
_FIRST_PAGE, _LARGEST_PAGE = 4, 5000
# No `filter_path` and no source filter: either has the server parse numbers into doubles.
_SEARCH = "/_search?allow_partial_search_results=false"
# Finds `max_result_window` in the server's error, as reading the setting needs another privilege.
_RESULT_WINDOW = re.compile(r"Result window is too large.*?\[([0-9]+)\]")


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
        return Account(unproven=dict.fromkeys(kept_out_of_source(mappings, selection), reason))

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
