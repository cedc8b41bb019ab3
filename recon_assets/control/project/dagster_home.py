"""Where Dagster keeps a project's runs, unless DAGSTER_HOME says otherwise."""

import shutil
from pathlib import Path

from recon_assets.support.errors import InputError

TEMPLATES = Path(__file__).with_name("templates")


def dagster_home(project: Path) -> Path:
    """Make the project's Dagster home, and copy in dagster.yaml, which is read only from there."""
    home, settings = project / ".recon" / "dagster", project / "dagster.yaml"
    try:
        home.parent.mkdir(mode=0o700, exist_ok=True)
        home.mkdir(exist_ok=True)
        shutil.copyfile(
            settings if settings.is_file() else TEMPLATES / settings.name, home / settings.name
        )
    except OSError as error:
        raise InputError(f"Cannot make {home}: {error.strerror}.") from None
    return home
