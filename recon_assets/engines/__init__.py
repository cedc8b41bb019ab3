"""Readers for databases and file formats, each behind the interface in `protocol`."""
