"""Parses a CREATE statement, for the facts that an engine's catalog has in no other form.

A reader takes each clause that it knows out of a `Clauses`. Whatever is left still becomes a
catalog object, so a clause that no code knows is never passed over.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

from recon_assets.engines.inventory import CatalogObject
from recon_assets.spec.structure import Aspect

# Parts of the patterns for `Clauses.take`.
QUOTED = "'[^']*'"  # a string or a name, in quotes of any kind
NAME = rf"(?:{QUOTED}|[\w$\x80-\U0010ffff]+)"
QUALIFIED = rf"{NAME}(?: \. {NAME})?"
GROUP = r"\([^)]*\)"
INSIDE = r"\(([^)]*)\)"  # captures what a pair of parentheses holds

VERBATIM_MYSQL = "mysql, NO_BACKSLASH_ESCAPES"


def _between(marks: str, escapes: str = "") -> str:
    escape = r"|\\." if escapes else ""
    return "|".join(f"{m}(?:[^{m}{escapes}]+|{m}{m}{escape})*+{m}" for m in marks)


def _lexer(quoted: str, comment: str) -> re.Pattern[str]:
    word = r"[\w$\x80-\U0010ffff]+"
    return re.compile(rf"(?P<comment>{comment})|(?P<quoted>[xXbBnN]?(?:{quoted}))|{word}|\S", re.S)


_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
# MySQL runs what `/*!80016 ... */` holds, so only the two marks are comments. `/*+` is a hint.
_MYSQL_COMMENT = r"(?:#|--(?=\s))[^\n]*|/\*(?:M?![0-9]*|(?=\+)|.*?\*/)|\*/(?!\*)"
_LEXERS = {
    "mysql": _lexer(_between("'\"", escapes=r"\\") + "|" + _between("`"), _MYSQL_COMMENT),
    VERBATIM_MYSQL: _lexer(_between("'\"`"), _MYSQL_COMMENT),
    "sqlite": _lexer(_between("'\"`") + r"|\[[^\]]*\]", _COMMENT),
    "duckdb": _lexer(_between("'\""), _COMMENT),
}


class Clauses:
    """Some SQL, from which known clauses are taken out one by one."""

    def __init__(self, sql: str, dialect: str) -> None:
        self.dialect = dialect
        self._sql, self._outline = _outlined(sql, dialect)

    def take(self, pattern: str) -> list[str] | None:
        """Remove the first match of a pattern, and return the SQL of the match and of its groups.

        A pattern sees neither into quotes nor into parentheses. It ignores case, and a space in it
        stands for any gap between two tokens.
        """
        if not (found := _compiled(pattern).search(self._outline)):
            return None
        taken = [self._sql[slice(*found.span(n))].strip() for n in range(found.re.groups + 1)]
        start, end = found.span()
        self._sql = f"{self._sql[:start]} {self._sql[end:]}"
        self._outline = f"{self._outline[:start]} {self._outline[end:]}"
        return taken

    def take_all(self, pattern: str) -> list[list[str]]:
        return list(iter(lambda: self.take(pattern), None))

    def take_value(self, pattern: str) -> str:
        """Remove the first match, and return the SQL of its last group, or "" if none matches."""
        return (self.take(pattern) or [""])[-1]

    def take_items(self) -> list["Clauses"]:
        """Remove everything up to the end of the first parentheses, and return what they list."""
        return Clauses(self.take_value(rf"^[^(]*{INSIDE}"), self.dialect).split()

    def split(self) -> list["Clauses"]:
        commas = (found.start() for found in re.finditer(",", self._outline))
        parts = (self._sql[a + 1 : b] for a, b in pairwise([-1, *commas, len(self._sql)]))
        return [Clauses(part, self.dialect) for part in parts if part.strip()]

    @property
    def rest(self) -> str:
        """The SQL that has not been taken."""
        words = re.finditer(r"\S+", self._outline)
        return " ".join(self._sql[slice(*word.span())] for word in words)

    def rest_as_objects(
        self, noun: str, columns: tuple[str, ...] = (), kind: Aspect = Aspect.SETTING
    ) -> Iterator[CatalogObject]:
        """Yield an object for each `name = value` that is left, and one for all else.

        Only an option's name and bare words are shown, since a value can hold a password.
        """
        options = self.take_all(rf"({NAME}) = ({GROUP}|\S+)")
        left = [(unquoted(name), value) for _, name, value in options]
        if self.rest:
            left.append((" ".join(re.findall(r"[A-Za-z_]\w*", self._outline)), self.rest))
        for name, value in left:
            yield CatalogObject(
                kind, noun, name.upper(), {"value": value}, columns, is_called_by_name=True
            )


def tokens(sql: str, dialect: str) -> list[str]:
    """Split SQL into words, marks and quoted texts, and leave out its comments."""
    return [found[0] for found in _LEXERS[dialect].finditer(sql) if not found["comment"]]


def unquoted(name: str) -> str:
    mark = name[:1]
    return name[1:-1].replace(mark * 2, mark) if mark and mark in "'\"`[" else name


def names_in(sql: str, dialect: str) -> tuple[str, ...]:
    """Return the names in a list of names, or the parts of a qualified name."""
    return tuple(unquoted(token) for token in tokens(sql, dialect) if token not in ".,@()")


def without_qualifiers(words: list[str], is_own: Callable[[str, str], bool]) -> list[str]:
    """Drop each qualifier of which `is_own` says so, given it and the name that follows it."""
    dropped = {
        place
        for n in range(len(words) - 2)
        if words[n + 1] == "."
        and words[max(n - 1, 0)] != "."
        and is_own(unquoted(words[n]), unquoted(words[n + 2]))
        for place in (n, n + 1)
    }
    return [word for n, word in enumerate(words) if n not in dropped]


def _outlined(sql: str, dialect: str) -> tuple[str, str]:
    """Return the SQL with no comments, and a copy that masks what quotes and parentheses hold."""
    kept, outline, depth, end = [], [], 0, 0
    for found in _LEXERS[dialect].finditer(sql):
        gap, token, end = sql[end : found.start()], found[0], found.end()
        shown = token = " " if found["comment"] else token
        if found["quoted"]:
            shown = "'" + "\0" * (len(token) - 2) + "'"
        closes = token == ")" and depth > 0
        if depth:
            shown = "\0" * len(gap) + (")" if closes and depth == 1 else "\0" * len(token))
        kept.append(gap + token)
        outline.append(shown if depth else gap + shown)
        depth += (token == "(") - closes
    return "".join(kept), "".join(outline)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    edge = r"(?:(?<![\w$])|(?![\w$]))"  # anywhere but inside a word
    spaced = pattern.replace(" ", rf"{edge}\s*")
    return re.compile(f"{edge}(?:{spaced}){edge}", re.IGNORECASE | re.DOTALL)
