import os
import shutil

import pytest

import evodb
from tests.pages.site import Site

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


class Tabs:
    """A tab for each screen. Tests share them, since each new tab starts a process."""

    def __init__(self, browser):
        self.browser, self.pages, self.complaints = browser, {}, []

    def on(self, screen):
        if screen not in self.pages:
            page = self.pages[screen] = self.browser.new_page(**SCREENS[screen])
            page.on("console", lambda message: self.complaints.append(message.text))
            page.on("pageerror", lambda error: self.complaints.append(error))
            page.on("request", lambda request: self.check(request.url))
        return self.pages[screen]

    def check(self, url):
        if not url.startswith(("http://127.0.0.1:", "file:", "blob:", "data:")):
            self.complaints.append(url)


@pytest.fixture(scope="module")
def tabs(browser):
    return Tabs(browser)


@pytest.fixture
def visit(tabs):
    """Open an address. No page may log anything, ask another host, or be wider than its screen."""

    def opened(url, screen="desktop"):
        page = tabs.on(screen)
        if url.startswith("file:"):  # or a new fragment alone would not load the file again
            page.goto("about:blank")
        page.goto(url)
        page.wait_for_selector("body.drawn")
        assert page.locator("figure:visible").count() == page.locator(".js-plotly-plot").count()
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= SCREENS[screen]["viewport"]["width"]
        return page

    tabs.complaints.clear()
    yield opened
    for page in tabs.pages.values():
        page.goto("about:blank")
    assert not tabs.complaints


@pytest.fixture
def serve():
    explorers = []

    def started(db=None):
        explorers.append(evodb.explore(db, port=0))
        return Site(explorers[-1].url)

    yield started
    for explorer in explorers:
        explorer.close()
