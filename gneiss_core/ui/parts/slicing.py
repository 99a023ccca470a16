"""Which documents the Tune page is about: all of the sample, or one slice."""

from functools import partial

import streamlit as st

from gneiss_core.analysis.slices import categories, get_category_id, slice_sizes
from gneiss_core.analysis.subsets import SliceId
from gneiss_core.base.names import digest
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import SampleSlice, slice_of
from gneiss_core.signals.catalogue import Signal
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import following
from gneiss_core.ui.widgets.escaping import literal

ALL = "All documents"
MOST_OFFERED = 500


def scope_of(sample: Sample, setting: Setting) -> Sample:
    if (selected := state.get_view().slice) is None:
        return sample
    for category in _offered(sample, setting):
        if get_category_id(category) == selected.category_id:
            part = slice_of(sample, category, selected.value)
            return part if part.info.documents else sample
    return sample


def slice_in(scope: Sample) -> tuple[Signal, str] | None:
    return (scope.of, scope.value) if isinstance(scope, SampleSlice) else None


def in_scope(scope: Sample, setting: Setting) -> Setting:
    return setting.for_slice(scope.value) if isinstance(scope, SampleSlice) else setting


def _offered(sample: Sample, setting: Setting) -> list[Signal]:
    """A setting has thresholds by one category only."""
    return [setting.slices.category] if setting.slices else list(categories(sample).values())


def slice_picker(sample: Sample, scope: Sample, setting: Setting) -> None:
    if not (offered := _offered(sample, setting)):
        return
    chosen = slice_in(scope)
    label = f"Tuning {chosen[0].title}: {chosen[1]}" if chosen else f"Tuning {ALL.lower()}"
    menu = st.popover(
        literal(label[:60]), icon=":material/pie_chart:", width="stretch", key="slice_menu", on_change="rerun"
    )
    if not menu.open:
        return
    with menu:
        category = st.selectbox(
            "Thresholds by",
            offered,
            offered.index(chosen[0]) if chosen else 0,
            lambda signal: signal.title,
            key="slice_category",
        )
        sizes, own = slice_sizes(sample, category).set_index("value")["documents"], setting.by_slice(category)
        value = chosen[1] if chosen and chosen[0] == category else ""
        values = list(dict.fromkeys(["", *sizes.index[:MOST_OFFERED], value]))

        def choose(new: str) -> None:
            state.get_view().slice = SliceId(get_category_id(category), new) if new else None
            st.session_state["slice_menu"] = False

        st.selectbox(
            "Slice",
            values,
            values.index(value),
            lambda v: f"{v} ({sizes[v]:,}{', own thresholds' if v in own else ''})" if v else ALL,
            **following(f"slice_value_{category.name}", value, choose),
        )
        if value in own:
            rest = {other: thresholds for other, thresholds in own.items() if other != value}
            inherit = partial(state.edit, lambda current: current.with_slices(category, rest))
            actions.button("Give it the overall thresholds", inherit, "inherit", on=digest(value), type="tertiary")
        if own:
            flatten = partial(state.edit, lambda current: current.changed(slices=None))
            actions.button(
                "Remove all thresholds by slice", flatten, "flatten", type="tertiary", icon=":material/delete:"
            )
