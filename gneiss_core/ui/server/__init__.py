"""ASGI middleware and startup: who a request is from, and in which order requests run."""
