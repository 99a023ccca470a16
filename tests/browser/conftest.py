import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import App

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])


@pytest.fixture
def device():
    return {}


@pytest.fixture
def app(browser, home, tmp_path, device):
    """A cold server on an empty workspace. No test may leave a traceback or a request to another host."""
    app = App(browser, tmp_path, **device)
    try:
        yield app
    finally:
        app.close()
    assert app.outside_requests == []
    assert "Traceback" not in app.log.read_text()


@pytest.fixture
def answers_held_back(app):
    waiting, is_holding = [], []

    def relay(browser):
        server = browser.connect_to_server()
        server.on_message(lambda data: waiting.append((browser, data)) if is_holding else browser.send(data))

    app.page.route_web_socket("**/stream", relay)

    @contextmanager
    def holding():
        is_holding.append(True)
        yield
        while waiting:
            browser, data = waiting.pop(0)
            browser.send(data)
        is_holding.clear()
        app.settle()

    return holding
