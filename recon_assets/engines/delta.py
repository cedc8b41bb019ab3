"""Delta Lake, on disk or on S3: the version that was current when the table was opened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from recon_assets.engines.arrow import ArrowTable
from recon_assets.engines.catalog import refuse_query
from recon_assets.engines.files.listing import is_on_s3
from recon_assets.engines.urls import scrub
from recon_assets.errors import InputError, ReadError
from recon_assets.spec.request import Endpoint


def open_table(endpoint: Endpoint) -> "Delta":
    return Delta(endpoint)


class Delta(ArrowTable):
    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.location if is_on_s3(endpoint) else "file://"
        uri, storage = _on_s3(self._url) if is_on_s3(endpoint) else (str(endpoint.path), None)
        self.label = uri if storage is not None else endpoint.location
        refuse_query(endpoint, self.label)
        try:
            with self._errors():
                self._table = DeltaTable(uri, storage_options=storage)
                schema = pa.schema(self._table.schema().to_arrow())
        except ReadError as error:
            raise InputError(
                f"{self.label} is not a readable Delta table: {error.reason}."
            ) from None
        self.snapshot = f"version {self._table.version()}"
        super().__init__(self.label, schema, endpoint.where)

    def read(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._errors():
            yield from map(pa.record_batch, self._table.scan(list(names)))

    def total_rows(self) -> int:
        with self._errors():
            counted = QueryBuilder().register("t", self._table).execute("SELECT count(*) FROM t")
            return int(pa.table(counted.read_all()).column(0)[0].as_py())

    def close(self) -> None:
        """Files are open only while they are read."""

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # what fails inside its engine comes out as a bare Exception
            said = " ".join(scrub(str(error), self._url).split())
            raise ReadError(self.label, said.rstrip(".")) from None


def _on_s3(url: str) -> tuple[str, dict[str, str]]:
    from recon_assets.engines.files.s3 import Bucket

    bucket = Bucket(url)
    options = {
        "aws_region": bucket.region,
        "aws_endpoint_url": bucket.endpoint,
        "aws_allow_http": "true" if (bucket.endpoint or "").startswith("http://") else None,
        "certificate_path": bucket.ca_file,
        **dict(
            zip(("aws_access_key_id", "aws_secret_access_key"), bucket.keys or (), strict=False)
        ),
    }
    return bucket.shown(bucket.path), {name: given for name, given in options.items() if given}
