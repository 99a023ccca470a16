"""Tune the GneissWeb quality filter: score documents once, then query the scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gneiss_core.base.errors import GneissError

if TYPE_CHECKING:
    from gneiss_core.api import (
        add_signals,
        compare,
        dedup,
        explain,
        learnt,
        load_sample,
        load_setting,
        score,
        solve,
        sweep,
    )
    from gneiss_core.export.batches import score_batch

__all__ = [
    "GneissError",
    "add_signals",
    "compare",
    "dedup",
    "explain",
    "learnt",
    "load_sample",
    "load_setting",
    "score",
    "score_batch",
    "solve",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the command line and a cluster's workers do not wait for Altair."""
    if name in __all__:
        return getattr(
            import_module("gneiss_core.export.batches" if name == "score_batch" else "gneiss_core.api"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
