"""Send a message to a channel: PagerDuty's Events API v2, Slack, a webhook, or mail."""

import time
from typing import Any

from recon_assets.control.alerts import mail
from recon_assets.control.transport import web
from recon_assets.spec.environment import expand
from recon_assets.spec.settings import Channel

Message = dict[str, Any]

_LONGEST_SUMMARY = 1024  # PagerDuty's limit
_SLACK_PAUSE = 1.0  # seconds; Slack's rate limit is one message a second


def send(name: str, channel: Channel, message: Message, *, first: bool) -> None:
    """Send one message. `first` says that none was sent to this channel just before it."""

    def secret(template: str) -> str:
        return expand(template, f"The channel {name!r}")

    if channel.pagerduty:
        web.request("POST", secret(channel.endpoint), _event(secret(channel.pagerduty), message))
    elif channel.slack:
        time.sleep(0 if first else _SLACK_PAUSE)
        text = _line(message).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        web.request("POST", secret(channel.slack), {"text": text, "mrkdwn": False})
    elif channel.webhook:
        web.request("POST", secret(channel.webhook), message | {"text": _line(message)})
    else:
        letter = message.get("mail") or {"subject": _line(message), "body": _line(message)}
        mail.send(secret(channel.smtp or ""), channel, letter)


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
