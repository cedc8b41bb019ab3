"""The `recon` command. Each command loads its heavy libraries only once it runs."""

import gc
import os
import sys
import traceback
from typing import Annotated

import typer

from recon_assets.cli import (
    breaks,
    check,
    custody,
    dead_letters,
    demo,
    diff,
    outage,
    period_report,
    repair,
    run,
    stream,
    verify,
)
from recon_assets.cli.exits import NO_VERDICT, WRONG_CALL
from recon_assets.errors import InputError, ReconError
from recon_assets.visible import printable

app = typer.Typer(
    help="Prove that a table and its copies in other engines hold the same data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # those tracebacks can show variables, and so passwords
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(diff.diff)
app.command()(run.run)
app.command()(check.check)
app.command()(period_report.report)
app.command()(verify.verify)
app.command()(repair.repair)
app.command()(outage.outage)
app.command()(stream.stream)
app.command("dead-letters")(dead_letters.dead_letters)
app.command()(demo.demo)
app.add_typer(breaks.app, name="breaks")
app.add_typer(custody.keys, name="keys")
app.add_typer(custody.ledger, name="ledger")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"recon {version('recon-assets')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def script() -> None:
    """`main`, for a process that ends with it."""
    gc.set_threshold(50_000)  # or each import, and the exit, walks every object that was loaded
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    # NumPy would start threads for linear algebra, which spin while they wait for none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(arguments, prog_name="recon")
    except ReconError as error:
        print(f"recon: {printable(str(error))}", file=sys.stderr)
        sys.exit(WRONG_CALL if isinstance(error, InputError) else NO_VERDICT)
    except Exception:
        # Python would exit with 1, which here says that everything was read and there are breaks.
        traceback.print_exc()
        print("recon: this is a bug, and there is no verdict. Please report it.", file=sys.stderr)
        sys.exit(NO_VERDICT)
