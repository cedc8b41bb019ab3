"""What the engines for ClickHouse, Trino, Spark and Snowflake share."""
