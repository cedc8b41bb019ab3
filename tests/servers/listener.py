"""A port on loopback that offers no TLS, and keeps what each client sends."""

import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

from tests.servers.process import HOST

_POSTGRESQL_ASKS_FOR_ENCRYPTION = {struct.pack("!II", 8, code) for code in (80877103, 80877104)}
_TLS_HANDSHAKE = b"\x16\x03"
# The greeting of a MySQL server with every capability but CLIENT_SSL (0x0800).
_MYSQL = (
    b"\x0a8.0.0\0" + bytes(4) + b"12345678\0" + struct.pack("<HBHHB", 0xF7FF, 45, 2, 0x00FF, 21)
) + (bytes(10) + b"123456789012\0mysql_native_password\0")
MYSQL_GREETING = struct.pack("<I", len(_MYSQL)) + _MYSQL


class Listener(socketserver.ThreadingTCPServer):
    def __init__(self, greeting):
        super().__init__((HOST, 0), _Handler)
        self.greeting, self.address = greeting, f"{HOST}:{self.server_address[1]}"
        self.in_the_clear, self.attempts_at_tls = [], 0


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.settimeout(5)
        with suppress(OSError):
            self.request.sendall(self.server.greeting)
            while (sent := self.request.recv(65536)) in _POSTGRESQL_ASKS_FOR_ENCRYPTION:
                self.server.attempts_at_tls += 1
                self.request.sendall(b"N")
            if sent.startswith(_TLS_HANDSHAKE):
                self.server.attempts_at_tls += 1
            elif sent:
                self.server.in_the_clear.append(sent)
            self.request.sendall(b"HTTP/1.1 400 No\r\nContent-Length: 0\r\n\r\n")


@contextmanager
def start(greeting=b""):
    """Yield the listener. What it has kept is complete once the block has ended."""
    with Listener(greeting) as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
