"""Render the YAML files of a new project: commented specs, and resources with no secrets."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import jinja2
import yaml

from recon_assets.control.project.init.proposal import Setting
from recon_assets.engines.catalog import database_file
from recon_assets.engines.connections.urls import scheme_of, with_secrets_replaced
from recon_assets.engines.engine import Capability
from recon_assets.engines.registry import engine_if_known_offline
from recon_assets.spec.environment import expand, variables
from recon_assets.spec.folder import resource_files
from recon_assets.spec.project import Project, locate
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock

SCHEMA_FILE = "spec.schema.json"
_ONLY_VARIABLES = re.compile(r"((Bearer|Basic)(%20|[+ ]))?(\$\{\w+\})+")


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


def _yaml_value(value: object) -> str:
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


def spec_text(
    name: str,
    sides: Sequence[ProposedSide],
    settings: Sequence[Setting],
    entries: Mapping[str, Sequence[Setting]] | None = None,
) -> str:
    """Render a spec. With `entries`, it is a database spec."""
    return _template().render(
        name=name,
        source=sides[0],
        target=sides[1],
        settings=settings,
        entries=entries,
        tomorrow=(clock.now() + timedelta(days=1)).date(),
        schema=SCHEMA_FILE,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["yaml"] = _yaml_value
    return environment.from_string(Path(__file__).with_name("spec.yaml.jinja").read_text())


@dataclass(frozen=True)
class NewResource:
    name: str
    path: Path
    endpoint: Endpoint
    text: str = ""
    variables: dict[str, str] = field(default_factory=dict)


def new_resource(project: Project, role: str, location: str, schema: str | None) -> NewResource:
    """Return the resource for a location, reusing one that the project already has."""
    found = replace(locate(expand(location, f"The {role}")), schema=schema)
    files = resource_files(project.folder)
    if location in files:
        return NewResource(location, files[location], found)
    location = _location_for_project(replace(found, location=location), found, project.folder)
    for name in (f"{role}_{n}" if n > 1 else role for n in count(1)):
        url, needed = _without_secrets(location, name, role)
        if name not in files or project.resources[name].url == url:
            break
    text = f"# The {role}. Recon only reads it. ${{NAME}} is read from the environment.\n"
    path = files.get(name, project.folder / "resources" / f"{name}.yaml")
    return NewResource(name, path, found, f"{text}url: {_yaml_value(url)}\n", needed)


def _location_for_project(typed: Endpoint, found: Endpoint, folder: Path) -> str:
    """Return a location for a resource file, whose relative paths start at the project.

    A relative path is made absolute, unless the project is the current folder.
    """
    engine = engine_if_known_offline(found)
    if folder == Path.cwd().resolve() or variables(typed.location):
        return typed.location
    if engine and engine.can(Capability.DATABASE_FILE):
        return str(database_file(found, engine.name).absolute())
    return typed.location if scheme_of(typed.location) else str(found.path.absolute())


def _without_secrets(location: str, name: str, role: str) -> tuple[str, dict[str, str]]:
    """Replace a URL's secrets by `${VARIABLE}`. Return it with a description of each variable."""
    needed = {}

    def reference(what: str, secret: str) -> str:
        if _ONLY_VARIABLES.fullmatch(secret):
            return secret
        variable = re.sub(r"[^A-Z0-9]", "_", f"{name}_{what}".upper())
        needed[variable] = f"the {role}'s {what}"
        return f"${{{variable}}}"

    return with_secrets_replaced(location, reference), needed
