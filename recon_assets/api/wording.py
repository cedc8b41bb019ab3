"""Rewrites messages for a caller in Python: each flag becomes its keyword."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from recon_assets.api.options import Options

_RENAMED = {"mapping": "--map", "casts": "--cast"}
KEYWORDS = {_RENAMED.get(f.name, f"--{f.name.replace('_', '-')}"): f.name for f in fields(Options)}
del KEYWORDS["--source"], KEYWORDS["--target"]

_DICTIONARIES = {"mapping", "casts", "abs_tol", "rel_tol", "deleted"}
_LISTS = {"key", "columns", "exclude", "order_by", "group_by", "measures"}
_LISTS |= {"tables", "exclude_table"}
_SWITCHES = {field.name for field in fields(Options) if field.type is bool}
# A word after a flag is its value, unless it is one of these and so goes on with the sentence.
_PROSE = (
    "and|are|as|but|can|cannot|does|for|has|if|in|is|must|names|needs|once|or|pairs|reads|runs|says"
    "|stops|takes|to|where|which|with|would"
)
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`)(?!\w)"""
_VALUE = rf"""'[^']*'(?!\w)|(?!--|(?:{_PROSE})\b)[^\s'"]*[^\s'".,:;)]"""
_FLAG = rf"(?<![^\s(])(?P<flag>{'|'.join(KEYWORDS)})(?![\w-])(?: (?P<value>{_VALUE}))?"
# Quoted text is matched only to skip it: it is the user's, or a whole command.
_FLAG_OR_QUOTED = re.compile(rf"{_QUOTED}|{_FLAG}(?P<more> (?=--))?")


def with_keywords(message: str) -> str:
    """Rewrite `--mode bag` as `mode="bag"`, `--key` as `key=`, and so on."""
    return _FLAG_OR_QUOTED.sub(_rewritten, message)


def json_with_keywords(whole: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a result's JSON, in plain types, with its messages rewritten."""
    copy: dict[str, Any] = json.loads(json.dumps(whole))
    for result in (copy, *copy.get("tables", {}).values()):
        for said in (*result["diagnostics"], *result.get("hints", ())):
            said["message"] = with_keywords(said["message"])
        for account in result.get("accounts", {}).values():
            for part in ("unread", "guessed"):
                account[part] = list(map(with_keywords, account[part]))
    return copy


def _rewritten(match: re.Match[str]) -> str:
    if not match["flag"]:
        return match[0]
    keyword, value, comma = KEYWORDS[match["flag"]], match["value"], ", " if match["more"] else ""
    if keyword in _SWITCHES:
        return f"{keyword}=True{match[0].removeprefix(match['flag'])}"
    return f"{keyword}={_in_python(keyword, value) if value else ''}{comma}"


def _in_python(keyword: str, value: str) -> str:
    """Return a flag's value as a Python literal."""
    value = value.strip("'")
    if value == "N" or value.isdigit():
        return value
    literal: object = value
    if keyword in _DICTIONARIES and "=" in value:
        literal = dict([value.rsplit("=", 1)])
    elif keyword in _LISTS and "," in value:
        literal = value.split(",")
    return json.dumps(literal, ensure_ascii=False)
