# For a table copied into MongoDB, a search index or JSON. Results are `approximate`.
name: sql_to_document
version: 1
extends: exact
types:
  timestamp:
    # BSON dates and an index's `date` fields end at milliseconds.
    time_unit: 1ms
    time_rounding: truncate
  binary:
    # JSON has no bytes.
    binary: base64
