"""The project that a user's own definitions describe: specs by name or inline, and resources."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from recon_assets.orchestration.naming import identifier
from recon_assets.orchestration.resources import EngineResource
from recon_assets.spec import yaml_file
from recon_assets.spec.folder import project_folder
from recon_assets.spec.models import Spec
from recon_assets.spec.project import Project, load_project
from recon_assets.spec.settings import Settings
from recon_assets.support.errors import InputError

SpecOrName: TypeAlias = str | Mapping[str, Any]
Folder: TypeAlias = str | os.PathLike[str] | None
Resources: TypeAlias = Mapping[str, str | EngineResource]


@dataclass(frozen=True)
class GuestProject:
    folder: Path
    wanted: Sequence[SpecOrName] | None  # None for every spec in the folder
    resources: Resources
    settings: Mapping[str, Any] | None
    reads_files: bool

    @classmethod
    def of(
        cls,
        specs: SpecOrName | Sequence[SpecOrName] | None,
        project: Folder,
        resources: Resources | None,
        settings: Mapping[str, Any] | None,
    ) -> "GuestProject":
        """With only inline specs and no `project`, the folder only holds state, and is not read."""
        folder = project_folder() if project is None else Path(project).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(f"There is no project folder {folder}.")
        wanted = [specs] if isinstance(specs, str | Mapping) else specs
        inline = bool(wanted) and not any(isinstance(one, str) for one in wanted or ())
        return cls(folder, wanted, resources or {}, settings, project is not None or not inline)

    def load(self) -> Project:
        """Load the project, with only the wanted specs."""
        project = Project(self.folder, {}, {}, Settings())
        if self.reads_files:
            project = _cached(self.folder, frozenset(self.resources), _stamps(self.folder))
        if self.settings is not None:
            project = replace(
                project, settings=yaml_file.validate(self.settings, Settings, "settings")
            )
        if self.wanted is None:
            return project
        specs: dict[str, Spec] = {}
        for one in self.wanted:
            spec = project.spec(one) if isinstance(one, str) else _inline(one, project)
            if specs.setdefault(spec.name, spec) != spec:
                raise InputError(f"Two specs are named {spec.name!r}. Rename one.")
        return replace(project, specs=specs)

    def resource_keys(self, project: Project) -> dict[str, str]:
        """The Dagster key of each resource that is given, or that has no file."""
        used = dict.fromkeys(
            name for spec in project.specs.values() for name in spec.resource_names
        )
        keyed = (name for name in used if name in self.resources or name not in project.resources)
        given = {name: key for name, key in self.resources.items() if isinstance(key, str)}
        return {name: given.get(name) or identifier(name) for name in keyed}

    def resource_objects(self) -> dict[str, EngineResource]:
        return {identifier(n): one for n, one in self.resources.items() if not isinstance(one, str)}


def _inline(given: Mapping[str, Any], project: Project) -> Spec:
    origin = f"The spec {given.get('name', '')}".strip()
    spec = yaml_file.validate({"version": 1, **given}, Spec, origin)
    project.check_references(spec, origin)
    return spec


def _stamps(folder: Path) -> Hashable:
    parts = "recon.y*", "resources/*", "profiles/**/*"
    files = (path for part in parts for path in folder.glob(part))
    return tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in files)


@lru_cache(maxsize=8)
def _cached(folder: Path, elsewhere: frozenset[str], stamps: Hashable) -> Project:
    """Many calls for one folder read its files once, until one of them changes."""
    return load_project(folder, elsewhere)
