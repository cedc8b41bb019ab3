"""MySQL from conda-forge, and MariaDB from Debian.

Both run with a zone, a mode and limits that a reader must not depend on.
"""

import os
import subprocess
from contextlib import contextmanager
from urllib.parse import urlparse

import pymysql

from tests.servers import certificates
from tests.servers.packages import conda_forge, debian
from tests.servers.process import HOST, Sandbox

_AWKWARD = [
    "--default-time-zone=+05:45",
    "--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH",
    "--group-concat-max-len=64",
    "--transaction-isolation=READ-UNCOMMITTED",
]


@contextmanager
def start_mysql(*, awkward=True):
    """Yield the URL of root, who has no password, without a database."""
    mysqld = [conda_forge("mysql-server", "9.*") / "bin/mysqld", "--no-defaults"]
    with Sandbox("mysql") as box:
        box.run(*mysqld, "--initialize-insecure", f"--datadir={box.folder}/data")
        with _serving(box, [*mysqld, "--mysqlx=OFF", "--skip-log-bin"], awkward) as url:
            yield url


@contextmanager
def start_mariadb(*, awkward=True):
    root = debian("mariadb-server-core")
    libraries = os.pathsep.join(map(str, root.glob("**/lib/*-linux-gnu")))
    options = ["--no-defaults", f"--basedir={root}/usr"]
    with Sandbox("mariadb", {"LD_LIBRARY_PATH": libraries}) as box:
        (box.folder / "data/mysql").mkdir(parents=True)
        for made in (box.folder / "data", box.folder / "data/mysql"):
            os.chown(made, box.folder.stat().st_uid, -1)
        scripts = root / "usr/share/mysql"
        names = ("system_tables", "performance_tables", "system_tables_data")
        bootstrap = box.folder / "bootstrap.sql"
        bootstrap.write_text(
            "USE mysql;\nSET @auth_root_socket = NULL;\n"
            + "".join((scripts / f"mysql_{name}.sql").read_text() for name in names)
        )
        # On starting, it deletes every server's temporary tables from its temporary folder.
        mariadbd = [root / "usr/sbin/mariadbd", *options, f"--tmpdir={box.folder}"]
        box.run(
            "sh",
            "-c",
            '"$@" < bootstrap.sql',
            "sh",
            *mariadbd,
            "--bootstrap",
            f"-h{box.folder}/data",
        )
        with _serving(box, mariadbd, awkward) as url:
            yield url


def dump(url):
    """Return what MariaDB's own tool writes for a database, with all of its stored programs."""
    return _client("mariadb-dump", url, "--routines", "--events", "--triggers", "--hex-blob")


def restore(url, script):
    _client("mariadb", url, "--binary-mode", "--init-command=SET sql_mode = ''", script=script)


def _client(program, url, *options, script=None):
    root, place = debian("mariadb-client"), urlparse(url)
    command = root / "usr/bin" / program, "--no-defaults", "--default-character-set=utf8mb4"
    login = f"--host={place.hostname}", f"--port={place.port}", "--user=root"
    libraries = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, root.glob("**/lib/*-linux-gnu")))}
    done = subprocess.run(
        [*command, *login, *options, place.path[1:]],
        input=script,
        env=libraries,
        capture_output=True,
        check=False,
    )
    assert not done.returncode, done.stderr
    return done.stdout


@contextmanager
def _serving(box, command, awkward):
    _, pem = certificates.issue(box.folder)
    command = [
        *command,
        *(f"--datadir={box.folder}/data", f"--socket={box.folder}/socket"),
        *(f"--port={box.port}", f"--bind-address={HOST}", f"--ssl-cert={pem}", f"--ssl-key={pem}"),
        *("--innodb-flush-log-at-trx-commit=0", "--performance-schema=OFF"),
        f"--secure-file-priv={box.folder}",
        *(_AWKWARD if awkward else []),
    ]
    with box.serving(
        command,
        lambda: pymysql.connect(host=HOST, port=box.port, user="root", ssl_disabled=True).close(),
    ):
        yield f"mysql://root@{HOST}:{box.port}"
