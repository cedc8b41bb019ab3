from datetime import time
from pathlib import Path

import pytest

from recon_assets.spec import yaml_file
from recon_assets.spec.models import Resource, Spec
from recon_assets.support.errors import InputError

SPEC = """\
version: 1
name: orders
source: {resource: core}
targets:
  NO: {resource: lake}
key: [on, 010]
schedule: {daily: 02:00}
"""


def load(saved, model=Spec):
    Path("spec.yaml").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    return yaml_file.load(Path("spec.yaml"), model)


@pytest.mark.parametrize(
    "saved", [SPEC, "\ufeff" + SPEC, SPEC.replace("\n", "\r\n"), SPEC.encode("utf-16")]
)
def test_scalars_stay_as_they_were_written_however_the_file_was_saved(saved):
    spec = load(saved)
    assert (list(spec.targets), spec.key, spec.schedule.daily) == (["NO"], ("on", "010"), time(2))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (
            SPEC + "exclud: [a]\n",
            "spec.yaml, line 8: unknown key 'exclud'. Did you mean 'exclude'?",
        ),
        (SPEC.replace("resource: lake", "resource: a, tabel: b"), "line 5: unknown key"),
        (SPEC + "key: [b]\n", "line 8: the key 'key' is there twice"),
        (SPEC.replace("name: orders\n", ""), "the key 'name' is required"),
        (SPEC + "sla: soon\n", "line 8: sla must be a length of time"),
        (SPEC + "window: {column: a, timezone: Mars}\n", "must be a time zone"),
        (SPEC.replace("version: 1", "version: 2"), "line 1: version"),
        (SPEC.replace("  NO", "\tNO"), "line 5: this is not valid YAML"),
        ("", "is empty"),
        ("- a\n", "must hold `key: value` pairs"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(saved, cause):
    with pytest.raises(InputError) as refusal:
        load(saved)
    assert cause in str(refusal.value)


@pytest.mark.parametrize("saved", ["url: [db://u:s3cret@h", "url: [db://u:s3cret@h]"])
def test_a_mistake_never_quotes_the_value(saved):
    with pytest.raises(InputError) as refusal:
        load(saved, Resource)
    assert "s3cret" not in str(refusal.value)
