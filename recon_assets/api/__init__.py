"""Comparing now: the one implementation under `recon diff` and `recon_assets.diff`."""
