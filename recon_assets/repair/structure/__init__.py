"""Restores lost structure, by DDL that only adds and that runs after the rows are mended."""
