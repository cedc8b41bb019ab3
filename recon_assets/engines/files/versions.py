"""The option `version=N`, which picks one version of a Delta or Iceberg table."""

import re

_VERSION = re.compile(r"([?&])version=(-?[0-9]{1,19})(&|$)")


def split_version(location: str) -> tuple[str, int | None]:
    """Return a path or URL without the option, and the version if it has one."""
    if not (found := _VERSION.search(location)):
        return location, None
    before, after = location[: found.start()], location[found.end() :]
    return before + (found[1] if after else "") + after, int(found[2])
