"""The private workspaces of a shared app's visitors, which expire when idle."""

import hashlib
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gneiss_core.base.access import VISITOR
from gneiss_core.base.storage import discard, home
from gneiss_core.samples.sample import free_deleted_samples
from gneiss_core.samples.workspace import Workspace

IDLE_SECONDS = 3600


def _root() -> Path:
    return home() / "visitors"


def visitor_workspace(token: str, shown_samples: Collection[str], shown_settings: Collection[str] = ()) -> Workspace:
    """Opening it counts as activity. The folder's name does not give the token away."""
    folder = _root() / hashlib.sha256(token.encode()).hexdigest()[:32]
    with suppress(FileNotFoundError):
        os.utime(folder)
    return Workspace(folder, VISITOR, Workspace(home()), frozenset(shown_samples), frozenset(shown_settings))


def expire_idle_visitors() -> None:
    for folder in list(_root().glob("[!.]*")):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > IDLE_SECONDS:
                discard(folder)
    free_deleted_samples()
