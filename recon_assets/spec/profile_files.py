"""Finds a profile by its name or path, and resolves what it extends."""

from pathlib import Path

from recon_assets.spec import names
from recon_assets.spec.folder import yaml_files
from recon_assets.spec.profile import EXACT, Profile
from recon_assets.support.errors import InputError

SHIPPED = Path(__file__).with_name("profiles")


def find_profile(given: str, project: Path, near: Path = Path()) -> Profile:
    """Load a shipped profile, one in the project's `profiles/equality/`, or a file by path.

    A relative path is tried from `near` first, and then from the project's folders.
    """
    return EXACT if given == EXACT.name else _load(_path(given, project, near), project, ())


def _path(given: str, project: Path, near: Path) -> Path:
    own = project / "profiles" / "equality"
    named = {path.stem: path for path in (*yaml_files(own), *yaml_files(SHIPPED))}
    if given in named:
        return named[given]
    for folder in (near, own, own.parent, project):
        if (folder / given).is_file():
            return folder / given
    raise InputError(f"There is no profile or file {given!r}. {names.suggestion(given, named)}")


def _load(path: Path, project: Path, extending: tuple[Path, ...]) -> Profile:
    from recon_assets.spec import yaml_file  # loads pydantic

    if path.resolve() in extending:
        raise InputError(f"{path} extends itself, by way of {extending[-1].name}.")
    profile = yaml_file.load(path, Profile)
    if path.parent != SHIPPED and profile.name in (file.stem for file in yaml_files(SHIPPED)):
        raise InputError(
            f"{path}: {profile.name!r} is a shipped profile. Give this one another name."
        )
    if not profile.extends:
        return profile
    base = _path(profile.extends, project, path.parent)
    return profile.over(_load(base, project, (*extending, path.resolve())))
