"""`recon stream`: recheck keys as their change events arrive."""

import json
from contextlib import closing
from typing import Annotated

import typer

from recon_assets.cli import project
from recon_assets.cli.project import Name, Target


def stream(
    name: Name,
    target: Target = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once every event has been checked.")
    ] = False,
) -> None:
    """Follow Debezium's events on Kafka, and compare each changed key after the lag.

    Prints a line of JSON for each batch.
    """
    from recon_assets.control.streaming.consumer import COUNTS, Stream

    with project.opened() as state:
        spec = state.project.spec(name)
        events = Stream(state, spec, project.target_of(spec, target))
        with closing(events.batches(until_idle=until_idle)) as batches:
            for counts in batches:
                print(json.dumps({name: counts[name] for name in (*COUNTS, *counts)}), flush=True)
