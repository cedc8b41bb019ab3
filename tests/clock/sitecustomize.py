"""Gives the test's clock to each Python process that it starts. conftest.py sets the path."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta

with suppress(ImportError):  # the process is not one of Recon's
    from recon_assets.support import clock

    offset = timedelta(seconds=float(os.environ.get("RECON_TEST_CLOCK_OFFSET", 0)))
    clock.now = lambda: datetime.now(UTC) + offset
