"""The base model and the field types of a project's files, and the keys that options give."""

import re
from collections.abc import Callable, Iterable
from datetime import time, timedelta
from types import GenericAlias
from typing import Annotated, Any, TypeVar, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StringConstraints,
    create_model,
)

from recon_assets.spec.option import ByColumn, Names, Option, WholeNumber, WithParser
from recon_assets.spec.options import duration_from

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)(?:day|sday|nesday|rsday|urday)?"


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", text):
        raise ValueError("must be made of letters, digits, hyphens and underscores")
    return text


def _owner(text: str) -> str:
    if not re.fullmatch(r"team:\S.*|\w[\w.%+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", text, re.ASCII):
        raise ValueError("must be a mail address, or a team such as `team:payments`")
    return text


def _tags(tags: dict[str, str]) -> dict[str, str]:
    """Refuse the tags that Dagster would refuse, and its own, which change how a run behaves."""
    word = r"[A-Za-z0-9_.-]{1,63}"
    for key, value in tags.items():
        if key.startswith(("dagster/", ".dagster/")):
            raise ValueError(f"has {key!r}, and the prefix `dagster/` is reserved")
        if not (re.fullmatch(f"({word}/)?{word}", key) and re.fullmatch(f"({word})?", value)):
            raise ValueError(
                f"has {key!r}, whose key and value must each be at most 63 letters, digits, dots, "
                "hyphens and underscores"
            )
    return tags


def _clock(given: Any) -> time:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", str(given))
    if not match:
        raise ValueError("must be a time of day such as 02:00")
    return time(int(match[1]), int(match[2]))


def _weekday(text: str) -> str:
    if not (match := re.fullmatch(_WEEKDAY, text.lower())):
        raise ValueError("must be a day of the week such as fri")
    return match[1]


def _weekly(text: str) -> str:
    day, _, clock = text.rpartition(" ")
    try:
        return text if text == "never" else f"{day and _weekday(day)} {_clock(clock):%H:%M}".strip()
    except ValueError:
        raise ValueError("must be a time such as `sun 04:00` or `04:00`, or `never`") from None


def _redacted(text: str) -> str:
    return text if re.fullmatch(r"\$\{\w+\}", text) else "***"


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be a time zone such as UTC or Asia/Riyadh") from None
    return name


def listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given or []


Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, StringConstraints(min_length=1)]
Columns = Annotated[tuple[Text, ...], BeforeValidator(listed)]
Owners = Annotated[tuple[Annotated[str, AfterValidator(_owner)], ...], BeforeValidator(listed)]
Tags = Annotated[dict[str, str], AfterValidator(_tags)]
Secret = Annotated[Text, PlainSerializer(_redacted)]
_IN_SECONDS = PlainSerializer(lambda length: f"{length.total_seconds():.0f}s")
Duration = Annotated[timedelta, BeforeValidator(duration_from), _IN_SECONDS]
Weekday = Annotated[str, AfterValidator(_weekday)]
Weekly = Annotated[str, AfterValidator(_weekly)]
Clock = Annotated[time, BeforeValidator(_clock)]
Zone = Annotated[str, AfterValidator(_zone)]

M = TypeVar("M", bound=Model)


def with_keys(options: Iterable[Option]) -> Callable[[type[M]], type[M]]:
    """Give a model a key for each of these options."""

    def decorate(model: type[M]) -> type[M]:
        keys: dict[str, Any] = {option.key: _key(option) for option in options}
        return create_model(
            model.__name__,
            __base__=model,
            __doc__=model.__doc__,
            __module__=model.__module__,
            **keys,
        )

    return decorate


def _key(option: Option) -> tuple[Any, Any]:
    """Return the annotation and the field of an option's key.

    A spec's hash covers the keys' dumped values, so the type of a released key must not change.
    """
    held: Any = option.written or option.value_type
    type_: Any = {str: Text, tuple[str, ...]: tuple[Text, ...]}.get(held, held)
    match option:
        case Names(written=None):
            type_ = Columns
        case ByColumn():
            type_ = GenericAlias(dict, (Text, get_args(held)[1]))
        case WholeNumber():
            type_ = Annotated[int, Field(ge=1, le=option.most)]
        case WithParser():
            type_ = Annotated[held, BeforeValidator(option.parser)]
            type_ = Annotated[type_, _IN_SECONDS] if held is timedelta else type_
    default = option.default if option.written else option.read(None)
    field = Field(default, description=option.help, repr=not option.secret)
    return type_ | None if default is None else type_, field
