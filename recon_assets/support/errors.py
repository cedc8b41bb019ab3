"""The errors that Recon raises, most of which end a comparison without a verdict."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

# These match the value of a name=value folder in a path, which may be URL-escaped. A value can
# hold anything but a slash, so the last one in a path is taken to run to the end of the message.
_EQUALS = r"(?:=|%(?:25)*3D)(?!\(withheld\))"
_IN_A_PATH = rf"((?<=\S){_EQUALS})[^/]*(?=/\S)"
_AT_ITS_END = rf"((?:/|%2F)(?:(?![.:] )[^/?=])*?(?<=\S){_EQUALS})[^/]*"
_PARTITION_VALUE = re.compile(f"{_IN_A_PATH}|{_AT_ITS_END}", flags=re.IGNORECASE)


class ReconError(Exception):
    """Base of every error that Recon raises on purpose. Its message holds no secret."""

    def __init__(self, message: str, *, quoting: Sequence[str] = ()) -> None:
        super().__init__(message)
        self._quoting = quoting  # the parts of the message that can hold users' values

    def message(self, *, redact: bool) -> str:
        """Return the message. With `redact`, hide the parts that can hold users' values."""
        message = str(self)
        for part in filter(None, self._quoting if redact else ()):
            message = "(withheld, as it may be sensitive)".join(message.rsplit(part, 1))
        return _PARTITION_VALUE.sub(r"\1\2(withheld)", message) if redact else message


class InputError(ReconError):
    """A wrong call, unreadable or ambiguous input, or a failed connection.

    The message gives the cause and the fix.
    """


class LedgerError(InputError):
    """The ledger cannot be read or written. What it held before is intact."""


class LedgerOutageError(LedgerError):
    """The ledger's server did not answer, or dropped the connection. Another attempt may work."""


class LeaseLostError(LedgerError):
    """Another process has ended this run as dead, so the run may write nothing more."""


class InconclusiveError(ReconError):
    """Something in scope could not be read, or the reads contradict each other."""

    def __init__(self, code: str, message: str, *, quoting: Sequence[str] = ()) -> None:
        super().__init__(message, quoting=quoting)
        self.code = code


class ReadError(InconclusiveError):
    """A server refused a read. Only a `RetryableReadError` is worth another attempt."""

    def __init__(self, origin: str, reason: str, state: str = "") -> None:
        message = f"Reading {origin} failed: {reason}."
        super().__init__("read_failed", message, quoting=quoted_in(reason))
        self.origin, self.reason = origin, reason
        self.state = state  # the server's own code for the error


class RetryableReadError(ReadError):
    """A read that may succeed if it is tried again. Engines raise one of the two kinds below."""


class TransientReadError(RetryableReadError):
    """The read failed but its snapshot is still valid, as after a timeout."""


class SnapshotLostError(RetryableReadError):
    """The connection or its transaction is gone, so the table must be opened again."""


class DeliveryError(ReconError):
    """An outside service did not accept a request. A `permanent` refusal is not retried soon."""

    def __init__(
        self,
        reason: str,
        *,
        permanent: bool = False,
        status: int = 0,
        wait: timedelta | None = None,
    ) -> None:
        super().__init__(reason)
        self.permanent, self.status, self.wait = permanent, status, wait


class ConnectError(InputError):
    """A connection to a server could not be opened."""

    def __init__(self, server: str, reason: str) -> None:
        super().__init__(
            f"Cannot connect to {server}: {reason}. Check the host, port, database, user and "
            "password in the URL."
        )
        self.reason = reason


def quoted_in(reason: str) -> list[str]:
    """Return the tail of a database's error message that may quote users' values.

    Servers quote a value that they cannot handle, or put it after a colon. So this starts at the
    first quote, bracket, colon or word with a digit in it.
    """
    return re.findall(r"""(?:["'`(\[{]|(?<=:)|\S*[0-9]).*""", reason, flags=re.DOTALL)


@contextmanager
def redacting(sensitive: Collection[str]) -> Iterator[None]:
    """Redact the message of any error raised in the block, if there are sensitive columns."""
    try:
        yield
    except ReconError as error:
        error.args = (error.message(redact=bool(sensitive)),)
        raise


def row_level_security(table: str) -> InconclusiveError:
    return InconclusiveError(
        "row_level_security",
        f"Row-level security can hide rows of {table} from this user. Connect as the table's "
        "owner or as a role with BYPASSRLS.",
    )


def missing_extra(what: str, extra: str, package: str = "recon-assets") -> InputError:
    return InputError(f"{what} needs an extra. Install it: pip install '{package}[{extra}]'")
