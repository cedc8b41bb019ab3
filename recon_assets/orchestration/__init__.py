"""Dagster assets, checks, resources and schedules: thin layers over `pipeline`."""
