"""The link that makes whoever holds it the owner of the app. Its token is traded for a cookie at once."""

import hmac
import os
import secrets
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode

from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Scope

from gneiss_core.base.errors import GneissError

PARAMETER, VARIABLE = "token", "GNEISS_TOKEN"
SHORTEST_TOKEN = 16  # guesses are not slowed down, so it must be beyond them
COOKIE_SECONDS = 30 * 24 * 3600


def fixed_token() -> str | None:
    if (token := os.environ.get(VARIABLE)) and len(token) < SHORTEST_TOKEN:
        raise GneissError(f"{VARIABLE} needs at least {SHORTEST_TOKEN} characters.")
    return token


class OwnersLink:
    def __init__(self, app_url: str) -> None:
        self.token = fixed_token() or secrets.token_urlsafe(24)
        self._proof = hmac.new(self.token.encode(), b"proof", "sha256").hexdigest()
        # A browser shares cookies between ports, so each app needs its own cookie name. The name must also survive
        # a restart, or stale cookies accumulate until the websocket handshake exceeds its 8 kB header limit.
        name = hmac.new((fixed_token() or app_url).encode(), b"name", "sha256").hexdigest()
        self._cookie = f"gneiss_owner_{name[:8]}"

    def is_known_by(self, cookies: Mapping[str, str]) -> bool:
        return hmac.compare_digest(cookies.get(self._cookie, "").encode(), self._proof.encode())

    def answer_to_link(self, scope: Scope, is_secure: bool) -> Response | None:
        """None for a request without a token."""
        parameters = parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True)
        if (given := dict(parameters).get(PARAMETER)) is None:
            return None
        # Relative, and a cookie without a path, so that both hold under whatever prefix a proxy has.
        rest = urlencode([(name, value) for name, value in parameters if name != PARAMETER])
        if not hmac.compare_digest(given.encode(), self.token.encode()):
            return PlainTextResponse("This is not the owner's link. The app prints that when it starts.", 403)
        answer = RedirectResponse(f"./{quote(scope['path'].rpartition('/')[2])}{'?' if rest else ''}{rest}", 303)
        answer.set_cookie(self._cookie, self._proof, COOKIE_SECONDS, path=None, secure=is_secure, httponly=True)
        return answer
