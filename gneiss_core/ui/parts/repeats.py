"""What a sample repeats, on the Samples page."""

from functools import partial

import streamlit as st

from gneiss_core.analysis.repetition import Repetition, repetition
from gneiss_core.base.provenance import STARTER
from gneiss_core.base.wording import percent
from gneiss_core.charts.words import highlighted_text
from gneiss_core.corpus.byte_tokenizer import GPT2, is_at_hand
from gneiss_core.export.pipelines import dedup_command, recipe_of
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.widgets import jobs
from gneiss_core.ui.widgets.document import from_the_first_mark

SHOWN_PASSAGES = 8


def repeats_panel(sample: Sample) -> None:
    """GPT-2's tokenizer is used if it has been downloaded, since the app contacts no one unasked."""
    tokenizer, info = GPT2 if is_at_hand(GPT2) else STARTER, sample.info
    job = jobs.on_request(
        "Look for repeated passages",
        f"Repeats in {info.name}",
        sample,
        partial(repetition, sample, tokenizer),
        size="small",
        icon=":material/content_cut:",
    )
    if not job or not job.result:
        return
    found: Repetition = job.result
    with st.expander("Repeated passages", expanded=True), st.container(key="repeats"):
        with st.container(horizontal=True):
            for row in found.shares.to_dict("records"):
                touched = f"in {percent(row['documents'])} of documents"
                st.metric(
                    f"Text in repeats of {row['length']} tokens",
                    percent(row["characters"]),
                    touched,
                    "off",
                    delta_arrow="off",
                )
        first = f" in the first {found.documents:,} documents" if found.documents < info.documents else ""
        whose = "GPT-2's" if tokenizer == GPT2 else "the starter tokenizer's"
        st.caption(
            f"In {whose} tokens{first}. "
            "A sample understates the repeats of whole shards, where a passage has more chances to recur."
        )
        if found.passages:
            rows = [{"Removed": p.times, "Passage": " ".join(p.start.split())} for p in found.passages[:SHOWN_PASSAGES]]
            times = st.column_config.NumberColumn(format="%d ×", width=80)
            st.dataframe(rows, column_config={"Removed": times}, hide_index=True, height="content")
        if found.examples:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown("**A document, with its repeats struck out**", width="stretch")
                number = st.pagination(len(found.examples), max_visible_pages=5, key=f"repeat_example_{info.name}")
            pieces = list(found.examples.values())[number - 1]
            st.container(height=220, key=f"struck_{number}").html(
                highlighted_text(from_the_first_mark(pieces), is_struck=True)
            )
        st.markdown("This removes them from a corpus. Then load its output as a sample, and tune on that.")
        st.code(dedup_command(recipe_of(sample), tokenizer), "bash", wrap_lines=True)
