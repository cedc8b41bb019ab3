"""MinIO, which speaks S3."""

from contextlib import contextmanager

import urllib3

from tests.servers.packages import conda_forge
from tests.servers.process import HOST, Sandbox, free_port

ACCESS_KEY, SECRET_KEY = "recon-tests", "not-a-real-secret"
KMS_KEY = "recon-tests-key"


@contextmanager
def start():
    """Yield the endpoint."""
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{'A' * 43}=",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with Sandbox("minio", environment) as box:
        command = [
            *(conda_forge("minio-server", "*") / "bin/minio", "server", box.folder / "data"),
            *("--address", f"{HOST}:{box.port}", "--console-address", f"{HOST}:{free_port()}"),
        ]
        endpoint = f"http://{HOST}:{box.port}"

        def answers():
            assert urllib3.request("GET", f"{endpoint}/minio/health/cluster").status == 200

        with box.serving(command, answers):
            yield endpoint
