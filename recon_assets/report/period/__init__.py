"""The content of the report of a day or a period, gathered from the ledger."""
