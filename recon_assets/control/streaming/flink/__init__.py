"""The Flink job that screens change events, and the code that writes it out for a spec.

`job.py` and `screen.py` run in PyFlink's own environment, so they import nothing of Recon's.
"""
