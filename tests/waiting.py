"""Waiting for another process."""

import signal
import subprocess
import time


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found


def interrupted(command, once):
    """The exit code of a command that gets Ctrl-C once the condition holds."""
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            until(once)
            process.send_signal(signal.SIGINT)
            return process.wait(30)
        finally:
            process.kill()
