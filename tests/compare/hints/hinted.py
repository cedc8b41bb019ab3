"""Gets the hints of a comparison, and compares again as one says."""

from pathlib import Path

from tests.command import diff

ID = "--key", "id"


def _quoted(text):
    return '"' + text.replace('"', '""') + '"'


def csv_of(stores, values):
    cells = ("" if value is None else _quoted(str(value)) for value in values)
    return stores.csv.create("id,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))


def following(hint, source, target, *flags):
    Path("hinted.yaml").write_text(f"name: hinted\nversion: 1\n{hint['profile']}")
    return diff(source, target, *flags, "--profile", "hinted.yaml")


def only_hint(source, target, *flags):
    answer = diff(source, target, *flags)
    assert answer.exit == 1, answer.stdout + answer.stderr
    [hint] = answer.json["hints"]
    return hint
