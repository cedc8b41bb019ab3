import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from docs import spec_schema

SHIPPED = json.loads(spec_schema.PATH.read_text())
LEAST = "{version: 1, name: a, source: {resource: b}, targets: {c: {resource: c}}}"


def errors(*parts):
    merged = {key: value for part in parts for key, value in yaml.safe_load(part).items()}
    written = json.loads(json.dumps(merged, default=str))
    return [error.message for error in jsonschema.Draft7Validator(SHIPPED).iter_errors(written)]


def test_the_shipped_schema_is_current_and_explains_each_key():
    assert spec_schema.schema() == SHIPPED
    assert [key for key, about in SHIPPED["properties"].items() if "description" not in about] == []


@pytest.mark.parametrize(("name", "count"), [("projects.md", 2), ("databases.md", 1)])
def test_the_examples_of_the_manual_are_valid(name, count):
    page = Path(spec_schema.__file__).with_name(name).read_text()
    examples = [text for text in re.findall(r"(?s)```yaml\n(.*?)```", page) if "url:" not in text]
    assert [errors(LEAST, text) for text in examples] == [[]] * count


@pytest.mark.parametrize(
    "wrong", ["keys: [a]", "sla: 4", "mode: bags", "window: {colum: a}", "version: 2"]
)
def test_an_editor_would_mark_a_mistake(wrong):
    assert errors(LEAST, wrong)
