"""Finds a project's folder, and the files in it."""

import os
from pathlib import Path

from recon_assets.support.errors import InputError


def project_folder() -> Path:
    return Path(os.environ.get("RECON_PROJECT") or Path.cwd()).expanduser().resolve()


def resource_files(project: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in yaml_files(project / "resources"):
        if files.setdefault(path.stem, path) != path:
            raise InputError(f"{path} and {files[path.stem]} are the same resource. Keep one.")
    return files


def spec_files(project: Path) -> list[Path]:
    return yaml_files(project / "profiles")


def yaml_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("[!.]*")
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file()
    )
