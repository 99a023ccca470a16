"""Errors, and warnings about the figures on a page."""

from collections.abc import Sequence

import streamlit as st

from gneiss_core.analysis.accuracy import Truth
from gneiss_core.analysis.counting import without_value
from gneiss_core.analysis.slices import slice_sizes
from gneiss_core.base.wording import counted
from gneiss_core.documents.problems import Unreadable
from gneiss_core.ensemble.column_audit import describe_unseen_values
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import whole_of
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets.escaping import literal

SHOWN_NOTES = 5


def show_error(error: Exception | str) -> None:
    st.error(literal(state.access().shown(str(error))), icon=":material/error:")


def missing_values_note(sample: Sample, column: str, is_kept: bool) -> None:
    """`is_kept` says whether the gate on `column` has `on_missing` set to keep."""
    if missing := without_value(sample, column):
        effect = "are not dropped for that" if is_kept else "fail at any threshold"
        words = f"{missing:,} of {counted(sample.info.documents, 'document')} have no {column}, and {effect}."
        st.info(literal(words), icon=":material/info:")
    error_count, first_error = whole_of(sample).count_number_errors(column)
    if error_count:
        words = f"In {counted(error_count, 'document')}, {first_error}. A filter reports such rows as unreadable."
        st.warning(literal(words), icon=":material/warning:")


def render_unseen_values(sample: Sample, setting: Setting) -> None:
    for category, values in setting.named_values.items():
        seen = set(slice_sizes(sample, category)["value"])
        if unseen := [value for value in values if value not in seen]:
            st.caption(literal(describe_unseen_values(category.title, unseen)))


def label_caveats(truth: Truth, *settings: Setting) -> None:
    if caveats := truth.caveats_for(settings):
        st.warning(" ".join(caveats), icon=":material/warning:")


def reading_notes(notes: Sequence[str]) -> None:
    """Which column was scored, and what was passed over."""
    for note in notes[:SHOWN_NOTES]:
        st.caption(literal(note))
    if notes[SHOWN_NOTES:]:
        with st.expander(counted(len(notes) - SHOWN_NOTES, "more note")):
            st.text("\n".join(notes[SHOWN_NOTES:]))


def unreadable_report(unreadable: Unreadable, key: str = "unreadable") -> None:
    if unreadable:
        st.warning(f"{unreadable} Everything else was loaded.", icon=":material/warning:")
        rows = [{"File": p.file, "Line": p.line, "Problem": p.message} for p in unreadable.problems]
        st.dataframe(rows, hide_index=True, placeholder="", key=key)
