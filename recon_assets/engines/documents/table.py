"""Reads documents as a table. Every field of every document is either compared or reported."""

import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any, Self
from uuid import UUID

from recon_assets.canonical.documents import Element, Foreign, Instant, Members, ObjectId
from recon_assets.canonical.types import UNDECLARED, UNDECLARED_TEXT, Kind, Type
from recon_assets.engines.protocol import Column, Count, Field, Selection, Survey, Table
from recon_assets.engines.scanning.conversion import Raw
from recon_assets.engines.scanning.reader import ScanningReader, sql_filter
from recon_assets.spec import limits, names
from recon_assets.support import pulse
from recon_assets.support.errors import InputError

Document = dict[str, Any]

PARSED_SIZE = 6  # about how many times larger a document is in Python than in its store
BSON = replace(UNDECLARED, holds_floats=True, zoned=True)
BSON_TEXT_AS = frozenset({Kind.TIME, Kind.UUID})  # BSON has its own type for all the other kinds
_SURVEY_BYTES = 4_000_000
_ABSENT = Foreign(b"absent")
_KINDS: dict[type, Kind] = {
    bool: Kind.BOOLEAN,
    int: Kind.INTEGER,
    float: Kind.FLOAT,
    bytes: Kind.BINARY,
    UUID: Kind.UUID,
    ObjectId: Kind.TEXT,
    **dict.fromkeys((datetime, Instant), Kind.TIMESTAMP),
    **dict.fromkeys((dict, list, Members), Kind.JSON),
}


def paths_to(field: str) -> list[str]:
    """Return the loose names of a field's parents and of the field: `a` and `a.b` for `A.b`."""
    return [names.loose(field[:n]) for n, c in enumerate(f"{field}.") if c == "."]


class FieldMap:
    """Pairs the wanted column names with the document fields seen so far.

    Names pair by the same rules as columns do. A name with dots means the field of that name if
    there is one, and otherwise a nested path.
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

        With `only_wanted`, return only other spellings of wanted fields, such as `Name` for `name`.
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


class DocumentTable(Table):
    """The base class for document stores. A subclass supplies `documents` and `total_rows`.

    The defaults here are those of JSON.
    """

    columns: Sequence[Column] = ()
    identity: str | None = None
    variant = UNDECLARED
    text_as = frozenset(
        {Kind.TEXT, Kind.DECIMAL, Kind.DATE, Kind.TIMESTAMP, Kind.TIME, Kind.UUID, Kind.BINARY}
    )
    locale_kinds: frozenset[Kind] = frozenset()  # those that `rewrite_locale_formats` rewrites
    sql_where: str | None = None  # a SQL filter, applied on the client
    _surveyed: Sequence[str] = ()

    @abstractmethod
    def documents(self, stored_bytes: int) -> Generator[list[Document]]:
        """Yield every document once, in batches of about `stored_bytes` as stored."""

    @abstractmethod
    def total_rows(self) -> int: ...

    def plain(self, values: list[Any]) -> list[Any]:
        """Convert a field's values from the driver's classes to ones that Recon can encode."""
        return values

    def rewrite_locale_formats(
        self, values: list[Any], field: Field, fields: FieldMap
    ) -> list[Any]:
        """Rewrite the values that are in a locale's format, such as dates, to the plain format."""
        return values

    def as_documents(self) -> Self:
        return self

    def assume(self, name: str) -> Column:
        return Column(name, self.variant, "field", locale_kinds=self.locale_kinds)

    def survey(self, names: Sequence[str]) -> Survey:
        fields = FieldMap(names, self.identity, self.label)
        classes: dict[str, set[type]] = defaultdict(set)
        with closing(self.documents(_SURVEY_BYTES // PARSED_SIZE)) as batches:
            for documents in map(fields.read, batches):
                for name in set().union(*documents):
                    classes[name] |= set(map(type, self.plain([d.get(name) for d in documents])))
        self._surveyed = list(fields.seen)
        fields = FieldMap(names, self.identity, self.label)
        fields.learn(self._surveyed)

        def column(name: str, field: str | None) -> Column:
            observed = self._observed(classes[field] - {type(None)}) if field else None
            return replace(self.assume(name), type=replace(self.variant, observed=observed))

        others = [field for field in fields.seen if field not in fields.field_of.values()]
        return Survey(
            named=[column(name, fields.field_of.get(name)) for name in names],
            others=[column(field, field) for field in others],
            never_set={field for field in others if classes[field] == {type(None)}},
            empty=not classes,
        )

    def reader(self, selection: Selection) -> ScanningReader:
        return _DocumentReader(self, selection)

    def batches(
        self, fields: Sequence[Field], names: FieldMap, size: int
    ) -> Iterator[Sequence[Raw]]:
        with closing(self.documents(1 + size // PARSED_SIZE)) as batches:
            for documents in map(names.read, batches):
                yield [self.values(documents, field, names) for field in fields]

    def values(self, documents: list[Document], field: Field, names: FieldMap) -> Raw:
        absent = _ABSENT if field.rule.absent_is_null is False else None
        if (name := names.field_of.get(field.column.name)) is None:
            return [absent] * len(documents)
        values = self.plain([document.get(name, absent) for document in documents])
        return self.rewrite_locale_formats(values, field, names)

    def field_map(self, selection: Selection) -> FieldMap:
        wanted = [field.column.name for field in selection.all_fields]
        found = FieldMap(wanted, self.identity, self.label)
        found.learn(self._surveyed)
        return found

    def _observed(self, classes: set[type]) -> Type | None:
        kinds = _KINDS | {Decimal: Kind.DECIMAL if self.variant.holds_floats else Kind.FLOAT}
        if classes == {Element}:
            return UNDECLARED_TEXT
        if classes == {str}:
            return Type(Kind.TEXT, readable_as=self.text_as)
        found = {
            Kind.INTEGER if issubclass(c, int) and c not in kinds else kinds.get(c) for c in classes
        }
        if found > {Kind.INTEGER}:
            found -= {Kind.INTEGER} if found & {Kind.FLOAT, Kind.DECIMAL} else set()
        kind = found.pop() if len(found) == 1 else None
        return Type(kind, zoned=kind == Kind.TIMESTAMP) if kind else None


class _DocumentReader(ScanningReader):
    def __init__(self, table: DocumentTable, selection: Selection) -> None:
        where = sql_filter(table.sql_where, table.label, (), selection)
        super().__init__(self, selection, where, text_as=table.text_as)
        self._documents = table
        self._fields = table.field_map(selection)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[Raw]]:
        return self._documents.batches(fields, self._fields, batch_bytes)

    def total_rows(self) -> int:
        return self._documents.total_rows()

    def count(self) -> Count:
        selection = self._selection
        unpaired = self._fields.unpaired(selection.excluded, only_wanted=selection.only_these)
        return replace(super().count(), unpaired=tuple(unpaired))


def _object(members: list[tuple[str, Any]]) -> Document | Members:
    by_name = dict(members)
    return by_name if len(by_name) == len(members) else Members(members)


# This loses no digit of a number, and no member whose name is repeated.
DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_object)
UNREADABLE = (ValueError, InvalidOperation)  # InvalidOperation: an exponent is too large


def is_json(where: str | None) -> bool:
    """Return True if a filter is JSON in the store's own query language, and not SQL."""
    return (where or "").lstrip().startswith("{")


def not_a_document(value: Any, place: str) -> InputError:
    if isinstance(value, Members):
        names = [name for name, _ in value]
        twice = next(name for name in names if names.count(name) > 1)
        return InputError(f"{place}: a document has the field {twice!r} twice. Keep one.")
    return InputError(f'{place}: each row must be an object, such as {{"id": 1}}.')
