"""One option: its declaration, and how a message spells it for each face of Recon."""

import json
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

from recon_assets.spec.names import as_argument


class Face(Enum):
    """How the user gives options: as flags, as keywords of `diff`, or as keys of a spec."""

    COMMAND = auto()
    PYTHON = auto()
    SPEC = auto()


FACE = ContextVar("face", default=Face.COMMAND)


@contextmanager
def facing(face: Face) -> Iterator[None]:
    """Spell options for this face in every message that is built inside the block."""
    token = FACE.set(face)
    try:
        yield
    finally:
        FACE.reset(token)


def together(*spelled: str) -> str:
    """Join options with their values as the user would write them in one call."""
    return (" " if FACE.get() is Face.COMMAND else ", ").join(spelled)


@dataclass(eq=False)
class Option:
    """An option. In a message, `f"{option}"` is its name and `option(value)` adds a value."""

    flag: str = ""
    spec: str | None = "{}"
    key: str = ""
    commas: bool = False
    switch: bool = False

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.key = name, self.key or name
        self.flag = self.flag or f"--{name.replace('_', '-')}"

    @property
    def offered(self) -> bool:
        """Whether the running face has this option."""
        return FACE.get() is not Face.SPEC or self.spec is not None

    def __str__(self) -> str:
        if FACE.get() is Face.COMMAND:
            return self.flag
        return self(True) if self.switch else self._spelled(None)

    def __call__(self, value: object) -> str:
        return self._spelled(value)

    def _spelled(self, value: object) -> str:
        if isinstance(value, Collection) and not isinstance(value, str | Mapping):
            value = next(iter(value)) if len(value) == 1 else list(value)
        literal = json.dumps(value, ensure_ascii=False)
        if FACE.get() is Face.PYTHON:
            return f"{self.name}={'' if value is None else True if value is True else literal}"
        if FACE.get() is Face.SPEC and self.spec:
            literal = value if isinstance(value, str) and value.isalnum() else literal
            return self.spec.format(
                f"`{self.key}`" if value is None else f"`{self.key}: {literal}`"
            )
        if value is None or self.switch:
            return self.flag
        if isinstance(value, Mapping):
            value = [f"{name}={one}" for name, one in value.items()]
        items = value if isinstance(value, list) else [str(value)]
        return f"{self.flag} {as_argument(*items) if self.commas else shlex.quote(items[0])}"
