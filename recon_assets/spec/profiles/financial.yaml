# For ledgers: exact, and stricter in one way. Results stay `verified`.
name: financial
version: 1
extends: exact
digest: sha256
types:
  number:
    # An amount that is not a number is a break even where both sides hold it.
    nan_equal: false
