"""Parses a URL's suffix and options into typed values, before anything is sent.

Each engine declares its options as a `Syntax`. Any other option is refused, since an ignored option
may have been the one that asked for TLS.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_plus

from recon_assets.engines.connections.urls import Url, public
from recon_assets.support.errors import InputError

_TLS = "tls"
_TLS_SUFFIXES = "https", "tls", "ssl"
_ABOUT_TLS = re.compile("ssl|tls|secure|https|encrypt", flags=re.IGNORECASE)
_STRAY_OPTION = re.compile(r"[;&?#,\s]([\w.-]+)=")
_OF_THE_DATABASE = "database", "dbname"
_OF_THE_ADDRESS = *_OF_THE_DATABASE, "db", "user", "username", "password"
_TRUTH = {
    **dict.fromkeys(("true", "1", "yes", "on", "require", "required"), True),
    **dict.fromkeys(("false", "0", "no", "off", "disable", "disabled"), False),
}


@dataclass(frozen=True)
class UrlOption:
    """One option of a URL. `parse` raises `ValueError` for a value that is not `expected`."""

    parse: Callable[[str], Any] = str
    expected: str = "text"
    same_as: str | None = None  # the option of which this is another spelling
    needs_tls: bool = False  # it means nothing without TLS, so it asks for TLS
    repeats: bool = False  # its value is a list, with an item for each time that it is given


def choice(values: Mapping[str, Any], same_as: str | None = None) -> UrlOption:
    """Return an option that is one of these words, in any case."""
    return UrlOption(lambda text: values[text.lower()], f"one of {', '.join(values)}", same_as)


def json_of(kind: type, expected: str, *, needs_tls: bool = False) -> UrlOption:
    def parse(text: str) -> Any:
        if not isinstance(value := json.loads(text), kind):
            raise ValueError
        return value

    return UrlOption(parse, f"{expected} in JSON", needs_tls=needs_tls)


def boolean(text: str) -> bool:
    return _TRUTH[text.lower()]


TEXT = UrlOption()
INTEGER = UrlOption(int, "a whole number")
NUMBER = UrlOption(float, "a number")
BOOLEAN = UrlOption(boolean, "true or false")
TLS_TEXT = UrlOption(needs_tls=True)
TLS_SWITCH = UrlOption(boolean, "true or false", same_as=_TLS)
TLS_SWITCHES = dict.fromkeys(("tls", "ssl", "secure", "use_ssl"), TLS_SWITCH)
PROTOCOL = choice({"http": False, "https": True}, same_as=_TLS)


@dataclass(frozen=True, repr=False)
class UrlOptions:
    """A URL's parsed options. `tls` is None if the URL neither asks for TLS nor declines it."""

    tls: bool | None
    values: dict[str, Any]


@dataclass(frozen=True)
class Syntax:
    """The suffixes and options that one kind of URL can have."""

    options: Mapping[str, UrlOption]  # a name matches in any case, and with - for _
    drivers: Collection[str] = ()  # the suffixes that say nothing of TLS
    has_https: bool = False  # whether +https, +tls and +ssl ask for TLS, and +http declines it
    # Returns the option for any other name, where the client has whole families of them.
    others: Callable[[str], UrlOption | None] = field(default=lambda _: None)
    advice: str = ""  # for an unknown option

    def read(self, url: Url, label: str | None = None) -> UrlOptions:
        """Parse the URL. An error names the option and never its value, which may be a secret."""
        label = label or public(url.text())
        values: dict[str, Any] = {}
        said_by: dict[str, str] = {}
        for source, name, value in self._statements(url, label):
            if values.setdefault(name, value) != value:
                first = said_by[name]
                clash = f"gives {source} twice, with different values"
                if first != source:
                    clash = f"has {first} and {source}, which contradict each other"
                raise InputError(f"The URL of {label} {clash}. Remove one.")
            said_by.setdefault(name, source)
        return UrlOptions(values.pop(_TLS, None), values)

    def _statements(self, url: Url, label: str) -> Iterator[tuple[str, str, Any]]:
        """Yield the spelling, the name and the value of the suffix and of each option."""
        if url.driver and url.driver not in self.drivers:
            yield f"+{url.driver}", _TLS, self._suffix(url, label)
        _check_separators(url, label)
        lists: dict[str, list[Any]] = {}
        for given, text in url.options:
            name, option = self._option(given, label)
            try:
                value = option.parse(text)
            except (ValueError, KeyError, RecursionError):
                raise InputError(
                    f"The option {name!r} of {label} must be {option.expected}."
                ) from None
            if name in _OF_THE_DATABASE and _names_another_database(url, text):
                raise InputError(
                    f"{label} names one database in its path, and another in {name!r}. Remove one."
                )
            if option.repeats:
                lists.setdefault(name, []).append(value)
            else:
                yield repr(name), option.same_as or name, value
            if option.needs_tls:
                yield repr(name), _TLS, True
        yield from ((repr(name), name, items) for name, items in lists.items())

    def _suffix(self, url: Url, label: str) -> bool:
        known = [*self.drivers, *(("http", *_TLS_SUFFIXES) if self.has_https else ())]
        if url.driver in known:
            return url.driver in _TLS_SUFFIXES
        listed = ", ".join(f"+{one}" for one in dict.fromkeys(known)) or "none"
        by_option = " Ask for TLS with ?tls=true." * (_TLS in self.options and not self.has_https)
        raise InputError(f"{label} has no suffix +{url.driver}. It has: {listed}.{by_option}")

    def _option(self, given: str, label: str) -> tuple[str, UrlOption]:
        for name, option in self.options.items():
            if _folded(name) == _folded(given):
                return name, option
        if other := self.others(given):
            return given, other
        # What does not look like a name may be a secret that has lost its name.
        shown = repr(given) if re.fullmatch(r"[A-Za-z_.-]{1,60}[0-9]?", given) else "of that name"
        advice = self.advice or f"It has: {', '.join(self.options) or 'none'}."
        if _folded(given) in _OF_THE_ADDRESS:
            advice = f"Write it as {label.partition(':')[0]}://user:password@host:port/database."
        raise InputError(f"{label} has no option {shown}. {advice}")


def is_about_tls(name: str) -> bool:
    return bool(_ABOUT_TLS.search(name))


def matching(pattern: str) -> Callable[[str], UrlOption | None]:
    """Return a `Syntax.others` that passes matching names on as text, except TLS options."""
    return lambda name: TEXT if re.fullmatch(pattern, name) and not is_about_tls(name) else None


def _check_separators(url: Url, label: str) -> None:
    """Refuse a TLS option that a wrong separator has made part of a name or a value."""
    for part in (url.place, *(url.query or "").split("&")):
        for name in map(unquote_plus, _STRAY_OPTION.findall(part)):
            if is_about_tls(name) or name.lower() in ("protocol", "http_scheme", "interface"):
                raise InputError(
                    f"The option {name!r} of {label} is out of place. Put ? before a URL's first "
                    "option, and & before each of the others."
                )


def _names_another_database(url: Url, name: str) -> bool:
    """Return True if the URL's path names another database. Results would show that name."""
    path = url.database
    return bool(name and path and name not in (path, path.partition("/")[0]))


def _folded(name: str) -> str:
    return name.lower().replace("-", "_")
