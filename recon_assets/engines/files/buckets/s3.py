"""The file system for Amazon S3 and compatible stores.

    s3://[key:secret@]bucket/path[?endpoint=URL&region=NAME&ca_file=PATH]

Keys that the URL does not give are found where AWS's own tools look for them.
"""

import os
from dataclasses import astuple, dataclass, field
from urllib.parse import unquote

from pyarrow import fs

from recon_assets.engines.connections.options import TEXT, Syntax
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.files.buckets.bucket import ENDPOINT, Bucket, path_and_options
from recon_assets.support.errors import InputError

_SYNTAX = Syntax({"endpoint": ENDPOINT, "region": TEXT, "ca_file": TEXT})
_OPTIONS = {
    "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "ca_file": ("AWS_CA_BUNDLE",),
}


@dataclass(frozen=True)
class Address:
    """A parsed S3 URL. Options that it does not give come from the environment."""

    path: str
    keys: tuple[str, str] | None = field(repr=False)
    endpoint: str | None
    region: str | None
    ca_file: str | None

    @classmethod
    def of(cls, location: str) -> "Address":
        url = Url.parse(location if scheme_of(location) == "s3" else "s3://")
        path, given = path_and_options(url, _SYNTAX)
        bucket, has_half_a_key = (
            path.partition("/")[0],
            url.user is not None and url.password is None,
        )
        if not bucket or {"@", "?"} & set(bucket) or has_half_a_key:
            raise InputError(
                "An S3 URL could not be read. Write it as s3://bucket/path, with any of the "
                f"options {', '.join(_OPTIONS)}, and percent-encode any @ in a secret."
            )
        options = (
            given.get(option) or next(filter(None, map(os.environ.get, variables)), None)
            for option, variables in _OPTIONS.items()
        )
        keys = (unquote(url.user), unquote(url.password or "")) if url.user else None
        address = cls(path.rstrip("/"), keys, *options)
        if "ca_file" in given and (address.endpoint or "").lower().startswith("http://"):
            raise InputError(f"s3://{bucket} has a ca_file, and its endpoint has no TLS.")
        return address


class S3Bucket(Bucket):
    """A bucket on S3."""

    scheme, version_tags = "s3", ("ETag", "VersionId")

    def _parse(self, location: str) -> None:
        self.path, self._keys, self._endpoint, self._region, self._ca_file = astuple(
            Address.of(location)
        )

    def _connect(self) -> fs.FileSystem:
        if not self._region:
            bucket = self.path.partition("/")[0]
            self._region = "us-east-1" if self._endpoint else fs.resolve_s3_region(bucket)
        return fs.S3FileSystem(
            endpoint_override=self._endpoint,
            region=self._region,
            tls_ca_file_path=self._ca_file,
            request_timeout=self.deadline,
            **self._keys_as("access_key", "secret_key"),
        )

    def delta_options(self) -> dict[str, str | None]:
        return {
            "aws_region": self._region,
            "aws_endpoint_url": self._endpoint,
            "aws_allow_http": "true" if (self._endpoint or "").startswith("http://") else None,
            "certificate_path": self._ca_file,
            **self._keys_as("aws_access_key_id", "aws_secret_access_key"),
        }

    def iceberg_properties(self) -> dict[str, str | None]:
        place = {"s3.endpoint": self._endpoint, "s3.region": self._region}
        return {**place, **self._keys_as("s3.access-key-id", "s3.secret-access-key")}

    def _keys_as(self, *names: str) -> dict[str, str]:
        return dict(zip(names, self._keys or (), strict=False))
