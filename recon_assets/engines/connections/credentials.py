"""Gets a password from `password_command`, each time that a table is opened."""

import subprocess
from dataclasses import replace
from urllib.parse import quote

from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

_TIMEOUT = 60  # seconds


def with_password(endpoint: Endpoint) -> Endpoint:
    """Return the endpoint with the command's output as its URL's password.

    The output is never shown, even if the command fails.
    """
    if not (command := endpoint.load_limits.password_command):
        return endpoint
    if not (scheme_of(endpoint.location) and (url := Url.parse(endpoint.location)).user):
        raise InputError(
            "`password_command` needs a URL with a user, as in postgresql://me@host/db."
        )
    try:
        done = subprocess.run(
            command,
            cwd=endpoint.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT,
        )
        problem = "" if done.stdout.strip() else "printed nothing"
        if done.returncode:
            problem = f"ended with {done.returncode}"
    except OSError as error:
        problem = f"could not be run: {error.strerror}"
    except subprocess.TimeoutExpired:
        problem = f"took more than {_TIMEOUT} s"
    if problem:
        raise InputError(f"The `password_command` {command[0]!r} {problem}.")
    password = quote(done.stdout.rstrip(b"\r\n"), safe="")
    return replace(endpoint, location=replace(url, password=password).text())
