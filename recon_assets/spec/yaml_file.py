"""A YAML file as a validated model, with errors that name the file and the line."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from recon_assets import names
from recon_assets.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
Place = tuple[str | int, ...]

_MOST_VALUES = 100_000  # aliases can multiply a small file without limit


def load(path: Path, model: type[Model]) -> Model:
    """Every scalar is read as text and typed by the model, so `NO` and `02:00` stay as written."""
    lines: dict[Place, int] = {}
    try:
        root = yaml.compose(_text(path), yaml.SafeLoader)
        if root is None:
            raise InputError(f"{path} is empty.")
        data = _plain(root, (), lines, path)
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line, and the line may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: this is not valid YAML ({error.problem})."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not valid YAML.") from None
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = (_explain(problem, model, lines, path) for problem in error.errors())
        raise InputError("\n".join(problems)) from None


def _text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _plain(node: yaml.Node, place: Place, lines: dict[Place, int], path: Path) -> Any:
    lines.setdefault(place, node.start_mark.line + 1)
    if len(lines) > _MOST_VALUES:
        raise InputError(f"{path} holds more than {_MOST_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*place, n), lines, path) for n, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag.endswith(":null") else node.value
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


def _explain(
    problem: Mapping[str, Any], model: type[BaseModel], lines: Mapping[Place, int], path: Path
) -> str:
    """The value at fault is never quoted, since it could be a secret."""
    place: Place = problem["loc"]
    line = next(lines[place[:end]] for end in range(len(place), -1, -1) if place[:end] in lines)
    name = ".".join(str(part) for part in place if part != "[key]")
    if problem["type"] == "extra_forbidden":
        said = f"unknown key {name!r}. {names.suggestion(str(place[-1]), _keys(model, place[:-1]))}"
    elif problem["type"] == "missing":
        said = f"the key {name!r} is required."
    elif problem["type"] in ("model_type", "dict_type"):
        said = f"{name or 'the file'} must hold `key: value` pairs."
    else:
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        said = f"{name} {message}." if name else f"{message}."
    return f"{path}, line {line}: {said}"


def _keys(model: type[BaseModel], place: Place) -> list[str]:
    for part in place:
        if field := model.model_fields.get(str(part)):
            model = next(_models(field.annotation), model)
    return list(model.model_fields)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
