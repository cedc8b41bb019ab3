"""Maps column names to the fields of documents, learning the fields as documents are read."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from recon_assets.spec import limits, names
from recon_assets.support import pulse

Document = dict[str, Any]


def paths_to(field: str) -> list[str]:
    """Return the loose names of a field's parents and of the field: `a` and `a.b` for `A.b`."""
    return [names.loose(field[:n]) for n, c in enumerate(f"{field}.") if c == "."]


class FieldMap:
    """Pairs the wanted column names with the fields seen so far, as columns are paired.

    A name with dots means the field of that name if there is one, and otherwise a nested path.
    """

    def __init__(self, wanted: Sequence[str], identity: str | None, label: str) -> None:
        self.seen: dict[str, None] = {}  # an ordered set
        self.field_of: dict[str, str] = {}
        self._wanted, self._identity, self._label = dict.fromkeys(wanted), identity, label
        self._parents = {name[:n] for name in wanted for n, c in enumerate(name) if c == "."}

    @property
    def has_paths(self) -> bool:
        return bool(self._parents)

    def read(self, documents: list[Document]) -> list[Document]:
        """Learn the documents' fields, and return them with the wanted paths flattened.

        The siblings of a wanted path become top-level fields too.
        """
        pulse.beat()
        if self._parents:
            documents = [self._flattened(document, "", {}) for document in documents]
        self.learn(sorted(set().union(*documents)))
        return documents

    def learn(self, fields: Iterable[str]) -> None:
        if not (new := [field for field in fields if field not in self.seen]):
            return
        self.seen |= dict.fromkeys(new)
        limits.check_columns(len(self.seen), self._label)
        self.field_of |= {f: f for f in new if f in self._wanted and f not in self.field_of}
        spare = [field for field in new if field not in self._wanted]
        # The store's own `_id` pairs with a column `id` only if none of the user's fields does.
        for own in (False, True):
            waiting = [name for name in self._wanted if name not in self.field_of]
            self.field_of |= names.pair(waiting, [f for f in spare if (f == self._identity) == own])

    def unpaired(self, excluded: Collection[str], *, only_wanted: bool) -> list[str]:
        """Return the fields that were seen but not read, and that the user has not excluded.

        With `only_wanted`, return only second spellings of wanted fields, as `Name` is of `name`.
        """
        taken, loosely_excluded = set(self.field_of.values()), set(map(names.loose, excluded))
        patterns = filter(names.is_pattern, excluded)
        taken.update(field for pattern in patterns for field in names.like(pattern, self.seen))
        wanted = set(map(names.loose, (*self._wanted, *self._parents)))

        def is_missed(field: str) -> bool:
            if names.loose(field) in wanted:
                parents = paths_to(field)[:-1]
                return field not in excluded and not loosely_excluded.intersection(parents)
            return not only_wanted and not loosely_excluded.intersection(paths_to(field))

        others = (field for field in self.seen if field not in taken and field != self._identity)
        return list(filter(is_missed, others))

    def _flattened(self, document: Document, prefix: str, flat: Document) -> Document:
        for name, value in document.items():
            path = prefix + name
            if path in self._parents and (value is None or type(value) is dict):
                self._flattened(value or {}, f"{path}.", flat)
                if path not in self._wanted:
                    continue
            # Given both `{"a.b": 1}` and `{"a": {"b": 2}}`, the second gets a name that won't pair.
            flat[json.dumps(path) if path in flat else path] = value
        return flat
