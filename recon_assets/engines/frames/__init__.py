"""Data frames that a caller in Python holds."""
