from gneiss_core.ui.parts import browsing, labelling
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets.actions import unreadable_item
from gneiss_core.ui.widgets.header import header, sample_picker, setting_picker, stop_unless_usable
from gneiss_core.ui.widgets.tabs import Tab, render_tabs

with header("Documents"):
    sample, setting = sample_picker(), setting_picker()
stop_unless_usable(setting, sample)

if fault := state.labels_and_fault(sample)[1]:
    unreadable_item(state.workspace().labels_file(sample.info), fault)

TABS = [Tab("browse", "Browse", browsing.browse_tab), Tab("label", "Label", labelling.label_tab)]
render_tabs("documents", TABS, sample, setting)
