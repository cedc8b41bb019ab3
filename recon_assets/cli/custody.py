"""`recon keys` and `recon ledger`: manage a project's keys and ledger."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from recon_assets.cli import project
from recon_assets.support import clock

keys = typer.Typer(help="Show and rotate keys.", no_args_is_help=True)
ledger = typer.Typer(help="Set up the ledger, and read its audit log.", no_args_is_help=True)


class Key(StrEnum):
    SIGNING = "signing"
    TOKEN = "token"


@keys.command()
def public() -> None:
    """Print the public key of each signing key, for `recon verify --public-key`."""
    from recon_assets.support.keys import public_pem

    with project.opened() as state:
        for key in state.keys.signing_keys():
            print(public_pem(key.public_key()).decode(), end="")


@keys.command()
def rotate(kind: Annotated[Key, typer.Argument(metavar="signing|token")]) -> None:
    """Make a new key the current one. Earlier evidence stays valid, and cases stay the same."""
    from recon_assets.control.state import operator
    from recon_assets.ledger import audit
    from recon_assets.ledger.sealing import Seal

    with project.opened() as state:
        key_id = state.keys.rotate(kind)
        if kind == Key.TOKEN:
            Seal.of(state.ledger, state.keys.token_keys())  # rewraps the data key under the new key
        with state.ledger.writing() as db:
            audit.record(db, clock.now(), operator(), "key_rotated", kind=kind, key_id=key_id)
    print(f"The {kind} key is now {key_id}.")


@ledger.command()
def upgrade(
    role: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="PostgreSQL: the role that Recon will run as."),
    ] = None,
) -> None:
    """Create or upgrade the ledger's tables, as their owner."""
    from recon_assets.ledger.roles import grant

    with project.opened() as state:
        if role:
            grant(state.ledger, role)
        print(f"The ledger {state.ledger.label} is up to date.")


@ledger.command()
def audit() -> None:
    """Print the audit log, an entry a line."""
    from recon_assets.ledger.audit import entries

    with project.opened() as state:
        for row in entries(state.ledger):
            print(json.dumps(json.loads(row.entry) | {"hash": row.hash}))
