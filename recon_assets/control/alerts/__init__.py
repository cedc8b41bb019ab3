"""Alerts: the rules that raise them, the outbox that queues them, and their channels."""
