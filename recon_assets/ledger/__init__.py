"""The ledger: runs, cases, alerts and the audit log, in SQLite or PostgreSQL."""
