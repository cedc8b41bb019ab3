"""Comparing on a schedule, and following up: recorded runs, cases, alerts and the stream."""
