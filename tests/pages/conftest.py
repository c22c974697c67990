import json
import os
import shutil
import urllib.error
import urllib.request

import pytest

import evodb

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium-headless-shell", "chromium", "chromium-browser")  # the first is lightest
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Open an address. No page may log anything, ask another host, or be wider than its screen."""
    pages, complaints = {}, []

    def check(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "blob:", "data:")):
            complaints.append(request.url)

    def opened(url, screen="desktop"):
        if screen not in pages:
            page = pages[screen] = browser.new_page(**SCREENS[screen])
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", complaints.append)
            page.on("request", check)
        page = pages[screen]
        page.goto("about:blank")
        page.goto(url)
        page.wait_for_selector("body.drawn")
        assert page.locator("figure:visible").count() == page.locator(".js-plotly-plot").count()
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= SCREENS[screen]["viewport"]["width"]
        return page

    yield opened
    for page in pages.values():
        page.close()
    assert not complaints


class Site:
    """An explorer, and a client for it."""

    def __init__(self, explorer):
        self.url = explorer.url.removesuffix("/")

    def get(self, address, **headers):
        request = urllib.request.Request(self.url + address, headers=headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as got:
                return got.status, got.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def panels(self, address):
        status, text = self.get(f"/api{address}")
        assert status == 200, text
        return json.loads(text)["panels"]


@pytest.fixture
def serve():
    explorers = []

    def started(db=None):
        explorers.append(evodb.explore(db, port=0))
        return Site(explorers[-1])

    yield started
    for explorer in explorers:
        explorer.close()
