"""MySQL's part of the known-answer query: edge values as a relation of literals."""

from collections.abc import Mapping
from dataclasses import replace

from recon_assets.canonical.types import Kind, Notation
from recon_assets.engines.protocol import Field
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.clauses import MYSQL_FLOAT
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.edge_values import edge_values
from recon_assets.engines.sql.mysql.catalog import Attribute
from recon_assets.engines.sql.specimen import ROW_NUMBER, Specimen

# MariaDB skips a comment with a MySQL version from 5.7 on, and only MariaDB runs one with an M.
_OF_NOTATION: dict[Notation | None, str] = {
    Notation.GEOMETRY: "ST_GeomFromText(SUBSTRING_INDEX({}, ';', -1), 4326"
    " /*!80001 , 'axis-order=long-lat' */)",
    Notation.VECTOR: "/*M! VEC_FromText( */ /*!90000 STRING_TO_VECTOR( */ {})",
}


def specimen(attribute: Attribute, field: Field) -> Specimen[Attribute]:
    column = replace(attribute.column, name="")
    kind, room = column.type.kind, column.capacity
    if kind == Kind.TIMESTAMP:  # a literal of either type is a DATETIME
        room = replace(room, lowest=None, highest=None)
    edges = edge_values(column.type, room, unicode=attribute.charset == "utf8mb4")
    if column.type.notation == Notation.INET:  # one family, and no prefix
        edges = [e for e in edges if "/" not in e and (":" in e) == (attribute.base == "inet6")]
    elif kind == Kind.FLOAT:
        edges = [*edges, *extremes.FINITE_FLOATS[room.float_bits or 64]]
    rare = extremes.MYSQL.get(kind, ())
    return Specimen.of(replace(attribute, column=column), column, field, edges, rare)


def relation(specimens: Mapping[str, Specimen[Attribute]], rows: int) -> Relation[Attribute]:
    columns = ["n"]
    for name, one in specimens.items():
        items = ("NULL" if e is None else f"_utf8mb4 X'{e.encode().hex()}'" for e in one.edges)
        text = f"ELT({one.index_sql()}, {', '.join(items)})"
        columns.append(f"{_cast(one.native).format(text)} AS {name}")
    sql = f"(SELECT {', '.join(columns)} FROM {_numbers(rows)}) AS edges"
    return Relation("edges", sql, {"n": Attribute(ROW_NUMBER, "bigint", None)})


def _numbers(rows: int) -> str:
    """Return SQL for the numbers from 0 to `rows` - 1, in order.

    It joins digits, because a recursive query would stop at the server's limit of 1,000.
    """
    digit = " UNION ALL ".join(f"SELECT {n} AS d" for n in range(10))
    places = range(len(str(rows - 1)))
    number = " + ".join(f"{10**place} * d{place}.d" for place in places)
    digits = ", ".join(f"({digit}) AS d{place}" for place in places)
    return f"(SELECT {number} AS n FROM {digits} ORDER BY n LIMIT {rows}) AS numbers"


def _cast(attribute: Attribute) -> str:
    """Return the SQL template that casts text to the column's type."""
    room, native = attribute.column.capacity, attribute.column.native
    notation = attribute.column.type.notation
    if notation in _OF_NOTATION:
        return _OF_NOTATION[notation]
    if notation == Notation.INET:
        return f"CAST({{}} AS {attribute.base})"
    match attribute.column.type.kind:
        case Kind.BOOLEAN | Kind.INTEGER:
            return "CAST({} AS SIGNED)" if room.lowest else "CAST({} AS UNSIGNED)"
        case Kind.DECIMAL:
            return f"CAST({{}} AS {native.partition(' ')[0]})"
        case Kind.FLOAT:
            return MYSQL_FLOAT if room.float_bits == 32 else "({} + 0e0)"
        case Kind.DATE:
            return "CAST({} AS DATE)"
        case Kind.TIMESTAMP:
            return f"CAST({{}} AS DATETIME({room.fraction}))"
        case Kind.TIME:
            return f"CAST({{}} AS TIME({room.fraction}))"
        case Kind.BINARY:
            return "UNHEX({})"
    return f"CONVERT({{}} USING {attribute.charset})" if attribute.charset else "{}"
