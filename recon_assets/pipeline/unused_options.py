"""Finds the options that neither side's engine uses, so that the result can name them."""

from collections.abc import Iterator, Sequence
from urllib.parse import parse_qs

from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.engine import Capability, Engine
from recon_assets.spec import names
from recon_assets.spec.option import declared
from recon_assets.spec.options import FileOptions
from recon_assets.spec.request import OWN_FOLDER, Endpoint
from recon_assets.support.diagnostics import Diagnostic


def unused_options(sides: Sequence[tuple[Endpoint, Engine]]) -> list[Diagnostic]:
    """Return a note that lists the options that had no effect, if there are any."""
    unused = list(dict.fromkeys(_unused(sides)))
    message = f"These had no effect on either side: {names.listed(unused)}."
    return [Diagnostic("unused_option", message)] if unused else []


def _unused(sides: Sequence[tuple[Endpoint, Engine]]) -> Iterator[str]:
    for option in declared(FileOptions):
        given = [one for side, one in sides if vars(side.file_options)[option.name] is not None]
        if given and not any(option.name in engine.file_options for engine in given):
            yield str(option)
    used = {
        side.schema for side, engine in sides if engine.can(Capability.SCHEMAS) and not side.query
    }
    named = (side.schema for side, _ in sides if side.schema and side.schema != OWN_FOLDER)
    yield from (f"the schema {schema!r}" for schema in named if schema not in used)
    read = {side.table for side, engine in sides if _reads_its_table(side, engine)}
    for side, engine in sides:
        if side.table and side.table not in read:
            yield f"the table {side.table!r}"
        if engine.can(Capability.DATABASE_FILE) and scheme_of(side.location):
            options = parse_qs(Url.parse(side.location).query or "", keep_blank_values=True)
            yield from (f"the URL's option {name!r}" for name in options)


def _reads_its_table(side: Endpoint, engine: Engine) -> bool:
    if engine.can(Capability.TABLE_IN_URL):
        return Url.parse(side.location).database in (None, side.table)
    return (
        engine.can(Capability.NAMED_TABLES) or engine.can(Capability.LISTS_TABLES)
    ) and not side.query
