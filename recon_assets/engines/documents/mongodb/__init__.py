"""The MongoDB engine. Every value keeps its own BSON type."""
