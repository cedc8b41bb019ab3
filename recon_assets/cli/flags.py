"""The commands' exit codes, and the conversion of declared options to flags and back."""

from collections import defaultdict
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from recon_assets.spec.option import Option

Listed = list[str] | None

_LOCATION = "A database URL, a file, folder or glob, or the name of a resource."
SourceLocation = Annotated[str, typer.Argument(metavar="SOURCE", help=_LOCATION)]
TargetLocation = Annotated[
    str, typer.Argument(metavar="TARGET", help="The copy, given the same way.")
]
WRONG_CALL = 2
NO_VERDICT = 3


def flag(option: Option, *, unset: str = "") -> Any:
    """Describe an option to Typer. `unset` is the default to show, where a command has its own."""
    default = unset or option.unset or option.default
    return typer.Option(
        *option.flags,
        metavar=option.metavar or None,
        help=f"{option.help} [default: {default}]" if default else option.help,
        rich_help_panel=option.heading,
    )


def value(option: Option, given: Listed | bool) -> Any:
    """Parse what Typer collected for a flag. A flag that was not given has its default."""
    if isinstance(given, bool):
        return option.read(given)
    return option.read(option.from_flags(given) if given else None)


class GroupedHelp(TyperCommand):
    """A command whose help lists its flags by subject. Typer groups them only when Rich is used."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for one in self.get_params(ctx):
            other = "Arguments" if one.param_type_name == "argument" else "Other options"
            groups[getattr(one, "rich_help_panel", None) or other].append(one.get_help_record(ctx))
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)


def exit_code(outcome: str) -> int:
    return {"passed": 0, "failed": 1}.get(outcome, NO_VERDICT)
