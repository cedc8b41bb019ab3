"""The folder in which Dagster stores a project's runs when DAGSTER_HOME is not set."""

import shutil
from pathlib import Path

from recon_assets.support.errors import InputError

TEMPLATES = Path(__file__).with_name("templates")


def dagster_home(project: Path) -> Path:
    """Create the project's Dagster home, and copy in dagster.yaml. Dagster reads it only there."""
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
