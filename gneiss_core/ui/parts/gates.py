"""The Gates tab of the Tune page: why documents are dropped, and what each gate does."""

import pandas as pd
import streamlit as st

from gneiss_core.analysis import gate_effects
from gneiss_core.charts import comparison
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.ui.parts.tuning import describe_scope
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets.drawing import draw_with_documents, link_to_rows
from gneiss_core.ui.widgets.escaping import literal


def render_gates_tab(scope: Sample, setting: Setting) -> None:
    unit, reasons = state.unit(scope), gate_effects.reasons(scope, setting)
    caption = f"Click a bar to read its documents.{_describe_truncation(reasons)} {describe_scope(scope, setting)}"
    with st.card("Why documents are dropped", caption=caption, height="content"):
        if len(reasons):
            chart, links = comparison.reasons_chart(reasons, unit), link_to_rows("reason", reasons, scope, setting)
            draw_with_documents(chart, "The reasons for dropping", "reasons", links)
        else:
            st.markdown("This setting drops nothing.")
    changes = gate_effects.without_each_gate(scope, setting)
    with st.card("Without each gate", caption="What would change if one gate were taken out.", height="content"):
        chart = comparison.without_gates_chart(changes, getattr(scope.info, unit), unit)
        links = link_to_rows("gate", gate_effects.list_gate_changes(changes), scope, setting)
        draw_with_documents(chart, "What would change without each gate", "effects", links)
        for finding in gate_effects.gate_findings(scope, setting).values():
            st.warning(literal(finding), icon=":material/warning:")
    combinations = gate_effects.combinations(scope, setting)
    caption = f"A solid dot is a gate that passes.{_describe_truncation(combinations)}"
    with st.card("Which gates pass together", caption=caption, height="content"):
        chart = comparison.combinations_chart(combinations, unit)
        links = link_to_rows("combination", combinations, scope, setting)
        draw_with_documents(chart, "Combinations of gates", "combinations", links)


def _describe_truncation(rows: pd.DataFrame) -> str:
    return f" These are the largest {comparison.MOST_BARS}." if len(rows) > comparison.MOST_BARS else ""
