"""Send mail by SMTP.

smtp://[user:password@]host[:port]     STARTTLS where it is offered, and always for a login
smtps://[user:password@]host[:port]    TLS from the start

`?ca_file=PATH` names the certificate authority of a private relay. With it, or with `?tls=true`,
nothing is sent to a relay that does not offer TLS.
"""

import base64
import mimetypes
import smtplib
import ssl
from collections.abc import Mapping
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Any
from urllib.parse import unquote, urlsplit

from recon_assets.engines.connections.options import TLS_SWITCH, TLS_TEXT, Syntax
from recon_assets.engines.connections.urls import Url
from recon_assets.spec.settings import Channel
from recon_assets.support.errors import DeliveryError, InputError
from recon_assets.support.visible import printable

_SYNTAX = Syntax({"ca_file": TLS_TEXT, **dict.fromkeys(("tls", "starttls", "ssl"), TLS_SWITCH)})
_TIMEOUT = 20  # seconds
_LONGEST_SUBJECT = 200
_LOGGED_IN = 235


def send(location: str, channel: Channel, letter: Mapping[str, Any]) -> None:
    """Send a mail, or raise `DeliveryError`.

    `letter` has a `subject`, a `body`, and optionally `attachments`, in Base64 by file name.
    """
    try:
        url = urlsplit(location)
        host, port = url.hostname, url.port or 0
    except ValueError:
        host = None
    if not host or url.scheme not in ("smtp", "smtps"):
        raise DeliveryError("the URL is not smtp://host:port or smtps://host:port", permanent=True)
    try:
        options = _SYNTAX.read(Url.parse(location), "smtp://")
    except InputError as error:
        raise DeliveryError(str(error).rstrip("."), permanent=True) from None
    try:
        tls = ssl.create_default_context(cafile=options.values.get("ca_file"))
    except OSError:
        raise DeliveryError(
            "its ca_file cannot be read as PEM certificates", permanent=True
        ) from None
    needs_tls = options.tls or url.username
    try:
        with (
            smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT, context=tls)
            if url.scheme == "smtps"
            else smtplib.SMTP(host, port, timeout=_TIMEOUT)
        ) as server:
            server.ehlo()
            if url.scheme == "smtp" and (needs_tls or server.has_extn("starttls")):
                server.starttls(context=tls)
            if url.username:
                _log_in(server, unquote(url.username), unquote(url.password or ""))
            refused = server.send_message(_message(channel, letter))
    except smtplib.SMTPResponseException as error:
        code = error.smtp_code
        raise DeliveryError(f"{host} answered {code}", permanent=code >= 500) from None
    except OSError as error:
        raise DeliveryError(f"{host} did not take the mail ({type(error).__name__})") from None
    if refused:  # the retry goes to every recipient: a duplicate is better than a lost mail
        raise DeliveryError(f"{host} refused {', '.join(refused)}", permanent=True)


def _log_in(server: smtplib.SMTP, user: str, password: str) -> None:
    """Log in. smtplib takes only ASCII credentials, so others go as UTF-8 AUTH PLAIN (RFC 4616)."""
    if (user + password).isascii():
        server.login(user, password)
        return
    server.ehlo_or_helo_if_needed()
    credentials = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
    code, answer = server.docmd("AUTH", f"PLAIN {credentials}")
    if code != _LOGGED_IN:
        raise smtplib.SMTPAuthenticationError(code, answer)


def _message(channel: Channel, letter: Mapping[str, Any]) -> EmailMessage:
    message = EmailMessage()
    # A mail reader would decode what looks like an encoded word (RFC 2047).
    subject = printable(" ".join(letter["subject"].split())).replace("=?", "= ?")
    message["Subject"] = subject[:_LONGEST_SUBJECT]
    message["From"], message["To"] = channel.sender, ", ".join(channel.to)
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="recon.invalid")
    message.set_content(letter["body"])
    for name, content in letter.get("attachments", {}).items():
        main, _, sub = (mimetypes.guess_type(name)[0] or "application/octet-stream").partition("/")
        message.add_attachment(base64.b64decode(content), main, sub, filename=name)
    return message
