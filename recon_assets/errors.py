"""The ways a comparison can end without a verdict."""


class ReconError(Exception):
    """Base of every error that Recon raises on purpose. Its message holds no secret."""


class InputError(ReconError):
    """A wrong call, unreadable or ambiguous input, or no connection. Says the cause and the fix."""


class InconclusiveError(ReconError):
    """Something in scope could not be read, or the reads contradict each other."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ReadError(InconclusiveError):
    """A server refused a read, or went away during one."""

    def __init__(self, origin: str, reason: str, state: str = "") -> None:
        super().__init__("read_failed", f"Reading {origin} failed: {reason}.")
        self.reason = reason
        self.state = state  # the server's own code for the error


def cannot_connect(server: str, reason: str) -> InputError:
    return InputError(
        f"Cannot connect to {server}: {reason}. Check the host, port, database, user and password "
        "in the URL."
    )


def row_level_security(table: str) -> InconclusiveError:
    return InconclusiveError(
        "row_level_security",
        f"Row-level security can hide rows of {table} from this user. Connect as the table's "
        "owner or as a role with BYPASSRLS.",
    )
