"""Headless Chromium, for the tests of the page."""

import itertools
import shutil

import pytest

from topology.render import page

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "Chromium is not installed"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def tab(browser):
    """A tab in which any error, console message or request to a network fails the test."""
    opened, trouble = browser.new_page(viewport={"width": 1280, "height": 900}), []
    opened.on("pageerror", trouble.append)
    opened.on("console", lambda message: trouble.append(message.text))
    opened.on("request", lambda request: request.url.startswith(("file:", "blob:")) or trouble.append(request.url))
    yield opened
    opened.close()
    assert trouble == []


@pytest.fixture
def show(tab, tmp_path):
    """Opens the page of a document, or of one of its hosts, at an address such as "#host=node1"."""
    numbers = itertools.count()

    def open_page(t, address="", host=None):
        file = tmp_path / f"page{next(numbers)}.html"
        file.write_text("".join(page.chunks(t, host)), "utf-8")
        tab.goto(file.as_uri() + address)
        return tab

    return open_page
