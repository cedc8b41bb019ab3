"""Alerts: when they are raised, the outbox that keeps them, and the channels they go to."""
