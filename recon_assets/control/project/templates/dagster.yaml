# Dagster on one machine, with its records in SQLite under DAGSTER_HOME.
telemetry:
  enabled: false
nux:  # the form that asks a first visitor for a mail address
  enabled: false

# Each run has its own workers and memory budget, so a backfill takes a few days at a time.
concurrency:
  runs:
    max_concurrent_runs: 2
