"""The engines for files, on disk or in a bucket, and the code that they share."""
