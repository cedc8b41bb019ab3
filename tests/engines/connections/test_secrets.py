"""Only the options that are known to be harmless are written or shown."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest

from recon_assets.control.project.init.files import new_resource
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.spec.environment import expand
from recon_assets.spec.project import load_project
from tests.command import Place, diff
from tests.servers import listener

SECRET = "PLANTED+7/731=="
HEADERS = json.dumps({"Authorization": f"Bearer {SECRET}", "X-Team": "a&b"})
# The start of a URL, and the value that ends it.
HOLDING_A_SECRET = [
    ("iceberg+https://h/api?warehouse=W&header.Authorization=", f"Bearer {SECRET}"),
    ("iceberg+https://h/api?header.X-Api=", SECRET),
    ("iceberg+https://h/api?adls.connection-string=", f"SharedAccessSignature={SECRET}"),
    ("iceberg://lake?uri=", f"postgresql://u:{SECRET}@h/db"),
    ("trino://u@h/c/s?http_headers=", HEADERS),
    ("clickhouse://h/d?https_proxy=", f"http://u:{SECRET}@proxy"),
    ("sc://h/;use_ssl=true;x-api=", SECRET),
    ("snowflake://u@account/db?passcode=", SECRET),
    ("mystery://h/d?sslmode=require&sig=", SECRET),
    ("s3://b/part-?/day=1/a.csv?region=r&endpoint=", f"https://h/?sig={SECRET}"),
]


def resource(location):
    return new_resource(load_project(Path.cwd()), "source", location, None)


@pytest.mark.parametrize(("start", "value"), HOLDING_A_SECRET)
def test_init_leaves_an_unknown_option_to_the_environment(monkeypatch, start, value):
    location = start + quote(value, safe="")
    new = resource(location)
    assert "PLANTED" not in new.text + str(new.variables)
    [variable] = new.variables
    monkeypatch.setenv(variable, value)
    new.path.parent.mkdir()
    new.path.write_text(new.text)
    written = load_project(Path.cwd()).resources["source"].url
    assert Url.parse(expand(written, "It")).text() == Url.parse(location).text()


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://u@h/d?sslmode=verify-full&sslrootcert=/etc/ca.pem&connect_timeout=5",
        "mongodb://h/d?replicaSet=rs&tls=true&readPreference=secondary",
        "snowflake://u@account/db?warehouse=W&role=R",
        "s3://b/a-?.csv?endpoint=http://127.0.0.1:9000&region=eu-west-1",
        "iceberg+https://h/api?header.Authorization=Bearer%20${TOKEN}",
    ],
)
def test_init_writes_harmless_options_as_they_are(monkeypatch, location):
    monkeypatch.setenv("TOKEN", "t")
    new = resource(location)
    assert (location in new.text, new.variables) == (True, {})


def test_a_variable_does_not_excuse_a_secret_beside_it(monkeypatch):
    monkeypatch.setenv("TEAM", "t")
    assert "PLANTED" not in resource('trino://h?http_headers={"a":"${TEAM}","b":"PLANTED"}').text


@pytest.mark.parametrize(("start", "value"), HOLDING_A_SECRET)
def test_no_label_or_message_has_an_unknown_option(start, value):
    location = start + quote(value, safe="")
    said = scrub(f"{location} refused {value!r}, and then {SECRET}", location)
    assert "PLANTED" not in public(location) + said


@pytest.mark.parametrize(
    "url",
    [
        'trino+https://{}/c/s?http_headers={{"X-Api":"PLANTED7731\\n"}}',
        "trino://{}/c/s?http_headers=PLANTED7731",
        "iceberg+http://{}/api?header.X-Api=PLANTED7731%0A",
        "opensearch://{}/i?PLANTED7731",
        "clickhouse://{}/d?connect_timeout=PLANTED7731",
        'trino://{}/c/s&http_headers={{"Authorization":"PLANTED7731"}}&max_attempts=1',
        "iceberg+http://{}/api&header.Authorization=PLANTED7731",
        "iceberg+http://{}/api&credential=id:PLANTED7731",
        "opensearch://{}/i;api-key=PLANTED7731",
    ],
)
def test_an_option_that_is_refused_is_not_quoted(url):
    Path("a.csv").write_text("id\n1\n")
    with listener.start() as server:
        assert "PLANTED" not in diff(Place(url.format(server.address), "t"), "a.csv").refusal


def test_dagster_is_told_to_mask_a_url():
    from recon_assets import TrinoResource

    fields = TrinoResource.to_config_schema().as_field().config_type.fields
    assert {name for name, field in fields.items() if field.is_secret} == {"url", "replica"}
