"""One server process, with a folder and a port of its own."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

HOST = "127.0.0.1"
_PATIENCE = 240  # seconds; OpenSearch takes about 50 on two idle cores


def _scratch():
    """Return the memory file system if it is roomy and can hold programs, or else the usual folder.

    The suite syncs and deletes many thousands of small files, which takes minutes on a disk.
    """
    with suppress(FileNotFoundError):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 6e9 and not memory.f_flag & os.ST_NOEXEC:
            return "/dev/shm"
    return tempfile.gettempdir()


SCRATCH = _scratch()


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


class Sandbox:
    """Several of the servers refuse to run as root, so under root they all run as `nobody`."""

    def __init__(self, name, environment=None, *, as_nobody=True):
        self.folder = Path(tempfile.mkdtemp(prefix=f"recon-{name}-", dir=SCRATCH))
        self.port = free_port()
        self._log = self.folder / "server.log"
        basics = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LC_ALL": "C.UTF-8"}
        basics["TZ"] = "UTC"  # or a server would take the machine's zone
        self.environment = basics | (environment or {})
        self._options = {"cwd": self.folder, "env": self.environment}
        if as_nobody and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, **self._options)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    @contextmanager
    def serving(self, command, answers, stop=signal.SIGKILL):
        """Run the command until the block ends. `answers` raises until the server is up."""
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True, **self._options
            )
        try:
            self._wait(process, answers)
            yield
        finally:
            if process.poll() is None:
                os.killpg(process.pid, stop)
            process.wait()

    def _wait(self, process, answers):
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                answers()
                return
            except Exception as error:
                if process.poll() is not None or time.monotonic() > deadline:
                    said = self._log.read_text(errors="replace")[-3000:]
                    raise RuntimeError(f"{process.args[0]} did not start:\n{said}") from error
                time.sleep(0.05)
