"""The kinds of option: how each face of Recon reads one, and spells it in a message.

An option is an annotated field of a `@group` class. On the class, as `Options.key`, the field is
the declaration. On an instance, as `options.key`, it is the parsed value.
"""

import csv
import json
import math
import numbers
import os
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum, auto
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    Self,
    TypeAlias,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    overload,
)

from recon_assets.spec.profile import Deleted
from recon_assets.support.errors import InputError

T = TypeVar("T")
Given = TypeVar("Given")
Parsed = TypeVar("Parsed")
PathOrText: TypeAlias = str | os.PathLike[str]


class Face(Enum):
    """How the user gives options: as flags, as keywords of `diff`, or as keys of a spec."""

    COMMAND = auto()
    PYTHON = auto()
    SPEC = auto()
    INIT = auto()  # `recon init`: flags choose the tables, and the files that it writes do the rest


FACE = ContextVar("face", default=Face.COMMAND)


@contextmanager
def facing(face: Face) -> Iterator[None]:
    """Spell options for this face in every message that is built inside the block."""
    earlier = FACE.get()
    FACE.set(face)
    try:
        yield
    finally:
        FACE.set(earlier)  # not `reset`, which fails if a generator is closed on another thread


def together(*spelled: str) -> str:
    """Join options with their values as the user would write them in one call."""
    return (", " if FACE.get() in (Face.PYTHON, Face.SPEC) else " ").join(spelled)


def of_a_side(source: "Option", target: "Option") -> str:
    """Name an option for whichever side needs it. A spec has the same key under both."""
    return str(source) if FACE.get() is Face.SPEC else f"{source} or {target}"


class KeyIn(Enum):
    """Where a project's files have an option's key."""

    SPEC = auto()
    SIDE = auto()
    TARGET = auto()
    RESOURCE = auto()
    NOWHERE = auto()


# The options that each face names by their keys. It names the others as flags.
_BY_KEY = {
    Face.SPEC: (KeyIn.SPEC, KeyIn.SIDE, KeyIn.TARGET, KeyIn.RESOURCE),
    Face.INIT: (KeyIn.SPEC, KeyIn.RESOURCE),
}
_WHERE = {KeyIn.TARGET: " in the target", KeyIn.RESOURCE: " in its resource"}
_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    bool: "True or False",
    date: "a time",
    timedelta: "a timedelta",
    os.PathLike: "a path",
    Mapping: "a dictionary",
}


class Option:
    """One declared option. In a message, `f"{option}"` names it and `option(value)` sets it."""

    takes: ClassVar[str] = ""  # describes the keyword's types, where their names would not do
    also_takes: ClassVar[tuple[type, ...]] = ()  # beyond the annotated types

    def __init__(
        self,
        metavar: str,
        help: str,
        *,
        default: object = None,  # as a user would give it
        unset: str = "",  # for the help: what applies when there is no default value
        flags: tuple[str, ...] = (),  # if not made from the name. Messages use the last.
        key: str = "",  # in a project's files, if not the name
        key_in: KeyIn | None = None,  # if not where the group has its keys
        written: Any = None,  # the type in a project's files, if not that of the value
        once: bool = False,  # whether to refuse a second flag. Otherwise the last one wins.
        secret: bool = False,  # whether to keep the value out of every `repr`
        read_by: tuple[str, ...] = (),  # for a file's option: the engines that use it
    ) -> None:
        self.metavar, self.help, self.default, self.unset = metavar, help, default, unset
        self.flags, self.key, self.key_in, self.written = flags, key, key_in, written
        self.once, self.secret, self.read_by = once, secret, read_by

    def declare(self, name: str, annotation: Any, heading: str, key_in: KeyIn) -> None:
        """Complete the option from its field and its group."""
        self.name, self.heading = name, heading
        self.flags = self.flags or (f"--{name.replace('_', '-')}",)
        self.key, self.key_in = self.key or name, self.key_in or key_in
        self.given, parsed = _type_arguments(annotation)
        self.value_type = _members(parsed)[0]

    # Reading

    def read(self, given: object) -> Any:
        """Parse a value that was given as `diff` takes it. None gives the default."""
        try:
            return self.parse(self.default if given is None else given)
        except ValueError as error:
            raise InputError(f"{self} {error}.") from None

    def parse(self, given: Any) -> Any:
        """Return the value, or raise `ValueError` with the rest of a sentence about the option."""
        return given

    def from_flags(self, texts: Sequence[str]) -> object:
        """Turn the text after each use of the flag into what `diff` would take."""
        return once(texts, self) if self.once else texts[-1]

    def check_type(self, given: Any) -> None:
        """Refuse a keyword's value unless it has one of the annotated types."""
        one, each = list(self.also_takes), list[type]()
        for type_ in _members(self.given):
            if get_origin(type_) is Collection:
                each += (*map(_class_of, _members(get_args(type_)[0])), *self.also_takes)
            else:
                one.append(_class_of(type_))
        is_a_list = isinstance(given, Collection) and not isinstance(given, str | bytes | Mapping)
        values, types = (given, each) if each and is_a_list else ([given], one)
        for value in values:
            if not (bool in types if isinstance(value, bool) else isinstance(value, tuple(types))):
                takes = self.takes or _either([_TYPE_NAMES[t] for t in one if t is not NoneType])
                found = "None" if value is None else f"a {type(value).__name__}"
                raise InputError(f"{self.name}= must be {takes}, and not {found}.")

    # Spelling

    def __str__(self) -> str:
        return self(None)

    def __call__(self, value: object) -> str:
        """Spell the option with a value, which is given as `diff` takes it.

        An option that specs lack is spelled as a flag in a spec's run.
        """
        if isinstance(value, Collection) and not isinstance(value, str | Mapping):
            value = next(iter(value)) if len(value) == 1 else list(value)
        if FACE.get() is Face.PYTHON:
            return f"{self.name}={'' if value is None else self.in_python(value)}"
        if self.key_in and self.key_in in _BY_KEY.get(FACE.get(), ()):
            setting = self.key if value is None else f"{self.key}: {self.in_yaml(value)}"
            return f"`{setting}`{_WHERE.get(self.key_in, '')}"
        text = None if value is None else self.after_flag(value)
        return self.flags[-1] if text is None else f"{self.flags[-1]} {shlex.quote(text)}"

    def after_flag(self, value: Any) -> str | None:
        return str(value)

    def in_python(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, default=str)

    def in_yaml(self, value: Any) -> str:
        is_a_word = isinstance(value, str) and value.replace("_", "").isalnum()
        return str(value) if is_a_word and value.lower() != "null" else self.in_python(value)


class TypedOption(Option, Generic[Given, Parsed]):
    """An option whose keyword takes `Given`, and whose value is `Parsed`."""

    if TYPE_CHECKING:  # type checkers take a dataclass's parameter from its field's `__set__`

        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self, instance: object, owner: type) -> Parsed: ...
        def __get__(self, instance: object, owner: type) -> Any: ...
        def __set__(self, instance: object, value: Given) -> None: ...


class Plain(TypedOption[str | None, str | None]):
    """Text that is taken as it is."""


class Sql(Plain):
    takes = "SQL in a string"

    def __init__(self, help: str, **settings: Any) -> None:
        super().__init__("SQL", help, once=True, secret=True, **settings)  # it can hold a password


class WithParser(TypedOption[Given, Parsed]):
    """One value with a parser of its own."""

    def __init__(self, parser: Callable[[Any], Any], *about: str, **settings: Any) -> None:
        super().__init__(*about, **settings)
        self.parser = parser

    def parse(self, given: Any) -> Any:
        return None if given is None else self.parser(given)


class Switch(TypedOption[bool, Parsed]):
    """On or off. With `off=None`, off means unset, so that a resource's setting still applies."""

    def __init__(self, help: str, off: Literal[False] | None = False, **settings: Any) -> None:
        super().__init__("", help, default=False, **settings)
        self.off = off

    def parse(self, given: Any) -> Any:
        return given or self.off

    def __str__(self) -> str:
        return self(True)

    def after_flag(self, value: Any) -> None:
        return None

    def in_python(self, value: Any) -> str:
        return str(value)

    def in_yaml(self, value: Any) -> str:
        return str(value).lower()


class OneOf(TypedOption[Given, Parsed]):
    """One member of the enum that the field is annotated with."""

    def __init__(self, help: str, **settings: Any) -> None:
        super().__init__("", help, **settings)

    def declare(self, name: str, annotation: Any, heading: str, key_in: KeyIn) -> None:
        super().declare(name, annotation, heading, key_in)
        self.metavar = "|".join(self.value_type)

    def parse(self, given: Any) -> Any:
        if given is not None and given not in list(self.value_type):
            what, choices = self.name.replace("_", " "), ", ".join(self.value_type)
            raise InputError(f"There is no {what} {given!r}. Choose from {choices}.")
        return given and self.value_type(given)


class WholeNumber(TypedOption[Given, Parsed]):
    """A whole number from 1 up to `most`, if there is a limit."""

    def __init__(self, help: str, most: int | None = None, **settings: Any) -> None:
        super().__init__("N", help, **settings)
        self.most = most

    def parse(self, given: Any) -> Any:
        if given is None:
            return None
        with suppress(ValueError):
            if 1 <= int(given) <= (self.most or math.inf):
                return int(given)
        raise ValueError(
            "must be a whole number from 1" + (f" to {self.most:,}" if self.most else "")
        )


class Names(TypedOption[str | Collection[str] | None, tuple[str, ...]]):
    """One name or several. A flag's text is split at commas, if its metavar shows one."""

    takes = "a name or a list of names"
    also_takes = (numbers.Number,)  # a pandas column can be named by a number

    def parse(self, given: Any) -> Any:
        return _texts(given)

    def from_flags(self, texts: Sequence[str]) -> object:
        return split_names(texts, self) if "," in self.metavar else texts

    def after_flag(self, value: Any) -> str:
        return _joined(_texts(value)) if "," in self.metavar else str(value)


class ByColumn(TypedOption[Mapping[str, Given] | None, Mapping[str, Parsed]]):
    """A value for each of some columns, with a parser for the text of one."""

    takes = "a dictionary, with a column's name for each key"

    def __init__(
        self, parser: Callable[[str], Any], *about: str, example: str, **settings: Any
    ) -> None:
        super().__init__(*about, **settings)
        self.parser, self.example = parser, example

    def parse(self, given: Any) -> Any:
        found = {}
        for column, value in (given or {}).items():
            try:
                found[str(column)] = self.parser(str(value))
            except ValueError as error:
                raise InputError(f"{self({str(column): str(value)})}: {error}.") from None
        return found

    def from_flags(self, texts: Sequence[str]) -> object:
        found = {}
        for item in split_names(texts, self):
            column, _, value = item.rpartition("=")
            if not column or not value or column in found:
                raise InputError(
                    f"{self} takes each column once, as in {self} {self.example}, and not {item!r}."
                )
            found[column] = value.strip()
        return found

    def after_flag(self, value: Any) -> str:
        return _joined([f"{column}={one}" for column, one in value.items()])


class Markers(
    TypedOption[str | Collection[str] | Mapping[str, object] | None, tuple[Deleted, ...]]
):
    """Columns that mark deleted rows, each with the values that mean deleted."""

    takes = "a name or a dictionary"
    also_takes = Names.also_takes

    def parse(self, given: Any) -> tuple[Deleted, ...]:
        if isinstance(given, Deleted):
            return (given,)
        by_column = given if isinstance(given, Mapping) else dict.fromkeys(_texts(given))
        return tuple(Deleted(str(name), _texts(own)) for name, own in by_column.items() if name)

    def from_flags(self, texts: Sequence[str]) -> object:
        found: dict[str, tuple[str, ...]] = {}
        for column, _, listed in (text.partition("=") for text in texts):
            values = split_names([listed], self) if listed else ()
            once([found.setdefault(column, values), values], self)
        return found

    def after_flag(self, value: Any) -> str:
        [marker] = self.parse(value)
        return f"{marker.column}={_joined(marker.values)}" if marker.values else marker.column

    def in_yaml(self, value: Any) -> str:
        return self.in_python(vars(self.parse(value)[0]))


class OnePath(TypedOption[PathOrText | None, Path | None]):
    """A file or a folder to write."""

    takes = "a path"

    def parse(self, given: Any) -> Any:
        return None if given is None else Path(given)


class Paths(TypedOption[PathOrText | Collection[PathOrText] | None, tuple[Path, ...]]):
    """Files to write."""

    takes = "a path or a list of paths"

    def parse(self, given: Any) -> Any:
        paths = [given] if isinstance(given, str | os.PathLike) else given
        return tuple(map(Path, () if paths is None else paths))

    def from_flags(self, texts: Sequence[str]) -> object:
        return texts


@dataclass_transform(kw_only_default=True)
def group(heading: str, key_in: KeyIn) -> Callable[[type[T]], type[T]]:
    """Declare a class's fields as options. `heading` is their title in the command's help."""

    def decorate(owner: type[T]) -> type[T]:
        for name, annotation in owner.__annotations__.items():
            vars(owner)[name].declare(name, annotation, heading, key_in)
        return owner

    return decorate


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def with_options(owner: type[T]) -> type[T]:
    """Make a frozen dataclass, with a keyword for each option that the class has or inherits.

    Type checkers are not told that it is frozen, since mypy would then mistype inherited options.
    """
    options = {option.name: option for option in declared(owner)}
    owner.__annotations__ = dict.fromkeys(options, Any) | owner.__annotations__
    for name, option in options.items():
        default = partial(option.read, None)
        setattr(owner, name, field(default_factory=default, repr=not option.secret))
    dataclass(frozen=True, kw_only=True)(owner)
    for name, option in options.items():
        setattr(owner, name, option)
    return owner


def declared(owner: type) -> list[Option]:
    """Return the options of a group, and of the groups that it inherits from."""
    attributes = (one for base in owner.__mro__ for one in vars(base).values())
    return list(dict.fromkeys(one for one in attributes if isinstance(one, Option)))


def values_of(owner: type, holder: object) -> dict[str, Any]:
    """Return the holder's value for each of a group's options, by name."""
    return {option.name: getattr(holder, option.name) for option in declared(owner)}


def once(given: Sequence[T] | None, option: Option | str) -> T | None:
    """Return an option's one value. Two values are an error, so that none is silently dropped."""
    if len(set(given or ())) > 1:
        raise InputError(f"{option} is given more than once. Give it one value.")
    return given[0] if given else None


def _type_arguments(annotation: Any) -> tuple[Any, ...]:
    """Return `Given` and `Parsed` for an annotation such as `Names` or `Switch[bool]`."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind is TypedOption:
        return arguments
    base = kind.__orig_bases__[0]
    return get_args(base[arguments] if arguments else base)


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _class_of(annotation: Any) -> Any:
    origin = get_origin(annotation)
    return str if origin is Literal else origin or annotation


def _either(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))


def _texts(given: object) -> tuple[str, ...]:
    if isinstance(given, Collection) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)


def split_names(texts: Sequence[str], option: Option) -> tuple[str, ...]:
    """Split comma-separated names. A name that holds a comma goes in double quotes."""
    try:
        rows = list(csv.reader(texts, skipinitialspace=True))
    except csv.Error:
        raise InputError(
            f"{option} has a line break or a very long name. Separate names by commas, and put one "
            "that holds a line break in double quotes."
        ) from None
    if not (found := tuple(name for row in rows for name in row if name.strip())):
        raise InputError(f"{option} is empty. Give it names, or leave it out.")
    return found


def _joined(names: Sequence[str]) -> str:
    """Join names so that `split_names` gives them back."""

    def quoted(name: str) -> str:
        is_plain = "," not in name and not name.startswith(('"', " "))
        return name if is_plain else '"' + name.replace('"', '""') + '"'

    return ",".join(map(quoted, names))
