import streamlit as st

from gneiss_core.analysis.browsing import examples
from gneiss_core.analysis.gate_effects import flow
from gneiss_core.analysis.retention import retention, verdict_subset
from gneiss_core.charts.flow import KEPT_ROW, flow_chart
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import document, glossary
from gneiss_core.ui.widgets.drawing import draw_with_documents, link_to_rows, link_to_verdict
from gneiss_core.ui.widgets.header import header, pickers, stop_unless_usable
from gneiss_core.ui.widgets.headline import headline

with header("Gneiss Lab"):
    sample, setting = pickers()

first, second = st.columns([2, 3], border=True)
first.markdown(f":blue-badge[Stage 1] {glossary.REPEATS}", help="The Samples page shows what a sample repeats.")
second.markdown(f":blue-badge[Stage 2, below] {glossary.RECIPE}", help=glossary.RECIPE_TERMS)
stop_unless_usable(setting, sample)
headline(sample, setting, retention(sample, [setting]).iloc[0])

branches = flow(sample, setting)
chart = flow_chart(branches, state.unit(sample), 320)
links = link_to_rows("flow", branches, sample, setting) | {KEPT_ROW: link_to_verdict(setting, True)}
draw_with_documents(chart, "The sample's way through the gates", "flow", links)

for place, is_kept in zip(st.columns(2), (True, False), strict=True):
    with place:
        example = examples(sample, setting, verdict_subset(sample, setting, is_kept).condition, 1, is_kept)
        if len(example):
            document.document_card(example, 0, setting, f"example_{is_kept}", 120)
        else:
            st.info(f"This setting {'keeps' if is_kept else 'drops'} nothing. The Gates tab of Tune shows why.")

NEXT = {
    "score": ("Score a document", "Paste any text, and see why it is kept or dropped."),
    "samples": ("Load your corpus", "Upload files or name a path, and score a sample of them."),
    "tune": ("Tune the thresholds", "Move a slider, or solve for a budget of tokens."),
    "compare": ("Compare settings", "See what each keeps, and what it does to the mix."),
}
for place, (page, (label, description)) in zip(st.columns(len(NEXT), border=True), NEXT.items(), strict=True):
    place.page_link(f"pages/{page}.py", label=f"**{label}**")
    place.caption(description)
