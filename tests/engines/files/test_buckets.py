"""Azure's and Google's storage, on their emulators."""

from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pytest
import urllib3
from deltalake import write_deltalake
from pyarrow import fs

from tests.command import diff
from tests.servers import object_stores
from tests.servers.object_stores import ACCOUNT, KEY

pytestmark = pytest.mark.heavy

ID = "--key", "id"


def test_files_and_a_delta_table_on_azure_are_read_and_the_key_is_never_shown(stores):
    write_deltalake("lake", pa.table({"id": [1, 2]}))
    one, key = stores.parquet.save({"id": [1]}), quote(KEY, safe="")
    with object_stores.azure() as place:
        own = {
            f"{service}_storage_{name}": value
            for service in ("blob", "dfs")
            for name, value in (("authority", place), ("scheme", "http"))
        }
        files = fs.AzureFileSystem(ACCOUNT, account_key=KEY, **own)
        files.create_dir("tests")
        contents = {str(path): path.read_bytes() for path in Path("lake").rglob("*.*")}
        for name, data in {**contents, "csv/n=1/a.csv": b"id\n1\n2\n"}.items():
            with files.open_output_stream(f"tests/{name}") as stream:
                stream.write(data)
        for url in (
            f"az://{ACCOUNT}:{key}@tests/lake?endpoint=http://{place}",
            f"abfs://tests@{ACCOUNT}.dfs.core.windows.net/csv/*/a.csv?endpoint=http://{place}&account_key={key}",
        ):
            for assurance in ("verified", "carried"):
                answer = diff(one, url, *ID, "--columns", "id", "--incremental", "state")
                assert (answer.breaks, answer.json["assurance"]) == ({"phantom": 1}, assurance)
                assert key not in answer.stdout


def test_a_file_on_google_cloud_storage_is_read(stores):
    with object_stores.google("tests") as place:
        upload = f"http://{place}/upload/storage/v1/b/tests/o?uploadType=media&name=a.csv"
        assert (
            urllib3.request(
                "POST", upload, body=b"id\n1\n2\n", headers={"Content-Type": "text/csv"}
            ).status
            == 200
        )
        url = f"gs://tests/a.csv?anonymous=true&endpoint=http://{place}"
        assert diff(stores.parquet.save({"id": [1]}), url, *ID).breaks == {"phantom": 1}
