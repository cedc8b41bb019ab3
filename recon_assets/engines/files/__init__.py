"""Code shared by the file engines, including the detection of how a file was saved."""
