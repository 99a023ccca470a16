"""The tabs of the Tune page."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from gneiss_core.analysis.accuracy import accuracy_sweep, suggestions
from gneiss_core.analysis.browsing import nearest_rows
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.scales import scale_of
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.sweep import Sweep, heat_map, sweep
from gneiss_core.base.wording import counted, exact, percent
from gneiss_core.charts.tuning import accuracy_figure, distribution_figure, heat_map_chart, sweep_figure
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import SampleSlice
from gneiss_core.ui.parts.slicing import slice_in
from gneiss_core.ui.parts.thresholds import focus, focus_picker
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.document import document_card
from gneiss_core.ui.widgets.drawing import draw
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import label_caveats, missing_values_note
from gneiss_core.ui.widgets.tabs import link_to_tab

NEAREST = 3


def _set_from_click(scope: Sample, threshold: str) -> Callable[[str], None]:
    return lambda label: state.tune({threshold: float(label)}, slice_in(scope))


def describe_scope(scope: Sample, setting: Setting) -> str:
    if not isinstance(scope, SampleSlice):
        return ""
    kept, unit = retention(scope, [setting]).iloc[0], state.unit(scope)
    return f"Only **{literal(scope.value)}** is shown: it keeps {percent(kept[f'{unit}_share'])} of its {unit}."


def sweep_tab(scope: Sample, setting: Setting, swept: Sweep) -> None:
    hint = describe_scope(scope, setting) or "Hover over the curve to try; click to set."
    if count := setting.slices_with_own(swept.threshold):
        hint = f"It is set apart for {counted(count, 'slice')}, which this leaves alone. Choose a slice to tune it."
    focus_picker(setting, hint)
    curve = sweep_figure(swept, 270)
    draw(curve, "Documents and tokens kept as the threshold moves", "sweep", _set_from_click(scope, swept.threshold))
    draw(
        distribution_figure(swept, state.unit(scope), 225),
        "The sample by score, split into kept and dropped",
        "distribution",
    )
    if column := setting.definitions[swept.threshold].signal.own_column:
        missing_values_note(scope, column, setting.added_gates[swept.threshold].on_missing == "keep")


def _is_flat(tiles: pd.DataFrame, fixed_axis: str) -> bool:
    return bool((tiles.groupby(fixed_axis)["documents"].nunique() == 1).all())


def heat_map_tab(sample: Sample, setting: Setting) -> None:
    titles = {name: threshold.title for name, threshold in setting.used_thresholds.items()}
    if len(titles) < 2:
        st.info("This rule has only one threshold. Add a gate on the Rule tab to sweep two together.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        x_name = st.selectbox(
            "Across", titles, format_func=titles.__getitem__, width=250, key="across", persist_state="session"
        )
        others = [name for name in titles if name != x_name]
        y_name = st.selectbox(
            "Up", others, format_func=titles.__getitem__, width=250, key="up", persist_state="session"
        )
        st.caption(f"Click a tile to set both. {describe_scope(sample, setting)}")
    tiles = heat_map(sample, setting, x_name, y_name)
    if slice_count := max(map(setting.slices_with_own, (x_name, y_name))):
        words = f"These thresholds are set apart for {counted(slice_count, 'slice')}, which the map leaves alone."
        st.info(f"{words} Choose a slice above the sliders to map its own.", icon=":material/pie_chart:")
        if any(
            setting.slices_with_own(name) and _is_flat(tiles, axis)
            for name, axis in ((x_name, "down"), (y_name, "across"))
        ):
            return
    scales = (scale_of(sample, setting, x_name), scale_of(sample, setting, y_name))
    current = (setting.thresholds[x_name], setting.thresholds[y_name])
    chart = heat_map_chart(tiles, scales, current, state.unit(sample), 400)
    draw(
        chart,
        "What is kept at each pair of thresholds",
        "heat_map",
        lambda across, down: state.tune({x_name: float(across), y_name: float(down)}, slice_in(sample)),
    )


def borderline_tab(sample: Sample, setting: Setting, swept: Sweep) -> None:
    focus_picker(setting, describe_scope(sample, setting) or "The nearest documents whose verdict it decides.")
    signal = setting.definitions[swept.threshold].signal
    sides = zip(("above", "below"), st.columns(2), nearest_rows(sample, setting, swept.threshold, NEAREST), strict=True)
    for side, place, rows in sides:
        with place:
            st.markdown(f"**Just {side} {exact(swept.value)}**")
            reading = read_rows(sample, rows)
            for index in range(len(reading)):
                score = reading.inspect(index, setting).signals[signal]
                document_card(reading, index, setting, f"{side}_{index}", 110, note=exact(float(f"{score:.5g}")))
            if not rows:
                st.caption(f"No document {side} it depends on this threshold.")


def labels_tab(sample: Sample, setting: Setting) -> None:
    """Always for the whole sample and the overall thresholds, since a slice has few labels."""
    truth, swept = state.truth(sample), sweep(sample, setting, focus(setting))
    if not truth:
        st.info("Mark some documents good or bad, and this tab shows precision and recall, and suggests thresholds.")
        link_to_tab("Mark documents", "documents", "label", ":material/thumbs_up_down:")
        return
    focus_picker(
        setting,
        f"From {truth.good:,} good and {truth.bad:,} bad labels in the whole sample.",
        glossary.PRECISION_RECALL,
    )
    label_caveats(truth, setting)
    chart = accuracy_figure(accuracy_sweep(truth, setting, swept.threshold), swept.scale, swept.value, 280)
    draw(chart, "Precision and recall as the threshold moves", "accuracy", _set_from_click(sample, swept.threshold))
    better = suggestions(truth.sample, truth, setting).to_dict("records")[:3]
    st.markdown(
        "**Suggested thresholds**" if better else "No single threshold would fit the labels better.",
        help=glossary.SUGGESTIONS,
        width="content",
    )
    for row in better:
        with st.container(horizontal=True, vertical_alignment="center"):
            apply = partial(state.tune, {row["name"]: row["threshold"]})
            actions.button("Apply", apply, "suggest", on=f"{row['name']}_{row['threshold']}", size="small")
            scores = f"precision {percent(row['precision_share'])}, recall {percent(row['recall_share'])}"
            st.markdown(f"{literal(row['title'])} at **{exact(row['threshold'])}**: {scores}")
