"""Alerts: when they are raised, the outbox that queues them, and the channels they go to."""
