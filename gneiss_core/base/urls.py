"""Removes credentials from URLs, before they are shown or stored."""

import re
from urllib.parse import unquote

# A password can hold an unescaped "/", but digits before a "/" are a port.
CREDENTIALS = re.compile(r"(?<=://)[^/:@\s\[]*:([^/\s]*|(?!\d*/|:)\S*?)@(?=[^@/\s]*(?:[/\s]|$))")
WEB_URL = re.compile(r"(?i)https?://[^\s'\"]*")


def redact_url(url: str) -> str:
    """Return `url` without its user and password. A web URL also loses its query, which can be a signature."""
    url = CREDENTIALS.sub("", url)
    return re.sub(r"(?s)(?<=://)[^/?#]*@|[?#].*", "", url) if WEB_URL.match(url) else url


def redact_secrets(message: str, url: str = "") -> str:
    """Return a library's `message` without the credentials of any URL in it, or any part of the password in `url`."""
    message = WEB_URL.sub(lambda match: redact_url(match[0]), CREDENTIALS.sub("", message))
    for password in CREDENTIALS.findall(url):
        for secret in filter(None, [password, unquote(password), re.split(r"[/?#]", password)[0]]):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message
