"""Render a proposal as a spec's YAML file, with a comment on each choice."""

import math
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import yaml

from recon_assets.control.project.init.proposal import Proposal
from recon_assets.support import clock

SCHEMA_FILE = "spec.schema.json"


class ProposedSide(NamedTuple):
    resource: str
    schema: str | None
    table: str | None


class _OneLine(yaml.SafeDumper):
    def represent_str(self, text: str) -> yaml.ScalarNode:
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_OneLine.add_representer(str, _OneLine.represent_str)
_OneLine.add_representer(tuple, _OneLine.represent_list)


def yaml_value(value: object) -> str:
    """Return a value as YAML on one line, so that it can also go in a comment."""
    listed = yaml.dump(
        [value],
        None,
        _OneLine,
        default_flow_style=True,
        allow_unicode=True,
        width=math.inf,
        sort_keys=False,
    )
    return listed.strip()[1:-1]


def spec_text(name: str, source: ProposedSide, target: ProposedSide, proposal: Proposal) -> str:
    tomorrow = (clock.now() + timedelta(days=1)).date()
    facts = {"name": name, "source": source, "target": target, "tomorrow": tomorrow}
    return _template().render(vars(proposal) | facts, schema=SCHEMA_FILE)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["yaml"] = yaml_value
    return environment.from_string(Path(__file__).with_name("spec.yaml.jinja").read_text())
