"""The file system for Azure Blob Storage and Data Lake Storage.

    az://account[:key]@container/path[?endpoint=URL&sas_token=TOKEN]
    abfss://container@account.dfs.core.windows.net/path[?account_key=KEY]

With no key or token, Azure's default chain of credentials is used.
"""

import os
from urllib.parse import unquote, urlsplit

from pyarrow import fs

from recon_assets.engines.connections.options import TEXT, Syntax
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.files.buckets.bucket import ENDPOINT, Bucket, path_and_options
from recon_assets.support.errors import InputError

_OPTIONS = {"endpoint": ENDPOINT, "account_key": TEXT, "sas_token": TEXT}


class AzureContainer(Bucket):
    """A container on Azure."""

    scheme, version_tags = "az", ("ETag", "Version-Id")

    def _parse(self, location: str) -> None:
        url = Url.parse(location)
        (path, given), account = path_and_options(url, Syntax(_OPTIONS)), url.user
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
                f"of the options {', '.join(_OPTIONS)}."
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
