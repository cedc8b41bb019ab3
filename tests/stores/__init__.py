"""Test tables in every engine, written with that engine's own client.

A store has two ways to make a table, and each returns its `Place`:

- `create(columns, rows, *more)` takes the engine's own SQL.
- `write(kinds, rows, key)` takes Python values, so that one table can be put in every engine.
"""

from importlib import import_module

import pytest

from tests.servers.packages import UnavailableError


class Stores:
    """`stores.sqlite` or `stores["sqlite"]` is what `open_store` of that module yields."""

    def __init__(self, folder, servers):
        self._folder, self._servers, self._open = folder, servers, {}

    def __getitem__(self, name):
        if name not in self._open:
            opening = import_module(f"tests.stores.{name}").open_store(self._folder)
            try:
                self._open[name] = self._servers.enter_context(opening)
            except UnavailableError as error:
                pytest.skip(str(error))
        return self._open[name]

    def tidy(self):
        """Free what the tests of one module have made."""
        if "postgresql" in self._open:
            self.postgresql.tidy()

    def __getattr__(self, name):
        if "_" in name:  # pytest and Hypothesis probe for attributes of their own
            raise AttributeError(name)
        return self[name]
