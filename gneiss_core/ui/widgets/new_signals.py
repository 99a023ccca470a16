"""The offer to score a sample with the classifiers that were added after it."""

from functools import partial

import streamlit as st

from gneiss_core.base.wording import listed
from gneiss_core.samples.building import extend_sample, list_replaced_classifiers, signals_to_gain
from gneiss_core.samples.sample import SampleInfo
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import jobs
from gneiss_core.ui.widgets.escaping import literal


def render_stale_scores_warning(info: SampleInfo) -> None:
    if replaced := list_replaced_classifiers(info, state.models().provenance):
        with st.container(horizontal=True, vertical_alignment="center"):
            words = f"This sample's scores for {listed(replaced)} are from a classifier that has since been replaced."
            st.warning(literal(words), icon=":material/history:")
            _render_scoring_button(info, classifiers_only=False)


def offer_new_signals(info: SampleInfo, classifiers_only: bool = False) -> None:
    """For a page with `render_stale_scores_warning`, which has the same button if a classifier was replaced."""
    if not list_replaced_classifiers(info, state.models().provenance):
        _render_scoring_button(info, classifiers_only)


def _render_scoring_button(info: SampleInfo, classifiers_only: bool) -> None:
    models, workspace = state.models(), state.workspace()
    gained = [s for s in signals_to_gain(info, models) if s.model or not classifiers_only]
    if gained and workspace.owns_sample(info.name):
        sample = workspace.sample(info.name)
        names = listed(list(dict.fromkeys(signal.model or signal.name for signal in gained)))
        is_replacement = bool(list_replaced_classifiers(info, models.provenance))
        jobs.on_request(
            literal(f"Update the scores of {names}" if is_replacement else f"Add {names} to this sample"),
            f"{names} for {info.name}",
            sample,
            partial(extend_sample, sample, models),
            icon=":material/add:",
            size="small",
        )
