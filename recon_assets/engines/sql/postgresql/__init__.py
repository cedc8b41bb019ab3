"""The engine for PostgreSQL 13 and later: tables, partitioned or not, and any kind of view."""
