"""Keeps the view in the page's URL. It is read when the page is opened, and written after every change."""

import time
from dataclasses import dataclass, replace

import streamlit as st

from gneiss_core.ensemble.links import THRESHOLD_PREFIX
from gneiss_core.ui.session import state
from gneiss_core.ui.session.view import decode_view, encode_view

IN_FLIGHT_SECONDS = 2


@dataclass
class _LastWrite:
    parameters: dict[str, str] | None = None
    time: float = 0


def read_url() -> None:
    view, errors = decode_view(st.query_params.to_dict(), state.settings())
    if view.sample is not None and view.sample not in state.sample_names():
        errors.insert(0, f"There is no sample called {view.sample[:80]!r} here.")
        view.sample, view.subset, view.slice = None, None, None
    state.get_session().view = view
    if errors:
        state.get_session().error = f"Part of this link could not be used, and was left out. {' '.join(errors)}"


def follow_history() -> None:
    """Back and Forward restore the tab and the list, but never change the sample or the setting."""
    visited, current = decode_view(st.query_params.to_dict(), state.settings())[0], state.get_view()
    if (visited.sample, visited.setting) == (current.sample, current.setting):
        state.get_session().view = visited
    else:
        current.tabs = visited.tabs
        state.notify("Back and Forward leave the sample and the setting as they are. Undo, on Tune, steps back.")


def write_url() -> None:
    """Each write is a step in the browser's history, so a URL that means the same is left alone."""
    actual, expected, last = st.query_params.to_dict(), _encode_current_view(), state.get_state(_LastWrite)
    # This request may have crossed the last write, which then replaced the URL that it reports.
    may_be_outdated = last.parameters != expected and time.monotonic() - last.time < IN_FLIGHT_SECONDS
    is_equivalent = _is_equivalent(actual, expected)
    if may_be_outdated or not is_equivalent:
        st.query_params.from_dict(actual if is_equivalent else expected)  # An identical URL adds no step.
        last.parameters, last.time = expected, time.monotonic()


def _is_equivalent(actual: dict[str, str], expected: dict[str, str]) -> bool:
    """A slider writes its own threshold, and may spell it differently."""
    differing = {name for name, _ in actual.items() ^ expected.items()}
    are_thresholds = all(name.startswith(THRESHOLD_PREFIX) for name in differing)
    return not differing or (are_thresholds and decode_view(actual, {})[0].setting == state.setting())


def go_to(page: str) -> None:
    """The URL goes along. Cleared and written again, it would leave steps in the history at which Back sticks."""
    st.switch_page(f"pages/{page}.py", query_params=_encode_current_view())


def _encode_current_view() -> dict[str, str]:
    return encode_view(replace(state.get_view(), sample=state.sample_name()))
