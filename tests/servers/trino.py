"""Trino, as one node with a catalog in memory and one of Iceberg tables, `lake`."""

import base64
import hashlib
import json
import os
from contextlib import contextmanager

import sqlalchemy as sa

from tests.servers import certificates
from tests.servers.packages import conda_forge
from tests.servers.process import HOST, Sandbox

PASSWORD = "correct-horse"


def _secure(box, home, port, token_key):
    """Return the settings of an HTTPS port that takes `ann`'s password, or a signed token."""
    _, pem = certificates.issue(box.folder)
    box.run("ln", "-s", home / "plugin/password-authenticators", "plugin")
    box.run("ln", "-s", home / "plugin/session-property-managers", "plugin")
    salt = os.urandom(8)
    hashed = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), salt, 1000)
    rules = [{"user": "tuned", "sessionProperties": {"optimize_metadata_queries": "true"}}]
    files = {
        "passwords": f"ann:1000:{salt.hex()}:{hashed.hex()}\n",
        "password-authenticator.properties": "password-authenticator.name=file\n"
        "file.password-file=etc/passwords\n",
        "token.key": base64.b64encode(token_key).decode(),
        "rules.json": json.dumps(rules),
        "session-property-config.properties": "session-property-config.configuration-manager=file\n"
        "session-property-manager.config-file=etc/rules.json\n",
    }
    for name, text in files.items():
        (box.folder / "etc" / name).write_text(text)
    return {
        "http-server.https.enabled": "true",
        "http-server.https.port": port,
        "http-server.https.keystore.path": pem,
        "http-server.authentication.type": "PASSWORD,JWT",
        "http-server.authentication.jwt.key-file": "etc/token.key",
        "http-server.authentication.allow-insecure-over-http": "true",  # for the node itself
        "internal-communication.shared-secret": os.urandom(32).hex(),
    }


@contextmanager
def start(postgresql=None, https_port=None, token_key=b""):
    """Yield the URL of the default schema. A PostgreSQL database becomes the catalog `pg`."""
    prefix = conda_forge("trino-server", "*")
    home = prefix / "opt/trino-server"
    with Sandbox("trino") as box:
        box.run("mkdir", "-p", "plugin", "etc/catalog")
        box.run("ln", "-s", home / "plugin/memory", home / "plugin/iceberg", "plugin")
        settings = {
            "node.environment": "tests",
            "node.internal-address": HOST,
            "node.bind-ip": HOST,
            "http-server.http.port": box.port,
            "discovery.uri": f"http://{HOST}:{box.port}",
            "web-ui.enabled": "false",
            **(_secure(box, home, https_port, token_key) if https_port else {}),
        }
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (box.folder / "etc/config.properties").write_text("".join(lines))
        (box.folder / "etc/catalog/memory.properties").write_text("connector.name=memory\n")
        (box.folder / "etc/catalog/lake.properties").write_text(
            "connector.name=iceberg\niceberg.catalog.type=TESTING_FILE_METASTORE\n"
            f"hive.metastore.catalog.dir=file://{box.folder}/lake\n"
        )
        if postgresql:
            box.run("ln", "-s", home / "plugin/postgresql", "plugin")
            (box.folder / "etc/catalog/pg.properties").write_text(
                "connector.name=postgresql\nconnection-user=postgres\n"
                f"connection-url=jdbc:{postgresql.replace('postgres@', '')}\n"
            )
        command = [
            *(prefix / "lib/jvm/bin/java", "-Xmx1500m", "-XX:TieredStopAtLevel=1"),
            *("-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"),
            *("-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"),
        ]

        url = f"trino://tests@{HOST}:{box.port}/memory/default"

        def answers():
            """It takes queries a little before it has a node to run them on."""
            with sa.create_engine(url).connect() as connection:
                connection.exec_driver_sql(
                    "CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS n"
                ).all()
                connection.exec_driver_sql("SELECT count(*) FROM system.jdbc.tables").all()
                connection.exec_driver_sql("SELECT count(*) FROM ready").all()
                connection.exec_driver_sql("DROP TABLE ready")

        with box.serving(command, answers):
            yield url
