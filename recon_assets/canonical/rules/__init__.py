"""A profile's value rules: how values are read, normalised and held to tolerances."""
