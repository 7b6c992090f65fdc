"""The browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.browser import QUIET


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """It must end with no script having failed, no alert, and nothing refused by the policy."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    yield page
    page.close()
    assert not faults
