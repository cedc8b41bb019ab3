"""A mail server, in this process."""

import email
import email.policy
import ssl
from contextlib import contextmanager
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.servers import certificates
from tests.servers.process import HOST, free_port


@contextmanager
def start(folder=None, password=None):
    """With a password, it takes mail only after STARTTLS and a login."""
    server, options = SimpleNamespace(received=[]), {}

    class Handler:
        async def handle_DATA(self, _, session, envelope):  # noqa: N802
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            server.received.append((envelope.rcpt_tos, message))
            return "250 OK"

    if password:
        server.authority, pem = certificates.issue(folder)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(pem)
        options = {
            "tls_context": tls,
            "auth_required": True,
            "authenticator": lambda *call: AuthResult(
                success=call[-1].password == password.encode()
            ),
        }
    controller = Controller(Handler(), HOST, free_port(), **options)
    controller.start()
    server.address = f"{HOST}:{controller.port}"
    try:
        yield server
    finally:
        controller.stop()
