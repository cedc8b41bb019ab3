# Exact equality under a fast hash that is not cryptographic. Results are `screened`: good against
# accidents, and no evidence against someone who can choose the data.
name: screening
version: 1
extends: exact
digest: xxh3-128
