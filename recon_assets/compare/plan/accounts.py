"""Checks each reader's account of what it left unread, guessed or took for a header.

Column names are matched loosely. So two files that lost their headers could start with `1,apple`
and `1,APPLE`, have those rows matched as names, and pass. To prevent that, rows that are only
guessed to be a header or a title must be the same on both sides.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from recon_assets.compare.plan.model import SIDES, Plan, SideName
from recon_assets.engines.account import Account, Heading, TextRow, is_number_or_date
from recon_assets.engines.protocol import Table
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Order
from recon_assets.spec.request import Rules
from recon_assets.support.diagnostics import Diagnostic

Accounts = Mapping[SideName, Account]
TablesBySide = Mapping[SideName, Table]
_OTHER: dict[SideName, SideName] = {"source": "target", "target": "source"}


def obstacles(accounts: Accounts) -> Iterator[Diagnostic]:
    """Yield the problems that rule out a verdict: unread data and unproven columns."""
    for side, account in accounts.items():
        yield from (_of_side(side, entry) for entry in account.unread)
        for column, reason in account.unproven.items():
            yield Diagnostic(
                "unproven_column",
                f"Column {column!r} of the {side} is not known to arrive whole: {reason}. "
                "Exclude it to compare the rest.",
            )


def remarks(accounts: Accounts) -> Iterator[Diagnostic]:
    """Yield the guesses and notes that a result reports beside its verdict."""
    for side, account in accounts.items():
        yield from (_of_side(side, entry) for entry in (*account.guessed, *account.notes))


def _of_side(side: SideName, entry: Diagnostic) -> Diagnostic:
    return Diagnostic(entry.code, f"{side.title()}: {entry.message}")


def paired_by_position(
    tables: TablesBySide, accounts: Accounts, mapping: Mapping[str, str]
) -> dict[str, str]:
    """Map source columns to target columns by position, if a side has no header.

    Columns that come from the names of partition folders are still matched by name.
    """
    if not any(a.heading and a.heading.is_positional for a in accounts.values()):
        return {}
    from_folders = [
        column.name
        for side, table in tables.items()
        for column in table.columns
        if (heading := accounts[side].heading) and column.name not in heading.columns
    ]

    def unpaired(table: Table, mapped: Iterable[str]) -> list[str]:
        own = dict.fromkeys(column.name for column in table.columns)
        taken = {found for name in (*from_folders, *mapped) for found in names.matches(name, own)}
        return [name for name in own if name not in taken]

    source, target = tables["source"], tables["target"]
    return dict(zip(unpaired(source, mapping), unpaired(target, mapping.values()), strict=False))


def lost_headers(
    tables: TablesBySide, accounts: Accounts, rules: Rules, mapping: Mapping[str, str]
) -> dict[SideName, Diagnostic]:
    """Return a problem for each side whose first row may be sensitive data, and not a header.

    The column names of such a side must not be shown.
    """
    if not rules.sensitive:
        return {}
    sensitive = [*rules.sensitive, *(mapping[name] for name in rules.sensitive if name in mapping)]
    headed = {
        side: dict.fromkeys(heading.columns)
        for side, account in accounts.items()
        if (heading := account.heading) and not heading.is_positional
    }
    doubted = [
        side for side, own in headed.items() if not all(names.matches(n, own) for n in sensitive)
    ]
    declared = (c.name for side in SIDES if side not in doubted for c in tables[side].columns)
    known = set(map(names.loose, (*_named_by_the_user(rules, mapping), *declared)))
    key = set(map(names.loose, rules.key))

    def is_recognised(header: Iterable[str]) -> bool:
        own = set(map(names.loose, header))
        return bool(key and key <= own) or 2 * len(own & known) > len(own)

    return {
        side: Diagnostic(
            "no_header",
            f"The first row of the {side} does not name the expected columns. It is not shown, as "
            f"it may hold sensitive values. Restore the header, or set {Options.header('none')}.",
        )
        for side in doubted
        if not is_recognised(headed[side])
    }


def check_first_rows(
    tables: TablesBySide, accounts: Accounts, plan: Plan, mapping: Mapping[str, str]
) -> tuple[list[Diagnostic], list[Diagnostic]]:
    """Compare the first rows that may be data, and return the problems and the notes.

    It is a problem if those rows differ between the sides, and a note if they agree.
    """
    headings = {side: a.heading for side, a in accounts.items() if a.heading}
    named = _named_by_the_user(plan.rules, mapping)
    # The column names already match, so whatever confirms one header confirms the other.
    confirmed = any(
        _is_confirmed(heading, named)
        or (_OTHER[side] not in headings and _declares_names(tables, plan, _OTHER[side]))
        for side, heading in headings.items()
    )
    source, target = (_maybe_data(headings.get(side), confirmed) for side in SIDES)
    if source != target:
        message = (
            "Rows that were taken for a header or a title may be data, and differ between the "
            f"sides. Say where the header is, as in {Options.header('first')}, "
            f"{Options.header(2)} or {Options.header('none')}."
        )
        return [Diagnostic("header_in_doubt", message)], []
    message = (
        "The first rows were taken for a header, and may be data. They are the same on both "
        f"sides, and are not counted. If they are data, add {Options.header('none')}."
    )
    return [], [Diagnostic("header_assumed", message)] if source else []


def _is_confirmed(heading: Heading, named: Iterable[str]) -> bool:
    """Return True if the header is evident, or contains a column name that the user gave.

    A name that is a number or a date does not count: `--key 1` proves nothing.
    """
    if heading.is_positional:
        return False
    own = {names.loose(name) for name in heading.columns if not is_number_or_date(name)}
    return heading.is_evident or not own.isdisjoint(map(names.loose, named))


def _declares_names(tables: TablesBySide, plan: Plan, side: SideName) -> bool:
    """Return True if this side declares its column names, which confirms the other's header.

    Documents accept any name as a field, so only a field that was seen in them counts.
    """
    if not tables[side].as_documents():
        return True
    return any(getattr(pair, side).type.observed for pair in plan.pairs)


def _maybe_data(heading: Heading | None, confirmed: bool) -> Counter[TextRow]:
    """Return the rows that were taken for a header or a title, and may be data.

    A header's cells are sorted, since columns are matched by name in any order.
    """
    if not heading:
        return Counter()
    if confirmed:
        return Counter(heading.titles_like_data)
    return Counter([*heading.titles, *(tuple(sorted(row)) for row in heading.headers)])


def _named_by_the_user(rules: Rules, mapping: Mapping[str, str]) -> list[str]:
    profile = rules.profile
    marker = profile.deleted.column if profile.deleted else None
    single = rules.version_column, rules.time_column, marker
    return [
        *rules.key,
        *rules.columns,
        *rules.exclude,
        *rules.sensitive,
        *filter(None, single),
        *mapping,
        *mapping.values(),
        *profile.columns,
        *(profile.group_by or ()),
        *profile.measured,
        *(Order.parse(term).column for term in profile.order_by or ()),
    ]
