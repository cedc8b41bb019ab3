"""SQL that adds the content of large objects to the values that name them.

A row holds only an object's number, as an `oid`. The server digests each object a piece at a time,
so its size costs no memory, and the digest is appended to the value's text. A value that names no
object keeps its text, and so stays an ordinary number.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recon_assets.engines.protocol import Field
from recon_assets.engines.sql.postgresql.session import identifier
from recon_assets.spec.options import Options
from recon_assets.spec.value_rule import Cast
from recon_assets.support.errors import InconclusiveError

# A path from a value to oids in it. A step is a field's name, or None for an array's elements.
Path = tuple[str | None, ...]

ANY_EXIST = "SELECT EXISTS (SELECT FROM pg_catalog.pg_largeobject_metadata) AS found"
PIECE_BYTES = 1 << 22  # part of docs/encoding.md, so it must not change
# The test of existence is a scalar subquery, since a join could read objects that no row names.
_CONTENTS = f"""coalesce((
    SELECT string_agg((
        WITH RECURSIVE so_far (size, digest, has_more) AS (
            SELECT 0::int8, ''::bytea, true
            UNION ALL
            SELECT size + length(piece), sha256(digest || piece), length(piece) = {PIECE_BYTES}
            FROM so_far, pg_catalog.lo_get(number, size, {PIECE_BYTES}) AS piece WHERE has_more)
        SELECT concat(' [large object ', number, ': ', size, ' bytes, ', encode(digest, 'hex'), ']')
        FROM so_far WHERE NOT has_more), '' ORDER BY number)
    FROM (SELECT DISTINCT part::oid FROM ({{parts}}) AS parts) AS named (number)
    WHERE (SELECT true FROM pg_catalog.pg_largeobject_metadata WHERE oid = number)), '')"""


def paths(oid: int, types: Mapping[int, Mapping[str, Any]]) -> Iterator[Path]:
    """Yield the path to each oid in a type, given the catalog's rows of types by their oids."""
    type_ = types[oid]
    if type_["base"] == "oid":
        yield ()
    elif type_["domain_of"]:
        yield from paths(type_["domain_of"], types)
    elif type_["array_of"]:
        yield from ((None, *path) for path in paths(type_["array_of"], types))
    for name, of in type_["fields"]:
        yield from ((name, *path) for path in paths(of, types))


def contents(column: str, to_oids: Sequence[Path]) -> str:
    """Return SQL for the text that describes the objects which a column's value names."""
    return _CONTENTS.format(parts=" UNION ALL ".join(_parts(column, path) for path in to_oids))


def are_compared(field: Field) -> bool:
    """Return True if a field includes its objects. A cast to integer leaves them out."""
    return field.column.type.may_name_objects and field.rule.cast != Cast.INTEGER


def out_of_reach(column: str) -> InconclusiveError:
    """Return the error for a column whose large objects would be on another server."""
    return InconclusiveError(
        "unsupported_type",
        f"The oids in column {column!r} may come from a foreign table, whose large objects cannot "
        "be read from this database. Connect to the database that stores it, or compare the "
        f"numbers alone with {Options.casts({column: Cast.INTEGER})}.",
    )


def _parts(column: str, path: Path) -> str:
    query = f"SELECT {identifier(column)} AS part"
    for step in path:
        part = "unnest(part)" if step is None else f"(part).{identifier(step)}"
        query = f"SELECT {part} AS part FROM ({query}) AS whole"
    return query
