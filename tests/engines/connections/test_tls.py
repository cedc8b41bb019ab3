"""A URL that asks for TLS gets it or is refused. A listener sees what is really sent."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from recon_assets import ReconError
from recon_assets.control.alerts.channels import send_mail
from recon_assets.control.transport import kafka
from recon_assets.engines import registry
from recon_assets.ledger.database import Ledger
from recon_assets.spec.control import Kafka
from recon_assets.spec.request import Endpoint
from recon_assets.spec.settings import Channel
from recon_assets.support.errors import DeliveryError
from tests.command import Place, diff
from tests.servers import certificates, listener, smtp

# Each kind of URL, with the options that make its client give up at once.
KINDS = {
    "clickhouse": "://u:pw@{}/d",
    "trino": "://u@{}/c/s?max_attempts=1",
    "opensearch": "://u:pw@{}/i",
    "elasticsearch": "://{}/i?api_key=k",
    "postgresql": "://u:pw@{}/d",
    "mysql": "://u:pw@{}/d",
    "mariadb+pymysql": "://u:pw@{}/d",
    "mongodb": "://u:pw@{}/d?serverSelectionTimeoutMS=60&directConnection=true",
    "iceberg+http": "://{}/api?token=t",
    "iceberg+postgresql+psycopg2": "://u:pw@{}/d",
    "sqlalchemy+trino": "://u@{}/c/s?max_attempts=1",
    "sqlalchemy+postgresql+psycopg": "://u:pw@{}/d",
    "sqlalchemy+mysql+pymysql": "://u:pw@{}/d",
    "clickhousedb": "://u:pw@{}/d",
}
# How people ask for TLS, in the words of any driver.
SUFFIXES = "+https", "+HTTPS", "+tls", "+ssl", "+SSL", "+secure"
DEMANDS = [
    *(
        f"{name}={value}"
        for name in ("secure", "ssl", "tls", "use_ssl", "SSL", "useSSL", "requiressl", "encrypt")
        for value in ("true", "True", "1", "yes", "require")
    ),
    *("ssl", "secure=", "http_scheme=https", "protocol=https", "protocol=HTTPS", "interface=https"),
    *("sslmode=require", "sslmode=verify-full", "ssl_mode=REQUIRED", "ssl-mode=verify_ca"),
    *("ssl_verify_cert=required", "ssl_verify_identity=true"),
    *("ca_cert=ca.pem", "ca_certs=ca.pem", "ssl_ca=ca.pem", "sslrootcert=ca.pem"),
    *("tlsCAFile=ca.pem", "ssl.cabundle=ca.pem", "tlsInsecure=false"),
    *("tlsAllowInvalidCertificates=false", "ssl_min_protocol_version=TLSv1.2"),
]
DENIALS = "secure=false", "ssl=false", "tls=false", "sslmode=disable", "ssl_mode=disabled"


@pytest.fixture(autouse=True)
def _files():
    certificates.authority().cert_pem.write_to_path("ca.pem")
    Path("a.csv").write_text("id\n1\n")


def listening(kind):
    return listener.start(listener.MYSQL_GREETING if "mysql" in kind or "maria" in kind else b"")


def opening(url):
    """Open a table as a run does. The listener has none, so it always ends in an error."""
    endpoint = Endpoint(url, "t")
    with pytest.raises(ReconError):
        registry.open_table(registry.engine_of(endpoint), endpoint)


def demanding(kind, rest, chance):
    """Return a URL with at least one demand for TLS, among options that may contradict it."""
    place, _, own = rest.partition("?")
    suffix = chance.choice(SUFFIXES) if chance.random() < 0.2 else ""
    options = chance.sample(DEMANDS, chance.choice([0, 1] if suffix else [1, 1, 1, 2]))
    if options and chance.random() < 0.3:
        options.append(chance.choice([*DENIALS, f"{options[0].partition('=')[0]}=false"]))
    options += filter(None, own.split("&"))
    chance.shuffle(options)
    return f"{kind}{suffix}{place}?{'&'.join(options)}"


@pytest.mark.parametrize("kind", KINDS)
def test_no_url_that_asks_for_tls_sends_anything_in_the_clear(kind):
    chance = random.Random(kind)
    for _ in range(30):
        with listening(kind) as server:
            opening(url := demanding(kind, KINDS[kind].format(server.address), chance))
        assert server.in_the_clear == [], url


@pytest.mark.parametrize("kind", KINDS)
def test_the_listener_sees_a_url_that_does_not_ask(kind):
    with listening(kind) as server:
        opening(kind + KINDS[kind].format(server.address))
    assert server.in_the_clear


@pytest.mark.parametrize(
    "url",
    [
        *(f"clickhouse{s}://u:pw@{{}}/d" for s in ("+https", "+HTTPS", "+tls", "+ssl")),
        *(f"clickhouse://u:pw@{{}}/d?{o}" for o in ("secure=true", "secure=1", "ca_cert=ca.pem")),
        "clickhouse+http://u:pw@{}/d?protocol=https",
        "clickhousedb://u:pw@{}/d?secure=1",
        "opensearch+HTTPS://u:pw@{}/i",
        "opensearch://u:pw@{}/i?verify_certs=false",
        "trino+https://u@{}/c/s?max_attempts=1",
        "trino://u@{}/c/s?http_scheme=https&max_attempts=1",
        "trino://u:pw@{}/c/s?max_attempts=1",
        "trino://{}/c/s?access_token=t&max_attempts=1",
        'trino://{}/c/s?http_headers={{"Authorization":"Bearer t"}}&max_attempts=1',
        "sqlalchemy+trino://u@{}/c/s?http_scheme=https&max_attempts=1",
        "iceberg+HTTPS://{}/api?token=t",
        "iceberg+postgresql+psycopg2://u:pw@{}/d?sslmode=require",
        "mongodb://{}/d?tlsAllowInvalidHostnames=true&serverSelectionTimeoutMS=500",
        "postgresql://u:pw@{}/d?sslrootcert=ca.pem",
        "postgresql+psycopg2://u:pw@{}/d?ssl=true",
        "postgresql://u:pw@{}/d?channel_binding=require",
        "postgresql://u:pw@{}/d?sslcertmode=require",
        "postgresql://u:pw@{}/d?ssl_max_protocol_version=TLSv1.3",
        *(
            pytest.param(url, marks=pytest.mark.heavy)
            for url in ("sc://{}?use_ssl=1", "sc+tls://{}", "sc://{}/;use_ssl=yes;user_id=a@b.test")
        ),
        pytest.param("s3://k:s@b/a.csv?endpoint=HTTPS://{}", marks=pytest.mark.heavy),
    ],
)
def test_a_usual_way_to_ask_for_tls_starts_a_handshake(url):
    with listener.start() as server:
        diff(Place(url.format(server.address), "t"), "a.csv", "--key", "id")
    assert (server.in_the_clear, server.attempts_at_tls > 0) == ([], True)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("clickhouse://u:pw@{}/d?secure=maybe", "'secure' of clickhouse://u@"),
        ("clickhouse://u:pw@{}/d?secur=true", "has no option 'secur'"),
        ("clickhouse://u:pw@{}/d?secure=true&secure=false", "gives 'secure' twice"),
        ("clickhouse+https://u:pw@{}/d?secure=false", "+https and 'secure', which contradict"),
        ("clickhouse://u:pw@{}?database=d", "has no option 'database'"),
        ("clickhouse://{}/d?user=u&password=pw&ssl=true", "as clickhouse://user:password@host"),
        ("clickhouse://{}/d?max_threads=1&ch_max_threads=2", "contradict"),
        ("postgresql://u:pw@{}/d sslmode=require", "out of place"),
        ("postgresql://u:pw@{}/d#sslmode=require", "out of place"),
        ("mysql://u:pw@{}/d?charset=utf8,ssl=true", "out of place"),
        ("postgresql://u:pw@{}/d?dbname=other", "names one database in its path"),
        ("iceberg://lake?type=rest&uri=http://{}&token=t&ssl.cabundle=ca.pem", "`uri` has none"),
        ("clickhouse+grpc://u:pw@{}/d", "has no suffix +grpc"),
        ("clickhouse://u:pw@{}/d&secure=true", "out of place"),
        ("clickhouse://u:pw@{}/d?client_name=a;secure=true", "out of place"),
        ("clickhouse://{}/d?secure=true&client_name=me@127.0.0.1:1", "percent-encode"),
        ("opensearch+http://{}/i?ca_certs=ca.pem", "contradict"),
        ("trino+http://u:pw@{}/c/s", "declines TLS"),
        ("trino://u:pw@{}/c/s?access_token=t", "more than one login"),
        ("postgresql+ssl://u:pw@{}/d", "has no suffix +ssl"),
        ("postgresql://u:pw@{}/d?sslmode=require&requiressl=0", "contradict"),
        ("mysql+tls://u:pw@{}/d", "has no suffix +tls"),
        ("mysql://u:pw@{}/d?ssl_mode=disabled&ssl_verify_cert=true", "contradict"),
        ("mongodb://u:pw@{}/d?tls=true&tls=false", "gives 'tls' twice"),
        ("iceberg+http://{}/api?token=t&ssl=true", "has no option 'ssl'"),
        ("s3+https://k:s@b/a.csv?endpoint=http://{}", "has no suffix +https"),
        ("s3://k:s@b/a.csv?endpoint=http://{}&ca_file=ca.pem", "its endpoint has no TLS"),
        ("s3://k:s@b/a.csv?endpoint=https://{0}&endpoint=http://{0}", "gives 'endpoint' twice"),
        ("gs://b/a.csv?anonymous=true&endpoint=tls://{}", "must be an http:// or https://"),
        ("abfss://c@a.dfs.core.windows.net/a.csv?account_key=aw==&endpoint=http://{}", "abfs://"),
        ("sqlalchemy+sqlite:///a.db?sslmode=require&host={}", "ignores the option 'sslmode'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Query string argument")
def test_a_url_that_cannot_be_honoured_is_refused_before_it_connects(url, cause):
    with listener.start() as server:
        refusal = diff(Place(url.format(server.address), "t"), "a.csv", "--key", "id").refusal
    assert cause in refusal
    assert (server.in_the_clear, server.attempts_at_tls) == ([], 0)


@pytest.mark.parametrize("option", ["ssl=require", "ssl_verify_cert=required", "ssl_key=ca.pem"])
def test_mysql_logs_in_to_no_server_that_lacks_the_tls_asked_for(option):
    with listening("mysql") as server:
        refusal = diff(Place(f"mysql://u:pw@{server.address}/d?{option}", "t"), "a.csv").refusal
    assert ("SSL is required" in refusal, server.in_the_clear) == (True, [])


@pytest.mark.parametrize(
    "url", ["postgresql+ssl://u@{}/d", "postgresql://u@{}/d?sslrootcert=ca.pem"]
)
def test_the_ledger_drops_no_demand_for_tls(url):
    with listener.start() as server, pytest.raises(ReconError):
        Ledger(url.format(server.address), Path.cwd()).upgrade()
    assert server.in_the_clear == []


@pytest.mark.parametrize(
    ("options", "delivered"),
    [("", 1), ("tls=true", 0), ("starttls=required", 0), ("ca_file=ca.pem", 0), ("secure=1", 0)],
)
def test_mail_that_asks_for_tls_is_not_given_to_a_relay_without_it(options, delivered):
    with smtp.start() as server, suppress(DeliveryError):
        url = f"smtp://{server.address}?{options}"
        channel = Channel(smtp=url, sender="a@bank.test", to=("b@bank.test",))
        send_mail(url, channel, {"subject": "s", "body": "b"})
    assert len(server.received) == delivered


@pytest.mark.parametrize(
    ("brokers", "options"),
    [
        ("{}", {"ssl.ca.location": "ca.pem"}),
        ("{}", {"ssl.ca.location": "ca.pem", "security.protocol": "SASL_PLAINTEXT"}),
        ("SSL://{}", {}),
    ],
)
def test_kafka_refuses_tls_options_that_its_protocol_would_not_use(brokers, options):
    with listener.start() as server:
        cluster = Kafka(brokers=brokers.format(server.address), options=options)
        with pytest.raises(ReconError, match="asks for TLS"):
            kafka.client(kafka.library().Producer, cluster, {}, {})
