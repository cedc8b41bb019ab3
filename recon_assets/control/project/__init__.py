"""Writing and checking a project: `recon init`, the demo and `recon check --setup`."""
