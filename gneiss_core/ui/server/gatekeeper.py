"""Decides for every request, before Streamlit sees it, whether it comes from the host or from a visitor.

Being in front of every page, file and socket, it covers a deep link and any way of starting the server.
"""

import asyncio
import base64
import hashlib
import hmac
import os
import re
import secrets
import socket
import threading
import time
from collections import deque
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import cookie_parser
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gneiss_core.base.access import HOST, VISITOR
from gneiss_core.base.wording import size
from gneiss_core.samples.visitors import IDLE_SECONDS, expire_idle_visitors
from gneiss_core.ui.server.link_delivery import LinkDelivery
from gneiss_core.ui.server.owners_link import OwnersLink
from gneiss_core.ui.server.peer_account import can_identify_accounts, is_own_account, parse_ip_address

# Set here for the pages to read. Whatever a client sends under this name is overwritten.
IDENTITY_HEADER, THE_HOST = "x-gneiss-identity", "host"
VISITOR_COOKIE, PASS_COOKIE = "gneiss_visitor", "gneiss_pass"
TOKEN = re.compile(r"[\w-]{43}")
PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto")
# Streamlit holds uploads in memory, so these bound it: what one visitor, and all of them, may send in an hour.
UPLOADS_EACH, UPLOADS_ALL = 600_000_000, 4_000_000_000
FORM_OVERHEAD = 10_000
SECONDS_A_GUESS, MOST_WAITING_GUESSES = 1, 10


def is_loopback(name: str | None) -> bool:
    try:
        return parse_ip_address(name or "").is_loopback
    except ValueError:
        return name == "localhost"


def _build_app_url() -> str:
    bind_address = st.get_option("server.address")
    if not is_loopback(bind_address):
        host = socket.gethostname()
    elif bind_address == "localhost":
        host = "127.0.0.1"  # Streamlit binds only this, and another account may listen on the same port of ::1.
    else:
        host = f"[{bind_address}]" if ":" in bind_address else bind_address
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    path = f"/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")
    return f"{scheme}://{host}:{st.get_option('server.port')}{path}/"


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _server(scope: Scope) -> tuple[str | None, int | None]:
    return scope.get("server") or (None, None)


def _is_secure(headers: Headers, scope: Scope) -> bool:
    return bool(headers.get("x-forwarded-proto", scope["scheme"]) == "https")


def _is_proxied(headers: Headers, scope: Scope) -> bool:
    """A browser names the port. nginx's `Host $host` drops it, and may be the only sign of a proxy."""
    host = headers.get("host", "")
    has_lost_port = is_loopback(_host_name(host)) and not re.search(r":\d+$", host) and _server(scope)[1] != 80
    return has_lost_port or any(name in headers for name in PROXY_HEADERS)


def _is_own(origin: str, headers: Headers, is_proxied: bool) -> bool:
    """A proxy may drop the port or put in its own, so then only the names can be compared."""
    hosts = [headers.get("host", ""), headers.get("x-forwarded-host", "").partition(",")[0].strip()]
    if not is_proxied:
        return origin == hosts[0]
    # Tunnels such as Codespaces' put the app's local address in place of their own origin.
    return origin == f"localhost:{st.get_option('server.port')}" or (_host_name(origin) or "?") in map(
        _host_name, hosts
    )


class Gatekeeper:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        app_url = _build_app_url()
        self._secret, self._owner = secrets.token_bytes(32), OwnersLink(app_url)
        self._link_delivery = LinkDelivery(app_url, self._owner.token)
        self._can_identify_accounts = can_identify_accounts()
        self._uploads: deque[tuple[float, str, int]] = deque()
        self._guessing, self._waiting_guesses = asyncio.Lock(), 0
        threading.Thread(target=self._keep_house, daemon=True).start()

    @staticmethod
    def _keep_house() -> None:
        while True:
            expire_idle_visitors()
            time.sleep(60)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(scope, receive, send)
            return
        headers = MutableHeaders(scope=scope)
        cookies, new_cookies = cookie_parser(headers.get("cookie", "")), {}
        is_proxied = _is_proxied(headers, scope)
        is_shared = is_proxied or not (is_loopback(st.get_option("server.address")) and is_loopback(_server(scope)[0]))
        # The peer is checked only without a proxy, because uvicorn overwrites scope["client"] from X-Forwarded-For.
        is_owner = self._owner.is_known_by(cookies) or (not is_shared and self._is_from_own_account(scope))
        # A cancelled HTTP request has no account, so on loopback only a websocket shows that there is a visitor.
        if is_shared or (not is_owner and scope["type"] == "websocket"):
            self._link_delivery.print_link()
        identity = cookies.get(VISITOR_COOKIE, "")
        if is_owner:
            identity = THE_HOST
        elif not TOKEN.fullmatch(identity):
            identity = new_cookies[VISITOR_COOKIE] = secrets.token_urlsafe(32)
        headers[IDENTITY_HEADER] = identity

        refusal: Response | None = self._wrong_site(headers, is_shared, is_proxied)
        if origin := headers.get("origin"):
            headers["host"] = origin.partition("://")[2]  # Streamlit compares the two again, and knows of no proxies
        if not refusal and (password := os.environ.get("GNEISS_PASSWORD")):
            proof = hmac.new(self._secret, password.encode(), hashlib.sha256).hexdigest()
            if not hmac.compare_digest(cookies.get(PASS_COOKIE, "").encode(), proof.encode()):
                refusal = await self._wrong_password(headers, password)
                new_cookies[PASS_COOKIE] = proof
        if not refusal and scope.get("method") == "GET":
            refusal = self._owner.answer_to_link(scope, _is_secure(headers, scope))
        if not refusal and scope.get("method") == "PUT":
            refusal = self._too_much(headers, identity)
        if refusal:
            await (refusal(scope, receive, send) if scope["type"] == "http" else send({"type": "websocket.close"}))
            return

        async def with_cookies(message: Message) -> None:
            if message["type"] == "http.response.start":
                secure = "; Secure" if _is_secure(headers, scope) else ""
                for name, value in new_cookies.items():
                    MutableHeaders(scope=message).append(
                        "set-cookie", f"{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}"
                    )
            await send(message)

        await self._app(scope, receive, with_cookies)

    async def _run_lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_local = is_loopback(st.get_option("server.address"))
        if not (is_local and self._can_identify_accounts):
            self._link_delivery.print_link()
        if is_local and not st.get_option("server.headless"):  # Streamlit opens no browser for an st.App.
            self._link_delivery.open_browser(include_token=not self._can_identify_accounts)
        try:
            await self._app(scope, receive, send)
        finally:
            self._link_delivery.delete_files()

    def _is_from_own_account(self, scope: Scope) -> bool:
        client = scope.get("client")
        return self._can_identify_accounts and client is not None and is_own_account(client, scope["server"])

    @staticmethod
    def _wrong_site(headers: Headers, is_shared: bool, is_proxied: bool) -> PlainTextResponse | None:
        """Another site must not reach the app through the host's browser, under its own name or from its own page."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if not is_shared and not is_loopback(_host_name(host)):
            return PlainTextResponse("This app answers only to localhost. Start it with --share to let others in.", 403)
        if origin is not None and not _is_own(origin.partition("://")[2], headers, is_proxied):
            return PlainTextResponse("This request comes from another site. A proxy must pass on the Host header.", 403)
        return None

    async def _wrong_password(self, headers: Headers, password: str) -> PlainTextResponse | None:
        """Everyone's guesses wait in one line, the right ones too, or a quick answer would give them away."""
        try:
            given = base64.b64decode(headers.get("authorization", "").partition(" ")[2]).partition(b":")[2]
        except ValueError:
            given = b""
        if given:
            if self._waiting_guesses >= MOST_WAITING_GUESSES:
                return PlainTextResponse("Too many wrong passwords. Try again in a moment.", 429)
            self._waiting_guesses += 1
            try:
                async with self._guessing:
                    if hmac.compare_digest(given, password.encode()):
                        return None
                    await asyncio.sleep(SECONDS_A_GUESS)
            finally:
                self._waiting_guesses -= 1
        challenge = {"WWW-Authenticate": 'Basic realm="Gneiss Lab", charset="UTF-8"'}
        return PlainTextResponse("This app needs its password. Any user name will do.", 401, challenge)

    def _too_much(self, headers: Headers, identity: str) -> PlainTextResponse | None:
        """Judged by the declared length, so that nothing of an upload that is too large is read."""
        limit, declared = (HOST if identity == THE_HOST else VISITOR).upload_bytes, headers.get("content-length", "")
        if not declared.isdecimal() or "transfer-encoding" in headers or int(declared) > limit + FORM_OVERHEAD:
            return PlainTextResponse(f"An upload can be up to {size(limit)}.", 413)
        if identity != THE_HOST:
            while self._uploads and self._uploads[0][0] < time.monotonic() - IDLE_SECONDS:
                self._uploads.popleft()
            mine = sum(length for _, sender, length in self._uploads if sender == identity)
            if (
                mine + int(declared) > UPLOADS_EACH
                or sum(length for *_, length in self._uploads) + int(declared) > UPLOADS_ALL
            ):
                return PlainTextResponse(
                    f"A visitor can upload {size(UPLOADS_EACH)} an hour, while there is room.", 413
                )
            self._uploads.append((time.monotonic(), identity, max(int(declared), FORM_OVERHEAD * 100)))
        return None
