"""Quotes names and values for PostgreSQL.

The driver streams results only for statements with no parameters, so values are quoted. The quoted
forms mean the same under every session setting.
"""

from recon_assets.engines.sql.clauses import quoted


def identifier(name: str) -> str:
    return quoted(name, '"')


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def bytea(data: bytes) -> str:
    return f"E'\\\\x{data.hex()}'::bytea"
