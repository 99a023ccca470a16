"""The client for the judge's endpoint. A credential goes only to the service that it is for."""

import os
from urllib.parse import urlsplit

import openai

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.remote import reaching

OPENAI_URL = "https://api.openai.com"
RETRIES = 6
TIMEOUT_SECONDS = 180


def is_openai_endpoint(base_url: str) -> bool:
    """Whether the `OPENAI_*` variables are for `base_url`: it is OpenAI's, or has the origin of `OPENAI_BASE_URL`."""

    def get_origin(url: str) -> tuple[str, str | None, int]:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)

    with reaching(base_url):
        scheme, host, port = origin = get_origin(base_url)
        is_regional = (scheme, port) == ("https", 443) and (host or "").endswith(".api.openai.com")
        return is_regional or origin in map(get_origin, [OPENAI_URL, os.environ.get("OPENAI_BASE_URL", "")])


def get_key_variable(base_url: str, api_key_env: str | None) -> str | None:
    """Return the name of the environment variable that holds the key for `base_url`, if any does."""
    if api_key_env is not None and not os.environ.get(api_key_env, "").strip():
        # The value is not repeated, since it may be the key itself.
        raise GneissError("--api-key-env takes the name of an environment variable, and that one is unset or empty.")
    return api_key_env or ("OPENAI_API_KEY" if is_openai_endpoint(base_url) else None)


def create_client(base_url: str, api_key: str) -> openai.OpenAI:
    """The client itself backs off on 429 and 5xx, and obeys Retry-After. A local server needs no key."""
    headers: dict[str, str | openai.Omit] = {}
    if not is_openai_endpoint(base_url):
        # The client fills these from the environment, whatever the endpoint.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        headers = {name: openai.Omit() for name in ["OpenAI-Organization", "OpenAI-Project", *custom] if name}
        headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {api_key or 'none'}"
    with reaching(base_url):
        return openai.OpenAI(
            base_url=base_url,
            api_key=api_key or "none",
            default_headers=headers,  # type: ignore[arg-type]
            max_retries=RETRIES,
            timeout=TIMEOUT_SECONDS,
        )
