"""The entries of a database spec's `tables`, and how those that match a table are merged."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer

from recon_assets.spec import names
from recon_assets.spec.control import Money
from recon_assets.spec.fields import Columns, Model, Name, Text, with_keys
from recon_assets.spec.option import KeyIn, declared
from recon_assets.spec.options import EqualityOptions, Options, RuleOptions
from recon_assets.spec.profile import Measure, Mode
from recon_assets.spec.structure import Waiver

NO_TABLE = ""  # stands for the objects of no table, to which only the entry `*` applies
_ROW_OPTIONS = [
    option
    for option in (*declared(RuleOptions), *declared(EqualityOptions))
    if option.key_in is KeyIn.SPEC and option is not Options.settle  # all tables settle together
]
_HIDING = "sensitive", "exclude"
_ADDED_UP = *_HIDING, "waive"  # so that no entry can show a column that another one hides
_BY_COLUMN = "casts", "mapping"
_ONLY_IN_MODES = {
    **dict.fromkeys(("key", "version_column"), (Mode.KEYED_BAG, Mode.KEYED_LATEST)),
    **dict.fromkeys(("group_by", "measures"), (Mode.AGGREGATE,)),
    "order_by": (Mode.ORDERED,),
}


def _reason(given: Any) -> Any:
    """Read the value of `skip`. `false` undoes the skip of an earlier entry."""
    word = str(given).strip().lower()
    if given is None or word in ("false", "no", "off"):
        return None
    if word in ("", "true", "yes", "on"):
        raise ValueError("needs a reason, such as `skip: Scratch data.`")
    return given


class _Overrides(Model):
    """Settings that replace earlier ones. Only those that were written are dumped, even if null."""

    @model_serializer(mode="wrap")
    def _written(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: one for name, one in dump(self).items() if name in self.model_fields_set}


class TableSource(_Overrides):
    where: Text | None = None


class TableTarget(TableSource):
    table: Text | None = None
    mapping: dict[Text, Text] = Field(default={})


class TableWindow(Model):
    column: Text


@with_keys(_ROW_OPTIONS)
class TableEntry(_Overrides):
    """The settings of the tables that a name or a pattern matches."""

    skip: Annotated[Text | None, BeforeValidator(_reason)] = None
    sensitive: Columns = ()
    waive: tuple[Waiver, ...] = ()
    money: Money | None = None
    window: TableWindow | None = None
    where: Text | None = None  # on every side
    mapping: dict[Text, Text] = Field(default={})  # in every target
    source: TableSource = TableSource()
    targets: dict[Name, TableTarget] = Field(default={})

    def of_side(self, target: str | None) -> Iterator[dict[str, Any]]:
        """Yield the settings for a target, or for the source: the shared ones, then its own."""
        shared = written(self, ("where", "mapping") if target else ("where",))
        own = self.targets.get(target, TableTarget()) if target else self.source
        yield from (shared, written(own, type(own).model_fields))

    @property
    def of_rows(self) -> dict[str, Any]:
        """The written settings that a one-table spec has under the same keys."""
        own = "sensitive", "waive", "money"
        return written(self, [*(option.key for option in _ROW_OPTIONS), *own])

    @property
    def columns_named(self) -> Iterator[str]:
        """The columns that a table could lack without an error, if a pattern had named them."""
        given = self.of_rows
        for setting in (*_HIDING, "casts"):
            yield from (name for name in given.get(setting, ()) if not names.is_pattern(name))
        yield from self.mapping
        yield from (name for target in self.targets.values() for name in target.mapping)
        yield from (Measure.parse(term).column or "" for term in given.get("measures", ()))
        yield from dict(self.money or ()).values()
        yield given.get("version_column") or ""
        yield from (one.column for one in (given.get("deleted"), self.window) if one)


def written(model: Model, keys: Collection[str]) -> dict[str, Any]:
    """Return the values of those of these keys that the user wrote."""
    return {key: getattr(model, key) for key in keys if key in model.model_fields_set}


def merged(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Apply later settings over earlier ones. A new mode drops what only the old mode used."""
    found = dict(earlier)
    for key, modes in _ONLY_IN_MODES.items():
        if later.get("mode") and later["mode"] not in modes and found.get(key):
            found[key] = TableEntry.model_fields[key].default
    for key, value in later.items():
        if key in _ADDED_UP:
            value = tuple(dict.fromkeys([*found.get(key, ()), *value]))
        elif key in _BY_COLUMN:
            value = {**found.get(key, {}), **value}
        found[key] = value
    return found


class EntryIndex:
    """Finds the entries that match a table, in a time that does not grow with the exact names."""

    def __init__(self, keys: Collection[str]) -> None:
        self._keys = keys
        # Longer patterns apply later. A file's order cannot decide, since a spec's hash ignores it.
        patterns = filter(names.is_pattern, keys)
        self._patterns = sorted(patterns, key=lambda key: (len(key.replace("*", "")), key))
        self._named: dict[str, list[str]] = {}
        for key in sorted(key for key in keys if not names.is_pattern(key)):
            self._named.setdefault(names.loose(key), []).append(key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EntryIndex) and set(self._keys) == set(other._keys)

    def exact(self, table: str) -> list[str]:
        """Return the entry that has the table's name, or else those that have it loosely."""
        return [table] if table in self._keys else self._named.get(names.loose(table), [])

    def matching(self, table: str) -> list[str]:
        """Return the entries that apply to a table, in the order in which they apply."""
        like = (key for key in self._patterns if key != table and names.like(key, [table]))
        return [*like, *self.exact(table)]
