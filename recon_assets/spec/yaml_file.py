"""Loads a YAML file as a validated model, with errors that name the file and the line."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError

from recon_assets.spec import limits, names
from recon_assets.support.errors import InputError

Model = TypeVar("Model")
Place = tuple[str | int, ...]

_MOST_VALUES = 100_000  # aliases can multiply a small file without limit


def load(path: Path, model: type[Model], *, may_be_empty: bool = False) -> Model:
    """Load a file as `model`.

    Every scalar is read as text and typed by the model, so `NO` and `02:00` stay as written.
    """
    lines: dict[Place, int] = {}
    try:
        root = yaml.compose(_content(path), yaml.SafeLoader)
        if root is None and not may_be_empty:
            raise InputError(f"{path} is empty.")
        data = _plain(root, (), lines, path) if root else {}
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line, and the line may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        is_alias = "alias" in f"{error.context} {error.problem}"
        advice = " Put quotes around a name that starts with *." if is_alias else ""
        raise InputError(
            f"{path}, line {line}: this is not valid YAML ({error.problem}).{advice}"
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or an alias refers to itself.") from None
    except yaml.reader.ReaderError:
        raise InputError(
            f"{path} is not UTF-8 text, or holds a control character. Save it as UTF-8."
        ) from None

    def origin(place: Place) -> str:
        known = next(place[:end] for end in range(len(place), -1, -1) if place[:end] in lines)
        return f"{path}, line {lines[known]}"

    return _validated(data, model, origin)


def validate(data: Mapping[str, Any], model: type[Model], origin: str) -> Model:
    """Validate settings that were given in Python, just as the same YAML would be."""
    return _validated(_as_text(data), model, lambda _: origin)


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _as_text(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return None if value is None else str(value)


def _validated(data: Any, model: type[Model], origin: Callable[[Place], str]) -> Model:
    try:
        return TypeAdapter(model).validate_python(data)
    except ValidationError as error:
        problems = (f"{origin(one['loc'])}: {_explain(one, model)}" for one in error.errors())
        raise InputError("\n".join(problems)) from None


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.SPEC_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > limits.SPEC_BYTES:
        raise InputError(f"{path} is larger than 1 MiB, which is the limit for a spec or profile.")
    return raw


def _plain(node: yaml.Node, place: Place, lines: dict[Place, int], path: Path) -> Any:
    lines.setdefault(place, node.start_mark.line + 1)
    if len(lines) > _MOST_VALUES:
        raise InputError(f"{path} holds more than {_MOST_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, n), lines, path) for n, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        in_list = bool(place) and isinstance(place[-1], int)  # where NULL is a word like any other
        return None if node.tag.endswith(":null") and not in_list else node.value
    merged: dict[str, Any] = {}
    members: dict[str, Any] = {}
    for key, value in node.value:
        name, line = str(key.value), key.start_mark.line + 1
        if name in members:
            raise InputError(f"{path}, line {line}: the key {name!r} is there twice. Keep one.")
        lines[*place, name] = line
        member = _plain(value, (*place, name), lines, path)
        if key.tag.endswith(":merge") and isinstance(member, dict):
            merged |= member
        else:
            members[name] = member
    return merged | members


def _explain(problem: Mapping[str, Any], model: type) -> str:
    """Describe one validation error. The value is never quoted, since it could be a secret."""
    place: Place = problem["loc"]
    name = ".".join(str(part) for part in place if part != "[key]")
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        explanation = (
            f"unknown key {name!r}. {names.suggestion(str(place[-1]), _keys(model, place[:-1]))}"
        )
    elif problem["type"] == "missing":
        explanation = f"the key {name!r} is required."
    elif problem["type"] in ("model_type", "dataclass_type", "dict_type", "mapping_type"):
        explanation = f"{name or 'the file'} must hold `key: value` pairs."
    elif problem["type"] == "tuple_type":
        explanation = f"{name} must be a list, such as [a, b]."
    else:
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        explanation = f"{name} {message}." if name else f"{message}."
    return explanation


def _keys(model: type, place: Place) -> list[str]:
    for part in place:
        if annotation := _fields(model).get(str(part)):
            model = next(_models(annotation), model)
    return [name for name in _fields(model) if not name.startswith("_")]


def _fields(model: type) -> Mapping[str, Any]:
    if issubclass(model, BaseModel):
        return {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    return get_type_hints(model)


def _models(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and (
        issubclass(annotation, BaseModel) or is_dataclass(annotation)
    ):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
