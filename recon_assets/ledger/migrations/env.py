"""The script that Alembic runs, inside the transaction that `Ledger.upgrade` has begun."""

from alembic import context

# Not Alembic's usual table, which Dagster's own storage may have in the same database.
context.configure(connection=context.config.attributes["connection"], version_table="recon_version")
context.run_migrations()
