"""The `recon` command, run in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cached_property

from recon_assets.cli import main


@dataclass(frozen=True)
class Place:
    """Where a test put a table."""

    location: str
    table: str | None = None


@dataclass
class Answer:
    exit: int
    stdout: str
    stderr: str

    @cached_property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def breaks(self):
        """The counts that are not zero, of a run that reached a verdict."""
        assert self.exit in (0, 1), self.stdout + self.stderr
        found = {type_: count for type_, count in self.json["breaks"].items() if count}
        assert self.exit == bool(found)
        return found

    @property
    def codes(self):
        return [diagnostic["code"] for diagnostic in self.json["diagnostics"]]

    @property
    def said(self):
        return "\n".join(diagnostic["message"] for diagnostic in self.json["diagnostics"])

    @property
    def refusal(self):
        """The message of a call that was refused."""
        assert (self.exit, self.stdout) == (2, ""), self.stdout + self.stderr
        return self.stderr


def recon(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main(list(map(str, arguments)))
        except SystemExit as leaving:
            code = leaving.code
    assert "Traceback" not in stderr.getvalue(), stderr.getvalue()
    return Answer(code, stdout.getvalue(), stderr.getvalue())


def diff(source, target, *arguments, as_json=True):
    """`recon diff` on two places or paths."""
    source, target = (x if isinstance(x, Place) else Place(str(x)) for x in (source, target))
    tables = (("--table", source.table), ("--target-table", target.table))
    flags = [part for flag in tables if flag[1] for part in flag] + ["--json"] * as_json
    return recon("diff", source.location, target.location, *flags, *arguments)
