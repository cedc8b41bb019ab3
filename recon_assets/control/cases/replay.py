"""Request that rows be sent again, through Kafka or a webhook."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from recon_assets.control.cases.classification import escalated
from recon_assets.control.transport import kafka, web
from recon_assets.ledger import audit, cases
from recon_assets.ledger.cases import Case, Classification
from recon_assets.ledger.database import Ledger
from recon_assets.spec.control import Kafka, Replay
from recon_assets.spec.environment import expand
from recon_assets.support.clock import instant
from recon_assets.support.errors import DeliveryError, InputError

ReplayRequest = dict[str, Any]

_REQUESTS_PER_CALL = 500
_KAFKA_TIMEOUT = 30  # seconds


def request_for(
    case: Case, table: str | None, key: dict[str, str | None], by: str, now: datetime
) -> ReplayRequest:
    return {
        "format": 1,
        "break_id": case.break_id,
        "pipeline": case.pipeline_name,
        "target": case.target,
        "table": table,
        "key": key,
        "break_type": case.break_type,
        "requested_by": by,
        "requested_at": instant(now),
    }


def replay(
    ledger: Ledger, how: Replay, requests: Sequence[ReplayRequest], by: str, now: datetime
) -> str | None:
    """Send the requests and record the outcome. Return the error message, or None on success.

    The attempt is stored before anything is sent, so a crash cannot cause a second replay. An open
    break stays open until it converges.
    """
    ids = [request["break_id"] for request in requests]
    with ledger.writing() as db:
        note = "Whether it was sent is unknown, unless an outcome follows."
        cases.change(
            db, ids, now, event="replay attempted", by=by, note=note, replay_attempted=True
        )
        audit.record(db, now, by, "replay_attempted", cases=audit.spans(ids))
    sent: set[int] = set()
    failure = None
    try:
        for number in _publish(how, requests):
            sent.add(number)
    except (DeliveryError, InputError) as error:
        failure = str(error).rstrip(".")
    unsent = [number for number in ids if number not in sent]
    with ledger.writing() as db:
        cases.change(
            db,
            sorted(sent),
            now,
            event="replay sent",
            by=by,
            note=how.topic if how.kafka else "webhook",
        )
        cases.change(db, unsent, now, event="replay failed", by=by, note=f"{failure}.")
        outcome = {"sent": audit.spans(sent), "unsent": audit.spans(unsent), "error": failure}
        audit.record(db, now, by, "replay_ended", **outcome)
        if by == cases.AUTOMATIC:
            _, reason, review_at, *_ = escalated(f"Its replay failed: {failure}.", now)
            state = {"classification": Classification.OPEN_BREAK, "classified_at": now}
            values = state | {"reason": reason, "review_at": review_at}
            cases.change(
                db, unsent, now, event=Classification.OPEN_BREAK, by=by, note=reason, **values
            )
    return failure


def _publish(how: Replay, requests: Sequence[ReplayRequest]) -> Iterator[int]:
    """Send the requests, and yield the case number of each that was accepted."""
    if how.kafka:
        yield from _produce(how.kafka, how.topic, requests)
        return
    url = expand(how.webhook or "", "The replay's webhook")
    for start in range(0, len(requests), _REQUESTS_PER_CALL):
        some = requests[start : start + _REQUESTS_PER_CALL]
        web.request("POST", url, {"requests": some})
        yield from (request["break_id"] for request in some)


def _produce(cluster: Kafka, topic: str, requests: Sequence[ReplayRequest]) -> Iterator[int]:
    library = kafka.library()
    once = {"enable.idempotence": True, "message.timeout.ms": 1000 * _KAFKA_TIMEOUT}
    answers: dict[int, Any] = {}
    producer = kafka.client(library.Producer, cluster, once, {})
    try:
        for request in requests:
            if len(producer) >= _REQUESTS_PER_CALL:
                producer.flush()
                if any(answers.values()):
                    break
            producer.produce(
                topic,
                json.dumps(request),
                json.dumps([request["pipeline"], request["key"], request["table"]]),
                on_delivery=lambda error, _, n=request["break_id"]: answers.update({n: error}),
            )
        producer.flush()
    except library.KafkaException as error:
        raise DeliveryError(f"Kafka refused: {error.args[0].name()}") from None
    yield from (number for number, error in answers.items() if not error)
    for refusal in filter(None, answers.values()):
        raise DeliveryError(f"Kafka did not take it: {refusal.str()}")
