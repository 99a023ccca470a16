"""The one way to make a button. Its action uses what was on the screen at the click, with or without Enter.

Streamlit's own `on_click` runs before the page does, with the values of the run before the typing. So here an
action runs where the page draws its button, after the inputs above it have been read.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gneiss_core.base.errors import GneissError, as_user_error
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error

# Long enough to outlast the run that the second half of a double click starts.
ERROR_SECONDS = 1.5
DOUBLE_CLICK_SECONDS = 0.5
ITEM_MARK = "_for_"  # in a button's key, before its `on`
REACTION_SECONDS = 0.15  # A click that runs this soon after the previous click's run was made before its result showed.


@dataclass
class _LastClick:
    key: str = ""  # without `on`, since the next item's button may have slid under the pointer
    inputs: dict[str, Any] = field(default_factory=dict)
    repeat_deadline: float = 0
    is_running: bool = False
    restarts_run: bool = False


@dataclass
class _LastFailure:
    key: str = ""
    error: GneissError | None = None
    time: float = 0
    is_shown: bool = True


def button(
    label: str,
    action: Callable[[], object] | None,
    key: str,
    *,
    on: object = None,
    is_repeatable: bool = False,
    submits_form: bool = False,
    errors: DeltaGenerator | None = None,
    **looks: Any,
) -> None:
    """A double click acts once, unless the action `is_repeatable`. An action that cannot be done raises,
    and the error is shown after the button, or in `errors`.

    `on` names the document, sample or setting that the button stands beside. The action is then for that one,
    even if the page has moved on by the time the click arrives, and must not depend on any input.
    There is no greying out, since a box may hold text that the server has not seen yet.
    """
    assert not {"disabled", "on_click"} & looks.keys()
    widget_key, failure = key if on is None else f"{key}{ITEM_MARK}{on}", state.get_state(_LastFailure)

    def run_action(click_time: float) -> bool:
        """Return whether the action ran and succeeded."""
        if action is None or (_record_click(key, click_time) and not is_repeatable):
            return False
        try:
            failure.error = None
            action()
        except (GneissError, OSError) as error:
            failure.key, failure.error, failure.time = widget_key, as_user_error(error), time.monotonic()
            failure.is_shown = False
        return failure.error is None

    if on is not None:
        st.button(label, widget_key, on_click=lambda: cast(None, run_action(time.monotonic())), **looks)
    elif (st.form_submit_button if submits_form else st.button)(label, key=key, **looks) and run_action(
        _get_click_time()
    ):
        state.get_state(_LastClick).restarts_run = state.get_session().is_running
        st.rerun()
    is_due = not failure.is_shown or time.monotonic() - failure.time < ERROR_SECONDS
    if failure.key == widget_key and failure.error and is_due:
        failure.is_shown = True
        with errors or nullcontext():
            show_error(failure.error)


def is_item_button_pressed() -> bool:
    """Whether this request is a click on a button that has `on`."""
    return any(value is True and ITEM_MARK in str(key) for key, value in st.session_state.to_dict().items())


def _get_click_time() -> float:
    """Return when this run began, however long it took to reach the button. A dialog runs apart from the page."""
    return state.get_session().run_start if state.get_session().is_running else time.monotonic()


def _record_click(key: str, click_time: float) -> bool:
    """Return whether this is the second half of a double click."""
    last = state.get_state(_LastClick)
    values = st.session_state.to_dict().items()
    inputs = {str(name): v for name, v in values if isinstance(v, str | int | float | list) and type(v) is not bool}
    has_same_inputs = all(last.inputs.get(name, value) == value for name, value in inputs.items())
    if last.key == key and has_same_inputs and click_time < last.repeat_deadline:
        return True
    last.key, last.inputs, last.is_running = key, inputs, True
    last.repeat_deadline = click_time + DOUBLE_CLICK_SECONDS
    return False


@contextmanager
def track_run() -> Iterator[None]:
    """Wrap a run of the whole page. An error whose button was not drawn goes to the top of the page."""
    session, click, failure = state.get_session(), state.get_state(_LastClick), state.get_state(_LastFailure)
    session.is_running, session.run_models = True, None
    try:
        yield
    finally:
        session.is_running = False
        # An action starts the run over, and its result shows only when that run has ended too.
        if click.is_running:
            click.repeat_deadline = max(click.repeat_deadline, time.monotonic() + REACTION_SECONDS)
        click.is_running &= click.restarts_run
        click.restarts_run = False
    if failure.error and not failure.is_shown:
        session.error, failure.is_shown = str(failure.error), True
        st.rerun()


def button_with_key(
    label: str, action: Callable[[], object], key: str, on: object, shortcut: str, **looks: Any
) -> None:
    """Every press of `shortcut` counts, and a double click acts once. Only two widgets can tell those apart."""
    with st.container(horizontal=True, width="content", gap=None, vertical_alignment="center", wrap=False):
        button(label, action, key, on=on, **looks)
        button("", action, f"{key}_key", on=on, is_repeatable=True, shortcut=shortcut, type="tertiary", size="small")


def refusal(reason: str) -> Callable[[], None]:
    """In place of an action that the inputs do not allow."""

    def refuse() -> None:
        raise GneissError(reason)

    return refuse


def dialog_button(label: str, dialog: Callable[[], None], key: str, **looks: Any) -> None:
    if st.button(label, key, **looks):
        dialog()


def confirmed_button(verb: str, name: str, action: Callable[[], object], key: str) -> None:
    """For what cannot be undone."""
    with st.popover(verb, type="tertiary", icon=":material/delete:", key=key):
        button(literal(f"Yes, {verb.lower()} {name}"), action, f"yes_{key}", on=name)


def download_button(label: str, build: Callable[[], bytes | str], file_name: str, key: str, **looks: Any) -> None:
    """The file is built on the click. The request queue first lets the page take in what has been typed."""
    st.download_button(label, build, file_name, key=key, icon=":material/download:", **looks)


def unreadable_item(file: Path, error: str) -> None:
    """A stored thing that cannot be opened can still be deleted."""
    workspace = state.workspace()
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show_error(error)
        if workspace.can_delete(file):
            key = f"unreadable_{file.parent.name}_{file.name}"
            confirmed_button("Delete", "it", partial(workspace.delete_unreadable, file), key)
