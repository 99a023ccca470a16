"""What a setting keeps, in one line, with the ways on from there."""

from functools import partial

import pandas as pd
import streamlit as st

from gneiss_core.analysis.amounts import parse_corpus_size, project
from gneiss_core.analysis.counting import UNITS
from gneiss_core.analysis.retention import undecided_documents
from gneiss_core.base.wording import compact, counted, interval, percent
from gneiss_core.ensemble.presets import format_subject
from gneiss_core.ensemble.rounding import rounding_notes
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.callbacks import following
from gneiss_core.ui.widgets.drawing import link_to_verdict, show_documents
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.report_dialog import report_dialog


def headline(sample: Sample, setting: Setting, kept: pd.Series[float], is_named: bool = True) -> None:
    subject = f"{literal(format_subject(setting.name, sample.info.models))} keeps" if is_named else "Keeps"
    info, unit = sample.info, state.unit(sample)
    units = UNITS if info.tokens else UNITS[:1]
    shares = " and ".join(f":blue[{percent(kept[f'{name}_share'])}] of {name}" for name in units)
    counts = [
        f"{kept['documents']:,.0f} of {counted(info.documents, 'document')}",
        f"{compact(kept['tokens'])} of {compact(info.tokens)} tokens",
    ]
    intervals = [interval(kept[f"{name}_low"], kept[f"{name}_high"]) for name in units]
    with st.container(key="headline"):
        figures = st.container(gap=None, key="count")
        figures.header(f"{subject} {shares}", anchor=False)
        details = " · ".join(f"{count} (likely {likely})" for count, likely in zip(counts, intervals, strict=False))
        figures.caption(details, help=glossary.INTERVALS, width="content")
        with st.container(horizontal=True, vertical_alignment="center"):
            for label, is_kept in ((":blue[Read kept]", True), (":orange[Read dropped]", False)):
                read = partial(show_documents, link_to_verdict(setting, is_kept).query)
                actions.button(label, read, f"read_{is_kept}", type="tertiary", icon=":material/article:", size="small")
            actions.dialog_button(
                "Report", report_dialog, "report", type="tertiary", size="small", icon=":material/description:"
            )
            _corpus_box()
            if projection := project(sample, kept, unit, state.corpus()):
                st.markdown(f"Would keep **{str(projection).replace(' from', '** from', 1)}", width="content")
    _rounding_warning(sample, setting)


def _corpus_box() -> None:
    def set_corpus(typed: str) -> None:
        if text := typed.strip():
            parse_corpus_size(text)
        state.get_view().corpus = text

    corpus = state.get_view().corpus
    with st.popover("Scale to a corpus", type="tertiary", icon=":material/open_in_full:", size="small"):
        st.text_input(
            "Size of the corpus",
            corpus,
            placeholder="15 T tokens",
            **following("corpus_box", corpus, set_corpus, is_typed=True),
        )
        st.caption("FineWeb has 15 T tokens. Left empty, it is the corpus that the sample was drawn from.")


def _rounding_warning(sample: Sample, setting: Setting) -> None:
    if (notes := rounding_notes(setting, sample.info.rounded)) and (undecided := undecided_documents(sample, setting)):
        stake = f"The verdict of {counted(undecided, 'document')} depends on it."
        st.warning(" ".join([*notes, stake]), icon=":material/straighten:")
