"""The tab of Compare that sets two things against each other: settings, classifiers or samples."""

import math
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gneiss_core.analysis import sample_pairs
from gneiss_core.analysis.browsing import examples
from gneiss_core.analysis.classifier_pairs import classifier_pair, list_rank_gaps, overlap
from gneiss_core.analysis.counting import Unit
from gneiss_core.analysis.filters import Filters
from gneiss_core.analysis.learnt import learnt_terms, stored_terms, term_pattern
from gneiss_core.analysis.retention import agreement, retention
from gneiss_core.analysis.scales import signal_scale
from gneiss_core.analysis.solver import solve_alike
from gneiss_core.analysis.subsets import SubsetQuery
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.wording import compact, counted, exact, interval, listed, percent
from gneiss_core.charts.mix import changes_chart
from gneiss_core.charts.pairs import density_chart, overlaid_chart
from gneiss_core.charts.words import strongest_words_figure
from gneiss_core.classifiers.explanation import extremes
from gneiss_core.classifiers.usage import Usage
from gneiss_core.ensemble.presets import setting_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import Signal
from gneiss_core.ui.parts.comparison import usable_settings
from gneiss_core.ui.parts.thresholds import focus, focus_picker
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, jobs
from gneiss_core.ui.widgets.document import document_card
from gneiss_core.ui.widgets.drawing import draw, link_to_rows, show_documents
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.new_signals import offer_new_signals


def pairs_tab(sample: Sample, setting: Setting) -> None:
    kinds = {"Settings": _two_settings, "Classifiers": _two_classifiers, "Samples": _two_samples}
    with (row := st.container(horizontal=True, vertical_alignment="bottom")):
        kind = st.selectbox("Two", kinds, width=150, key="pair_kind", persist_state="session")
    kinds[kind](sample, setting, row)


def _two_settings(sample: Sample, setting: Setting, row: DeltaGenerator) -> None:
    usable, unit = usable_settings(sample), state.unit(sample)
    names = list(usable)
    with row:
        first = st.selectbox(
            "Setting A", names, format_func=setting_title, width=320, key="setting_a", persist_state="session"
        )
        second = st.selectbox(
            "Setting B",
            names,
            names.index("dclm-baseline") if "dclm-baseline" in names else len(names) - 1,
            setting_title,
            width=320,
            key="setting_b",
            persist_state="session",
        )
    cases = agreement(sample, usable[first], usable[second]).to_dict("records")
    for index, (place, case) in enumerate(zip(st.columns(len(cases), border=True), cases, strict=True)):
        with place, st.container(key=f"case_{index}", gap="xsmall"):
            st.metric(
                ("Kept by both", "Kept only by A", "Kept only by B", "Kept by neither")[index],
                f"{percent(case[f'{unit}_share'])}",
            )
            st.progress(case[f"{unit}_share"])
            st.caption(f"of {unit}, likely {interval(case[f'{unit}_low'], case[f'{unit}_high'])}")
            st.markdown(
                counted(case["documents"], "document")
                + (f", {compact(case['tokens'])} tokens" if sample.info.tokens else "")
            )
            if case["documents"]:
                query = SubsetQuery("agreement", case["id"], setting=usable[first], other_setting=usable[second])
                if case["id"] == "only_b":  # The list has the verdicts of the setting that keeps it.
                    query = SubsetQuery("agreement", "only_a", setting=usable[second], other_setting=usable[first])
                actions.button("Read them", partial(show_documents, query), f"read_{index}", icon=":material/article:")
    _disagreements(sample, cases[1:3], {"A": usable[first], "B": usable[second]})


def _disagreements(sample: Sample, cases: list[Any], settings: dict[str, Setting]) -> None:
    """A document that each setting keeps and the other drops."""
    for place, case, (letter, setting) in zip(st.columns(2), cases, settings.items(), strict=True):
        found = examples(sample, setting, case["condition"], 1, descending=True)
        if len(found) and sample.info.has_text:
            with place:
                document_card(found, 0, setting, f"only_{letter}", 150, note=f"only by {letter}")


def _two_classifiers(sample: Sample, setting: Setting, row: DeltaGenerator) -> None:
    scores, unit = [signal for signal in sample.info.signals if signal.is_score], state.unit(sample)
    offer_new_signals(sample.info, classifiers_only=True)
    if len(scores) < 2:
        st.info("This sample has the scores of fewer than two classifiers. Add one on the Models page.")
        return
    newest = len(scores) - 1 if scores[-1].name not in CLASSIFIERS else 0
    with row:
        a, b = (
            st.selectbox(
                f"Classifier {letter}",
                scores,
                index,
                lambda s: s.title,
                width=200,
                key=f"classifier_{letter}",
                persist_state="session",
            )
            for letter, index in (("A", newest), ("B", 1 if newest != 1 else 0))
        )
        share = (
            st.slider("When each keeps", 1, 99, 30, format="%d%%", width=260, key="same_share", persist_state="session")
            / 100
        )
    pair, shared = classifier_pair(sample, a, b), overlap(sample, a, b, share, unit)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        scales = [signal_scale(sample, signal) for signal in (a, b)]
        draw(density_chart(pair.density, scales, shared.thresholds), "One score against the other", "density")
    with right, st.container(key="likeness"):
        correlation = "n/a" if math.isnan(pair.correlation) else f"{pair.correlation:.2f}"
        st.metric(
            "Rank correlation", correlation, help="1 if they put the documents in the same order, and 0 if unrelated."
        )
        st.metric(
            literal(f"Of what {a.title} keeps, {b.title} keeps"), percent(shared.both / (shared.shares[0] or math.nan))
        )
        kept = [
            f"{s.title} keeps {percent(k)} above {exact(t)}"
            for s, k, t in zip((a, b), shared.shares, shared.thresholds, strict=True)
        ]
        st.caption(literal(f"Of the {unit}, {listed(kept)}: the dashed lines."))
        links = link_to_rows("rank_gap", list_rank_gaps(sample, a.name, b.name), sample, setting, f"{a.name} {b.name}")
        for side, (title, query) in links.items():
            actions.button(literal(title), partial(show_documents, query), f"apart_{side}", icon=":material/article:")
    if sample.info.has_text:
        _learnt(sample, a)


def _learnt(sample: Sample, signal: Signal) -> None:
    models = state.models()

    def show(words: str) -> None:
        usage = models.usage(signal.name) if signal.name in models.classifiers else Usage()
        show_documents(None, Filters(search=f"/{term_pattern(words, usage)}/"))

    caption = "What each adds to the average document's log-odds. Click a bar to read its documents."
    with st.card(literal(f"What {signal.title} has learnt"), caption=caption, height="content", key="learnt"):
        if (terms := stored_terms(sample, signal.name)) is None:
            work = partial(learnt_terms, sample, models, signal.name)
            jobs.on_request("Find its strongest words", f"{signal.title} on {sample.info.name}", sample, work)
            return
        for place, (length, rows) in zip(st.columns(2), terms.groupby("words"), strict=False):
            with place:
                st.markdown("**Words**" if length == 1 else "**Pairs**")
                draw(strongest_words_figure(extremes(rows, 12)), "The strongest terms", f"learnt_{length}", show)


def _two_samples(sample: Sample, setting: Setting, row: DeltaGenerator) -> None:
    if not (names := [name for name in state.sample_names() if name != sample.info.name]):
        st.info("Load another sample, such as a newer crawl, to see whether this setting holds there too.")
        return
    with row:
        name = st.selectbox(
            literal(f"{sample.info.name} against"), names, width=260, key="other_sample", persist_state="session"
        )
    other = state.workspace().sample_or_demo(name, state.models)
    sample_pairs.require_comparable(sample, other, setting)
    unit = state.unit(sample)
    kept = [retention(one, [setting]).iloc[0] for one in (sample, other)]
    *figures, remedy = st.columns([1, 1, 2], border=True)
    for place, one, theirs in zip(figures, (sample, other), kept, strict=True):
        place.metric(literal(f"Kept of {one.info.name}"), percent(theirs[f"{unit}_share"]))
        place.caption(f"of {unit}, likely {interval(theirs[f'{unit}_low'], theirs[f'{unit}_high'])}")
    with remedy:
        _restoring(other, setting, kept[0][f"{unit}_share"], unit)
    with st.card("Their scores", height="content"):
        focus_picker(setting)
        signal = setting.definitions[focus(setting)].signal
        scale, shares = sample_pairs.distributions((sample, other), signal, unit)
        draw(overlaid_chart(scale, shares, setting.thresholds[focus(setting)], unit), "Both distributions", "overlaid")
    left, right = st.columns(2)
    caption = literal(f"How much more, or less, is kept of {name}.")
    with left, st.card("Which gates account for it", caption=caption, height="content"):
        draw(changes_chart(sample_pairs.change_by_reason(sample, other, setting, unit), unit), "By reason", "by_reason")
    if shared := sample_pairs.shared_dimensions(sample, other):
        with right, st.card("Which slices account for it", height="content"):
            dimension = st.selectbox(
                "Slice by", shared, label_visibility="collapsed", key="drift_dimension", persist_state="session"
            )
            changes = sample_pairs.change_by_slice(sample, other, setting, dimension, unit)
            draw(changes_chart(changes, unit), "By slice", "by_slice")


def _restoring(other: Sample, setting: Setting, share: float, unit: Unit) -> None:
    solution = solve_alike(other, setting, share, unit)
    solved = solution.setting
    values = listed([f"{setting.definitions[name].title} {exact(solved.thresholds[name])}" for name in solution.moved])
    own = ", and each slice's own," if solved.slices else ""
    st.markdown(
        literal(f"{values}{own} would keep {percent(solution.share)} of {other.info.name}. {solution.shortfall or ''}")
    )
    actions.button("Use these thresholds", partial(state.edit, lambda _: solved), "restore_budget", size="small")
