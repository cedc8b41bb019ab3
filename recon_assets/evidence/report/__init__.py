"""The report: its facts from the ledger, and its forms."""
