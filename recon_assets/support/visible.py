"""Makes users' text safe to print, and shows its invisible characters."""

import re
import unicodedata

_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}
_EDGE_SPACES = re.compile(r"\A +| +\Z| {2,}")
# Characters that count as printable but draw nothing, such as fillers and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_SPACE_MARK = "\u00b7"


def printable(message: str) -> str:
    """Escape every character that a terminal would act on, except line breaks."""
    if message.isprintable():
        return message
    return "".join(c if c == "\n" or c.isprintable() else _escaped(c) for c in message)


def shortened(text: str, most: int) -> str:
    """Cut a text to `most` characters, and mark the cut."""
    return text if len(text) <= most else f"{text[:most]}…"


def visible(value: str | None, other: str | None = None) -> str:
    """Format a value for display, with invisible characters and odd spaces marked.

    If the value only looks like `other`, the non-ASCII characters that tell the two apart are
    escaped too.
    """
    if value is None:
        return "NULL"
    if value in ("", "NULL", '""'):
        return f'"{value}"'
    alike = other is not None and other != value and _appearance(other) == _appearance(value)
    shown = "".join(_character(c, escape=alike and c not in (other or "")) for c in value)
    return _EDGE_SPACES.sub(lambda spaces: _SPACE_MARK * len(spaces[0]), shown)


def _appearance(text: str) -> str:
    """Reduce text to how it looks: normalise it, and map look-alike letters to Latin ones."""
    composed = unicodedata.normalize("NFKC", text)
    return composed.translate(_HOMOGLYPHS)


_HOMOGLYPHS = str.maketrans(
    "\u0410\u0412\u0415\u041a\u041c\u041d\u041e\u0420\u0421\u0422\u0425\u0430\u0435\u043e\u0440"
    "\u0441\u0443\u0445\u0456\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4"
    "\u03bf\u2010\u2011\u2013\u2212",
    "ABEKMHOPCTXaeopcyxiABEHIKMNOPTo----",
)


def _character(c: str, *, escape: bool) -> str:
    if c in _NAMED:
        return _NAMED[c]
    hidden = not c.isprintable() or c == _SPACE_MARK or _BLANK.match(c)
    return _escaped(c) if hidden or (escape and not c.isascii()) else c


def _escaped(c: str) -> str:
    return f"\\u{ord(c):04x}" if ord(c) <= 0xFFFF else f"\\U{ord(c):08x}"
