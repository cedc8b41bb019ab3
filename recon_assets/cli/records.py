"""The commands on a project's records: `recon report`, `verify`, `keys` and `ledger`."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recon_assets.cli import project
from recon_assets.cli.flags import NO_VERDICT
from recon_assets.cli.project import AsJson, SpecNames
from recon_assets.spec.folder import project_folder
from recon_assets.spec.option import once
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable

if TYPE_CHECKING:
    from recon_assets.evidence.verification import Verification
    from recon_assets.report.period.report import Report

_LONGEST_PERIOD = 3660  # days
_EASTMOST = timedelta(hours=14)  # the time zone in which a day begins first
keys = typer.Typer(help="Show and rotate keys.", no_args_is_help=True)
ledger = typer.Typer(help="Set up the ledger, and read its audit log.", no_args_is_help=True)


def _day(help: str, *names: str) -> Any:
    return typer.Option(*names, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help)


def report(
    names: SpecNames = None,
    date: Annotated[
        list[datetime] | None, _day("The day. [default: the last that has closed]")
    ] = None,
    first: Annotated[datetime | None, _day("The first day of a period.", "--from")] = None,
    last: Annotated[datetime | None, _day("The last day of a period.", "--to")] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help=".html, .pdf, .xml (JUnit) or .jsonld (DQV). [default: HTML and PDF in .recon/]",
        ),
    ] = None,
    mail: Annotated[bool, typer.Option("--mail", help="Also mail the report.")] = False,
    as_json: project.AsJson = False,
) -> None:
    """Report on every day of a period, on its runs, and on the cases."""
    from recon_assets.cli import output
    from recon_assets.control.runs import reports
    from recon_assets.report.files import check_report_file, report_json, write_report
    from recon_assets.report.period.report import ReportPeriod

    day = once(date, "--date")
    if day and (first or last):
        raise InputError("Give --date for one day, or --from and --to for a period.")
    start, end = (given and given.date() for given in (day or first, day or last))
    latest = end or (clock.now() + _EASTMOST).date()
    if not (
        1900 < latest.year < 9999 and 0 <= (latest - (start or latest)).days <= _LONGEST_PERIOD
    ):
        raise InputError("A period must start before it ends, and last at most ten years.")
    for path in out or ():
        check_report_file(path)
    with project.opened() as state:
        facts = reports.period_report(state, names or (), ReportPeriod(start, end, clock.now()))
        paths = out or reports.default_files(state, "-".join(names or ["report"]), facts)
        for path in paths:
            write_report(facts, path)
        if as_json:
            output.print_json(report_json(facts) | {"files": list(map(str, paths))})
        else:
            print(facts.verdict, *_details(facts), *map(output.relative_to_cwd, paths), sep="\n  ")
        if mail:
            reports.mail_report(state, facts)
            output.warn_of_undelivered(state)


def _details(facts: "Report") -> Iterator[str]:
    """Yield the terminal's lines for each pipeline: its days, its tables and its limits."""
    from recon_assets.report.period.breaks import OPEN_CASES
    from recon_assets.report.period.run_lines import in_brief

    for pipeline in facts.pipelines:
        yield f"{pipeline.name}: {pipeline.day_counts}. {pipeline.removal}".rstrip()
        said = [*pipeline.tables.totals, *(f"  {group}" for group in pipeline.tables.groups)]
        limits = (one for one in pipeline.limits if one.limit.kind != "tables_skipped")
        said += (f"{in_brief(one.limit)} ({one.runs})" for one in limits)
        said += (x.late.text for x in pipeline.runs if x.late and not x.late.counts)
        yield from (f"  {printable(' '.join(text.splitlines()))}" for text in said)
    if any(pipeline.tables.lines for pipeline in facts.pipelines):
        yield from (f"At stake in {line}" for line in facts.money if line.of == OPEN_CASES)
    if facts.omission:
        yield facts.omission


def verify(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A bundle, or an archive or s3:// URL.")
    ],
    public_key: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="The keys to trust, in PEM. [default: this folder's own]"
        ),
    ] = None,
    head: Annotated[
        list[str] | None, typer.Option(metavar="HASH", help="A manifest hash that must be present.")
    ] = None,
    first: Annotated[
        int, typer.Option(metavar="N", min=1, help="The number of the oldest bundle still kept.")
    ] = 1,
    ledger: Annotated[bool, typer.Option("--ledger", help="Also check the ledger.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Also check the live tables.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check that evidence is as it was signed. It needs no database and no project.

    Exits with 0 if it is intact, with 1 naming what was changed, removed, added or reordered, and
    with 3 if it is unchanged but its signer is not trusted.
    """
    from recon_assets.evidence import anchors, verification

    trusted = _trusted_keys(public_key or ())
    with ExitStack() as cleanup:
        folder, faults = Path(path), []
        if path.lower().startswith("s3://"):
            from recon_assets.evidence.s3 import S3Archive

            archive = S3Archive(path)
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="recon-"))
            (folder := Path(scratch, archive.location.rpartition("/")[2])).mkdir()
            faults, path = archive.download(folder), archive.location
        found = verification.verify(folder, trusted, first)
        found.faults += [*faults, *anchors.against_heads(found, head or ())]
        if ledger or live:
            _against_the_project(found, first, ledger, live)
    if not found.bundles and not found.faults:
        raise InputError(f"There is no bundle in {path}.")
    if as_json:
        _print_json(found)
    else:
        _print(found, keys_given=bool(public_key), anchored=bool(head or ledger), live=live)
    raise typer.Exit(1 if found.faults else 0 if found.is_trusted else NO_VERDICT)


def _trusted_keys(files: Sequence[Path]) -> list[str]:
    """Return the ids of the keys in `files`, or of this folder's own keys if none is given."""
    from recon_assets.support import keys

    if files:
        return [key for file in files for key in keys.trusted_ids(file)]
    return keys.KeyStore(project_folder() / ".recon" / "keys", lambda _: False).own_key_ids()


def _against_the_project(found: "Verification", first: int, ledger: bool, live: bool) -> None:
    from recon_assets.control.runs.verify_live import against_tables
    from recon_assets.evidence.anchors import against_ledger
    from recon_assets.evidence.bundle import AD_HOC

    if any(one.manifest["run"]["kind"] == AD_HOC for one in found.bundles):
        raise InputError("--ledger and --live need a recorded run, and this is from `recon diff`.")
    if live and found.chained:
        raise InputError("--live reads the tables again for one bundle. Name its folder.")
    with project.opened() as state:
        found.faults += against_ledger(found, state.ledger, first) if ledger else ()
        found.faults += against_tables(state, found.bundles[0]) if live and found.bundles else ()


def _print_json(found: "Verification") -> None:
    from recon_assets.cli import output

    output.print_json(
        {
            "format": 1,
            "intact": found.is_trusted and not found.faults,
            "bundles": len(found.bundles),
            "keys": found.signers,
            "key_trusted": found.is_trusted,
            "heads": {one.manifest["pipeline"]: one.hash for one in found.bundles},
            "faults": list(map(vars, found.faults)),
            "statements": {one.label: one.statement.to_json() for one in found.bundles},
        }
    )


def _print(found: "Verification", *, keys_given: bool, anchored: bool, live: bool) -> None:
    from rich.console import Group
    from rich.text import Text

    from recon_assets.cli import output
    from recon_assets.report.terminal import labelled

    lines = [("fault", f"{fault.subject}: {fault.problem}") for fault in found.faults]
    lines += (
        ("key", f"{key}: {_trust(key in found.trusted, keys_given)}") for key in found.signers
    )
    lines += _bundle_lines(found)
    if not found.chained:
        lines.append(("chain", "Not checked, as this is one bundle."))
    elif not anchored:
        lines.append(("chain", "A removed newest bundle would show only with --head or --ledger."))
    if live and not found.faults:
        has_structure = any(one.statement.with_structure for one in found.bundles)
        but = " Their structure was not checked again." if has_structure else ""
        lines.append(("tables", f"They give the same digests now.{but}"))
    verdict, count = ("INTACT", "bold green"), counted(len(found.bundles), "bundle")
    if found.faults:
        verdict, count = ("NOT INTACT", "bold red"), counted(len(found.faults), "fault")
    elif not found.is_trusted:
        verdict, count = ("UNTRUSTED", "bold yellow"), f"{count}, with an unknown signer"
    output.print_laid_out(Group(Text.assemble(verdict, "  ", (count, "bold")), "", labelled(lines)))


def _trust(is_trusted: bool, keys_given: bool) -> str:
    if keys_given:
        return "trusted." if is_trusted else "not one of the keys in --public-key."
    if is_trusted:
        return "trusted, as this folder's own."
    return "not this folder's own, so anyone could have signed. Give --public-key."


def _bundle_lines(found: "Verification") -> Iterator[tuple[str, str]]:
    """Yield the hash and the statement of each pipeline's newest bundle."""
    from recon_assets.report.terminal import statement_lines

    if found.chained and found.bundles:
        outcomes = Counter(one.statement.outcome for one in found.bundles)
        yield "runs", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    for name, one in {one.manifest["pipeline"]: one for one in found.bundles}.items():
        yield "newest" if found.chained else "manifest", f"{name} {one.hash}"
        yield "outcome", one.statement.verdict
        yield from statement_lines(one.statement)


class KeyKind(StrEnum):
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
def rotate(kind: Annotated[KeyKind, typer.Argument(metavar="signing|token")]) -> None:
    """Make a new key the current one. Earlier evidence stays valid, and cases stay the same."""
    from recon_assets.control.state import operator
    from recon_assets.ledger import audit
    from recon_assets.ledger.sealing import Seal

    with project.opened() as state:
        key_id = state.keys.rotate(kind)
        if kind == KeyKind.TOKEN:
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
def retire(name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Record that a spec was removed from Dagster's definitions, so that no run of it is due."""
    from recon_assets.control.runs import inline

    with project.opened() as state:
        inline.retire(state, name)
    print(f"{name} is recorded as removed. It returns if Dagster runs or watches it again.")


@ledger.command()
def audit() -> None:
    """Print the audit log, an entry a line."""
    from recon_assets.ledger.audit import entries

    with project.opened() as state:
        for row in entries(state.ledger):
            print(json.dumps(json.loads(row.entry) | {"hash": row.hash}))
