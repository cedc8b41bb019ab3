import json
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal, localcontext

from bson import Decimal128, json_util
from pymongo import MongoClient

from tests.command import Place
from tests.servers import mongodb
from tests.stores import sql


@contextmanager
def open_store(folder, members=1):
    """Writes do not wait for the majority commit point, so a reader's snapshot has to."""
    with (
        mongodb.start(members) as server,
        MongoClient(server, uuidRepresentation="standard", w=members or 1) as client,
    ):
        yield Mongo(server, client)


class Mongo:
    def __init__(self, server, client):
        self.url, self.client, self.database = f"{server}/tests", client, client.tests

    def create(self, documents):
        """From a list, or from extended JSON."""
        documents = json_util.loads(documents) if isinstance(documents, str) else documents
        collection = self.database.create_collection(sql.new_name())
        if documents:
            collection.insert_many(documents)
        return Place(self.url, collection.name)

    def write(self, kinds, rows, key=()):
        """Every other NULL is left out."""
        return self.create(
            [
                {
                    name: _stored(kind, value)
                    for (name, kind), value in zip(kinds.items(), row, strict=True)
                    if value is not None or n % 2
                }
                for n, row in enumerate(rows)
            ]
        )


def _stored(kind, value):
    if isinstance(value, Decimal):
        with localcontext(prec=34):
            return Decimal128(+value)
    if type(value) is date:
        return datetime.combine(value, time())
    if isinstance(value, time):
        return str(value)
    return json.loads(value) if kind == "json" and value else value
