"""`${NAME}` in a URL or a secret, filled in from the environment when it is used."""

import os
import re
from urllib.parse import quote

from recon_assets.errors import InputError

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_PASSWORD = re.compile(r"[\w+]+://[^:/@]*:(\$\{\w+\})@")


def variables(template: str) -> list[str]:
    return _REFERENCE.findall(template)


def expand(template: str, owner: str) -> str:
    """A variable that is the whole password is percent-encoded, so it can hold any character."""
    password = _PASSWORD.match(template)

    def value(reference: re.Match[str]) -> str:
        found = os.environ.get(reference[1])
        if not found:
            raise InputError(
                f"{owner} needs the environment variable {reference[1]}, which is not set."
            )
        return quote(found, safe="") if password and reference.span() == password.span(1) else found

    return _REFERENCE.sub(value, template)
