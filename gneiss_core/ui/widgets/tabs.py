"""Tabs that run only when they are open. The view holds which one that is."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import streamlit as st

from gneiss_core.ui.session import state, url_state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import following


class Tab(NamedTuple):
    id: str
    title: str
    render: Callable[..., None]


def render_tabs(page: str, tabs: Sequence[Tab], *arguments: Any) -> None:
    def open_tab(title: str) -> None:
        selected = next(tab for tab in tabs if tab.title == title)
        state.get_view().tabs[page] = "" if selected is tabs[0] else selected.id

    current = next((tab for tab in tabs if tab.id == state.get_view().tabs.get(page)), tabs[0])
    binding = following(f"{page}_tabs", current.title, open_tab)
    st.session_state.setdefault(binding["key"], current.title)
    with st.tabs([tab.title for tab in tabs], **binding)[tabs.index(current)]:
        current.render(*arguments)


def link_to_tab(label: str, page: str, tab_id: str, icon: str) -> None:
    def follow() -> None:
        state.get_view().tabs[page] = tab_id
        url_state.go_to(page)

    actions.button(label, follow, f"to_{page}_{tab_id}", icon=icon, type="tertiary")
