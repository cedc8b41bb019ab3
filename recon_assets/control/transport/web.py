"""Sends HTTP requests. A webhook's URL is a secret, so an error names only the host."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from recon_assets.support.errors import DeliveryError

_TIMEOUT = 10  # seconds
_LONGEST_WAIT = 3600  # seconds


def request(method: str, url: str, body: Any = None) -> requests.Response:
    """Send one request, and raise `DeliveryError` unless the status is 2xx.

    Redirects are not followed, as one would turn a POST into a GET.
    """
    try:
        host = urlsplit(url).hostname
        response = requests.request(method, url, json=body, timeout=_TIMEOUT, allow_redirects=False)
    except ValueError:
        raise DeliveryError("the URL cannot be read", permanent=True) from None
    except requests.RequestException as error:
        raise DeliveryError(f"{host} did not answer ({type(error).__name__})") from None
    if (status := response.status_code) // 100 != 2:
        permanent = status < 500 and status not in (408, 429)
        wait = _retry_after(response.headers.get("Retry-After", ""))
        raise DeliveryError(
            f"{host} answered {status}", permanent=permanent, status=status, wait=wait
        )
    return response


def _retry_after(header: str) -> timedelta | None:
    try:
        return timedelta(seconds=Retry(retry_after_max=_LONGEST_WAIT).parse_retry_after(header))
    except (InvalidHeader, ValueError, OverflowError):  # the last two are for huge numbers
        return None
