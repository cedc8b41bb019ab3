"""What each client is given for a URL. Nothing here connects."""

import ssl

import pytest

from recon_assets.engines.connections import libpq
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.lakes.iceberg import _catalog_properties
from recon_assets.engines.sql import trino
from recon_assets.engines.sql.clickhouse.urls import connection_arguments
from recon_assets.engines.sql.mysql import session as mysql
from recon_assets.support.errors import InconclusiveError, InputError
from tests.servers import certificates


def picked(arguments, expected):
    return {name: arguments.get(name) for name in expected}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("clickhouse://h/d", {"interface": "http", "port": None}),
        ("clickhouse://h:8443/d", {"interface": "https"}),
        ("clickhouse://h:9440/d", {"interface": "https"}),
        ("clickhouse://h:8443/d?secure=false", {"interface": "http"}),
        ("clickhouse+https://h?secure=1&secure=true", {"interface": "https"}),
        ("clickhouse+https://h?verify=no&compression=lz4", {"verify": False, "compress": "lz4"}),
        (
            "clickhouse://h?max_threads=2&ch_final=0&role=r&connect_timeout=3",
            {"settings": {"max_threads": "2", "final": "0", "role": "r"}, "connect_timeout": 3},
        ),
    ],
)
def test_clickhouse(url, expected):
    assert picked(connection_arguments(url), expected) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("trino://h/c/s", {"http_scheme": "http", "user": "recon", "catalog": "c", "schema": "s"}),
        ("trino://u@h:443", {"http_scheme": "https", "user": "u", "catalog": "system"}),
        ("trino://u:pw@h:8080", {"http_scheme": "https", "user": "u"}),
        ("trino://u:pw@h:8080?allow_insecure_auth=true", {"http_scheme": "http"}),
        ("trino+https://u:pw@h?allow_insecure_auth=true", {"http_scheme": "https"}),
        ("trino://h?access_token=t", {"http_scheme": "https", "user": None}),
        ("trino://u@h?access_token=t", {"user": None}),
        ("trino://h?access_token=t&session_user=other", {"user": "other"}),
        ("trino://h?cert=c.pem&key=k.pem", {"http_scheme": "https", "user": None}),
        ('trino://h?extra_credential=[["a","b"]]', {"extra_credential": [("a", "b")]}),
        ("trino://h", {"source": "recon"}),
        ("trino://h?source=audit", {"source": "audit"}),
        ('trino://h?roles={"hive":"r"}&client_tags=["x"]', {"roles": {"hive": "r"}}),
    ],
)
def test_trino(url, expected):
    assert picked(trino.connection_arguments(url), expected) == expected


def test_trino_follows_no_address_without_tls_once_it_has_tls():
    session = trino.connection_arguments("trino://h?access_token=t")["http_session"]
    with pytest.raises(ValueError, match="No connection adapters"):
        session.get_adapter("http://h/v1/statement/queued")


def test_trino_takes_only_session_properties_that_are_known_to_be_harmless():
    url = 'trino://h?session_properties={{"query_max_run_time":"1h"{}}}'
    assert trino.connection_arguments(url.format(""))["session_properties"]
    with pytest.raises(InconclusiveError, match=r"rows: hive.ignore_absent_partitions\."):
        trino.connection_arguments(url.format(',"hive.ignore_absent_partitions":"true"'))


@pytest.mark.parametrize(
    ("options", "verify_mode", "checks_name"),
    [
        ("ssl=require", ssl.CERT_NONE, False),
        ("ssl_mode=preferred&ssl=true", ssl.CERT_NONE, False),
        ("ssl_verify_cert=required", ssl.CERT_REQUIRED, False),
        ("ssl_mode=required&ssl_verify_cert=1", ssl.CERT_REQUIRED, False),
        ("ssl_mode=required&ssl_ca=ca.pem", ssl.CERT_REQUIRED, False),
        ("ssl_ca=ca.pem&ssl_check_hostname=false", ssl.CERT_REQUIRED, False),
        ("ssl_ca=ca.pem", ssl.CERT_REQUIRED, True),
        ("ssl_mode=required&ssl_verify_identity=true", ssl.CERT_REQUIRED, True),
    ],
)
def test_mysql_takes_the_strictest_of_its_tls_options(options, verify_mode, checks_name):
    certificates.authority().cert_pem.write_to_path("ca.pem")
    context = mysql.connection_arguments(f"mysql+pymysql://u@h/d?{options}")["ssl"]
    assert (context.verify_mode, context.check_hostname) == (verify_mode, checks_name)


@pytest.mark.parametrize(
    ("options", "variable", "expected"),
    [
        ("", "", {}),
        ("host=a&host=b&port=1&options=", "", {"host": ["a", "b"], "port": "1"}),
        ("ssl=true", "prefer", {"sslmode": "require"}),
        ("ssl=true", "verify-full", {"sslmode": "verify-full"}),
        ("sslrootcert=system", "", {"sslrootcert": "system", "sslmode": "verify-full"}),
        ("sslcert=c&sslmode=prefer", "", {"sslcert": "c", "sslmode": "prefer"}),
    ],
)
def test_libpq(monkeypatch, options, variable, expected):
    monkeypatch.setenv("PGSSLMODE", variable)
    assert libpq.keywords(Url.parse(f"postgresql+asyncpg://h/d?{options}")) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            "iceberg+https://h/api?warehouse=W&token=T&ssl.cabundle=ca.pem&header.X-A=b",
            {
                "type": "rest",
                "uri": "https://h/api",
                "warehouse": "W",
                "token": "T",
                "ssl": {"cabundle": "ca.pem"},
                "header.X-A": "b",
            },
        ),
        ("iceberg://lake?py-catalog-impl=own.Catalog", {"py-catalog-impl": "own.Catalog"}),
        ("iceberg+glue://?glue.region=R", {"type": "glue", "glue.region": "R"}),
        (
            "iceberg+postgresql://u@h/db?catalog=C&sslmode=require",
            {"type": "sql", "uri": "postgresql://u@h/db?sslmode=require", "catalog": "C"},
        ),
    ],
)
def test_iceberg(url, expected):
    assert _catalog_properties(Url.parse(url)) == expected


@pytest.mark.heavy
def test_snowflake_is_given_typed_values():
    from recon_assets.engines.sql.snowflake import connection_arguments

    url = "snowflake://u:pw@account/db/s?warehouse=W&role=R&"
    given = connection_arguments(url + "disable_ocsp_checks=false&ocsp_fail_open=0&login_timeout=5")
    assert given == {
        "account": "account",
        "user": "u",
        "password": "pw",
        "database": "db",
        "schema": "s",
        "warehouse": "W",
        "role": "R",
        "protocol": "https",
        "login_timeout": 5,
        "disable_ocsp_checks": False,
        "ocsp_fail_open": False,
    }
    assert connection_arguments(url + "insecure_mode=False")["disable_ocsp_checks"] is False
    for wrong in ("disable_ocsp_checks=nope", "sslmode=require", "timezone=Asia/Tokyo"):
        with pytest.raises(InputError, match=wrong.partition("=")[0]):
            connection_arguments(url + wrong)
    with pytest.raises(InputError, match="contradict"):
        connection_arguments(url + "protocol=http&ssl=true")


@pytest.mark.heavy
def test_spark_takes_its_options_in_either_notation():
    from pyspark.sql.connect.client import DefaultChannelBuilder

    from recon_assets.engines.sql.spark import connection_string

    for options in (
        "?token=a%2Bb%3D&use_ssl=1&x-databricks-cluster-id=c",
        "/;token=a+b=;use_ssl=True;x-databricks-cluster-id=c",
    ):
        channel = DefaultChannelBuilder(connection_string(f"sc://h:443{options}"))
        assert (channel.endpoint, channel.use_ssl, channel.token) == ("h:443", True, "a+b=")
        assert channel.metadata() == [("x-databricks-cluster-id", "c")]
    for secure in ("sc://h:443", "sc://h/;authorization=Bearer%20t"):
        assert DefaultChannelBuilder(connection_string(secure)).use_ssl
    for wrong in ("sc://u:pw@h", "sc://h?token=t&use_ssl=false", "sc://h?session_id=1"):
        with pytest.raises(InputError):
            connection_string(wrong)
