from functools import partial

import streamlit as st

from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.sweep import sweep
from gneiss_core.ui.parts import budget, gates, rule, slicing, thresholds, tuning
from gneiss_core.ui.widgets.header import header, pickers, stop_unless_usable
from gneiss_core.ui.widgets.headline import headline
from gneiss_core.ui.widgets.tabs import Tab, render_tabs

with header("Tune"):
    sample, setting = pickers()
stop_unless_usable(setting, sample)

scope = slicing.scope_of(sample, setting)
scoped = slicing.in_scope(scope, setting)
swept = sweep(scope, scoped, thresholds.focus(setting))
results, controls = st.columns([2, 1], gap="medium")
with results:
    kept = swept.current if scope is sample else retention(sample, [setting]).iloc[0]
    headline(sample, setting, kept, is_named=False)
    TABS = [
        Tab("sweep", "Sweep", partial(tuning.sweep_tab, scope, scoped, swept)),
        Tab("heat_map", "Heat map", partial(tuning.heat_map_tab, scope, scoped)),
        Tab("budget", "Budget", partial(budget.budget_tab, scope, scoped)),
        Tab("gates", "Gates", partial(gates.render_gates_tab, scope, scoped)),
        Tab("borderline", "Borderline", partial(tuning.borderline_tab, scope, scoped, swept)),
        Tab("labels", "Labels", partial(tuning.labels_tab, sample, setting)),
        Tab("rule", "Rule", partial(rule.rule_tab, sample, setting)),
    ]
    render_tabs("tune", TABS)
with controls:
    thresholds.history_buttons()
    slicing.slice_picker(sample, scope, setting)
    with st.container(border=True, gap="xsmall"):
        thresholds.threshold_controls(scope, setting)
