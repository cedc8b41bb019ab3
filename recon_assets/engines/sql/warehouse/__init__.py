"""What the warehouses share. They have no index to read by, so their checksums are grouped."""
