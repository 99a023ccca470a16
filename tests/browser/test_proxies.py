"""The owner's link and the visitors' view, through real nginx on loopback."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import webbrowser
from contextlib import contextmanager
from pathlib import Path
from queue import Queue
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from gneiss_core.ui.server.link_delivery import LinkDelivery
from tests.command import GNEISS, free_port
from tests.made_up import GNEISSWEB

FORWARDED = "proxy_set_header X-Forwarded-For $remote_addr;"
# The path at which the app is offered, and what the proxy does to a request.
PROXIES = [
    ("/", "proxy_set_header Host $host;"),
    ("/", f"proxy_set_header Host $host:$server_port; {FORWARDED}"),
    ("/user/a/lab/", f"proxy_set_header Host $host; {FORWARDED}"),
    (
        "/",
        "proxy_set_header Host localhost:APP; proxy_set_header Origin http://localhost:APP;"
        "proxy_set_header X-Forwarded-Host $http_host;",
    ),
]
SERVER = """server {{ listen 127.0.0.1:{port}; location {prefix} {{ proxy_pass http://127.0.0.1:APP/;
    proxy_http_version 1.1;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; {headers} }} }}"""
SHARING_DOC = Path(__file__).parents[2] / "docs/sharing.md"


def build_documented_server(directory, port):
    """Return the nginx recipe from the docs, inside a TLS server block with a self-signed certificate."""
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    location = re.search(r"```nginx\n(.*?)```", SHARING_DOC.read_text(), re.DOTALL)[1].replace("8501", "APP")
    tls_options = f"ssl_certificate {certificate}; ssl_certificate_key {key};"
    return f"server {{ listen 127.0.0.1:{port} ssl; {tls_options} {location} }}"


@contextmanager
def nginx(folder, app_port):
    if not (executable := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("nginx is not installed")
    ports = [free_port() for _ in PROXIES]
    servers = "".join(
        SERVER.format(port=port, prefix=prefix, headers=headers)
        for port, (prefix, headers) in zip(ports, PROXIES, strict=True)
    )
    tls_port = free_port()
    servers += build_documented_server(folder, tls_port)
    scratch = "".join(
        f"{use}_temp_path {folder}/{use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    configuration = (
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch} {servers} }}"
    )
    (folder / "nginx.conf").write_text(configuration.replace("APP", str(app_port)))
    with subprocess.Popen([executable, "-c", folder / "nginx.conf", "-e", folder / "nginx.log"]) as process:
        try:
            while process.poll() is None and not (folder / "pid").exists():
                time.sleep(0.02)
            urls = [f"http://127.0.0.1:{port}{prefix}" for port, (prefix, _) in zip(ports, PROXIES, strict=True)]
            yield urls, f"https://127.0.0.1:{tls_port}/gneiss/"
        finally:
            process.terminate()


def socket_status(address, origin):
    parts = urlsplit(address)
    with socket.create_connection((parts.hostname, parts.port)) as connection:
        connection.sendall(
            f"GET {parts.path}_stcore/stream HTTP/1.1\r\nHost: {parts.netloc}\r\nOrigin: {origin}\r\n"
            "Upgrade: websocket\r\n"
            f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        return int(connection.recv(20).split()[1])


def create_redirect_file(url, token, directory, monkeypatch):
    """Return the file URL that the app gives to a browser where it cannot identify accounts."""
    browser_urls = Queue()
    monkeypatch.setattr(webbrowser, "open", browser_urls.put)
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    LinkDelivery(url, token).open_browser(include_token=True)
    return browser_urls.get(timeout=20)


def test_visitors_and_the_owner_behind_each_kind_of_proxy(app, workspace, stars, tmp_path, monkeypatch):
    for name in ("Shown", "Hidden"):
        workspace.save_setting(GNEISSWEB.changed(name=name))
    app.start([GNEISS, "app", "--show-setting", "Shown"], TMPDIR=str(tmp_path))
    page = app.open("tune")
    assert "owner's link" not in app.log.read_text()  # on plain loopback, nothing changes
    with nginx(tmp_path, app.port) as (addresses, tls_url):
        for address in addresses:
            app.context.clear_cookies()
            page.goto(f"{address}tune?setting=Shown")
            expect(page.get_by_text("expires after an idle hour")).to_be_visible()
            expect(page.get_by_role("combobox", name="Setting")).to_have_value("Shown")
            (link_path,) = re.findall(r"The owner's link is in (.+)", app.log.read_text())
            (token,) = set(re.findall(r"token=([\w-]+)", Path(link_path).read_text()))
            page.goto(f"{address}samples?sample=stars&token={token}")
            expect(page.get_by_role("radio", name="Path")).to_be_visible()
            expect(page.get_by_role("heading", name="stars")).to_be_visible()
            assert page.url.startswith(f"{address}samples?sample=stars")
            assert token not in page.url + page.content() + str(app.context.cookies()) + app.log.read_text()
        assert [socket_status(address, "http://127.0.0.2") for address in addresses[:3]] == [403] * 3
        app.context.clear_cookies()
        assert page.goto(f"{addresses[0]}?token={token[::-1]}").status == 403
        page.goto(f"{addresses[0]}tune?setting=Hidden")
        expect(page.get_by_test_id("stAlertContentError")).to_contain_text("There is no setting")
        with app.context.browser.new_context(ignore_https_errors=True) as context:
            page = context.new_page()
            page.goto(create_redirect_file(f"{tls_url}samples", token, tmp_path, monkeypatch), wait_until="commit")
            expect(page.get_by_role("radio", name="Path")).to_be_visible()
            (cookie,) = (cookie for cookie in context.cookies() if cookie["name"].startswith("gneiss_owner"))
            assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/gneiss")


def test_a_fixed_token_outlasts_a_restart(app):
    for path in ("models?token=a-long-enough-secret", "models"):
        app.start([GNEISS, "app", "--share"], GNEISS_TOKEN="a-long-enough-secret")
        expect(app.open(path).get_by_text("Added classifiers")).to_be_visible()
    assert "?token=$GNEISS_TOKEN" in app.log.read_text()
