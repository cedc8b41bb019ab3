"""MongoDB, alone or as a replica set."""

import time
from contextlib import ExitStack, contextmanager

from pymongo import MongoClient

from tests.servers import certificates
from tests.servers.packages import conda_forge
from tests.servers.process import HOST, Sandbox


@contextmanager
def start(members=1):
    """Yield the URL, without a database. With no members it is a standalone server."""
    with ExitStack() as stack:
        options = ["--replSet", "tests"] if members else []
        hosts = [stack.enter_context(_mongod(options)) for _ in range(members or 1)]
        if members:
            _initiate(hosts)
        yield f"mongodb://{','.join(hosts)}"


@contextmanager
def start_with_logins():
    """Yield the URL of a standalone server's administrator, without a database."""
    with _mongod(["--auth"]) as host:
        _command(host, {"createUser": "admin", "pwd": "pw", "roles": ["root"]})
        yield f"mongodb://admin:pw@{host}"


@contextmanager
def _mongod(options):
    with Sandbox("mongodb") as box:
        ca, pem = certificates.issue(box.folder)
        command = [
            conda_forge("mongodb", "8.*") / "bin/mongod",
            *("--dbpath", box.folder, "--bind_ip", HOST, "--port", str(box.port), "--nounixsocket"),
            *("--wiredTigerCacheSizeGB", "0.25", "--setParameter", "enableTestCommands=1"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            *("--tlsMode", "allowTLS", "--tlsCertificateKeyFile", pem, "--tlsCAFile", ca),
            *("--tlsAllowConnectionsWithoutCertificates", *options),
        ]
        host = f"{HOST}:{box.port}"
        with box.serving(command, lambda: _command(host, "ping")):
            yield host


def _initiate(hosts):
    members = [{"_id": n, "host": host, "priority": int(n == 0)} for n, host in enumerate(hosts)]
    _command(hosts[0], {"replSetInitiate": {"_id": "tests", "members": members}})
    for host, role in zip(hosts, ["isWritablePrimary", *["secondary"] * len(hosts)], strict=False):
        deadline = time.monotonic() + 120
        while not _command(host, "hello")[role]:
            assert time.monotonic() < deadline, f"{host} never became {role}"
            time.sleep(0.2)


def _command(host, command):
    with MongoClient(host, directConnection=True, serverSelectionTimeoutMS=2000) as client:
        return client.admin.command(command)
