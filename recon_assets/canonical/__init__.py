"""Logical types, the one form that each value takes, its bytes and their digests. No I/O."""
