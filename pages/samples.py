import streamlit as st

from gneiss_core.samples.demo import demo_sample
from gneiss_core.ui.parts import samples
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets.actions import unreadable_item
from gneiss_core.ui.widgets.header import header, models_badge

with header("Samples"):
    models_badge(state.models().provenance)

samples.take_up_finished_samples()
left, right = st.columns([2, 3], gap="large")
with left:
    with st.card("Add a sample", caption="Its documents are scored once, and kept for tuning.", height="content"):
        samples.add_sample_form()
    if not state.access().is_shared:
        with st.card("No corpus at hand?", height="content"):
            samples.fineweb_button()

with right:
    with st.container():
        samples.render_interrupted_loads()
    saved = state.workspace().samples()
    for file, error in saved.errors.items():
        unreadable_item(file, error)
    for info in [*saved.items.values(), demo_sample(state.models()).info]:
        if not samples.is_loading(info.name):
            samples.sample_card(info)
