"""The engine for OpenSearch and Elasticsearch. It reads each `_source` under a point in time."""

from recon_assets.engines.documents.opensearch.table import open_database, open_table

__all__ = ["open_database", "open_table"]
