import streamlit as st

from gneiss_core.analysis.retention import retention
from gneiss_core.ui.parts import exporting
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.header import header, pickers, stop_unless_usable
from gneiss_core.ui.widgets.headline import headline
from gneiss_core.ui.widgets.tabs import Tab, render_tabs

with header("Export"):
    sample, setting = pickers()


def render_setting_card() -> None:
    with st.card("The setting", caption="A small JSON file"):
        exporting.setting_card(sample, setting)


stop_unless_usable(setting, sample, render_setting_card)
headline(sample, setting, retention(sample, [setting]).iloc[0])

documents, charts, file = st.columns(3)
with documents, st.card("The sample's documents", caption="With their scores and verdicts"):
    exporting.documents_card(sample, setting)
with charts, st.card("A chart's data", caption="As CSV"):
    exporting.chart_card(sample, setting)
with file:
    render_setting_card()

st.subheader("Run it on the whole corpus", anchor=False)
if reason := exporting.get_refusal_reason(sample, setting):
    st.warning(literal(reason), icon=":material/block:")
    st.stop()
exporting.recipe_warning(sample)
TABS = [
    Tab("command", "Command line", exporting.command_tab),
    Tab("spark", "Spark", exporting.spark_tab),
    Tab("python", "Python", exporting.python_tab),
    Tab("sql", "SQL", exporting.sql_tab),
    Tab("dpk", "Data Prep Kit", exporting.dpk_tab),
    Tab("datatrove", "datatrove", exporting.datatrove_tab),
]
render_tabs("export", TABS, sample, setting)
