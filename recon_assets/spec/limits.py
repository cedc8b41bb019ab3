"""The sizes past which input is refused. docs/files.md states them."""

from recon_assets.support.errors import InputError

VALUE_BYTES = 64 * 2**20
NESTING = 200
COLUMNS = 10_000
SHEET_ROWS = 2**20  # as in Excel
SPEC_BYTES = 2**20


class NestedTooDeeplyError(InputError):
    def __init__(self, what: str = "A value") -> None:
        super().__init__(
            f"{what} is nested more than {NESTING} levels deep, which is the limit. Exclude it, or "
            "compare it as text."
        )


def value_too_large(what: str) -> InputError:
    return InputError(
        f"{what} is larger than {VALUE_BYTES // 2**20} MiB, which is the limit. Exclude it, or "
        "compare a hash of it."
    )


def row_bytes() -> int:
    """Return the size limit for a row that is read whole: one largest value, plus a margin."""
    return VALUE_BYTES + VALUE_BYTES // 64


def row_too_large(what: str) -> InputError:
    return InputError(
        f"{what} is larger than {VALUE_BYTES // 2**20} MiB, which is the limit for a row of a "
        "file. Check that the file is whole, with no quote left open."
    )


def check_columns(count: int, table: str) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{table} has more than {COLUMNS:,} columns or fields, which is the limit. Compare a "
            "narrower query or export of it."
        )
