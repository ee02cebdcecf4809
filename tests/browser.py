"""Headless Chromium for the report's tests and benchmark. A machine without one fails; it never skips."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

SETTING = "SOUNDPROOF_CHROMIUM"
NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def find_chromium():
    """From the setting, else from PATH, else installed by apt-get when running as root."""
    if named := os.environ.get(SETTING):
        if found := shutil.which(named):
            return found
        raise RuntimeError(f"{SETTING} is {named!r}, which is not a program")
    cause = ""
    if not _on_path() and os.geteuid() == 0 and shutil.which("apt-get"):
        apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        for step in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            cause += subprocess.run(apt + step, env=environment, capture_output=True, text=True).stderr
    if found := _on_path():
        return found
    raise RuntimeError(
        f"The report's tests need Chromium: install it, or set {SETTING} to its path.\n{cause}"
    )


def _on_path():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium():
    path = find_chromium()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as it:
        yield it
