"""SQL that builds the lanes of docs/encoding.md, to be hashed on the server or sent as they are.

Each function call costs the server about as much as reading the row does, so there are few.
"""

from dataclasses import dataclass

from recon_assets.canonical import encoding
from recon_assets.engines.sql.postgresql.session import bytea

_EMPTY = "''::bytea"


@dataclass(frozen=True)
class PostgresLanes:
    """The SQL for one column's lanes.

    `head` is NULL for a value that these lanes cannot hold, so that its lane comes out short.
    """

    head: str
    width: int = 8
    bodies: str | None = None  # this and `escapes` are aggregates; `head` is for one row
    escapes: str | None = None

    @property
    def sent(self) -> list[str]:
        return [
            f"coalesce({lane}, {_EMPTY})" for lane in (joined(self.head), self.bodies or "NULL")
        ]

    @property
    def checksum(self) -> str:
        """The SQL for the column's checksum, which gives NULL if the lane of heads is short."""
        lanes = [*self.sent, f"coalesce({self.escapes or 'NULL'}, {_EMPTY})"]
        digests = " || ".join(f"sha256({lane})" for lane in lanes)
        return (
            f"CASE WHEN octet_length({lanes[0]}) = {self.width} * count(*) "
            f"THEN sha256({bytea(encoding.CHECKSUM_PREFIX)} || {digests}) END"
        )


def joined(value: str) -> str:
    return f"string_agg({value}, NULL)"


def word(value: int) -> str:
    return bytea(value.to_bytes(8, "big", signed=True))


def of_bytes(
    x: str, longest: int | None, *, text: bool
) -> tuple[PostgresLanes, PostgresLanes | None]:
    """Return the lanes for inline values, and slower lanes if longer values can occur."""
    size, null = f"octet_length({x})", bytea(encoding.NULL_LENGTH.to_bytes(4, "big", signed=True))
    small = f"set_byte({bytea(bytes(4))}, 3, {size})"  # `int4send` allocates a kilobyte

    def lanes(head: str, body: str) -> PostgresLanes:
        return PostgresLanes(head, 4, f"textsend({joined(body)})" if text else joined(body))

    def head(otherwise: str) -> str:
        return f"CASE WHEN {size} < 256 THEN {small} WHEN {x} IS NULL THEN {null} {otherwise} END"

    any_length = head(f"ELSE int4send({size})")
    if longest is not None and longest <= encoding.LONGEST_INLINE:
        return lanes(f"coalesce({small}, {null})" if longest < 256 else any_length, x), None
    inline = f"WHEN {size} <= {encoding.LONGEST_INLINE} THEN"
    digest = (
        f"encode(sha256(textsend({x})), 'hex')" if text else f"textsend(encode(sha256({x}), 'hex'))"
    )
    return (
        lanes(head(f"{inline} int4send({size})"), f"CASE {inline} {x} END"),
        lanes(any_length, f"CASE {inline} {x} ELSE {digest} END"),
    )
