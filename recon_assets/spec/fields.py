"""The base model and the validated field types of spec files."""

import re
from datetime import time, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StringConstraints,
)

from recon_assets.spec.options import duration_from

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)(?:day|sday|nesday|rsday|urday)?"


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", text):
        raise ValueError("must be made of letters, digits, hyphens and underscores")
    return text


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
Secret = Annotated[Text, PlainSerializer(_redacted)]
IN_SECONDS = PlainSerializer(lambda length: f"{length.total_seconds():.0f}s")
Duration = Annotated[timedelta, BeforeValidator(duration_from), IN_SECONDS]
Weekday = Annotated[str, AfterValidator(_weekday)]
Weekly = Annotated[str, AfterValidator(_weekly)]
Clock = Annotated[time, BeforeValidator(_clock)]
Zone = Annotated[str, AfterValidator(_zone)]
