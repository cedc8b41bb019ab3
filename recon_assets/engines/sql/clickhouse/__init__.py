"""The engine for ClickHouse, as a server over HTTP or in this process."""
