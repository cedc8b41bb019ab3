"""The archive on S3 or Ceph. Each object is written once, with encryption and Object Lock."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from recon_assets.engines.connections.urls import scrub
from recon_assets.engines.files.buckets import Address
from recon_assets.evidence.bundle import BREAKS, MANIFEST, PUBLIC_KEY, SIGNATURE
from recon_assets.evidence.verification import Fault
from recon_assets.spec.settings import Archive
from recon_assets.support.errors import InputError, missing_extra

_ENCRYPTIONS = {"s3": "AES256", "kms": "aws:kms"}


class S3Archive:
    """Uploads bundles to an s3:// URL, and downloads them for verification."""

    def __init__(self, url: str) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ModuleNotFoundError:
            raise missing_extra("An archive on S3", "s3") from None
        address, self._url = Address.of(url), url
        self.location = f"s3://{address.path}"
        self._bucket, _, prefix = address.path.partition("/")
        self._prefix = prefix and f"{prefix}/"
        names = "aws_access_key_id", "aws_secret_access_key"
        with self._errors():
            self._client = boto3.session.Session().client(
                "s3",
                endpoint_url=address.endpoint,
                region_name=address.region,  # if None, boto3 uses the AWS profile's
                verify=address.ca_file,
                config=Config(
                    retries={"mode": "standard"},
                    connect_timeout=15,
                    request_checksum_calculation="when_required",  # Ceph may lack CRC32
                ),
                **dict(zip(names, address.keys or (), strict=False)),
            )

    def upload(self, bundle: Path, how: Archive, now: datetime) -> dict[str, str | None]:
        """Upload a bundle, manifest last, overwriting nothing. Return each file's version."""
        options: dict[str, Any] = {}
        if how.encryption in _ENCRYPTIONS:
            options["ServerSideEncryption"] = _ENCRYPTIONS[how.encryption]
        if how.kms_key:
            options["SSEKMSKeyId"] = how.kms_key
        if how.retention:
            options["ObjectLockMode"] = how.lock.upper()
            options["ObjectLockRetainUntilDate"] = now + how.retention
        with self._errors():
            order = BREAKS, PUBLIC_KEY, SIGNATURE, MANIFEST
            return {name: self._put(bundle / name, options) for name in order}

    def download(self, folder: Path) -> list[Fault]:
        """Download the first version of each object. Return a fault for each sign of tampering.

        Object Lock protects a version, but a later version or a delete marker can still hide it.
        """
        versions, faults = defaultdict(list), []
        with self._errors():
            listing = self._client.get_paginator("list_object_versions")
            for page in listing.paginate(Bucket=self._bucket, Prefix=self._prefix):
                for version in page.get("Versions", ()):
                    versions[version["Key"]].append(version["VersionId"])
                for marker in page.get("DeleteMarkers", ()):
                    name = marker["Key"].removeprefix(self._prefix)
                    faults.append(Fault(name, "was removed: a delete marker hides it"))
            for key, newest_first in versions.items():
                name = PurePosixPath(key.removeprefix(self._prefix))
                if name.is_absolute() or ".." in name.parts or key.endswith("/"):
                    faults.append(Fault(key, "was added"))
                    continue
                if len(newest_first) > 1:
                    faults.append(Fault(str(name), "was changed: a later version covers the first"))
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                first = {"VersionId": newest_first[-1]}
                self._client.download_file(self._bucket, key, str(folder / name), first)
        return faults

    def _put(self, file: Path, options: dict[str, Any]) -> str | None:
        place = {"Bucket": self._bucket, "Key": self._prefix + "/".join(file.parts[-3:])}
        with file.open("rb") as body:
            checksum = hashlib.file_digest(body, "sha256").digest()
            body.seek(0)
            try:
                stored = self._client.put_object(
                    **place,
                    **options,
                    Body=body,
                    IfNoneMatch="*",
                    ChecksumSHA256=base64.b64encode(checksum).decode(),
                )
            except self._client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] != "PreconditionFailed":
                    raise
                stored = self._client.get_object(**place)
                if hashlib.file_digest(stored["Body"], "sha256").digest() != checksum:
                    raise InputError(
                        f"{self.location} already has another {place['Key']}. Two ledgers cannot "
                        "share an archive."
                    ) from None
        version: str | None = stored.get("VersionId")
        return version

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError, OSError, ValueError) as error:
            reason = scrub(str(error), self._url).rstrip(".")
            raise InputError(f"The archive {self.location} cannot be used: {reason}.") from None
