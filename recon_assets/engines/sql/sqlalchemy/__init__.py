"""Reads through a SQLAlchemy URL, `Engine` or `Connection`. Results call this engine `generic`."""
