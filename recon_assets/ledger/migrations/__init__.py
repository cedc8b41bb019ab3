"""Alembic migrations. A released migration must never change."""
