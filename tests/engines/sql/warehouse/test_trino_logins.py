"""Trino's logins over TLS, on a port that is not 443, and the session that it gives each user."""

import base64
import hmac
import json
import os
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy as sa

from tests.command import Place, diff, recon
from tests.servers import certificates, trino
from tests.servers.packages import UnavailableError
from tests.servers.process import HOST, free_port

pytestmark = pytest.mark.heavy

KEY = os.urandom(32)


@pytest.fixture(scope="module")
def ports():
    https_port = free_port()
    try:
        with trino.start(https_port=https_port, token_key=KEY) as url:
            with sa.create_engine(url).connect() as connection:
                connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS id").all()
            yield {"https": https_port, "http": sa.make_url(url).port}
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def compare(ports):
    certificates.authority().cert_pem.write_to_path("ca.pem")
    Path("a.csv").write_text("id\n1\n2\n")

    def compare(start, options="verify=ca.pem", port="https"):
        url = f"{start}{HOST}:{ports[port]}/memory/default?{options}&max_attempts=1"
        return diff(Place(url, "t"), "a.csv", "--key", "id")

    return compare


def token(user):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    parts = {"alg": "HS256", "typ": "JWT"}, {"sub": user}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encoded(hmac.digest(KEY, signed, "sha256"))).decode()


@pytest.mark.parametrize("scheme", ["trino", "trino+https", "sqlalchemy+trino"])
def test_a_password_logs_in_over_tls(compare, scheme):
    assert compare(f"{scheme}://ann:{trino.PASSWORD}@").breaks == {"phantom": 1}


def test_a_wrong_password_is_refused_and_not_shown(compare):
    refusal = compare("trino://ann:hunter2@").refusal
    assert ("401" in refusal, "hunter2" in refusal) == (True, False)


def test_the_certificate_is_verified(compare):
    login = f"trino://ann:{trino.PASSWORD}@"
    assert "CERTIFICATE_VERIFY_FAILED" in compare(login, "ssl=true").refusal
    assert compare(login, "verify=false").breaks == {"phantom": 1}


@pytest.mark.parametrize("start", ["trino://", "trino+https://someone@"])
def test_a_token_alone_says_who_the_user_is(compare, start):
    """The server lets nobody act as another user, so a name beside the token would be refused."""
    options = f"verify=ca.pem&access_token={token('bob')}"
    assert compare(start, options).breaks == {"phantom": 1}
    assert "cannot impersonate" in compare(start, f"{options}&session_user=ann").refusal


def test_a_project_logs_in_with_a_header_that_it_does_not_hold(ports, compare, monkeypatch):
    headers = json.dumps({"Authorization": f"Bearer {token('bob')}"})
    url = f"trino://{HOST}:{ports['https']}/memory/default?http_headers={quote(headers)}"
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "ca.pem")
    said = recon("init", url, "a.csv", "--table", "t", "--key", "id").stdout
    monkeypatch.setenv("SOURCE_HTTP_HEADERS", headers)
    assert recon("run", "t", "--json").breaks == {"phantom": 1}
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert token("bob").encode() not in written + said.encode()


@pytest.mark.parametrize("scheme", ["trino", "sqlalchemy+trino"])
def test_a_property_that_the_server_sets_for_a_user_gives_no_verdict(compare, scheme):
    answer = compare(f"{scheme}://tuned@", "source=s", "http")
    assert (answer.exit, answer.codes) == (3, ["changed_setting"])
    assert "optimize_metadata_queries" in answer.said


def test_a_harmless_session_property_gets_a_verdict(compare):
    harmless = 'session_properties={"query_max_run_time":"1h","task_concurrency":"4"}'
    assert compare("trino://u@", harmless, "http").breaks == {"phantom": 1}
