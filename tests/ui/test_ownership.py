"""Who is the owner on loopback, tested with real sockets, uvicorn and a client under another UID."""

import http.client
import os
import re
import socket
import sys
import tempfile
import threading
import webbrowser
from contextlib import contextmanager
from pathlib import Path
from queue import Queue
from urllib.parse import urlsplit

import pytest
import streamlit as st
import uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from websockets.sync.client import connect

from gneiss_core.ui.server import gatekeeper, peer_account
from gneiss_core.ui.server.gatekeeper import IDENTITY_HEADER, THE_HOST, Gatekeeper
from gneiss_core.ui.server.link_delivery import LinkDelivery
from gneiss_core.ui.server.owners_link import OwnersLink
from gneiss_core.ui.server.peer_account import can_identify_accounts, get_peer_uid

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sock_diag needs Linux")

OTHER_UID = 65534
# The address that the server binds, and the address that the client connects to.
ADDRESS_PAIRS = [
    ("127.0.0.1", "127.0.0.1"),
    ("::1", "::1"),
    ("127.0.0.1", "::ffff:127.0.0.1"),
    ("::ffff:127.0.0.1", "127.0.0.1"),
]


def get_family(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def create_listener(host):
    try:
        return socket.create_server((host, 0), family=get_family(host), dualstack_ipv6=":" in host)
    except OSError, ValueError:
        pytest.skip(f"cannot listen on {host}")


def connect_as(uid, host, port):
    """Return a connected socket that belongs to `uid`: the kernel records the account that creates a socket."""
    original_uid = os.geteuid()
    if original_uid not in (0, uid):
        pytest.skip("only root can create a socket under another UID")
    os.seteuid(uid)
    try:
        client = socket.socket(get_family(host))
    except OSError:
        pytest.skip(f"cannot create a socket for {host}")
    finally:
        os.seteuid(original_uid)
    client.settimeout(20)
    client.connect((host, port))
    return client


def send_request(client, path="/", headers=None):
    connection = http.client.HTTPConnection("localhost", client.getpeername()[1])
    connection.sock = client
    connection.request("GET", path, headers=headers or {})
    response = connection.getresponse()
    return response, response.read().decode()


def get_roles(uid, host, port, headers=None):
    """Return the set of roles that `uid` gets over HTTP and over the websocket."""
    with connect_as(uid, host, port) as client:
        response, http_identity = send_request(client, headers=headers)
        assert response.status == 200
    with connect(f"ws://localhost:{port}/", sock=connect_as(uid, host, port), additional_headers=headers) as websocket:
        return {"owner" if identity == THE_HOST else "visitor" for identity in (http_identity, websocket.recv(20))}


async def echo_http_identity(request):
    return PlainTextResponse(request.headers[IDENTITY_HEADER])


async def echo_websocket_identity(websocket):
    await websocket.accept()
    await websocket.send_text(websocket.headers[IDENTITY_HEADER])
    await websocket.close()


@pytest.fixture
def browser_urls(monkeypatch):
    urls = Queue()
    monkeypatch.setattr(webbrowser, "open", urls.put)
    return urls


@pytest.fixture
def run_server(monkeypatch, tmp_path, browser_urls):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Gatekeeper, "_keep_house", staticmethod(lambda: None))
    get_option = st.get_option

    @contextmanager
    def run(host="127.0.0.1", is_headless=True):
        with create_listener(host) as listener:
            port = listener.getsockname()[1]
            options = {"server.address": host, "server.port": port, "server.headless": is_headless}
            monkeypatch.setattr(st, "get_option", lambda name: options.get(name, get_option(name)))
            app = Starlette(routes=[Route("/", echo_http_identity), WebSocketRoute("/", echo_websocket_identity)])
            server = uvicorn.Server(uvicorn.Config(Gatekeeper(app), log_config=None, log_level="warning"))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield port
            finally:
                server.should_exit = True
                thread.join()

    return run


@pytest.mark.parametrize(("bind_host", "connect_host"), ADDRESS_PAIRS)
def test_only_the_starting_account_is_the_owner(run_server, browser_urls, capsys, bind_host, connect_host):
    with run_server(bind_host) as port:
        assert get_roles(os.geteuid(), connect_host, port) == {"owner"}
        assert (capsys.readouterr().err, browser_urls.empty()) == ("", True)
        assert get_roles(OTHER_UID, connect_host, port) == {"visitor"}
        assert "The owner's link is in" in capsys.readouterr().err


def test_headers_cannot_claim_the_owners_account(run_server):
    with run_server() as port, connect_as(os.geteuid(), "127.0.0.1", port) as owner_client:
        forwarded_for = {"X-Forwarded-For": f"127.0.0.1:{owner_client.getsockname()[1]}"}
        assert get_roles(os.geteuid(), "127.0.0.1", port, forwarded_for) == {"visitor"}
        for headers in (forwarded_for, {IDENTITY_HEADER: THE_HOST}):
            assert get_roles(OTHER_UID, "127.0.0.1", port, headers) == {"visitor"}


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_closed_socket_has_no_uid(host):
    with create_listener(host) as listener:
        server_address = listener.getsockname()[:2]
        with connect_as(os.geteuid(), *server_address) as client, listener.accept()[0] as accepted:
            client_address = client.getsockname()[:2]
            assert get_peer_uid(client_address, server_address) == os.geteuid()
            client.close()
            assert get_peer_uid(client_address, server_address) is None  # FIN_WAIT
            accepted.close()
            assert get_peer_uid(client_address, server_address) is None  # TIME_WAIT


def test_listener_is_not_mistaken_for_a_client():
    with create_listener("127.0.0.1") as first, create_listener("127.0.0.1") as second:
        assert get_peer_uid(first.getsockname(), second.getsockname()) is None


@pytest.mark.parametrize("cause", ["platform", "no sock_diag", "overflow UID"])
def test_accounts_are_unidentifiable(monkeypatch, tmp_path, cause):
    assert can_identify_accounts()
    (tmp_path / "overflowuid").write_text(f"{os.geteuid()}\n")
    patches = {
        "platform": (sys, "platform", "darwin"),
        "no sock_diag": (peer_account, "NETLINK_SOCK_DIAG", 999),
        "overflow UID": (peer_account, "OVERFLOW_UID_PATH", tmp_path / "overflowuid"),
    }
    with monkeypatch.context() as patch:
        patch.setattr(*patches[cause])
        assert not can_identify_accounts()


def test_browser_opens_without_a_token_where_accounts_are_identified(run_server, browser_urls):
    with run_server(is_headless=False) as port:
        assert browser_urls.get(timeout=20) == f"http://127.0.0.1:{port}/"


def test_browser_opens_on_a_private_redirect_elsewhere(run_server, browser_urls, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(gatekeeper, "can_identify_accounts", lambda: False)
    with run_server(is_headless=False) as port:
        browser_url = browser_urls.get(timeout=20)
        link = urlsplit(re.search(r'url=([^"]+)', Path.from_uri(browser_url).read_text())[1])
        assert link.netloc == f"127.0.0.1:{port}"
        assert link.query.removeprefix("token=") not in browser_url + capsys.readouterr().err
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600, 0o600]

        assert get_roles(os.geteuid(), "127.0.0.1", port) == {"visitor"}
        with connect_as(os.geteuid(), "127.0.0.1", port) as client:
            response, _ = send_request(client, f"/?{link.query}")
        cookie = response.getheader("set-cookie").partition(";")[0]
        assert get_roles(os.geteuid(), "127.0.0.1", port, {"Cookie": cookie}) == {"owner"}
    assert list(tmp_path.iterdir()) == []


def test_terminal_gets_the_link_once(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    delivery = LinkDelivery("http://127.0.0.1:1/", "secret")
    delivery.print_link()
    delivery.print_link()
    assert capsys.readouterr().err.count("http://127.0.0.1:1/?token=secret") == 1


def test_restart_replaces_the_cookie_of_the_same_port_only():
    def get_cookie(port):
        link = OwnersLink(f"http://127.0.0.1:{port}/")
        response = link.answer_to_link({"path": "/", "query_string": f"token={link.token}".encode()}, False)
        return response.headers["set-cookie"].partition(";")[0].split("=")

    (name, value), (restarted_name, restarted_value), (other_port_name, _) = map(get_cookie, (1, 1, 2))
    assert name == restarted_name != other_port_name
    assert value != restarted_value
