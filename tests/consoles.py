"""A real `homeroom serve` on loopback, and Chromium."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PASSWORD = "plum-orchard-41"
_QUIET = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(log, *words, links=1, port=0, **variables):
    """Run a command that serves, until it has printed so many one-time links."""
    clean = {name: value for name, value in os.environ.items() if not re.search("(?i)^HOMEROOM_|_proxy$|DISPLAY", name)}
    with log.open("w") as file:
        command = [sys.executable, "-m", "homeroom", *map(str, words), "--port", str(port)]
        process = subprocess.Popen(command, stdout=file, stderr=file, env=clean | variables)

    def started():
        text = log.read_text()
        assert process.poll() is None, text
        origin, found = re.search(r"The console is at (\S+)\n", text), re.findall(r"(\S+/welcome/\S+)\n", text)
        return origin and len(found) >= links and SimpleNamespace(url=origin[1], links=found, log=log, process=process)

    try:
        yield until(started, 180)
    finally:
        process.terminate()
        process.wait(60)
    assert "Traceback" not in log.read_text() and "failed with" not in log.read_text(), log.read_text()


@contextmanager
def chromium():
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)


def welcomed(browser, link, **options):
    """A page whose user has followed their link, and chosen a password."""
    page = browser.new_context(**options).new_page()
    page.goto(link)
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password again").fill(PASSWORD)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page


def text(page, url=None):
    if url:
        page.goto(url)
    return " ".join(page.inner_text("main").split())


def press(page, name, within=None):
    """A button or a link that leads to another page."""
    scope = within or page.locator("body")
    with page.expect_navigation():
        scope.get_by_role("button", name=name).or_(scope.get_by_role("link", name=name)).first.click()


def serious(page):
    """What axe finds."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    return [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]


def spill(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")
