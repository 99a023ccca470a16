"""Charts on a page, and the way from a figure to the documents behind it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import streamlit as st

from gneiss_core.analysis.filters import Filters
from gneiss_core.analysis.slices import get_category_id
from gneiss_core.analysis.subsets import SliceId, SubsetKind, SubsetQuery
from gneiss_core.charts.figure import Figure
from gneiss_core.charts.style import PICK, READABLE_AXES, Chart
from gneiss_core.ensemble.presets import setting_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import SampleSlice
from gneiss_core.ui.session import state, url_state
from gneiss_core.ui.widgets.callbacks import current_key, replace_widget, with_value_of
from gneiss_core.ui.widgets.escaping import literal


def draw(chart: Chart | Figure, description: str, key: str, on_pick: Callable[..., None] | None = None) -> None:
    """`on_pick` gets the fields of the clicked mark that its parameters name. Other marks are ignored."""
    place = st.container(key=key)
    show: Any = (
        partial(place.vega_lite_chart, chart.specification())
        if isinstance(chart, Figure)
        else partial(place.altair_chart, chart.configure(**READABLE_AXES))
    )
    if on_pick is None:
        show(width="stretch", alt=description)
        return
    # A chart remembers its last click and would ignore the same one again, so each click gets a fresh chart.
    fresh, names = current_key(key), inspect.signature(on_pick).parameters

    def picked(event: dict[str, Any]) -> None:
        replace_widget(key)
        for point in event["selection"].get(PICK) or []:
            if all(point.get(name) is not None for name in names):
                on_pick(*map(point.get, names))

    show(width="stretch", alt=description, key=fresh, on_select=with_value_of(fresh, picked), selection_mode=PICK)


class DocumentLink(NamedTuple):
    title: str
    query: SubsetQuery


def show_documents(query: SubsetQuery | None, filters: Filters | None = None) -> None:
    """Opens the Documents page, with none of its earlier filters, which would hide some of the documents."""
    if query and query.setting == state.named_setting():
        query = replace(query, setting=None)
    view = state.get_view()
    view.subset, view.filters, view.tabs["documents"] = query, filters or Filters(), ""
    url_state.go_to("documents")


def link_to_verdict(setting: Setting, is_kept: bool) -> DocumentLink:
    title = f"{'Kept' if is_kept else 'Dropped'} by {setting_title(setting.name)}"
    return DocumentLink(title, SubsetQuery("verdict", "kept" if is_kept else "dropped", setting=setting))


def link_to_rows(
    kind: SubsetKind, rows: pd.DataFrame, scope: Sample, setting: Setting, by: str = ""
) -> dict[int, DocumentLink]:
    """Return a link for each of `rows` that has a condition. In a slice, `setting` must be that of the one in use."""
    query = SubsetQuery(kind, "", by, setting)
    if isinstance(scope, SampleSlice):
        query = replace(query, setting=None, scope=SliceId(get_category_id(scope.of), scope.value))
    return {
        index: DocumentLink(rows["title"][index], replace(query, row_id=rows["id"][index]))
        for index in rows.index
        if rows["condition"][index]
    }


def draw_with_documents(
    chart: Chart, description: str, key: str, links: Mapping[int, DocumentLink], filters: Filters | None = None
) -> None:
    """A click on a mark opens the documents of its `row`. The menu does the same without a mouse."""

    def open_row(row: int) -> None:
        if row in links:
            show_documents(links[row].query, filters)

    draw(chart, description, key, open_row)
    numbered = {row: f"{place}\\. {literal(links[row].title[:80])}" for place, row in enumerate(links, 1)}
    st.menu_button(
        "Read documents",
        list(links),
        format_func=numbered.__getitem__,
        key=f"{key}_menu",
        on_click=with_value_of(f"{key}_menu", open_row),
        type="tertiary",
        icon=":material/article:",
        size="small",
    )
