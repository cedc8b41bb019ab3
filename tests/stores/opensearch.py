import json
from contextlib import contextmanager

import urllib3

from tests.command import Place
from tests.servers import opensearch
from tests.stores import sql
from tests.stores.json import lines


@contextmanager
def open_store(folder):
    with opensearch.start() as url:
        yield Opensearch(url)


class Opensearch:
    def __init__(self, url):
        self.url, self.http = url, url.replace("opensearch:", "http:")

    def ask(self, method, path, body=None):
        data = body if isinstance(body, str | None) else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        response = urllib3.request(method, self.http + path, body=data, headers=headers, timeout=60)
        assert response.status < 300, response.data
        return response.json()

    def create(self, sources, ids=None, shards=2, mappings=None):
        """Each source is JSON text. No field is indexed, unless `mappings` says so."""
        index = sql.new_name()
        settings = {"number_of_shards": shards, "number_of_replicas": 0}
        self.ask(
            "PUT", f"/{index}", {"settings": settings, "mappings": mappings or {"dynamic": False}}
        )
        actions = ({"index": {"_id": ids[n]} if ids else {}} for n in range(len(sources)))
        body = "".join(
            f"{json.dumps(a)}\n{source}\n" for a, source in zip(actions, sources, strict=True)
        )
        if sources:
            assert not self.ask("POST", f"/{index}/_bulk?refresh=true", body)["errors"]
        return Place(self.url, index)

    def write(self, kinds, rows, key=()):
        return self.create(lines(kinds, rows))
