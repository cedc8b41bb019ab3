"""The SQL engines, and the table, reader and known-answer query that their dialects share."""
