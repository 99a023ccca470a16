"""Callbacks for inputs that stay right while the browser still shows an earlier state of the page."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from gneiss_core.base.errors import GneissError, as_user_error
from gneiss_core.ui.session import state

type _Watchers = dict[str, tuple[object, Callable[[Any], None]]]  # by key, the value on show and its callback


@dataclass
class _Inputs:
    versions: dict[str, int] = field(default_factory=dict)
    typed_late: dict[str, Any] = field(default_factory=dict)
    watchers: _Watchers = field(default_factory=dict)
    previous_page_watchers: _Watchers = field(default_factory=dict)


@contextmanager
def showing_errors_on_the_page() -> Iterator[None]:
    """A callback runs before the page, so its error is kept for the page to show."""
    try:
        yield
    except (GneissError, OSError) as error:
        state.get_session().error = str(as_user_error(error))


def with_value_of(key: str, on_change: Callable[[Any], None]) -> Callable[[], None]:
    """Streamlit also calls back for a widget that has left the page, if a request still mentions it."""

    @showing_errors_on_the_page()
    def callback() -> None:
        if key in st.session_state:
            on_change(st.session_state[key])

    return callback


def remembered(key: str) -> dict[str, Any]:
    """The arguments of a text or number box that keeps its value while other pages are open."""
    late = state.get_state(_Inputs).typed_late
    if key in late:
        value = late.pop(key)
        st.session_state[key] = type(st.session_state.get(key, value))(value)  # an integer arrives as a float
    watch_for_late_typing(key, st.session_state.get(key), lambda new: late.update({key: new}))
    return {"key": key, "persist_state": "session"}


def watch_for_late_typing(key: str, shown: object, on_change: Callable[[Any], None]) -> None:
    """After a tap on another page, what was typed arrives when its box has gone, and Streamlit does not call back."""
    state.get_state(_Inputs).watchers[key] = (shown, on_change)


def leave_page() -> None:
    inputs = state.get_state(_Inputs)
    inputs.previous_page_watchers, inputs.watchers = inputs.watchers, {}


def take_late_typing() -> bool:
    """True if there was any."""
    run, boxes = get_script_run_ctx(), state.get_state(_Inputs).previous_page_watchers
    waiting = len(boxes)
    for widget in run.session_state.get_widget_states() if run and boxes else ():
        key, kind = widget.id.split("-", 2)[-1], widget.WhichOneof("value")
        if key in boxes and kind and (value := getattr(widget, kind)) != boxes[key][0]:
            with showing_errors_on_the_page():
                boxes.pop(key)[1](value)
    return len(boxes) < waiting


def current_key(name: str) -> str:
    """The key of a widget that can be replaced by a new one."""
    return f"{name}-{_versions().get(name, 0)}"


def replace_widget(name: str) -> None:
    _versions()[name] = _versions().get(name, 0) + 1


def _versions() -> dict[str, int]:
    return state.get_state(_Inputs).versions


def continue_from_the_browser() -> bool:
    """After a restart, takes up the keys of the widgets that the browser still shows. False if it shows none."""
    run = get_script_run_ctx()
    for widget in run.session_state.get_widget_states() if run else ():
        if found := re.fullmatch(r"\$\$ID-\w+-(.+)-(\d{1,9})", widget.id):
            _versions()[found[1]] = int(found[2])
    return bool(_versions())


def following(name: str, value: Any, on_change: Callable[[Any], None], is_typed: bool = False) -> dict[str, Any]:
    """The `key` and `on_change` of a widget whose default is `value`, which other controls can change too.

    A browser sends every widget's value with each request. Had the server set this one, a request that was
    already on its way would bring the old value back, as if the visitor had chosen it. So when the value
    changes elsewhere, a new widget takes this one's place, and whatever the old one says is ignored.
    """
    if st.session_state.get(current_key(name), value) != value:
        replace_widget(name)
    key = current_key(name)

    def unless_replaced(new: Any) -> None:
        if key == current_key(name):
            on_change(new)

    if is_typed:
        watch_for_late_typing(key, value, unless_replaced)
    return {"key": key, "on_change": with_value_of(key, unless_replaced)}
