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
