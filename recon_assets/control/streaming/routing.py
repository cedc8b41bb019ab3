"""Find the table of each change event, and decode the event by that table's key."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from recon_assets.control.cases.recheck import Recheckers
from recon_assets.control.state import State
from recon_assets.control.streaming.events import ChangeEvent, EventKey, decode, origin_of
from recon_assets.control.streaming.flink.screen import table_of
from recon_assets.control.streaming.recheck import key_finder, listing, unless_unusable
from recon_assets.spec.models import Spec
from recon_assets.support.errors import redacting

_Origin = tuple[str | None, str | None]  # a schema and a table, as an event names them


class Router:
    """Decodes one target's messages. An event that cannot be checked says how it is counted."""

    def __init__(self, state: State, spec: Spec, target: str) -> None:
        """Open the sides once, so that a mistake in the spec stops the stream at its start."""
        self._target = target
        self.keys: dict[str | None, EventKey] = {}  # by table, as its events were decoded
        self._routes: dict[_Origin, ChangeEvent] = {}  # each is an event with no keys yet
        with redacting(spec.all_sensitive), closing(Recheckers(state, spec, target)) as recheckers:
            if spec.is_database:
                _ = recheckers.databases.paired
            else:
                self.keys[None] = key_finder(recheckers.of(None)).event_key

    def forget(self) -> None:
        """Look each table up again, since the spec or the databases may have changed."""
        self._routes.clear()

    def decode(
        self, state: State, spec: Spec, messages: Sequence[Any], topics: str
    ) -> list[ChangeEvent]:
        """Return an event for each message. `topics` is the name or pattern that they came from."""
        if not spec.is_database:
            return [decode(one.key(), one.value(), self.keys[None]) for one in messages]
        origins = [origin_of(one.key(), one.value(), one.topic(), topics) for one in messages]
        with closing(Recheckers(state, spec, self._target)) as recheckers:
            for origin in set(origins) - self._routes.keys():
                self._routes[origin] = self._route(spec, recheckers, origin)
        routes = (self._routes[origin] for origin in origins)
        return list(map(self._decoded, messages, routes))

    def _decoded(self, message: Any, route: ChangeEvent) -> ChangeEvent:
        if not route.counts_as:
            event = decode(message.key(), message.value(), self.keys[route.table])
            return replace(event, table=route.table)
        # A tombstone adds nothing to the delete before it, and in a shared topic names no table.
        return ChangeEvent(tombstone=True) if message.value() is None else route

    def _route(self, spec: Spec, recheckers: Recheckers, origin: _Origin) -> ChangeEvent:
        schema, name = origin
        if name is None:
            return ChangeEvent(counts_as="unchecked")
        source = recheckers.databases.paired.sides["source"]
        table = table_of({"schema": schema, "table": name}, **listing(source))
        if spec.skip_reason(table or name):
            return ChangeEvent(table=table, counts_as="skipped")
        if table is not None:
            with unless_unusable(spec):
                if table not in self.keys:
                    self.keys[table] = key_finder(recheckers.of(table)).event_key
                return ChangeEvent(table=table)
        return ChangeEvent(table=table or ".".join(filter(None, origin)), counts_as="unchecked")
