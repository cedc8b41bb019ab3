"""Arrow's file systems for object stores: S3, Azure and Google Cloud Storage."""

import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from recon_assets.engines.connections.options import BOOLEAN, TEXT, Syntax, UrlOption
from recon_assets.engines.connections.urls import Url, scheme_of, scrub
from recon_assets.engines.files.file import is_bookkeeping, withheld
from recon_assets.engines.protocol import NoHistoryError
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


def _endpoint(text: str) -> str:
    """Parse a store's address. An address with no scheme uses TLS."""
    scheme, _, rest = text.partition("://") if "://" in text else ("https", "", text)
    if scheme.lower() not in ("http", "https") or not rest or {"@", "?"} & set(rest):
        raise ValueError
    return f"{scheme.lower()}://{rest}"


ENDPOINT = UrlOption(_endpoint, "an http:// or https:// address with no login or options")
_S3_SYNTAX = Syntax({"endpoint": ENDPOINT, "region": TEXT, "ca_file": TEXT})
_S3_VARIABLES = {
    "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "ca_file": ("AWS_CA_BUNDLE",),
}

_AZURE_OPTIONS = {"endpoint": ENDPOINT, "account_key": TEXT, "sas_token": TEXT}

_GOOGLE_OPTIONS = {"endpoint": ENDPOINT, "anonymous": BOOLEAN}


def path_and_options(url: Url, syntax: Syntax) -> tuple[str, dict[str, Any]]:
    """Return a URL's path and its options."""
    path, query = _split(url)
    options = syntax.read(replace(url, place="", query=query), f"{url.engine}://")
    return path, options.values


def _split(url: Url) -> tuple[str, str]:
    """Split a URL into its path and its options.

    A `?` starts the options only where `name=` follows it. Any other is a glob's wildcard.
    """
    parts = [url.place, *([] if url.query is None else url.query.split("?"))]
    named = (n for n, part in enumerate(parts) if n and re.match(r"[A-Za-z_][\w-]*=", part))
    first = next(named, len(parts))
    return "?".join(parts[:first]), "?".join(parts[first:])


def url_inside(location: str, name: str) -> str:
    """Return the URL of a folder's entry, with the folder's keys and options."""
    url = Url.parse(location)
    path, query = _split(url)
    place = f"{path.rstrip('/')}/{glob.escape(name)}"
    return replace(url, place=place, query=query or None).text()


class Bucket(ABC):
    """A bucket or container as a `FileSystem`. Each file's name starts with the bucket's name."""

    read_ahead = 1 << 20
    scheme: str
    version_tags: tuple[str, ...]  # the keys of an object's metadata that change with its content
    path: str  # the bucket and the path, from the URL

    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._is_sensitive = endpoint.location, bool(endpoint.sensitive)
        self.deadline = endpoint.load_limits.deadline(60)
        self._listed: tuple[str, set[str]] | None = None  # a folder, and every folder below it
        self._parse(endpoint.location)
        with self._errors():
            self._files = self._connect()

    @abstractmethod
    def _parse(self, location: str) -> None: ...

    @abstractmethod
    def _connect(self) -> fs.FileSystem: ...

    @abstractmethod
    def delta_options(self) -> dict[str, str | None]:
        """Return the endpoint and credentials as storage options for delta-rs."""

    @abstractmethod
    def iceberg_properties(self) -> dict[str, str | None]: ...

    def find(self, pattern: str) -> tuple[str, list[str]]:
        path = PurePosixPath(pattern)
        root = next((p for p in (path, *path.parents) if not glob.has_magic(str(p))), path)
        with self._errors():
            found = self._files.get_file_info(pattern if root == path else str(root))
            if found.is_file:
                return str(path.parent), [pattern]
            if found.type == fs.FileType.NotFound:
                raise InputError(f"There is nothing at {self.shown(pattern)}. Check the spelling.")
            listed = self._files.get_file_info(fs.FileSelector(str(root), recursive=True))
        self._listed = str(root), {entry.path for entry in listed if not entry.is_file}
        wanted = path.relative_to(root).parts
        below = {e.path: PurePosixPath(e.path).relative_to(root).parts for e in listed if e.is_file}
        return str(root), [
            name
            for name, parts in below.items()
            if _matches(parts, wanted) and not any(map(is_bookkeeping, parts))
        ]

    def is_folder(self, name: str) -> bool:
        if self._listed and name.startswith(f"{self._listed[0]}/"):
            return name in self._listed[1]
        with self._errors():
            return bool(self._files.get_file_info(name).type == fs.FileType.Directory)

    def names_in(self, folder: str) -> list[str]:
        return list(self.sizes_in(folder))

    def sizes_in(self, folder: str) -> dict[str, int | None]:
        with self._errors():
            entries = self._files.get_file_info(fs.FileSelector(folder))
        return {entry.base_name: entry.size for entry in entries}

    def real(self, name: str) -> str:
        return name

    def open(self, name: str) -> pa.NativeFile:
        with self._errors():
            return self._files.open_input_file(name)

    def stamp(self, name: str) -> Hashable:
        with self._files.open_input_file(name) as stream:
            return stream.size(), *map(stream.metadata().get, self.version_tags)

    def fingerprint(self, name: str) -> str:
        with self._files.open_input_file(name) as stream:
            tags = [stream.metadata().get(tag) for tag in self.version_tags]
        if not any(tags):
            raise NoHistoryError("its store gives no ETag or version id")
        return ascii(tags)

    def uri(self, name: str) -> str:
        """Return a file's URI as PyIceberg takes it."""
        return f"{self.scheme}://{name}"

    def shown(self, name: str) -> str:
        return f"{self.scheme}://{withheld(name) if self._is_sensitive else name}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {self.shown(self.path)}: {scrub(str(error), self._url).rstrip('.')}. "
                "Check the bucket, the endpoint and the keys."
            ) from None


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether a path matches a glob.

    As on disk, `*` stays within a name, `**` spans folders, and a folder matches all below it.
    """
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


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
        path, given = path_and_options(url, _S3_SYNTAX)
        bucket, has_half_a_key = (
            path.partition("/")[0],
            url.user is not None and url.password is None,
        )
        if not bucket or {"@", "?"} & set(bucket) or has_half_a_key:
            raise InputError(
                "An S3 URL could not be read. Write it as s3://bucket/path, with any of the "
                f"options {', '.join(_S3_VARIABLES)}, and percent-encode any @ in a secret."
            )
        options = (
            given.get(option) or next(filter(None, map(os.environ.get, variables)), None)
            for option, variables in _S3_VARIABLES.items()
        )
        keys = (unquote(url.user), unquote(url.password or "")) if url.user else None
        address = cls(path.rstrip("/"), keys, *options)
        if "ca_file" in given and (address.endpoint or "").lower().startswith("http://"):
            raise InputError(f"s3://{bucket} has a ca_file, and its endpoint has no TLS.")
        return address


class S3Bucket(Bucket):
    """A bucket on Amazon S3 or a compatible store.

        s3://[key:secret@]bucket/path[?endpoint=URL&region=NAME&ca_file=PATH]

    If the URL has no keys, they are found where AWS's own tools look for them.
    """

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


class AzureContainer(Bucket):
    """A container on Azure Blob Storage or Data Lake Storage.

        az://account[:key]@container/path[?endpoint=URL&sas_token=TOKEN]
        abfss://container@account.dfs.core.windows.net/path[?account_key=KEY]

    With no key or token, Azure's default chain of credentials is used.
    """

    scheme, version_tags = "az", ("ETag", "Version-Id")

    def _parse(self, location: str) -> None:
        url = Url.parse(location)
        (path, given), account = path_and_options(url, Syntax(_AZURE_OPTIONS)), url.user
        if url.engine != "az":
            host, _, inside = path.partition("/")
            path, account = f"{url.user or ''}/{inside}", host.partition(".")[0]
        self.path, self._account = (
            path.rstrip("/"),
            account or os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"),
        )
        container = path.partition("/")[0]
        if not (container and self._account) or "@" in container:
            raise InputError(
                "An Azure URL could not be read. Write it as az://account@container/path, with any "
                f"of the options {', '.join(_AZURE_OPTIONS)}."
            )
        self._endpoint, self._token = given.get("endpoint"), given.get("sas_token")
        if url.engine == "abfss" and (self._endpoint or "").startswith("http://"):
            raise InputError("abfss:// asks for TLS, and its endpoint has none. Write abfs://.")
        key = unquote(url.password or "") or given.get("account_key")
        self._key = key or (None if self._token else os.environ.get("AZURE_STORAGE_ACCOUNT_KEY"))

    def _connect(self) -> fs.FileSystem:
        place = urlsplit(self._endpoint or "")
        own = {
            f"{service}_storage_{name}": value
            for service in ("blob", "dfs")
            for name, value in (("authority", place.netloc), ("scheme", place.scheme))
            if value
        }
        token = self._token and f"?{self._token.lstrip('?')}"
        return fs.AzureFileSystem(self._account, account_key=self._key, sas_token=token, **own)

    def delta_options(self) -> dict[str, str | None]:
        return {
            "azure_storage_account_name": self._account,
            "azure_storage_account_key": self._key,
            "azure_storage_sas_key": self._token,
            "azure_storage_endpoint": self._endpoint and f"{self._endpoint}/{self._account}",
            "allow_http": "true" if (self._endpoint or "").startswith("http://") else None,
        }

    def iceberg_properties(self) -> dict[str, str | None]:
        place = urlsplit(self._endpoint or "")
        return {
            "adls.account-name": self._account,
            "adls.account-key": self._key,
            "adls.sas-token": self._token,
            **{f"adls.{service}-storage-authority": place.netloc for service in ("blob", "dfs")},
            **{f"adls.{service}-storage-scheme": place.scheme for service in ("blob", "dfs")},
        }

    def uri(self, name: str) -> str:
        return f"abfss://{name}"


class GoogleBucket(Bucket):
    """A bucket on Google Cloud Storage, read with the application default credentials.

    gs://bucket/path[?endpoint=URL&anonymous=true]
    """

    scheme, version_tags = "gs", ("etag", "generation")

    def _parse(self, location: str) -> None:
        path, given = path_and_options(url := Url.parse(location), Syntax(_GOOGLE_OPTIONS))
        if not path.partition("/")[0] or url.user is not None:
            raise InputError(
                "A Google Cloud Storage URL could not be read. Write it as gs://bucket/path, with "
                f"any of the options {', '.join(_GOOGLE_OPTIONS)}."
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
