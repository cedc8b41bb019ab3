"""Chromium: the machine's own, or else Debian's."""

import os
import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.servers.packages import debian
from tests.servers.process import HOST

_QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
# A function in place of this pattern would stall every request while the test sleeps.
_ELSEWHERE = re.compile(rf"^\w+://(?!/|{re.escape(HOST)}[:/])")


@contextmanager
def page(width=1500, height=950):
    """It can reach only files and this machine."""
    program, environment = shutil.which("chromium"), dict(os.environ)
    if not program:
        root = debian("chromium", "chromium-common", "fontconfig-config", "fonts-dejavu-core")
        program = root / "usr/lib/chromium/chromium"
        libraries = (*root.glob("**/lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu/pulseaudio"))
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
        environment["FONTCONFIG_SYSROOT"] = str(root)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET, env=environment)
        opened = browser.new_page(viewport={"width": width, "height": height})
        opened.route(_ELSEWHERE, lambda route: route.abort())
        opened.set_default_timeout(90_000)
        yield opened
        browser.close()
