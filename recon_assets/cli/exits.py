"""Exit codes."""

WRONG_CALL = 2
NO_VERDICT = 3


def exit_code(outcome: str) -> int:
    return {"passed": 0, "failed": 1}.get(outcome, NO_VERDICT)
