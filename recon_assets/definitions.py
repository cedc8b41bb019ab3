"""What `workspace.yaml` loads: the project in the current folder, or in RECON_PROJECT."""

from recon_assets.orchestration.project import definitions
from recon_assets.spec.folder import project_folder

__all__ = ["defs"]

defs = definitions(project_folder())
