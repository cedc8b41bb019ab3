# The demo's copy: Parquet files in Hive partitions. Paths are relative to the project folder.
url: .recon/demo/lake
