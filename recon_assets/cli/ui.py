"""`recon ui`: Dagster's UI and daemon for this project, with their records kept."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from recon_assets.spec.folder import project_folder

_PATIENCE = 20  # seconds for Dagster to stop by itself


def ui(
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65_535, help="On 127.0.0.1.")] = 3000,
) -> None:
    """Start the Dagster UI, and with it the schedules and sensors, until Ctrl-C."""
    from recon_assets.control.project.dagster_home import dagster_home
    from recon_assets.spec.project import load_project

    project = load_project(project_folder())
    project.require_specs()
    home = Path(os.environ.get("DAGSTER_HOME") or dagster_home(project.folder)).resolve()
    workspace = project.folder / "workspace.yaml"
    code = ["-w", str(workspace)] if workspace.is_file() else ["-m", "recon_assets.definitions"]
    if os.environ.get("DAGSTER_HOME"):
        print(f"DAGSTER_HOME is set, so Dagster's settings are those in {home}.", file=sys.stderr)
    os.environ |= {"DAGSTER_HOME": str(home), "RECON_PROJECT": str(project.folder)}
    dev = [sys.executable, "-m", "recon_assets.orchestration.dev_server", "dev", *code]
    raise typer.Exit(_supervise([*dev, "--host", "127.0.0.1", "--port", str(port)], project.folder))


def _supervise(command: Sequence[str], folder: Path) -> int:
    """Run a command in a process group of its own, and end that group however this process ends."""
    # SIGINT too: a script's background job ignores it, and the command would inherit that.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, process_group=0) as leader,
        # Its input closes when this process leaves the block or is killed. It then kills the group.
        subprocess.Popen(
            ["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=leader.pid
        ),
    ):
        try:
            return leader.wait()
        except KeyboardInterrupt:
            leader.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                leader.wait(_PATIENCE)
            return 0
