"""The Delta Lake engine, for tables on disk or on S3."""

from recon_assets.engines.lakes.delta.table import Delta

open_table = Delta
