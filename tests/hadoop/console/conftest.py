"""The browser, and the site that it visits."""

import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import sync_playwright

from support.browser import QUIET

from .sites import VIA, Agents


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def watched(page):
    """It must end with no script having failed, no alert, and nothing refused by the policy."""
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def shared_site(request, tmp_path_factory):
    """Of agents, unless the test is marked by `on_each_site`."""
    kind = getattr(request, "param", Agents)
    with kind.running(tmp_path_factory.mktemp(kind.__name__), request) as site:
        yield site


@pytest.fixture
def site(shared_site):
    """No test leaves it with a replica down."""
    yield shared_site
    shared_site.start()


@pytest.fixture
def page_of(site, browser):
    """Opens a page for a user of the site, in which a path leads to the replica `via`."""
    with ExitStack() as cleanup:

        def open_page(user, via=VIA, **options):
            context = cleanup.enter_context(site.visitor(browser, user, via, **options))
            return cleanup.enter_context(watched(context.new_page()))

        yield open_page


@pytest.fixture
def page(request, browser):
    """The administrator's, if the test has a `site`."""
    if "site" in request.fixturenames:
        yield request.getfixturevalue("page_of")(request.getfixturevalue("site").admin)
    else:
        with watched(browser.new_page()) as page:
            yield page
