"""Recon proves that a table and its copies in other engines hold the same data.

The command line, the project files and `recon_assets.definitions.defs` are the public surface.
Every other name in this package is private.
"""
