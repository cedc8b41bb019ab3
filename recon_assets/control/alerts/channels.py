"""Send a message to a channel: PagerDuty's Events API v2, Slack, a webhook, or mail."""

import base64
import mimetypes
import smtplib
import ssl
import time
from collections.abc import Mapping
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Any
from urllib.parse import unquote, urlsplit

from recon_assets.control.transport import web
from recon_assets.engines.connections.options import TLS_SWITCH, TLS_TEXT, Syntax
from recon_assets.engines.connections.urls import Url
from recon_assets.spec.environment import expand
from recon_assets.spec.settings import Channel
from recon_assets.support.errors import DeliveryError, InputError
from recon_assets.support.visible import printable

Message = dict[str, Any]

_LONGEST_SUMMARY = 1024  # PagerDuty's limit
_SLACK_PAUSE = 1.0  # seconds; Slack's rate limit is one message a second
_PAGERDUTY_PAUSE = 0.5  # PagerDuty's is 120 events a minute
_SYNTAX = Syntax({"ca_file": TLS_TEXT, **dict.fromkeys(("tls", "starttls", "ssl"), TLS_SWITCH)})
_TIMEOUT = 20  # seconds
_LONGEST_SUBJECT = 200
_LOGGED_IN = 235


def send(name: str, channel: Channel, message: Message, *, first: bool) -> None:
    """Send one message. Unless it is the `first` of a delivery, a rate limit can delay it."""

    def secret(template: str) -> str:
        return expand(template, f"The channel {name!r}")

    if channel.pagerduty:
        time.sleep(0 if first else _PAGERDUTY_PAUSE)
        web.request("POST", secret(channel.endpoint), _event(secret(channel.pagerduty), message))
    elif channel.slack:
        time.sleep(0 if first else _SLACK_PAUSE)
        text = _line(message).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        web.request("POST", secret(channel.slack), {"text": text, "mrkdwn": False})
    elif channel.webhook:
        web.request("POST", secret(channel.webhook), message | {"text": _line(message)})
    else:
        letter = message.get("mail") or {"subject": _line(message), "body": _line(message)}
        send_mail(secret(channel.smtp or ""), channel, letter)


def _event(routing_key: str, message: Message) -> Message:
    event = {
        "routing_key": routing_key,
        "event_action": message["action"],
        "dedup_key": message["dedup_key"],
    }
    payload = {
        "summary": message["summary"][:_LONGEST_SUMMARY],
        "source": "recon",
        "severity": message["severity"],
        "timestamp": message["at"],
        "component": message["pipeline"],
        "class": message["kind"],
    }
    return event | {"payload": payload} if message["action"] == "trigger" else event


def _line(message: Message) -> str:
    state = message["severity"] if message["action"] == "trigger" else "resolved"
    return f"[{state}] {message['summary'][:_LONGEST_SUMMARY]}"


def send_mail(location: str, channel: Channel, letter: Mapping[str, Any]) -> None:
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
    """Log in. smtplib takes only ASCII, so other credentials use AUTH PLAIN (RFC 4616)."""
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
    # Break up `=?`, which a mail reader would decode as an encoded word (RFC 2047).
    subject = printable(" ".join(letter["subject"].split())).replace("=?", "= ?")
    message["Subject"] = subject[:_LONGEST_SUBJECT]
    message["From"], message["To"] = channel.sender, ", ".join(channel.to)
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="recon.invalid")
    message.set_content(letter["body"])
    for name, content in letter.get("attachments", {}).items():
        main, _, sub = (mimetypes.guess_type(name)[0] or "application/octet-stream").partition("/")
        message.add_attachment(base64.b64decode(content), main, sub, filename=name)
    return message
