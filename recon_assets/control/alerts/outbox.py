"""The outbox: messages wait in the ledger, and are retried until their channel accepts them."""

import random
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

import sqlalchemy as sa

from recon_assets.control.alerts import channels
from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.schema import outbox
from recon_assets.spec.settings import Channel
from recon_assets.support.errors import DeliveryError, InputError

_WAITING = outbox.c.delivered_at.is_(None)
_FIRST_BACKOFF, _MAX_BACKOFF = timedelta(seconds=30), timedelta(minutes=15)
_MAX_PER_DELIVERY = 30  # for each channel, so that a backlog holds up no run or sensor


def post(
    db: sa.Connection, names: Iterable[str], thread: str, message: channels.Message, now: datetime
) -> None:
    """Queue a message for each named channel. Messages of one `thread` are delivered in order."""
    fresh = {"thread": thread, "message": message, "attempts": 0, "next_attempt_at": now}
    for name in names:
        db.execute(outbox.insert().values(channel=name, **fresh))


def channels_of(db: sa.Connection, thread: str) -> list[str]:
    """Return the channels that a thread's messages were queued for."""
    return list(db.scalars(sa.select(outbox.c.channel).filter_by(thread=thread).distinct()))


def waiting(ledger: Ledger) -> list[Row]:
    """Return the undelivered messages, oldest first and without their content."""
    columns = (column for column in outbox.c if column.name != "message")
    return ledger.rows(sa.select(*columns).where(_WAITING).order_by(outbox.c.message_id))


def deliver(
    ledger: Ledger, known: Mapping[str, Channel], now: datetime, *, everything: bool = False
) -> None:
    """Send some of the messages that are due, unless another process is already doing so.

    With `everything`, wait for that process, and then send them all.
    Delivery is at least once: a message is sent again if the process crashes before recording it.
    """
    with ledger.lock("outbox", wait=everything) as acquired:
        messages = waiting(ledger) if acquired else []
        for name in dict.fromkeys(row.channel for row in messages):
            own = [row for row in messages if row.channel == name]
            most = len(own) if everything else _MAX_PER_DELIVERY
            _deliver(ledger, name, known.get(name), own, now, most)


def _deliver(
    ledger: Ledger,
    name: str,
    channel: Channel | None,
    messages: list[Row],
    now: datetime,
    most: int,
) -> None:
    blocked: set[str] = set()  # threads: a resolution must not overtake its alert
    tried = 0
    for row in messages:
        if row.next_attempt_at > now or row.thread in blocked or tried >= most:
            blocked.add(row.thread)
            continue
        this = outbox.c.message_id == row.message_id
        [(message,)] = ledger.rows(sa.select(outbox.c.message).where(this))
        error, tried = _attempt(name, channel, message, first=not tried), tried + 1
        with ledger.writing() as db:
            attempted = outbox.update().where(this).values(attempts=row.attempts + 1)
            if not error:
                kept = {part: value for part, value in message.items() if part != "mail"}
                db.execute(attempted.values(delivered_at=now, last_error=None, message=kept))
                continue
            later = now + _retry_delay(error, row.attempts)
            db.execute(attempted.values(next_attempt_at=later, last_error=str(error)))
            blocked.add(row.thread)
            if not error.permanent:  # the channel is down or busy, so the rest wait as long
                rest = outbox.update().filter_by(channel=name).where(_WAITING)
                db.execute(
                    rest.where(outbox.c.next_attempt_at < later).values(next_attempt_at=later)
                )
                return


def _attempt(
    name: str, channel: Channel | None, message: channels.Message, *, first: bool
) -> DeliveryError | None:
    try:
        if not channel:
            return DeliveryError("recon.yaml no longer has this channel", permanent=True)
        channels.send(name, channel, message, first=first)
    except DeliveryError as error:
        return error
    except InputError as error:
        return DeliveryError(str(error).rstrip("."))
    except Exception as error:  # keep serving other channels; the text may hold a secret
        return DeliveryError(f"it could not be sent ({type(error).__name__})", permanent=True)
    return None


def _retry_delay(error: DeliveryError, attempts: int) -> timedelta:
    """Return the backoff. Even a permanent error is retried, as someone may fix the channel."""
    if error.permanent:
        return 4 * _MAX_BACKOFF
    backoff: timedelta = min(_FIRST_BACKOFF * 2 ** min(attempts, 10), _MAX_BACKOFF)
    return max(backoff * random.uniform(0.8, 1), error.wait or timedelta())
