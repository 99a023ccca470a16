"""The top of a page: its title, and the pickers for the sample, the setting and the unit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from gneiss_core.analysis.counting import UNITS
from gneiss_core.analysis.scored_documents import ScoredDocuments
from gneiss_core.base.provenance import STARTER, Provenance
from gneiss_core.base.wording import listed
from gneiss_core.ensemble.editing import without_missing_signals
from gneiss_core.ensemble.presets import PRESETS, setting_title
from gneiss_core.ensemble.recipe_gates import gate_title
from gneiss_core.ensemble.setting import CHANGED, Setting
from gneiss_core.samples.demo import DEMO
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.callbacks import following
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import render_unseen_values
from gneiss_core.ui.widgets.new_signals import render_stale_scores_warning

LONGEST_CHANGED_NAME = 14
STALE_MARK = "Outdated: "


def header(heading: str) -> Any:
    """The page's title, in a row to which the caller adds its pickers."""
    row = st.container(horizontal=True, vertical_alignment="center")
    row.title(heading, anchor=False, width="stretch")
    return row


def models_badge(models: Provenance) -> None:
    is_starter = models.base == STARTER
    st.badge(
        literal(models.full_title[0].upper() + models.full_title[1:]),
        icon=":material/memory:",
        color="violet" if is_starter else "green",
        help=glossary.STARTER if is_starter else literal(str(models)),
    )


def sample_picker() -> Sample:
    """Also says which models scored the sample."""
    badge = st.container(width="content")
    current = state.sample_name()
    names = list(dict.fromkeys([*state.sample_names(), current]))
    st.selectbox(
        "Sample",
        names,
        names.index(current),
        format_func=lambda name: "Demo (model-written)" if name == DEMO else name,
        **following("sample_picker", current, state.choose_sample),
        label_visibility="collapsed",
        icon=":material/database:",
        width=215,
    )
    sample = state.sample()
    with badge:
        models_badge(sample.info.models)
    return sample


def _shortened(name: str) -> str:
    """The end of a long name would be cut off, and with it the word that it has been changed."""
    stem = (title := setting_title(name)).removesuffix(CHANGED)
    return (
        f"{stem[:LONGEST_CHANGED_NAME].rstrip()}…{CHANGED}"
        if stem != title and len(stem) > LONGEST_CHANGED_NAME + 1
        else title
    )


def setting_picker() -> Setting:
    """A changed setting is listed apart from the one that it came from, so neither passes for the other."""
    current = state.named_setting()
    settings = {current.name: current} | state.settings() if state.setting_is_changed() else state.settings()
    models = state.models().provenance
    stale = {name for name, setting in settings.items() if setting.is_tuned_on_replaced(models)}
    st.selectbox(
        "Setting",
        list(settings),
        list(settings).index(current.name),
        format_func=lambda name: STALE_MARK * (name in stale) + _shortened(name),
        **following(
            "setting_picker", current.name, lambda name: state.use_setting(state.settings().get(name, state.setting()))
        ),
        label_visibility="collapsed",
        icon=":material/tune:",
        width=250,
    )
    return current


def pickers() -> tuple[Sample, Setting]:
    """The sample, the setting, and whether to count documents or tokens."""
    sample, setting = sample_picker(), setting_picker()
    st.segmented_control(
        "Count in",
        UNITS,
        default=state.unit(sample),
        format_func=str.capitalize,
        required=True,
        **following("unit_picker", state.unit(sample), partial(setattr, state.get_view(), "unit")),
        label_visibility="collapsed",
        disabled=not sample.info.tokens,
    )
    return sample, setting


def stop_unless_usable(
    setting: Setting, scores: Sample | ScoredDocuments, render_fallback: Callable[[], None] | None = None
) -> None:
    """A dead end that offers the way out, and then whatever `render_fallback` can still show."""
    if isinstance(scores, Sample):
        render_stale_scores_warning(scores.info)
    if obstacle := scores.obstacle(setting):
        st.warning(literal(f"{setting_title(setting.name)} cannot be used here. {obstacle}"), icon=":material/block:")
        reduced = without_missing_signals(setting, scores.signals_for(setting))
        usable = next((other for other in {**PRESETS, **state.settings()}.values() if not scores.obstacle(other)), None)
        with st.container(horizontal=True, vertical_alignment="center"):
            models = scores.info.models if isinstance(scores, Sample) else scores.models
            # Within one set, a retrained classifier's old thresholds are a fair start. They never move to another set.
            is_same_set = setting.tuned_on and setting.tuned_on.title == models.title
            if is_same_set and not scores.obstacle(
                retuned := state.setting().changed(tuned_on=models, tuned_shares=None)
            ):
                actions.button("Tune it again on these models", partial(state.use_setting, retuned), "retune")
            if reduced and not scores.obstacle(reduced):
                left_out = listed([gate_title(gate) for gate in setting.gates if gate not in reduced.gates])
                unsaved = reduced.changed(name=state.setting().name)
                label = literal(f"Use it without {left_out}")
                actions.button(label, partial(state.use_setting, unsaved), "use_reduced", type="primary")
            if usable:
                label = literal(f"Use {setting_title(usable.name)}")
                actions.button(label, partial(state.use_setting, usable), "use_other")
            st.page_link("pages/samples.py", label="Load or rescore a sample", icon=":material/database:")
            st.page_link("pages/models.py", label="Choose models", icon=":material/memory:")
        if usable and state.setting_is_changed():
            st.caption("Your changes are not lost: Undo on the Tune page brings them back.")
        if render_fallback:
            render_fallback()
        st.stop()
    if isinstance(scores, Sample):
        render_unseen_values(scores, setting)
