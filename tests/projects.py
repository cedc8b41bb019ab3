"""Project folders for tests."""

import csv
import gzip
from pathlib import Path

import yaml


def write_profile(**settings):
    """Return the flags that use it."""
    Path("mine.yaml").write_text(yaml.safe_dump({"name": "mine", "version": 1} | settings))
    return "--profile", "mine.yaml"


def write_project(source, targets, each_target=None, **spec):
    """A project in the current folder with one reconciliation, `orders`."""
    for folder in ("resources", "profiles"):
        Path(folder).mkdir(exist_ok=True)

    def side(name, place):
        Path(f"resources/{name}.yaml").write_text(yaml.safe_dump({"url": place.location}))
        return {"resource": name} | ({"table": place.table} if place.table else {})

    spec |= {
        "source": side("core", source),
        "targets": {
            name: side(name, place) | (each_target or {}) for name, place in targets.items()
        },
    }
    Path("profiles/orders.yaml").write_text(yaml.safe_dump({"version": 1, "name": "orders"} | spec))
    return Path.cwd()


def stored_breaks(answer):
    """The rows of a run's `breaks.csv.gz`."""
    with gzip.open(Path(answer.json["evidence"], "breaks.csv.gz"), "rt", newline="") as file:
        return list(csv.DictReader(file))
