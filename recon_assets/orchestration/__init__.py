"""Dagster assets, checks, resources, schedules and sensors: thin layers over `control`."""
