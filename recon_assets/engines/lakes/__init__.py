"""The engines for table formats that keep versions: Delta Lake and Iceberg."""
