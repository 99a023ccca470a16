"""The Label tab of the Documents page: marking documents, and what the marks say of the setting."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakSet

import streamlit as st

from gneiss_core.analysis.accuracy import accuracy, column_values, next_near_row, next_random_row
from gneiss_core.analysis.scales import signal_scale
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.slices import category_columns
from gneiss_core.base.wording import exact, interval, listed, percent
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.labels import ColumnLabels, Mark, Origin
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import own_signal
from gneiss_core.ui.parts.thresholds import focus, focus_picker
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.document import text_panel
from gneiss_core.ui.widgets.escaping import code, literal
from gneiss_core.ui.widgets.messages import label_caveats
from gneiss_core.ui.widgets.tabs import link_to_tab

DRAWS: dict[Origin, str] = {"random": "A random draw", "near": "Near a threshold"}


# A tab that was closed must not hold its document for long.
TURN_SECONDS = 600


@dataclass(eq=False)
class _Desk:
    """One tab's work on one sample."""

    labels_file: Path | None = None
    row: int | None = None
    draw: object = None  # how the row was chosen
    seen_at: float = 0
    skipped: list[int] = field(default_factory=list)
    marked: list[tuple[int, Mark]] = field(default_factory=list)


_desks: WeakSet[_Desk] = WeakSet()
_dealing = threading.Lock()


def _mark(sample: Sample, row: int, mark: Mark | None, desk: _Desk | None = None) -> None:
    state.workspace().change_labels(sample, lambda labels: labels.marked(row, mark))
    if desk and mark and (row, mark) not in desk.marked:
        desk.marked.append((row, mark))


def mark_buttons(sample: Sample, row: int, origin: Origin, desk: _Desk | None = None) -> None:
    current = state.labels(sample).marks.get(row)
    with st.container(horizontal=True, width="content", gap="xsmall"):
        for label, icon, is_good in (("Good", "thumb_up", True), ("Bad", "thumb_down", False)):
            is_set = current is not None and current.is_good == is_good
            actions.button_with_key(
                label,
                partial(_mark, sample, row, None if is_set else Mark(is_good=is_good, origin=origin), desk),
                f"mark_{label}",
                on=f"{sample.info.documents_id}_{row}",
                icon=f":material/{icon}:",
                shortcut=label[0],
                type="primary" if is_set else "secondary",
            )


def _undo(sample: Sample, desk: _Desk) -> None:
    """Only a mark that was made here, and has not been changed since. Its document comes back."""
    while desk.marked:
        row, mark = desk.marked.pop()
        if (stored := state.labels(sample).marks.get(row)) and stored.is_good == mark.is_good:
            _mark(sample, row, None)
            desk.row = row
            return
    state.notify("There is no mark from this tab to undo. Browse can change any mark.")


def _deal(sample: Sample, setting: Setting, origin: Origin, desk: _Desk) -> int | None:
    """The document to mark next, which no other tab is showing."""
    draw = origin if origin == "random" else (setting, focus(setting))
    done = {*state.labels(sample).marks, *desk.skipped}
    with _dealing:
        _desks.add(desk)
        desk.seen_at = time.monotonic()
        others = (d for d in _desks if d is not desk and d.labels_file == desk.labels_file)
        done |= {d.row for d in others if d.row is not None and desk.seen_at - d.seen_at < TURN_SECONDS}
        if desk.row is None or desk.row in done or desk.draw != draw:
            rows = list(done)
            desk.row = (
                next_random_row(sample, rows)
                if origin == "random"
                else next_near_row(sample, setting, focus(setting), rows)
            )
            desk.draw = draw
    return desk.row


def label_tab(sample: Sample, setting: Setting) -> None:
    marking, summary = st.columns([2, 1], gap="medium")
    with marking:
        if sample.info.has_text:
            _marking(sample, setting)
        else:
            st.info("This sample has scores but no text to read. You can still take labels from a column.")
    with summary:
        with st.card("Precision and recall", help=glossary.PRECISION_RECALL, height="content", key="accuracy"):
            _accuracy(sample, setting)
        with st.card("Labels from a column", height="content"):
            _column_labels(sample)


def _marking(sample: Sample, setting: Setting) -> None:
    desk = state.get_state(_Desk, sample.info.documents_id)
    desk.labels_file = state.workspace().labels_file(sample.info)
    with st.container(horizontal=True, vertical_alignment="center"):
        origin = st.segmented_control(
            "Draw",
            list(DRAWS),
            default="random",
            required=True,
            format_func=DRAWS.__getitem__,
            label_visibility="collapsed",
            key="draw",
            persist_state="session",
        )
        if origin == "near":
            focus_picker(setting)
    row = _deal(sample, setting, origin, desk)
    with st.container(horizontal=True):
        if row is not None:
            mark_buttons(sample, row, origin, desk)
            actions.button_with_key("Skip", partial(desk.skipped.append, row), "skip", on=row, shortcut="S")
        actions.button("Undo the last mark", partial(_undo, sample, desk), "unmark", is_repeatable=True, shortcut="U")
    if row is None:
        st.info("There are no more documents in this draw.")
        return
    reading = read_rows(sample, [row])
    st.caption(f"Should a language model learn from this? Its scores are hidden. {code(reading.places[0][:200])}")
    text_panel(reading.text(0), 500)


def _accuracy(sample: Sample, setting: Setting) -> None:
    labels = state.labels(sample)
    origins = {mark.origin for mark in labels.marks.values()}
    if "random" in origins and (len(origins) > 1 or labels.from_column):
        st.toggle("Use only the random draw", key=state.only_random_key(sample), persist_state="session")
    else:
        st.session_state[state.only_random_key(sample)] = False
    truth = state.truth(sample)
    st.markdown(f"**{truth.good:,} good** and **{truth.bad:,} bad** labels")
    if not truth:
        st.caption("Press G or B to mark the document. Marks are saved at once.")
        return
    scores = accuracy(truth, [setting]).iloc[0]
    with st.container(horizontal=True):
        for name in ("precision", "recall"):
            likely = interval(scores[f"{name}_low"], scores[f"{name}_high"])
            st.metric(name.capitalize(), percent(scores[f"{name}_share"]), likely, "off", delta_arrow="off")
    label_caveats(truth, setting)
    link_to_tab("See them along each sweep", "tune", "labels", ":material/tune:")


def _column_labels(sample: Sample) -> None:
    def use(source: ColumnLabels | None) -> None:
        state.workspace().change_labels(sample, lambda labels: labels.model_copy(update={"from_column": source}))

    if source := state.labels(sample).from_column:
        if source.good_from is None or source.bad_up_to is None:
            meaning = f"{listed(source.good_values, 'or')} is good, and any other value is bad"
        else:
            meaning = f"good from {exact(source.good_from)}, bad up to {exact(source.bad_up_to)}"
        st.markdown(f"**{literal(source.column)}**: {literal(meaning)}. Your own marks overrule it.")
        actions.button("Stop using it", partial(use, None), "stop_column_labels")
        return
    name = st.selectbox(
        "Column",
        dict.fromkeys([*sample.numeric_columns, *category_columns(sample)]),
        None,
        label_visibility="collapsed",
        placeholder="Choose a column",
        key="label_column",
        persist_state="session",
    )
    if name is None:
        return
    if name in sample.numeric_columns:
        ticks = signal_scale(sample, own_signal(name)).ticks
        with st.container(horizontal=True):
            good = st.number_input("Good from", value=ticks[len(ticks) * 2 // 3], format="%g")
            bad = st.number_input("Bad up to", value=ticks[len(ticks) // 3], format="%g")
        source = ColumnLabels(column=name, good_from=good, bad_up_to=bad)
        fault = "The cut-off for bad must be below the one for good." if bad >= good else None
    else:
        values = st.multiselect("Good values", column_values(sample, name), accept_new_options=True)
        source = ColumnLabels(column=name, good_values=tuple(values))
        fault = None if values else "Choose at least one value that is good."
    actions.button(
        "Use as labels", actions.refusal(fault) if fault else partial(use, source), "use_labels", type="primary"
    )
