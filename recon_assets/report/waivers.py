"""Writes the waivers that would accept lost structure. Each lacks only its reason."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from recon_assets.compare.structure.model import Finding
from recon_assets.pipeline.run_files import atomic_write, check_writable
from recon_assets.spec.folder import yaml_files
from recon_assets.spec.options import Options
from recon_assets.spec.profile import EXACT, SHIPPED
from recon_assets.spec.structure import Aspect
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable

_FILE = "waivers.yaml"
_NO_REASON = 'reason: ""'
_FIRST_LINE = "# Give each waiver a reason, or delete it and mend the target.\n"
_ADD = "To accept what was lost, add these under `waive:` in the {}, and give each a reason."
_LONGEST_WORDS = 200  # characters
_A_NUMBER = "\0"  # stands for a sequence's position, which moves on
_TABLES_A_LINE = 50  # since a terminal drops the end of a very long line that is pasted into it
# A column or a name has at most one of each of these, and the source's words for it add nothing.
_ONE_EACH = {
    *(Aspect.NOT_NULL, Aspect.SEQUENCE),
    *(Aspect.VIEW, Aspect.TRIGGER, Aspect.POLICY, Aspect.EVENT, Aspect.EXTENSION),
}
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off|y|n)$)[A-Za-z_][A-Za-z0-9_]*")


class Pasted(NamedTuple):
    """Lines of YAML, which must be printed as they are, and what to do with them."""

    advice: str
    lines: Sequence[str]


class _Match(NamedTuple):
    """The keys of a waiver, but for its tables and its reason."""

    kind: Aspect
    has_table: bool
    columns: tuple[str, ...]
    name: str | None
    source: str | None
    target: str | None
    why: str | None

    @classmethod
    def of(cls, one: Finding) -> "_Match":
        """Return the fewest keys that tell a finding from a later one in the same place."""
        is_only = one.kind in _ONE_EACH and (one.name or len(one.columns) == 1)
        is_alike = one.source == one.target
        # An object's words are only its name, so its explanation says what is wrong with it.
        why = one.why if one.name or is_alike else None
        if why and one.kind == Aspect.SEQUENCE:
            why = re.sub(r"-?\d+", _A_NUMBER, why)
        source, target = None if is_only else one.source, None if why and is_alike else one.target
        return cls(one.kind, one.table is not None, one.columns, one.name, source, target, why)


def waiver_lines(lost: Iterable[Finding]) -> list[str]:
    """Return the entries of `waive` as YAML. Tables that share a finding share its entry."""
    tables = defaultdict[_Match, dict[str, None]](dict)
    for one in lost:
        tables[_Match.of(one)] |= {one.table: None} if one.table else {}
    in_order = sorted(tables, key=lambda match: list(Aspect).index(match.kind))
    return [_line(match, list(tables[match])) for match in in_order]


def _line(match: _Match, tables: Sequence[str]) -> str:
    given = {
        "kind": match.kind.value,
        "table": _listed(tables) if tables[1:] else tables and _name(tables[0]),
        "columns": match.columns and _listed(match.columns),
        "name": match.name and _name(match.name),
        "source": match.source and _words(match.source),
        "target": match.target and _words(match.target),
        "why": match.why and _quoted(_literal(match.why).replace(_A_NUMBER, "*")),
    }
    keys = ", ".join(f"{key}: {value}" for key, value in given.items() if value)
    return f"  - {{{keys}, {_NO_REASON}}}"


def _listed(names: Sequence[str]) -> str:
    starts = range(0, len(names), _TABLES_A_LINE)
    lines = (", ".join(map(_name, names[start : start + _TABLES_A_LINE])) for start in starts)
    return "[{}]".format(",\n      ".join(lines))


def _name(name: str) -> str:
    return _quoted(_literal(name))


def _words(words: str) -> str:
    """Write a pattern for a side's words. Of long ones, it has only the start."""
    if len(words) <= _LONGEST_WORDS:
        return _name(words)
    return _quoted(_literal(words[:_LONGEST_WORDS].rstrip("\\")) + "*")


def _literal(name: str) -> str:
    """Escape the wildcards in a name, so that it matches only itself."""
    return re.sub(r"[*?]", r"\\\g<0>", name)


def _quoted(text: str) -> str:
    """Write a YAML scalar on one line, with an escape for each character that cannot be seen."""
    if _PLAIN.fullmatch(text):
        return text
    return '"{}"'.format(printable(re.sub(r'["\\]', r"\\\g<0>", text)).replace("\n", "\\n"))


def _as_profile(lines: Sequence[str], extends: str) -> list[str]:
    """Return the lines of a whole profile: these waivers, added to the one that it `extends`."""
    base = [] if extends == EXACT.name else [f"extends: {_quoted(extends)}"]
    return ["name: waivers", "version: 1", *base, "waive:" if lines else "waive: []", *lines]


def _name_of(options: Options) -> str:
    """Return the name or the path of a run's profile. One that is a dictionary has neither."""
    return EXACT.name if isinstance(options.profile, Mapping) else os.fspath(options.profile)


def to_paste(lines: Sequence[str], options: Options) -> Pasted:
    """Return the waivers of an ad-hoc run: for its own profile, or else as a whole new one."""
    given, shipped = _name_of(options), {file.stem for file in yaml_files(SHIPPED)}
    file = f"{Options.waivers_out('FILE')} writes them to a file."
    if not options.repair_out:
        file += f" {Options.repair_out('fix.sql')} first restores what it safely can."
    if given in shipped and not isinstance(options.profile, Mapping):
        how = f"save this as {_FILE}, give each a reason, and add {Options.profile(_FILE)}"
        return Pasted(f"To accept what was lost, {how}. {file}", _as_profile(lines, given))
    return Pasted(f"{_ADD.format('profile')} {file}", lines)


def for_a_spec(lines: Sequence[str]) -> Pasted:
    return Pasted(_ADD.format("spec"), lines)


def check_waivers_file(path: Path) -> None:
    """Refuse to replace any file but one of waivers to which no reason has been added."""
    check_writable(path, (".yaml", ".yml"))
    try:
        text = path.read_text(errors="replace") if path.exists() else _FIRST_LINE
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not text.startswith(_FIRST_LINE) or text.count("reason:") != text.count(_NO_REASON):
        raise InputError(f"{path} holds text that Recon did not write. Name a new file.")


def write_waivers(path: Path, lines: Sequence[str], options: Options) -> str:
    """Write a whole profile, which extends that of the run. Return a line about it."""
    base = _name_of(options)
    if Path(base).is_file():
        base = os.path.relpath(Path(base).resolve(), path.parent.resolve())
    with atomic_write(path) as file:
        file.write(_FIRST_LINE.encode())
        file.writelines(f"{line}\n".encode() for line in _as_profile(lines, base))
    advice = f" Give each a reason, and run again with {Options.profile(str(path))}."
    return f"{path}: {counted(len(lines), 'waiver')}.{advice if lines else ''}"
