"""The tabs of the Compare page."""

import time
from dataclasses import replace

import pandas as pd
import streamlit as st

from gneiss_core.analysis.accuracy import accuracy
from gneiss_core.analysis.amounts import parse_amount, share_of_corpus
from gneiss_core.analysis.counting import Unit, usual_unit
from gneiss_core.analysis.filters import Filters
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.slices import (
    LENGTH,
    MAX_SLICES,
    TOPIC,
    dimensions,
    get_dimension_id,
    match_remainder,
    mix,
    slices,
)
from gneiss_core.analysis.solver import Solution, solve_alike
from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import counted, exact, percent
from gneiss_core.charts import comparison
from gneiss_core.charts.mix import mix_chart
from gneiss_core.charts.style import estimates
from gneiss_core.ensemble.presets import SINGLE_GATES, distinct_titles, setting_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary, jobs
from gneiss_core.ui.widgets.callbacks import remembered
from gneiss_core.ui.widgets.drawing import draw, draw_with_documents, link_to_rows, link_to_verdict
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import label_caveats, show_error
from gneiss_core.ui.widgets.new_signals import offer_new_signals


def _all_settings() -> dict[str, Setting]:
    """The setting in use first, then the saved ones, then the presets."""
    current = state.named_setting()
    saved = state.settings()
    return {current.name: current} | {name: setting for name, setting in saved.items() if name != current.name}


def usable_settings(sample: Sample) -> dict[str, Setting]:
    return {name: setting for name, setting in _all_settings().items() if not sample.obstacle(setting)}


def settings_tab(sample: Sample, setting: Setting) -> None:
    usable = usable_settings(sample)
    with st.container(horizontal=True, vertical_alignment="center"):
        names = st.multiselect(
            "Settings",
            usable,
            format_func=setting_title,
            placeholder="Yours and the main presets",
            label_visibility="collapsed",
            key="compared",
            persist_state="session",
        )
        is_levelled = st.toggle(
            "Solve all to one budget", help=glossary.SAME_BUDGET, key="levelled", persist_state="session"
        )
        if is_levelled:
            usual = f"30% of {usual_unit(sample)}"
            budget = st.text_input(
                "Budget", usual, label_visibility="collapsed", width=170, **remembered("common_budget")
            )
    hidden = (
        [] if st.session_state.get("single_gates") else [n for n in usable if n in SINGLE_GATES and n != setting.name]
    )
    settings = [usable[name] for name in names or usable if names or name not in hidden]
    titles = distinct_titles(settings)
    solutions = _solved(sample, dict(zip(titles, settings, strict=True)), budget) if is_levelled else []
    settings = [solution.setting for solution in solutions] or settings
    kept = retention(sample, settings).assign(setting=titles)
    if short := [(name, s.shortfall) for name, s in zip(titles, solutions, strict=False) if s.shortfall]:
        with st.expander(f"{counted(len(short), 'setting')} cannot reach this budget", icon=":material/warning:"):
            for name, shortfall in short:
                st.markdown(f"**{literal(name)}**: {literal(shortfall)}")
    draw_with_documents(
        comparison.retention_chart(kept),
        "Documents and tokens that each setting keeps",
        "retention",
        {row: link_to_verdict(one, True) for row, one in enumerate(settings)},
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if not names:
            st.toggle("Each gate alone, too", key="single_gates", persist_state="session")
        offer_new_signals(sample.info, classifiers_only=True)
    _table(sample, settings, kept, solutions)
    for file, error in state.workspace().settings().errors.items():
        actions.unreadable_item(file, error)
    if fault := state.labels_and_fault(sample)[1]:
        show_error(fault)
    for other in _all_settings().values():
        if obstacle := sample.obstacle(other):
            st.caption(f"**{literal(setting_title(other.name))}** is left out. {literal(obstacle)}")


def _solved(sample: Sample, settings: dict[str, Setting], text: str) -> list[Solution]:
    """Each under a name that says what it has become."""
    try:
        budget = parse_amount(text, state.unit(sample))
        share = share_of_corpus(budget, sample, state.corpus())
        solved, place, start = {}, st.empty(), time.monotonic()
        for title, setting in settings.items():
            solved[title] = solve_alike(sample, setting, share, budget.unit)
            if time.monotonic() - start > jobs.FIRST_LOOK_SECONDS:
                place.progress(len(solved) / len(settings), f"Solved {len(solved)} of {len(settings)} settings")
        place.empty()
        st.caption(f"Each is solved to keep {budget}.")
        return [
            replace(found, setting=found.setting.changed(name=f"{title}, solved for {budget}"))
            for title, found in solved.items()
        ]
    except GneissError as error:
        show_error(error)
        return []


def _table(sample: Sample, settings: list[Setting], kept: pd.DataFrame, solutions: list[Solution]) -> None:
    columns = {"Setting": kept["setting"]}
    number, formats = st.column_config.NumberColumn, {}
    figures = {"documents": kept, "tokens": kept} if sample.info.tokens else {"documents": kept}
    if truth := state.truth(sample):
        figures |= dict.fromkeys(("precision", "recall"), accuracy(truth, settings))
    for name, frame in figures.items():
        heading = name.capitalize()
        if name in frame:
            columns[f"{heading} kept"], formats[f"{heading} kept"] = frame[name], number(format="localized")
            heading = f"Of all {name}"
        columns[heading], formats[heading] = (
            100 * frame[f"{name}_share"],
            number(format="%.1f%%", help=None if name in frame else glossary.PRECISION_RECALL),
        )
        columns[f"{name}_interval"], formats[f"{name}_interval"] = (
            estimates(frame, name)["interval"],
            st.column_config.TextColumn("95% interval"),
        )
    if solutions:
        columns["Solved to"] = pd.Series(
            [", ".join(f"{name} {exact(s.setting.thresholds[name])}" for name in s.moved) for s in solutions]
        )
    st.dataframe(
        pd.DataFrame(columns | {"Rule": kept["rule"]}),
        column_config=formats,
        hide_index=True,
        height="content",
        placeholder="",
        key="figures",
    )
    if truth:
        label_caveats(truth, *settings)


def mix_tab(sample: Sample, setting: Setting) -> None:
    if not (offered := dimensions(sample)):
        st.info("This sample has no topics, lengths, addresses or categories to slice it by.")
        return
    unit = state.unit(sample)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        dimension = st.selectbox("Slice by", offered, width=320, key="dimension", persist_state="session")
        others = {name: other for name, other in usable_settings(sample).items() if name != setting.name}
        beside = st.multiselect(
            "Beside",
            others,
            format_func=setting_title,
            placeholder="Other settings",
            max_selections=5,
            key="beside",
            persist_state="session",
        )
    rows, found = (
        mix(sample, [setting, *map(others.__getitem__, beside)], dimension, unit),
        slices(sample, setting, dimension, unit),
    )
    largest = "" if dimension in (LENGTH, TOPIC) else f"Up to {MAX_SLICES} slices, the largest in {unit}."
    if remainder := found[f"{unit}_before"][match_remainder(found)].sum():
        largest += f" The other {percent(remainder)} is in the table."
    if dimension == TOPIC and beside:
        largest = literal(f"The topic thresholds are those of {setting_title(setting.name)}.")
    left, right = st.columns(2)
    with left, st.card("What the corpus is made of", caption=f"Before and after. {largest}", height="content"):
        draw(mix_chart(rows, unit), "Each slice's share of the corpus, before and after", "mix")
    with right, st.card("What is kept of each", caption="Click a bar to read what is kept.", height="content"):
        chart = comparison.slices_chart(found, retention(sample, [setting])[f"{unit}_share"][0], unit)
        links = link_to_rows("slice", found, sample, setting, f"{get_dimension_id(sample, dimension)} {unit}")
        draw_with_documents(chart, "The share of each slice that is kept", "slices", links, Filters(verdict="kept"))
    _mix_table(rows, unit)


def _mix_table(rows: pd.DataFrame, unit: Unit) -> None:
    settings = [theirs.reset_index(drop=True) for _, theirs in rows.groupby("setting", sort=False)]
    first = settings[0]
    columns = {
        "Slice": first["slice"],
        f"{unit.capitalize()} in": first[f"{unit}_in"],
        "Share before": first[f"{unit}_before"],
    }
    for theirs in settings:
        whose = f", {theirs['setting'][0]}" if settings[1:] else ""
        aligned = first[["slice"]].merge(theirs.drop_duplicates("slice"), how="left")
        fields = {"Kept": unit, "Lost": f"{unit}_lost", "Share after": f"{unit}_after"}
        columns |= {heading + whose: aligned[field] for heading, field in fields.items()}
    table = pd.DataFrame(
        {name: 100 * values if name.startswith("Share") else values for name, values in columns.items()}
    )
    formats = {
        name: st.column_config.NumberColumn(format="%.1f%%" if name.startswith("Share") else "localized")
        for name in list(columns)[1:]
    }
    formats["Slice"] = st.column_config.TextColumn(width=170, pinned=True)
    st.dataframe(table, column_config=formats, hide_index=True, height="content", placeholder="", key="mix_table")
