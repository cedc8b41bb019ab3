"""PostgreSQL: Debian's build where the machine has one, else conda-forge's."""

import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from tests.servers import certificates
from tests.servers.packages import conda_forge
from tests.servers.process import HOST, Sandbox

_ACCESS = f"host all,replication postgres {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n"


def programs(newest=False):
    installed = sorted(Path("/usr/lib/postgresql").glob("[1-9][3-9]/bin/initdb"))
    return (
        installed[-1].parent
        if installed and not newest
        else conda_forge("postgresql", "18.*") / "bin"
    )


def oldest():
    """The programs of the oldest version that Recon supports. This build has no ICU."""
    return conda_forge("libpq", "13.*", "postgresql 13.*") / "bin"


def with_extensions():
    """The programs of a build that has PostGIS and pgvector."""
    return conda_forge("postgis", "3.*", "pgvector") / "bin"


@contextmanager
def start(*, tls=True, standby_of=None, newest=False, build=None, environment=None):
    """Yield the URL of the superuser, who alone needs no password, without a database."""
    with restartable(
        tls=tls, standby_of=standby_of, newest=newest, build=build, environment=environment
    ) as (url, _):
        yield url


@contextmanager
def restartable(*, tls=False, standby_of=None, newest=False, build=None, environment=None):
    """Yield the URL, and a block in which the server is down."""
    build = build or programs(newest)
    with Sandbox("postgresql", environment) as box, ExitStack() as running:
        data = box.folder / "data"
        if standby_of:
            box.run(build / "pg_basebackup", "-d", standby_of, "-D", data, "-RN", "-cfast")
        else:
            box.run(
                build / "initdb",
                data,
                "-Upostgres",
                "-EUTF8",
                "--locale=C.UTF-8",
                "--no-sync",
            )
        (data / "pg_hba.conf").write_text(_ACCESS)
        settings = [f"port={box.port}", f"listen_addresses={HOST}", "unix_socket_directories="]
        settings += ["fsync=off", "wal_level=logical", "max_wal_size=256MB"]
        if tls:
            _, pem = certificates.issue(box.folder)
            settings += ["ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}"]
        command = [build / "postgres", "-D", data, *(f"--{each}" for each in settings)]
        url = f"postgresql://postgres@{HOST}:{box.port}"

        def serve():
            running.enter_context(
                box.serving(command, lambda: psycopg.connect(url).close(), signal.SIGQUIT)
            )

        @contextmanager
        def down():
            running.close()
            yield
            serve()

        serve()
        yield url, down
