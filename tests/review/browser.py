"""The page in a real Chromium. A module that imports `browser` and `visit` shares one browser among its tests."""

import shutil

import pytest

from tests.review.support import serving

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

ROWS = ".screen:not([hidden]) .row"


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, its event loop has the main thread."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=60_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def visit(browser, monkeypatch):
    """Open a dataset's page in a new tab. Afterwards, check that no script failed and nothing came from elsewhere."""
    monkeypatch.setattr("facemill.flows.announce.announce", lambda dataset: "Announced.")
    context, faults = browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce"), []
    context.set_default_timeout(60_000)
    with serving() as serve:

        def open_page(dataset, screen="", who="ana"):
            page = context.new_page()
            page.server = serve(dataset, who)
            url = page.server.listener.url
            origin = url.removesuffix(f"{page.server.listener.token}/")
            page.on("request", lambda request: request.url.startswith((origin, "data:")) or faults.append(request.url))
            page.on("pageerror", lambda error: "has stopped" in error.message or faults.append(error))
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.goto(f"{url}#{screen}")
            return page

        yield open_page
        context.close()
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def confirm(page, why=""):
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.type(why)
    press(page, "Enter")
    expect(page.locator("dialog")).to_be_hidden()


def cursor(page):
    return page.locator(f"{ROWS} .face.current img").get_attribute("alt")


def apply(page):
    """Returns once the page has been loaded again."""
    expect(page.locator("#apply")).to_be_visible()
    press(page, "a", "Enter")
    expect(page.locator("#toast")).to_contain_text("Decisions applied")
