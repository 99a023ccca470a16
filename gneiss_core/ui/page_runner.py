"""What surrounds every page: its configuration, the URL, messages, and the handling of errors."""

import gc
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from gneiss_core.base.errors import GneissError, as_user_error
from gneiss_core.ui.session import state, url_state
from gneiss_core.ui.widgets import actions, callbacks
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error

LOGO = str(Path(__file__).with_name("logo.svg"))


def run_pages(pages: list[Any]) -> None:
    # Before the navigation, which would otherwise fetch the page's icon from Google for the browser's tab.
    st.set_page_config(page_icon=LOGO, layout="wide")
    session, run, is_resumed = state.get_session(), get_script_run_ctx(), False
    is_first_run = not session.run_start
    session.run_start, session.input_error = time.monotonic(), None
    with callbacks.showing_errors_on_the_page():
        if is_first_run:
            is_resumed = callbacks.continue_from_the_browser()
            url_state.read_url()
            if is_resumed:
                state.notify("The server has started afresh. The view is kept, but not uploads or Undo steps.")
        elif run and run.is_history_navigation:
            url_state.follow_history()
        url_state.write_url()  # before the navigation, or a new page would take two steps in the history
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · Gneiss Lab")
    st.logo(LOGO, size="large")
    if session.page != page.title:
        session.page, session.page_states = page.title, {}
        callbacks.leave_page()
    if callbacks.take_late_typing():
        url_state.write_url()
    with actions.track_run():
        try:
            with st.container():  # always there, so that a message does not make the page below it load again
                _ask_for_a_run_on_reconnecting()
                _messages(is_resumed)
                if state.access().is_shared:
                    st.caption(
                        "You are a visitor. What you upload and save is private, and expires after an idle hour."
                    )
            page.run()
        except (GneissError, OSError) as error:
            show_error(as_user_error(error))
    _spare_the_libraries()
    if is_resumed:
        st.rerun()  # replaces any widget that shows a change which never arrived


def show_unexpected_error(error: Exception) -> bool:
    """Streamlit has logged `error`. Its own message gives advice for its cloud service."""
    st.error(
        "An unexpected error stopped this page. Reload it to go on. The server's terminal shows the details.",
        icon=":material/error:",
    )
    return True


@st.fragment(run_every=24 * 3600)
def _ask_for_a_run_on_reconnecting() -> None:
    """A browser does so only if the page has a timer. The server may have forgotten what the widgets are for."""


def _messages(will_run_again: bool) -> None:
    session = state.get_session()
    if session.error:
        show_error(session.error)
    session.error = None
    models, fault = state.models_and_fault()
    if fault:
        show_error(fault)
    elif session.models_seen not in (None, models.provenance):
        state.notify(f"The {models.provenance.full_title} are now in use.")
    session.models_seen = models.provenance
    in_use = state.sample_name()
    if vanished := session.vanished_sample:
        cause = "was deleted or has expired" if state.access().is_shared else "was deleted"
        st.warning(literal(f"The sample {vanished!r} {cause}, so {in_use!r} is in use."), icon=":material/info:")
        actions.button("Dismiss", partial(state.choose_sample, in_use), "vanished_sample_seen", size="small")
    while session.notices and not will_run_again:
        st.toast(literal(session.notices.pop(0)), duration="long")


@cache
def _spare_the_libraries() -> None:
    """Streamlit collects garbage after each run, and sends nothing meanwhile. Most objects are the libraries' own."""
    gc.collect()
    gc.freeze()
