"""The file system for Google Cloud Storage.

    gs://bucket/path[?endpoint=URL&anonymous=true]

Credentials are Google's application default ones.
"""

from datetime import timedelta
from urllib.parse import urlsplit

from pyarrow import fs

from recon_assets.engines.connections.options import BOOLEAN, Syntax
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.files.buckets.bucket import ENDPOINT, Bucket, path_and_options
from recon_assets.support.errors import InputError

_OPTIONS = {"endpoint": ENDPOINT, "anonymous": BOOLEAN}


class GoogleBucket(Bucket):
    """A bucket on Google Cloud Storage."""

    scheme, version_tags = "gs", ("etag", "generation")

    def _parse(self, location: str) -> None:
        path, given = path_and_options(url := Url.parse(location), Syntax(_OPTIONS))
        if not path.partition("/")[0] or url.user is not None:
            raise InputError(
                "A Google Cloud Storage URL could not be read. Write it as gs://bucket/path, with "
                f"any of the options {', '.join(_OPTIONS)}."
            )
        self.path, self._endpoint = path.rstrip("/"), given.get("endpoint")
        self._is_anonymous = given.get("anonymous", False)

    def _connect(self) -> fs.FileSystem:
        place = urlsplit(self._endpoint or "")
        return fs.GcsFileSystem(
            anonymous=self._is_anonymous,
            scheme=place.scheme or None,
            endpoint_override=place.netloc or None,
            retry_time_limit=timedelta(seconds=self.deadline),
        )

    def delta_options(self) -> dict[str, str | None]:
        return {
            "google_base_url": self._endpoint,
            "google_skip_signature": "true" if self._is_anonymous else None,
            "allow_http": "true" if (self._endpoint or "").startswith("http://") else None,
        }

    def iceberg_properties(self) -> dict[str, str | None]:
        return {"gcs.service.host": self._endpoint}
