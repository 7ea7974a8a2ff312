"""Open reports in headless Chromium."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


@contextmanager
def opened(browser, report, **options):
    """Yield the drawn page. Afterwards, require that it logged no error and fetched nothing."""
    page = browser.new_page(viewport={"width": 1240, "height": 900}, **options)
    url, problems = report.resolve().as_uri(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url != url and problems.append(request.url))
    page.goto(url)
    assert not problems
    page.wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert not problems
