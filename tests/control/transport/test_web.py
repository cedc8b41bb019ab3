from contextlib import closing
from datetime import timedelta

import pytest

from recon_assets.control.transport.web import request
from recon_assets.support.errors import DeliveryError
from tests.bank import Hook


@pytest.mark.parametrize(
    ("header", "wait"),
    [
        ("120", timedelta(minutes=2)),
        ("99999999999999999999", timedelta(hours=1)),
        ("Fri, 31 Dec 9999 23:59:59 GMT", timedelta(hours=1)),
        ("Sun, 06 Nov 1994 08:49:37 GMT", timedelta()),
        ("soon", None),
        ("-5", None),
        pytest.param("9" * 5000, None, id="thousands of digits"),
        pytest.param("Sun, 06 Nov 1994 08:49:37 -" + "9" * 400, None, id="an absurd offset"),
    ],
)
def test_retry_after_is_seconds_or_a_date_and_at_most_an_hour(header, wait):
    with closing(Hook()) as hook:
        hook.answers = [(429, {"Retry-After": header}, {})]
        with pytest.raises(DeliveryError) as refusal:
            request("POST", hook.url)
    assert refusal.value.wait == wait
