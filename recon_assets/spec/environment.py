"""Expands `${NAME}` in a URL or a secret from the environment, at the time of use."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from recon_assets.support.errors import InputError

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_WHOLE = re.compile(r"(?:^[\w+]+://[^:/@]*:(?=[^@]*@)|[?&][^?&=/]+=)(\$\{\w+\})(?=[@&]|$)")


def variables(template: str) -> list[str]:
    return _REFERENCE.findall(template)


def expand(template: str, owner: str) -> str:
    """Replace each `${NAME}` by its value. `owner` names the setting in the error for an unset one.

    A variable that is the whole of a URL's password or option is percent-encoded.
    """
    whole = {match.span(1) for match in _WHOLE.finditer(template) if "://" in template}

    def value(reference: re.Match[str]) -> str:
        found = os.environ.get(reference[1])
        if not found:
            raise InputError(
                f"{owner} needs the environment variable {reference[1]}, which is not set."
            )
        return quote(found, safe="") if reference.span() in whole else found

    return _REFERENCE.sub(value, template)


def load_dotenv(project: Path) -> None:
    """Load the project's `.env`, as Dagster does. Variables that are already set are kept."""
    if not (path := project / ".env").is_file():
        return
    import dotenv

    try:
        dotenv.load_dotenv(path, encoding="utf-8-sig")
    except (OSError, ValueError):
        raise InputError(
            f"Cannot read {path}. Check its rights, and that it is UTF-8 text."
        ) from None
