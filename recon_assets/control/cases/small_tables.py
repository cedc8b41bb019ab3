"""Reads a small table, such as a catalog or a migration history, as rows of text."""

from collections.abc import Sequence
from contextlib import closing

from recon_assets.canonical import values
from recon_assets.canonical.types import own_type
from recon_assets.engines.protocol import Field, Selection
from recon_assets.engines.registry import engine_of, open_table
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

_BATCH_BYTES = 1 << 20


def read_rows(endpoint: Endpoint, wanted: Sequence[str]) -> list[tuple[str | None, ...]]:
    """Return the wanted columns of every row, as text. The rows are all held in memory."""
    with closing(open_table(engine_of(endpoint), endpoint)) as table:
        columns = {column.name: column for column in table.columns}
        fields = []
        for name in wanted:
            if len(found := names.matches(name, columns)) != 1:
                raise InputError(f"{table.label} has no column {name!r}.")
            fields.append(Field(columns[found[0]], own_type(columns[found[0]].type)))
        selection = Selection(tuple(fields), 1)
        return [
            row
            for batch in table.reader(selection).scan(selection.columns, _BATCH_BYTES)
            for row in zip(
                *(values.show(batch.cells(n), f.common).to_pylist() for n, f in enumerate(fields)),
                strict=True,
            )
        ]
