import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from gneiss_core.ensemble.links import from_parameters
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.starter import DEMO_DOCUMENTS
from tests import oracles
from tests.command import GNEISS, free_port
from tests.fork_server import ForkedProcess


class App:
    def __init__(self, browser, folder, **device):
        self.folder, self.log = folder, folder / "server.log"
        self.log.touch()
        self.server = None
        self.outside_requests = []
        self.context = browser.new_context(viewport={"width": 1440, "height": 900}, **device)
        self.context.on("request", self._note)
        self.page = self.context.new_page()

    def _note(self, request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            self.outside_requests.append(request.url)

    def start(self, command=None, port=None, **environment):
        self.stop()
        self.port = port or free_port()
        environment |= {"STREAMLIT_SERVER_HEADLESS": "true", "STREAMLIT_SERVER_PORT": str(self.port)}
        with self.log.open("a") as log:
            start_process = subprocess.Popen if command or sys.platform != "linux" else ForkedProcess
            self.server = start_process(
                command or [GNEISS, "app"], cwd=self.folder, env=os.environ | environment, stdout=log, stderr=log
            )
        for _ in range(600):
            assert self.server.poll() is None, self.log.read_text()
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        raise TimeoutError("the server did not start")

    def stop(self):
        if self.server:
            self.server.kill()
            self.server.wait()

    def close(self):
        self.context.close()
        self.stop()

    def open(self, path=""):
        if self.server is None:
            self.start()
        self.page.goto(f"http://127.0.0.1:{self.port}/{path}")
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()
        self.settle()
        return self.page

    def settle(self):
        """Waits until the script has been idle for a moment, and the browser has loaded the widgets that it sent."""
        idle = self.page.locator("[data-test-script-state=notRunning]:not(:has([data-testid=stSkeleton]))")
        for _ in range(2):
            self.page.wait_for_timeout(200)
            expect(idle).to_be_attached()

    def link(self, title):
        return self.page.get_by_test_id("stTopNavLink").filter(has_text=title)

    def go(self, title):
        self.link(title).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)
        self.settle()

    def part(self, key):
        return self.page.locator(f".st-key-{key}")

    def click(self, label):
        self.page.get_by_role("button", name=label).last.click()
        self.settle()

    def box(self, label):
        return self.page.get_by_label(label, exact=True).and_(self.page.locator("input")).last

    def enter(self, label, value):
        box = self.page.get_by_label(label, exact=True).and_(self.page.locator("input"))
        box.fill(str(value))
        box.press("Enter")
        self.settle()

    def choose(self, label, option):
        self.page.get_by_role("combobox", name=label).first.click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.settle()

    def upload(self, *paths):
        self.page.locator("input[type=file]").set_input_files(paths)
        expect(self.page.get_by_test_id("stFileChip").first).to_be_visible()
        expect(self.page.get_by_test_id("stFileChipIconSpinner")).to_have_count(0)
        self.settle()

    def tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()
        self.settle()


@contextmanager
def proxy_to(port):
    """A reverse proxy on loopback, which marks each request as a real one does and passes the rest through."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                while True:
                    for source in select.select([self.request, server], [], [])[0]:
                        if not (data := source.recv(1 << 16)):
                            return
                        if source is server:
                            self.request.sendall(data)
                        else:
                            server.sendall(
                                data.replace(b" HTTP/1.1\r\n", b" HTTP/1.1\r\nX-Forwarded-For: 127.0.0.2\r\n")
                            )

    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    try:
        yield proxy.server_address[1]
    finally:
        proxy.shutdown()
        proxy.socket.close()


def fill_topic_training_form(app):
    """On the Models page, fill in all but the name of a classifier for the demo's spam."""
    app.tab("Train")
    app.enter("Documents with a topic label", DEMO_DOCUMENTS / "*.jsonl")
    for label, value in (("Label column", "kind"), ("Labels in the topic", "spam")):
        app.choose(label, value)
    app.page.keyboard.press("Escape")


def setting_in_address(app):
    return from_parameters(dict(parse_qsl(urlsplit(app.page.url).query)), PRESETS)


def expect_kept(app, frame, setting):
    expect(app.part("headline")).to_contain_text(f"{oracles.kept(frame, setting).sum()} of {len(frame)} documents")


def expect_listed(app, count):
    expect(app.page.get_by_role("heading", level=1)).to_have_text("Documents")
    expect(app.page.get_by_text(f"{count} documents", exact=True)).to_be_visible()
