"""Against OpenSearch itself. Elasticsearch's endpoints, TLS and rare answers come from a proxy."""

import json
import ssl
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import urllib3

from tests.command import Place, diff
from tests.databases import new_database
from tests.faults import tap
from tests.servers import certificates
from tests.servers.process import HOST

pytestmark = pytest.mark.slow


@pytest.fixture
def search(stores):
    return stores.opensearch


@pytest.fixture
def table(stores):
    return stores.postgresql.create(
        "id int PRIMARY KEY, v int", "SELECT n, n FROM generate_series(1, 200) n"
    )


@pytest.fixture
def index(search):
    return search.create([json.dumps({"v": n}) for n in range(1, 201)], range(1, 201), shards=3)


@contextmanager
def proxy(search, change, *, tls=False):
    """Yield a `host:port` whose answers are `change(forward, path, body, headers)`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            def forward(path, body):
                headers = {"Content-Type": "application/json"}
                answer = urllib3.request(
                    self.command, search.http + path, body=body, headers=headers
                )
                return answer.status, answer.json()

            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            status, answer = change(forward, self.path, body, self.headers)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST = do_DELETE = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificates.authority().issue_cert(HOST).configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        try:
            yield f"{HOST}:{server.server_port}"
        finally:
            server.shutdown()


def test_the_id_is_the_key_and_is_read_as_the_other_sides_type(table, index):
    answer = diff(table, index)
    assert (answer.breaks, answer.json["rows"]["target"]) == ({}, 200)


def test_numbers_keep_every_digit_whatever_the_mapping(search, stores):
    table = stores.postgresql.create("id int PRIMARY KEY, v numeric", "(1, 0.1), (2, 0.1)")
    sources = ['{"id": 1, "v": 0.10}', '{"id": 2, "v": 0.10000000000000000001}']
    copy = search.create(sources, mappings={"properties": {"v": {"type": "float"}}})
    assert [sample["key"] for sample in diff(table, copy).json["samples"]] == [{"id": "2"}]


def test_a_write_during_the_run_is_not_seen(search, table, index, monkeypatch):
    def after_a_write(real, *args):
        search.ask("DELETE", f"/{index.table}/_doc/7?refresh=true")
        return real(*args)

    tap(monkeypatch, index, scan=after_a_write)
    assert diff(table, index).breaks == {}


def test_a_filter_can_be_a_query_of_the_store(table, index):
    answer = diff(table, index, "--where", "id < 3", "--target-where", '{"ids": {"values": ["1"]}}')
    assert answer.breaks == {"missing": 1}
    assert "nope" in diff(table, index, "--target-where", '{"nope": {}}').refusal


def test_a_shard_that_is_not_allocated_gives_no_verdict(search, stores):
    settings = {"number_of_shards": 2, "number_of_replicas": 0}
    settings["routing.allocation.total_shards_per_node"] = 1
    search.ask("PUT", "/half?wait_for_active_shards=0", {"settings": settings})
    search.ask("GET", "/_cluster/health/half?wait_for_no_initializing_shards=true")
    answer = diff(stores.postgresql.create("id int PRIMARY KEY"), Place(search.url, "half"))
    search.ask("DELETE", "/half")
    assert (answer.exit, answer.codes) == (3, ["partial_results"])


def test_an_index_that_keeps_no_source_gives_no_verdict(search, table):
    copy = search.create(['{"v": 1}'], [1], mappings={"_source": {"enabled": False}})
    assert diff(table, copy).exit == 3


@pytest.mark.parametrize(
    "fault",
    [
        {"timed_out": True},
        {"_shards": {"total": 3, "successful": 2, "failed": 1}},
        {"_shards": {"total": 2, "successful": 2, "failed": 0}},
        {"hits": {}},
    ],
)
def test_a_partial_page_gives_no_verdict(search, table, index, fault):
    def spoiling(forward, path, body, headers):
        status, answer = forward(path, body)
        return status, answer | (fault if b"search_after" in (body or b"") else {})

    with proxy(search, spoiling) as address:
        answer = diff(table, replace(index, location=f"opensearch://{address}"))
    assert answer.json["outcome"] == "inconclusive"


def test_a_server_with_no_shard_doc_order_is_paged_without_ties(search, table, index):
    def older(forward, path, body, headers):
        return (
            (400, {"error": "no mapping"})
            if b"_shard_doc" in (body or b"")
            else forward(path, body)
        )

    with proxy(search, older) as address:
        assert diff(table, replace(index, location=f"opensearch://{address}")).breaks == {}


def test_elasticsearch_is_asked_at_its_own_endpoints_over_verified_tls(search, table, index):
    seen = []

    def elastic(forward, path, body, headers):
        seen.append((path.partition("?")[0], headers["Authorization"]))
        body = body and body.replace(b'{"id": ', b'{"pit_id": ', int(path == "/_pit"))
        status, answer = forward(path.replace("/_pit", "/_search/point_in_time"), body)
        return status, {"id": answer["pit_id"]} if "/_pit?" in path else answer

    certificates.authority().cert_pem.write_to_path("ca.pem")
    with proxy(search, elastic, tls=True) as address:
        url = f"elasticsearch+https://{address}/{index.table}?api_key=s3cret"
        refusal = diff(table, Place(url)).refusal
        assert diff(table, Place(f"{url}&ca_certs=ca.pem")).breaks == {}
    assert "certificate verify failed" in refusal
    assert "s3cret" not in refusal
    assert [seen[0], seen[-1]] == [
        (f"/{index.table}/_pit", "ApiKey s3cret"),
        ("/_pit", "ApiKey s3cret"),
    ]


def test_a_whole_cluster_is_compared_with_its_data_streams_and_hidden_indexes(stores):
    cluster = stores.opensearch
    cluster.ask("PUT", "/_index_template/logs", {"index_patterns": ["logs"], "data_stream": {}})
    cluster.ask("POST", "/logs/_doc?refresh=true", {"@timestamp": "2030-01-01"})
    cluster.ask("PUT", "/unlisted", {"settings": {"hidden": True}, "aliases": {"shortcut": {}}})
    other = stores.sqlite.create("id int").location
    found = diff(cluster.url, other).json
    assert {"logs", "unlisted"} <= set(found["unpaired_tables"]["source"])
    assert found["left_out"]["source"]["shortcut"] == "alias"
    assert diff(Place(cluster.url, "logs"), Place(cluster.url, "logs")).json["rows"]["source"] == 1


def test_an_alias_is_compared_as_a_view_is_with_its_filter(stores, search):
    mappings = {"properties": {"v": {"type": "long"}}}
    index = search.create(['{"v": 1}', '{"v": 2}'], [1, 2], mappings=mappings).table
    search.ask("PUT", f"/{index}/_alias/{index}_low", {"filter": {"term": {"v": 1}}})
    script = f"CREATE VIEW {index}_low AS SELECT 1 AS id, 1 AS v UNION ALL SELECT 2, 2"
    answer = diff(new_database(stores, "duckdb", script), search.url, "--tables", f"{index}_*")
    assert (answer.breaks, answer.json["assurance"]) == ({"missing": 1}, "verified")


def test_a_user_who_may_not_read_every_index_gets_a_partial_verdict(stores, search):
    index = search.create(['{"v": 1}'], [1]).table

    def refusing(forward, path, body, headers):
        is_another_index = not path.startswith(("/_", f"/{index}"))
        return (403, {"error": "no permissions"}) if is_another_index else forward(path, body)

    copy = new_database(stores, "duckdb", f"CREATE TABLE {index} AS SELECT 1 AS id, 1 AS v")
    with proxy(search, refusing) as address:
        answer = diff(copy, f"opensearch://{address}", "--tables", f"*{index}")
    assert (answer.exit, answer.json["assurance"]) == (0, "partial")
    assert "hidden_tables" in answer.codes


@pytest.mark.parametrize(
    "source", [{"excludes": ["fee"]}, {"excludes": ["f*"]}, {"includes": ["id", "note"]}]
)
def test_a_field_that_the_mapping_keeps_out_of_the_source_gives_no_verdict(stores, source):
    document = '{"id": 1, "note": "a", "fee": {"net": 5}}'
    index = stores.opensearch.create([document], mappings={"_source": source})
    for columns in ("id int PRIMARY KEY, note text, fee json", "id int PRIMARY KEY, note text"):
        table = stores.sqlite.create(columns, "", "INSERT INTO $T (id, note) VALUES (1, 'a')")
        answer = diff(table, index)
        assert (answer.exit, answer.json["accounts"]["target"]["unproven"]) == (3, ["fee.net"])
        for flags in (("--exclude", "fee"), ("--columns", "note")):
            assert diff(table, index, *flags).breaks == {}


def test_pages_stay_within_a_small_result_window(stores):
    index = stores.opensearch.create([f'{{"id": {n}}}' for n in range(50)])
    stores.opensearch.ask("PUT", f"/{index.table}/_settings", {"max_result_window": 3})
    answer = diff(stores.parquet.save({"id": range(1, 50)}), index, "--key", "id")
    assert answer.breaks == {"phantom": 1}
