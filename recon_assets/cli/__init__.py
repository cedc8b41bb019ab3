"""The `recon` command. Each command loads its heavy libraries only once it runs."""

import gc
import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from recon_assets.cli import breaks, check, diff, records, runs, setup
from recon_assets.cli.flags import NO_VERDICT, WRONG_CALL, GroupedHelp
from recon_assets.engines.connections.cancelling import listen_for_ctrl_c
from recon_assets.spec.environment import load_dotenv
from recon_assets.spec.folder import project_folder
from recon_assets.support.errors import InputError, ReconError
from recon_assets.support.visible import printable

app = typer.Typer(
    help="Prove that a table and its copies in other engines hold the same data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # those tracebacks can show variables, and so passwords
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS: dict[Callable[..., None], str] = {
    diff.diff: "Compare two tables, or two databases, now.",
    setup.init: "Write a project for the tables of two engines.",
    check.check: "Validate the project, and raise the alerts that are due.",
    runs.run: "Run, record and sign one reconciliation, or all.",
    setup.ui: "Start the Dagster UI, with its schedules and sensors.",
    records.report: "Report on a day or a period.",
    records.verify: "Check that evidence is as it was signed.",
    breaks.repair: "Write SQL that would mend the unresolved cases.",
    breaks.outage: "Record a connector's outage.",
    runs.stream: "Compare each key that Debezium says has changed.",
    runs.flink: "Write a Flink job that screens change events.",
    runs.dead_letters: "List or retry the ranges that could not be read.",
    setup.demo: "Make and run a small project with planted breaks.",
}
for _command, _summary in _COMMANDS.items():
    _help = GroupedHelp if _command is diff.diff else None
    app.command(short_help=_summary, cls=_help)(_command)
app.add_typer(breaks.app, name="breaks")
app.add_typer(records.keys, name="keys")
app.add_typer(records.ledger, name="ledger")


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
    """Run `main` as the console script, with settings that suit a process that ends with it."""
    gc.set_threshold(500_000)  # or imports and pages of cases are walked again and again
    listen_for_ctrl_c()
    # Recon does no linear algebra, and the threads that NumPy starts for it spin while idle.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:2] in (["diff"], ["run"]) and "--help" not in sys.argv:
        _load_arrow_without_pandas()
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn its errors into a message and an exit code."""
    try:
        load_dotenv(project_folder())
        app(arguments, prog_name="recon")
    except ReconError as error:
        print(f"recon: {printable(str(error))}", file=sys.stderr)
        sys.exit(WRONG_CALL if isinstance(error, InputError) else NO_VERDICT)
    except Exception:
        # Python would exit with 1, which here says that everything was read and there are breaks.
        traceback.print_exc()
        print("recon: this is a bug, and there is no verdict. Please report it.", file=sys.stderr)
        sys.exit(NO_VERDICT)


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _load_arrow_without_pandas() -> None:
    """Load Arrow without pandas, which is slow to import. Arrow looks for it at its first array.

    Arrow still imports pandas for a driver that asks for a frame. Only the command may call this,
    since in a user's process Arrow would no longer recognise their Series.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
