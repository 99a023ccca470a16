from gneiss_core.analysis.retention import retention
from gneiss_core.ui.parts import comparison, pairs
from gneiss_core.ui.widgets.header import header, pickers, stop_unless_usable
from gneiss_core.ui.widgets.headline import headline
from gneiss_core.ui.widgets.tabs import Tab, render_tabs

with header("Compare"):
    sample, setting = pickers()
stop_unless_usable(setting, sample)

headline(sample, setting, retention(sample, [setting]).iloc[0])

TABS = [
    Tab("settings", "Settings", comparison.settings_tab),
    Tab("pairs", "A against B", pairs.pairs_tab),
    Tab("mix", "The mix", comparison.mix_tab),
]
render_tabs("compare", TABS, sample, setting)
