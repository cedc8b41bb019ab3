"""Recorded runs: compared, signed, written to the ledger, watched and reported."""
