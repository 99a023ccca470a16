"""Delivers the owner's link to the terminal and the browser, without exposing its token to other accounts."""

import html
import os
import sys
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from gneiss_core.ui.server.owners_link import PARAMETER, VARIABLE, fixed_token


class LinkDelivery:
    def __init__(self, app_url: str, token: str) -> None:
        self._app_url, self._token = app_url, token
        self._is_printed = False
        self._private_files: list[Path] = []

    def print_link(self) -> None:
        """Print the link once. Other accounts can often read a log, so a log gets only the path of a private file."""
        if self._is_printed:
            return
        self._is_printed = True
        query = f"?{PARAMETER}={f'${VARIABLE}' if fixed_token() else self._token}"
        message = (
            f"The owner's link: {self._app_url}{query}\n"
            f"  Behind a proxy or a tunnel, add {query} to its address. Everyone without it is a visitor.\n"
        )
        if not (fixed_token() or sys.stderr.isatty()):
            try:
                message = f"The owner's link is in {self._write_private_file(message, '.txt')}\n"
            except OSError as error:
                message = f"Cannot write the owner's link to a temporary file ({error}). Set {VARIABLE} and restart.\n"
        print(f"\n  {message}", file=sys.stderr, flush=True)

    def open_browser(self, include_token: bool) -> None:
        """Every account can read a browser's argv, so the token is passed in a private HTML file that redirects."""
        url = self._app_url
        if include_token:
            link = html.escape(f"{url}?{PARAMETER}={quote(self._token, safe='')}")
            page = f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Gneiss Lab</a>'
            with suppress(OSError):  # The printed link still works.
                url = self._write_private_file(page, ".html").as_uri()
        # webbrowser.open() blocks until some browsers exit.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    def delete_files(self) -> None:
        for path in self._private_files:
            path.unlink(missing_ok=True)

    def _write_private_file(self, content: str, suffix: str) -> Path:
        descriptor, name = tempfile.mkstemp(suffix, "gneiss-owner-link-")  # Mode 0600, regardless of the umask.
        self._private_files.append(Path(name))
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(content)
        return Path(name)
