"""A table to pick a document from. The pick is a position in the whole list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import pandas as pd
import streamlit as st

from gneiss_core.analysis.scored_documents import ScoredDocuments
from gneiss_core.charts.style import DROPPED, KEPT
from gneiss_core.ensemble.setting import Setting
from gneiss_core.signals.catalogue import Signal
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import with_value_of


@dataclass
class Cursor:
    """The picked position in a whole list."""

    position: int = 0
    list_identity: object = None


def upload_picker(reading: ScoredDocuments, setting: Setting) -> int:
    overview, cursor = reading.overview(setting), state.get_state(Cursor, "uploads")
    overview.insert(1, "From", overview.pop("From"))
    # More files, or another order of them, leave the pick on its document.
    if (previous := cast(list[str], cursor.list_identity or [])) != reading.places:
        picked = previous[cursor.position] if cursor.position < len(previous) else None
        cursor.position = reading.places.index(picked) if picked in reading.places else 0
        cursor.list_identity = reading.places
    # On the left, since the table's toolbar appears above its right corner.
    with st.container(horizontal=True, vertical_alignment="center"):
        step_buttons(cursor, len(overview))
        kept_count = overview["Verdict"].str[0].eq("Kept").sum()
        st.markdown(f"**{kept_count:,} of {len(overview):,} documents are kept**", width="content")
    document_picker(overview, reading.available, "uploaded", cursor, 250)
    return cursor.position


def step_buttons(cursor: Cursor, count: int) -> None:
    def step(by: int) -> None:
        cursor.position = min(max(min(cursor.position, count - 1) + by, 0), count - 1)

    for label, shortcut, by in (("Previous", "K", -1), ("Next", "J", 1)):
        looks: dict[str, Any] = {"shortcut": shortcut, "size": "small", "type": "tertiary"}
        actions.button(label, partial(step, by), label, on="list", is_repeatable=True, **looks)


def document_picker(
    overview: pd.DataFrame,
    signals: Sequence[Signal],
    key: str,
    cursor: Cursor,
    height: int,
    first: int = 0,
    sort_by: Callable[[str], None] | None = None,
) -> None:
    """A table that is one page of a list begins at `first`. It must not sort itself, so it has `sort_by`."""
    table_key, row = f"{key}_table_{first}", min(max(cursor.position - first, 0), len(overview) - 1)

    def picked(event: dict[str, Any]) -> None:
        selection = event["selection"]
        if actions.is_item_button_pressed():
            return  # A key was pressed before the last one's row was shown, so the table still reports an older row.
        if sort_by and selection["columns"]:
            sort_by(selection["columns"][0])
        elif rows := [cell[0] for cell in selection["cells"]] or selection["rows"]:
            cursor.position = first + rows[0]

    def number(signal: Signal) -> Any:
        meaning = f"{signal.title}: {signal.meaning}."
        sorting = " Click to sort the whole list. The column's menu acts on this page only." if sort_by else ""
        format = "localized" if signal.decimals == 0 else f"%.{signal.decimals or 5}f"
        return st.column_config.NumberColumn(format=format, width=96 if sort_by else None, help=meaning + sorting)

    modes: Any = ["single-row-required", "single-cell", *(["single-column"] if sort_by else [])]
    st.session_state[table_key] = {"selection": {"rows": [row]}}
    st.dataframe(
        overview,
        column_config={
            **{signal.title: number(signal) for signal in signals if signal.kind != "category"},
            "Verdict": st.column_config.MultiselectColumn(options=["Kept", "Dropped"], color=[KEPT, DROPPED], width=84),
            "Document": st.column_config.TextColumn(width=250),
        },
        hide_index=True,
        on_select=with_value_of(table_key, picked),
        selection_mode=modes,
        placeholder="",
        height=min(height, 33 * len(overview) + 36),
        key=table_key,
    )
