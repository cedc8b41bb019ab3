# Dagster with its records in PostgreSQL. Copy this file to DAGSTER_HOME.
# DAGSTER_POSTGRES_URL must start with postgresql+psycopg2://, the driver that Dagster uses.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL

telemetry:
  enabled: false
nux:  # the form that asks a first visitor for a mail address
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 4
