"""PostgreSQL's part of the known-answer query: edge values as a relation of literals."""

from collections.abc import Mapping
from dataclasses import replace

from recon_assets.canonical.types import Kind, Notation, Type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.edge_values import edge_values
from recon_assets.engines.sql.postgresql.catalog import Attribute
from recon_assets.engines.sql.postgresql.quoting import literal
from recon_assets.engines.sql.specimen import ROW_NUMBER, Specimen
from recon_assets.spec.value_rule import Cast

_TEXT = Column("", Type(Kind.TEXT), "text")
_GEOMETRIC = ("point", "line", "lseg", "box", "path", "polygon", "circle")
_POINTS = ["(0.30000000000000004,1e-100)", "(-9007199254740.99,0)"]
_LONG_MACS = ["0800.2B01.0203.0405", "ff-ff-ff-ff-ff-ff-ff-fe"]


def specimen(attribute: Attribute, field: Field) -> Specimen[Attribute]:
    """Choose a column's edge values. A type whose text is all that is read is tested as text."""
    # A literal cannot make a large object, so only the numbers are tested.
    declared = replace(attribute.column.type, may_name_objects=False)
    column = replace(attribute.column, name="", type=declared)
    if attribute.base in _GEOMETRIC:  # whose digits depend on a setting
        return Specimen.of(replace(attribute, column=column, base="point"), column, field, _POINTS)
    own = extremes.of_postgresql(attribute.base, attribute.version, is_sized=bool(attribute.size))
    if declared.element and own and field.rule.cast != Cast.TEXT:
        arrays = extremes.of_postgresql_array(attribute.base, attribute.version)
        return Specimen.of(replace(attribute, column=column), column, field, arrays)
    if _is_tested_as_text(attribute, field):
        column, attribute, own = _TEXT, replace(attribute, base="text", size=None), ()
    edges = edge_values(
        column.type, column.capacity, unicode=attribute.utf8, offsets=column.type.zoned
    )
    if attribute.base == "bpchar":  # whose trailing spaces are padding
        edges = [edge for edge in edges if not edge.endswith(" ")]
    elif attribute.base == "macaddr8":
        edges = _LONG_MACS
    return Specimen.of(replace(attribute, column=column), column, field, [*edges, *own])


def _is_tested_as_text(attribute: Attribute, field: Field) -> bool:
    declared = attribute.column.type
    if declared.engine_prints:  # a literal of the type needs its name
        return field.rule.cast == Cast.TEXT or not attribute.sql_type
    is_sized_text = declared.kind == Kind.TEXT and attribute.base in ("varchar", "bpchar")
    return declared.kind in (Kind.LIST, Kind.UNSUPPORTED, Kind.TEXT) and not is_sized_text


def relation(specimens: Mapping[str, Specimen[Attribute]], rows: int) -> Relation[Attribute]:
    columns = (f"{_value(one)} AS {name}" for name, one in specimens.items())
    numbers = f"generate_series(0, {rows - 1}::int8) AS n"
    sql = f"(SELECT n, {', '.join(columns)} FROM {numbers} OFFSET 0) AS edges"
    number = Attribute(ROW_NUMBER, "int8", None, utf8=True, byte_ordered=True)
    return Relation("edges", sql, {"n": number}, unique_indexes={"n": ["n"]})


def _value(specimen: Specimen[Attribute]) -> str:
    """Return SQL for the edge value of row `n`."""
    base, size, declared = specimen.native.base, specimen.native.size, specimen.native.column.type
    prefix = "\\x" if base == "bytea" else ""
    items = ("NULL" if edge is None else literal(prefix + edge) for edge in specimen.edges)
    listed, index = f"ARRAY[{', '.join(items)}]", specimen.index_sql()
    if declared.element and not declared.notation:  # an array cannot hold arrays of unlike sizes
        return f"({listed})[{index}]::{base}[]"
    padded = f"({size})" if base == "bpchar" and size else ""
    type_ = specimen.native.sql_type if declared.engine_prints else base + padded
    # As text, an amount would be read with the locale's separators.
    through = "::numeric[]" if declared.notation == Notation.MONEY else ""
    return f"({listed}{through}::{type_}[])[{index}]"
