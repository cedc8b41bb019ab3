from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from tests.command import Place
from tests.servers import minio
from tests.stores import sql
from tests.stores.parquet import arrow_table


@contextmanager
def open_store(folder):
    with minio.start() as endpoint:
        yield Bucket(endpoint)


class Bucket:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self._files = fs.S3FileSystem(
            access_key=minio.ACCESS_KEY,
            secret_key=minio.SECRET_KEY,
            endpoint_override=endpoint,
            region="us-east-1",
            allow_bucket_creation=True,
        )
        self._files.create_dir("tests")

    def place(self, key):
        return Place(
            f"s3://{minio.ACCESS_KEY}:{minio.SECRET_KEY}@tests/{key}?endpoint={self.endpoint}"
        )

    def put(self, key, data):
        with self._files.open_output_stream(f"tests/{key}", compression=None) as stream:
            stream.write(data)
        return self.place(key)

    def write(self, kinds, rows, key=()):
        pq.write_table(arrow_table(kinds, rows), sink := pa.BufferOutputStream())
        return self.put(f"{sql.new_name()}.parquet", sink.getvalue())
