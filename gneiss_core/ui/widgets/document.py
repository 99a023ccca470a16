"""One document: its verdict, its signals and its text."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, Literal

import pandas as pd
import streamlit as st

from gneiss_core.analysis.browsing import pieces_around_matches
from gneiss_core.analysis.inspection import Inspection
from gneiss_core.analysis.scored_documents import ScoredDocuments
from gneiss_core.analysis.verdict_change import flip_in_words, smallest_flip
from gneiss_core.base.names import digest
from gneiss_core.base.provenance import Provenance
from gneiss_core.base.wording import compact, percent
from gneiss_core.charts.document import band_figure, confidence_figure, top_labels_chart
from gneiss_core.charts.words import SHOWN_BYTES, coloured_text, highlighted_text, strongest_words_figure
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.ensemble.presets import setting_title
from gneiss_core.ensemble.recipe_gates import GATE_HELP, THRESHOLDS, gate_title
from gneiss_core.ensemble.rule import Gate, Join, Not, Rule
from gneiss_core.ensemble.setting import Setting
from gneiss_core.signals.catalogue import Signal, score_of
from gneiss_core.ui.session import state, url_state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.drawing import draw
from gneiss_core.ui.widgets.escaping import code, literal

SHOWN_CHARACTERS, LEAD_CHARACTERS = 20_000, 120
STRONGEST_WORDS, TOP_LABELS = 6, 5


def _verdict(document: Inspection) -> str:
    return ":blue[:material/check_circle: Kept]" if document.kept else ":orange[:material/cancel: Dropped]"


def verdict_panel(document: Inspection, place: str | None, can_be_changed: bool, models: Provenance) -> None:
    with st.container(gap="xsmall", key="verdict"):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="rule"):
            st.header(_verdict(document), anchor=False, width="content")
            if place:
                st.markdown(code(place[:200]), width="content")
            if document.signals:
                st.markdown(f"&nbsp; {_drawn(document.setting.tree, document)}", width="content")
        st.markdown(literal(" ".join(document.explanation())))
        if document.signals:
            flip = smallest_flip(document)
            with st.container(horizontal=True, vertical_alignment="center"):
                st.caption(f":material/swap_vert: {literal(flip_in_words(document, flip))}", width="content")
                if flip and can_be_changed:
                    apply = partial(state.tune, flip, document.own_slice, models)
                    actions.button("Apply", apply, "flip", on=digest(repr(flip)), size="small")


def _drawn(rule: Rule, document: Inspection, is_nested: bool = False) -> str:
    match rule:
        case Gate(name):
            colour, icon = ("blue", "check") if document.passes[name] else ("orange", "close")
            return f":{colour}-badge[:material/{icon}: {literal(gate_title(name))}]"
        case Not(operand):
            return f"not {_drawn(operand, document, True)}"
        case Join(operator, operands):
            joined = f" {operator} ".join(_drawn(operand, document, True) for operand in operands)
            return f"( {joined} )" if is_nested else joined


def signal_panels(document: Inspection, percentiles: Mapping[Signal, float], sample_name: str) -> None:
    def place_in_sample(signal: Signal) -> str | None:
        return literal(f"Higher than {percent(percentiles[signal])} of the sample") if signal in percentiles else None

    if any(signal.is_score for signal in document.signals):
        caption = (
            literal(f"On the right, its percentile in the sample “{sample_name}”")
            if any(signal.is_score for signal in percentiles)
            else None
        )
        with st.card("Classifiers", caption=caption, help=glossary.HQ_CC, key="classifiers", height="content"):
            draw(confidence_figure(document, percentiles), "Each classifier's hq and cc confidence", "confidences")
    bands = {t.gate: t.signal for t in THRESHOLDS.values() if t.signal.kind == "number"}
    for place, (gate, signal) in zip(st.columns(2), bands.items(), strict=True):
        if signal in document.signals:
            with (
                place,
                st.card(gate_title(gate), caption=place_in_sample(signal), help=GATE_HELP[gate], key=gate),
            ):
                draw(band_figure(document, gate, signal), f"{signal.title} against its band", signal.name)


def top_labels_panel(reading: ScoredDocuments, index: int, models: ModelSet) -> None:
    """For each classifier that has many."""
    for signal in reading.available if reading.text(index).strip() else ():
        is_at_hand = signal.kind == "category" and not models.provenance.differences(reading.models, [signal])
        if is_at_hand and (model := models.general_model(signal.model or "")):
            chances = pd.Series(model.probabilities(reading.texts[index : index + 1])[0], model.description.labels)
            top = chances.iloc[model.tie_order].nlargest(TOP_LABELS).rename_axis("label").reset_index(name="confidence")
            with st.card(literal(f"Top labels of {signal.model}"), height="content"):
                draw(top_labels_chart(top), "The likeliest labels", f"labels_{signal.name}")


def words_panel(reading: ScoredDocuments, index: int, models: ModelSet) -> None:
    """The text, coloured by a classifier that the visitor chooses."""
    text = reading.text(index)
    usable = [
        s.model
        for s in reading.available
        if s.model in models.classifiers and not models.provenance.differences(reading.models, [s])
    ]
    if not text.strip():
        st.info("There is no text to show.")
        return
    if not usable:
        text_panel(text, 420)
        st.caption("Word colours need the models that made these scores. Choose them on the Models page.")
        return
    with st.card("Why: each word's share of the score", help=glossary.WORDS, key="words", height="content"):
        name = st.pills(
            "Classifier",
            list(dict.fromkeys(usable)),
            default=usable[0],
            required=True,
            format_func=lambda s: literal(score_of(s).title),
            label_visibility="collapsed",
            size="small",
            wrap=True,
            key="explained",
            persist_state="session",
        )
        explanation = models.explain(text, name)
        with _scrolling(text, "words", 330 if len(text) > 900 else "content"):
            st.html(coloured_text(explanation))
        whose = "" if score_of(name) in reading.available else " for the top label"
        notes = [f"The shares add up to the log-odds of {explanation.logit:+.2f}{whose}."]
        if len(explanation.data) > SHOWN_BYTES:
            notes.append("Only the start is shown, but every word counts.")
        if explanation.unread.strip():
            notes.append("fastText stops at a literal `</s>`, so the text after it is unread.")
        st.caption(" ".join(notes))
        draw(
            strongest_words_figure(explanation.strongest(STRONGEST_WORDS)),
            "The strongest words for and against",
            "strongest",
        )


def _scrolling(text: str, place: str, height: int | Literal["content"], border: bool = False) -> Any:
    """A new box for each text, so that it opens at the top."""
    return st.container(height=height, border=border, key=f"{place}_text_{hash(text[:SHOWN_CHARACTERS])}")


def text_panel(text: str, height: int) -> None:
    with _scrolling(text, "panel", height, border=True):
        st.text(text[:SHOWN_CHARACTERS], width="stretch")
        if len(text) > SHOWN_CHARACTERS:
            st.caption(f"The first {SHOWN_CHARACTERS:,} of {compact(len(text))} characters. All were scored.")


@dataclass
class OpenedDocument:
    """The document of a sample that was last opened on the Score page."""

    documents: ScoredDocuments | None = None
    index: int = 0
    setting: Setting | None = None  # that listed it
    setting_in_use: Setting | None = None  # at that time

    def get_setting(self) -> Setting:
        return self.setting if self.setting and self.setting_in_use == state.setting() else state.named_setting()


def _open_in_score(reading: ScoredDocuments, index: int, setting: Setting) -> None:
    opened = state.get_state(OpenedDocument)
    opened.documents, opened.index, opened.setting, opened.setting_in_use = reading, index, setting, state.setting()
    st.session_state["score_source"] = "From the sample"
    url_state.go_to("score")


def other_setting_note(setting: Setting) -> None:
    """For documents that were listed by another setting than the one in use."""
    if setting != state.named_setting():
        words = f"Verdicts here are those of **{literal(setting_title(setting.name))}**, which made the list."
        st.info(f"{words} The setting in use is still the one at the top.", icon=":material/tune:")


def document_card(
    reading: ScoredDocuments,
    index: int,
    setting: Setting,
    key: str,
    height: int,
    note: str = "",
    pattern: str | None = None,
) -> None:
    """A document of a sample, to read in place."""
    document = reading.inspect(index, setting)
    with st.container(border=True, gap="xsmall", key=key, height="content" if note else "stretch"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{_verdict(document)}** &nbsp; {note}", width="stretch")
            actions.button(
                "Open in Score",
                partial(_open_in_score, reading, index, setting),
                f"{key}_open",
                on=reading.rows[index],
                type="tertiary",
                size="small",
                icon=":material/open_in_new:",
            )
        st.caption(
            code(reading.places[index][:200]) + (f"  \n{literal(document.explanation()[0])}" if not note else "")
        )
        with _scrolling(reading.text(index), key, height):
            if pattern:
                st.html(
                    highlighted_text(
                        from_the_first_mark(pieces_around_matches(reading.text(index), pattern, SHOWN_CHARACTERS))
                    )
                )
            else:
                st.text(reading.text(index)[:SHOWN_CHARACTERS] or "(no text)", width="stretch")


def from_the_first_mark(pieces: list[str]) -> list[str]:
    """A box cannot be scrolled to it, so the text starts shortly before."""
    if pieces[1:] and len(pieces[0]) > 2 * LEAD_CHARACTERS:
        pieces = [f"… {pieces[0][-LEAD_CHARACTERS:].partition(' ')[2]}", *pieces[1:]]
    starts = accumulate(map(len, pieces), initial=0)
    return [
        piece[: SHOWN_CHARACTERS - start]
        for piece, start in zip(pieces, starts, strict=False)
        if start < SHOWN_CHARACTERS
    ]
