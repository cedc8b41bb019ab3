"""The stages of a run, as plain functions that the command line and Dagster both call."""
