"""Code shared by the stores with no declared columns: MongoDB, search indexes and JSON files."""
