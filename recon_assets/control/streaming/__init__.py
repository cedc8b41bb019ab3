"""The consumer of change events, which rechecks the keys that they name."""
