# The demo's copy: Parquet files, in a folder for each table. Paths start at the project folder.
url: .recon/demo/lake
