"""The demo project: a week of payments in SQLite, and a Parquet copy with planted breaks."""

import shutil
from pathlib import Path

from recon_assets.control.project.dagster_home import TEMPLATES, dagster_home
from recon_assets.control.project.demo.payments import DAYS, write_copy, write_source
from recon_assets.support.errors import InputError

__all__ = ["DAYS", "NAME", "create"]

NAME = "payments"


def create(folder: Path) -> Path:
    """Write the project and its data, and return its Dagster home. No user's file is replaced."""
    files = {path: folder / path.relative_to(TEMPLATES) for path in TEMPLATES.rglob("*.yaml")}
    for template, path in files.items():
        if path.parent != folder and path.exists() and path.read_text() != template.read_text():
            raise InputError(f"{path} is not the demo's. Name a new folder: recon demo FOLDER.")
    data = folder / ".recon" / "demo"
    try:
        for template, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                shutil.copyfile(template, path)
        home = dagster_home(folder)
        shutil.rmtree(data, ignore_errors=True)
        data.mkdir()
        write_source(data / "core.db")
        write_copy(data / "lake")
    except OSError as error:
        raise InputError(f"Cannot write the demo to {folder}: {error.strerror}.") from None
    return home
