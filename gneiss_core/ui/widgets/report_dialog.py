"""Choosing what goes into a report. It starts from what is open on Compare."""

from functools import partial

import streamlit as st

from gneiss_core.analysis.amounts import parse_amount
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.slices import dimension_of, dimensions
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import digest
from gneiss_core.ensemble.presets import setting_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export.report import Contents, clear_cases, report_html, report_name, solved_to_budget
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.callbacks import remembered
from gneiss_core.ui.widgets.messages import show_error

CANDIDATES = 8  # of the kept, and of the dropped


@st.dialog("A report to send", width="medium")
def report_dialog() -> None:
    sample, setting, open_now = state.sample(), state.named_setting(), st.session_state
    saved = state.workspace().settings().items
    others = {name: one for name, one in state.settings().items() if name != setting.name and not sample.obstacle(one)}
    compared = [*open_now.get("compared", ()), *open_now.get("beside", ())] or [*saved, state.setting().name][:4]
    note = st.text_area(
        "Your note",
        placeholder="What was decided, and why. It comes first.",
        height=90,
        **remembered(f"report_note_{digest(f'{sample.info.name} {sample.info.created}')}"),
    )
    against = st.multiselect(
        "Settings to compare", others, [n for n in dict.fromkeys(compared) if n in others], setting_title
    )
    offered = dimensions(sample)
    usual = [open_now.get("dimension"), dimension_of(setting.slices.category) if setting.slices else None]
    with st.container(horizontal=True):
        by = st.multiselect("Slices", offered, [name for name in offered if name in usual])
        levelled = open_now.get("common_budget", "") if open_now.get("levelled") else ""
        budget = st.text_input(
            "Also at one budget", levelled, placeholder="30% of tokens", help=glossary.SAME_BUDGET, width=170
        )
    candidates = _candidates(sample, setting)
    rows = st.multiselect(
        "Documents to quote",
        candidates,
        format_func=candidates.__getitem__,
        placeholder="None",
        help="Documents that you mark are offered too.",
    )
    chosen, only_random = [others[name] for name in against], open_now.get(state.only_random_key(sample), False)
    try:
        amount = parse_amount(budget, state.unit(sample)) if budget.strip() else None
        contents = Contents(note.strip(), chosen, amount, by, rows, state.corpus(), state.labels(sample), only_random)
        solved_to_budget(sample, setting, contents)  # here, since a download cannot say why it failed
    except GneissError as error:
        show_error(error)
        return
    build = partial(report_html, sample, setting, contents)
    actions.download_button(
        "Download the report", build, report_name(sample, setting), "download_report", type="primary"
    )


def _candidates(sample: Sample, setting: Setting) -> dict[int, str]:
    marked = [row for row in reversed(state.labels(sample).marks) if row < sample.info.documents][: 2 * CANDIDATES]
    rows = list(dict.fromkeys([*marked, *clear_cases(sample, setting, CANDIDATES)]))
    if not (rows and sample.info.has_text):
        return {}
    listing = read_rows(sample, rows).overview(setting)
    return {
        row: f"{number}. {verdict[0]}: {start[:70]}"
        for number, (row, verdict, start) in enumerate(
            zip(rows, listing["Verdict"], listing["Document"], strict=True), 1
        )
    }
