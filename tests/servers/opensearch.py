"""OpenSearch, as one node with no security plugin."""

import os
from contextlib import contextmanager

import urllib3

from tests.servers.packages import conda_forge
from tests.servers.process import HOST, Sandbox, free_port


@contextmanager
def start():
    """Yield the URL."""
    prefix = conda_forge("opensearch", "3.*")
    home = prefix / "libexec/opensearch"
    (home / "plugins").mkdir(exist_ok=True)
    environment = {
        "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
        "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
    }
    with Sandbox("opensearch", environment) as box:
        config = box.folder / "config"
        box.environment["OPENSEARCH_PATH_CONF"] = str(config)
        box.run("cp", "-r", home / "config", config)
        # Its own options write logs into the folder that it is installed in.
        lines = (config / "jvm.options").read_text().splitlines()
        (config / "jvm.options").write_text(os.linesep.join(x for x in lines if "logs/" not in x))
        settings = {
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            "network.host": HOST,
            "http.port": box.port,
            "transport.port": free_port(),
            "path.data": box.folder / "data",
            "path.logs": box.folder / "logs",
        }
        command = [home / "bin/opensearch", *(f"-E{name}={to}" for name, to in settings.items())]
        health = f"http://{HOST}:{box.port}/_cluster/health"
        with box.serving(command, lambda: urllib3.request("GET", health).json()["status"]):
            yield f"opensearch://{HOST}:{box.port}"
