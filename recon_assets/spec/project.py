"""Loads a project folder: `resources/`, `profiles/` and `recon.yaml`.

The models are imported only when a file is read, since pydantic is slow to load.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from recon_assets.spec import names
from recon_assets.spec.folder import project_folder, resource_files, spec_files, yaml_files
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.spec.models import Resource, Spec
    from recon_assets.spec.settings import Settings


@dataclass(frozen=True)
class Project:
    """A project's resources, specs and settings, validated."""

    folder: Path
    resources: Mapping[str, "Resource"]
    specs: Mapping[str, "Spec"]
    settings: "Settings"
    # The name of every spec in `profiles/`, or None if no file was read. A project that is embedded
    # in Dagster can have fewer `specs` than these, and others that are inline.
    in_files: frozenset[str] | None = None

    def require_specs(self) -> None:
        if not self.specs:
            raise InputError(
                f"There is no spec in {self.folder / 'profiles'}. Run this in a project folder, "
                "name one in RECON_PROJECT, or make one with `recon init SOURCE TARGET`."
            )

    def spec(self, name: str) -> "Spec":
        self.require_specs()
        if name not in self.specs:
            raise InputError(
                f"There is no reconciliation {name!r}. {names.suggestion(name, self.specs)}"
            )
        return self.specs[name]

    def check_references(self, spec: "Spec", origin: str) -> None:
        """Check a spec's channels and profile, so that a mistake shows at load time."""
        for channel in set(spec.alerts or ()) - self.settings.alerts.keys():
            raise InputError(
                f"{origin}: recon.yaml has no alert channel {channel!r}. "
                + names.suggestion(channel, self.settings.alerts)
            )
        spec.profile(self.folder)
        spec.table_profiles(self.folder)


def load_project(folder: Path, elsewhere: Collection[str] = ()) -> Project:
    """Read every file. No connection is opened and no environment variable is needed yet.

    `elsewhere` names the resources that need no file, since the caller supplies them.
    """
    from recon_assets.spec import yaml_file
    from recon_assets.spec.models import Spec

    resources = {name: _resource(path) for name, path in resource_files(folder).items()}
    specs: dict[str, Spec] = {}
    project = Project(folder, resources, specs, _settings(folder))
    for path in spec_files(folder):
        spec = yaml_file.load(path, Spec)
        if spec.name in specs:
            raise InputError(f"{path}: another spec is also named {spec.name!r}. Rename one.")
        for used in spec.resource_names:
            if used not in resources and used not in elsewhere:
                raise InputError(
                    f"{path}: the resource {used!r} has no file in "
                    f"{folder / 'resources'}. {names.suggestion(used, resources)}"
                )
        project.check_references(spec, str(path))
        specs[spec.name] = spec
    return replace(project, in_files=frozenset(specs))


def locate(location: str) -> Endpoint:
    """Return the endpoint for a URL, a path or the name of one of the project's resources."""
    if not location.strip():
        raise InputError("A location is empty. Is an environment variable not set?")
    path = resource_files(folder := project_folder()).get(location)
    return _resource(path).endpoint(location, folder) if path else Endpoint(location)


def _settings(folder: Path) -> "Settings":
    from recon_assets.spec import yaml_file
    from recon_assets.spec.settings import Settings

    files = [path for path in yaml_files(folder) if path.stem.lower() == "recon"]
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1]} are both the project's settings. Keep one.")
    return yaml_file.load(files[0], Settings, may_be_empty=True) if files else Settings()


def _resource(path: Path) -> "Resource":
    from recon_assets.spec import yaml_file
    from recon_assets.spec.models import Resource

    return yaml_file.load(path, Resource)
