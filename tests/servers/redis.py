"""Redis, as Celery's broker."""

import socket
from contextlib import contextmanager

from tests.servers.packages import conda_forge
from tests.servers.process import HOST, Sandbox


@contextmanager
def start():
    with Sandbox("redis") as box:
        program = conda_forge("redis-server", "*") / "bin/redis-server"
        command = [program, "--bind", HOST, "--port", str(box.port), "--save", ""]
        with box.serving(command, lambda: socket.create_connection((HOST, box.port)).close()):
            yield f"redis://{HOST}:{box.port}/0"
