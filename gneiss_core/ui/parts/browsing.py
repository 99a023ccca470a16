"""The Browse tab of the Documents page."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from gneiss_core.analysis.browsing import PAGE_SIZE, Scan, Search, get_search_hint, page_count, search_pattern
from gneiss_core.analysis.filters import (
    FieldFilter,
    Filters,
    describe_filter,
    field_condition,
    list_filter_fields,
    list_filter_values,
    resolve_titles,
)
from gneiss_core.analysis.gate_effects import reasons
from gneiss_core.analysis.retention import retention, verdict_subset
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.subsets import resolve_subset
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import digest
from gneiss_core.base.wording import counted, percent
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import Signal
from gneiss_core.ui.parts.labelling import mark_buttons
from gneiss_core.ui.session import state
from gneiss_core.ui.session.view import SortOrder
from gneiss_core.ui.widgets import actions, jobs
from gneiss_core.ui.widgets.callbacks import following
from gneiss_core.ui.widgets.document import document_card, other_setting_note
from gneiss_core.ui.widgets.document_table import Cursor, document_picker, step_buttons
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error


@dataclass
class _CurrentSearch:
    scan: Scan | None = None


def browse_tab(sample: Sample, setting: Setting) -> None:
    view = state.get_view()
    try:
        subset = view.subset and resolve_subset(sample, setting, view.subset)
    except GneissError as error:
        show_error(error)
        _chip("Show all documents", "subset", partial(setattr, view, "subset", None))
        return
    setting = subset.setting if subset else setting
    filters = view.filters = resolve_titles(sample, setting, view.filters)
    by_verdict, order = _controls(sample, setting, filters)
    by_field = [field_condition(sample, setting, state.labels(sample), field) for field in filters.fields]
    if view.subset and subset:
        (by_verdict if view.subset.depends_on_verdict else by_field).append(subset.condition)
    pattern = search_pattern(filters.search) if filters.search else None
    if hint := pattern and get_search_hint(pattern):
        st.caption(literal(hint))
    matches = Search(tuple(by_field), _scan(sample, pattern))
    search = Search((*by_field, *by_verdict), matches.scan, *(order or ()))
    is_searching, count = search.scan is not None and search.scan.job.running, search.count(sample)
    # Marking a document must not send the list back to its start.
    cursor, list_key = state.get_state(Cursor, "browse"), f"listing_{hash((sample, filters, view.subset, order))}"
    if cursor.list_identity != list_key:
        cursor.position, cursor.list_identity = 0, list_key
    page, index = divmod(min(cursor.position, max(count - 1, 0)), PAGE_SIZE)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{counted(count, 'document')}**{' so far' if is_searching else ''}", width="content")
        if search.scan and is_searching:
            jobs.progress_caption(
                "Searched", search.scan.job, lambda: count < PAGE_SIZE and search.count(sample) > count
            )
        elif pattern or by_field:
            _kept_of_matches(sample, setting, matches)
        if subset:
            _chip(subset.title[:120], "subset", partial(setattr, view, "subset", None))
        for field in filters.fields:
            _chip(
                describe_filter(sample, setting, field)[:80],
                field.field,
                partial(_set_field, FieldFilter(field=field.field)),
            )
        st.space("stretch")
        turn = following(f"page_{list_key}", page + 1, lambda new: setattr(cursor, "position", (new - 1) * PAGE_SIZE))
        st.pagination(page_count(count), default=page + 1, max_visible_pages=5, **turn)
    with st.container():
        other_setting_note(setting)
    if not count:
        if not is_searching:
            st.info("No document matches. Remove a filter, or search for something else.")
        return

    reading, marks = read_rows(sample, search.page(sample, page + 1)), state.labels(sample).marks
    index, overview = min(index, len(reading) - 1), reading.overview(setting)
    if marks:
        overview.insert(
            1, "Mark", [("Good" if marks[row].is_good else "Bad") if row in marks else "" for row in reading.rows]
        )
    table, text = st.columns([3, 2])
    with table, st.container(key="listing"):
        document_picker(overview, reading.available, list_key, cursor, 535, page * PAGE_SIZE, partial(_sort_by, sample))
    with text:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            mark_buttons(sample, reading.rows[index], "browsing")
            step_buttons(cursor, count)
        document_card(reading, index, setting, "reading", 350, pattern=pattern)


def _kept_of_matches(sample: Sample, setting: Setting, matches: Search) -> None:
    """Whatever the filters on the verdict show."""
    unit = state.unit(sample)
    if not math.isnan(share := matches.kept_share(sample, setting, unit)):
        overall = retention(sample, [setting])[f"{unit}_share"][0]
        help = f"Of the matching {unit}, and of the whole sample's."
        st.markdown(f":blue[{percent(share)} kept], against {percent(overall)}", width="content", help=help)


def _chip(label: str, name: str, clear: Callable[[], None]) -> None:
    """A filter that would otherwise be out of sight. A click takes it off."""
    actions.button(
        literal(label),
        clear,
        "clear",
        on=digest(name),
        icon=":material/close:",
        size="small",
        help="Remove this filter",
    )


def _numbers(sample: Sample) -> list[Signal]:
    return [signal for signal in sample.info.signals if signal.kind != "category"]


def _sort_by(sample: Sample, heading: str) -> None:
    if signal := next((signal for signal in _numbers(sample) if signal.title == heading), None):
        state.get_view().sort = SortOrder(signal.name, state.get_view().sort != (signal.name, True))
    else:
        state.notify("The list can be sorted by any column of numbers.")


def _scan(sample: Sample, pattern: str | None) -> Scan | None:
    scan = state.get_state(_CurrentSearch).scan
    if scan and (scan.sample, scan.pattern) != (sample, pattern):
        scan.job.cancel()
        scan = None
    if pattern and not scan:
        scan = Scan(sample, pattern)
        scan.job.wait(jobs.FIRST_LOOK_SECONDS)
    state.get_state(_CurrentSearch).scan = scan
    return scan


def _controls(sample: Sample, setting: Setting, filters: Filters) -> tuple[list[str], tuple[Signal, bool] | None]:
    """The conditions on the verdict, and the order."""
    dropped, view = reasons(sample, setting).query("condition != ''").set_index("id"), state.get_view()
    conditions = [verdict_subset(sample, setting, filters.verdict == "kept").condition] if filters.verdict else []
    conditions += [dropped["condition"].get(filters.reason, "false")] if filters.reason else []
    signals = {signal.name: signal for signal in _numbers(sample)}
    orders = {
        SortOrder(name, is_descending): f"{signal.title}, {'highest' if is_descending else 'lowest'} first"
        for name, signal in signals.items()
        for is_descending in (True, False)
    }
    sort = view.sort if view.sort in orders else None
    with st.container(horizontal=True, vertical_alignment="center"):
        st.text_input(
            "Search",
            filters.search,
            placeholder='Search: text, "whole words" or /regex/',
            icon=":material/search:",
            label_visibility="collapsed",
            **following("search", filters.search, lambda typed: _set_filter("search", typed.strip()), is_typed=True),
        )
        verdicts = {"kept": "Kept", "dropped": "Dropped"}
        _select_optional("Verdict", verdicts, filters.verdict, partial(_set_filter, "verdict"), 150)
        _select_optional("Reason", dict(dropped["title"]), filters.reason, partial(_set_filter, "reason"), 290)
        menu = st.popover("Filter", icon=":material/filter_list:", key="filter_menu", on_change="rerun")
        if menu.open:
            with menu:
                _field_filter(sample, setting, filters)
        _select_optional("Sort", orders, sort, partial(setattr, view, "sort"), 230)
    return conditions, sort and (signals[sort.signal_name], sort.is_descending)


def _set_filter(name: str, value: str | None) -> None:
    state.get_view().filters = state.get_view().filters.model_copy(update={name: value})


def _select_optional[Value](
    label: str, titles: Mapping[Value, str], value: Value | None, on_change: Callable[[Value | None], None], width: int
) -> None:
    binding = following(f"filter_{label.lower()}", value, on_change)
    st.session_state.setdefault(binding["key"], value)  # With no default, the menu can be cleared.
    options = list(dict.fromkeys([*titles, *filter(None, [value])]))
    st.selectbox(
        label,
        options,
        None,
        lambda option: titles.get(option, str(option)),
        placeholder=label,
        label_visibility="collapsed",
        width=width,
        **binding,
    )


def _set_field(field: FieldFilter) -> None:
    state.get_view().filters = state.get_view().filters.with_field(field)


def _field_filter(sample: Sample, setting: Setting, filters: Filters) -> None:
    fields = list_filter_fields(sample)
    name = st.selectbox(
        "By",
        fields,
        format_func=lambda field_id: fields[field_id].title,
        width=300,
        key="filter_field",
        persist_state="session",
    )
    signal = fields[name].signal

    def now() -> FieldFilter:
        return next(
            (field for field in state.get_view().filters.fields if field.field == name), FieldFilter(field=name)
        )

    def bound(part: str, value: object, convert: Callable[[Any], object] = lambda new: new) -> dict[str, Any]:
        return following(
            f"filter_{digest(name)}_{part}",
            value,
            lambda new: _set_field(now().model_copy(update={part: convert(new)})),
            is_typed=part != "values",
        )

    if (values := list_filter_values(sample, setting, name)) is not None:
        chosen = list(now().values)
        st.multiselect(
            "Is one of",
            dict.fromkeys([*values, *chosen]),
            chosen,
            lambda value: values.get(value, value),
            accept_new_options=True,
            width=300,
            **bound("values", chosen, tuple),
        )
    elif signal and signal.kind == "category":
        st.text_input("Contains", now().contains, **bound("contains", now().contains))
    else:
        for label, part in (("At least", "low"), ("At most", "high")):
            st.number_input(
                label, value=getattr(now(), part), format="%g", placeholder="Any", **bound(part, getattr(now(), part))
            )
