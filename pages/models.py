import streamlit as st

from gneiss_core.ui.parts import models, training
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets.header import header, models_badge
from gneiss_core.ui.widgets.tabs import Tab, render_tabs

with header("Models"):
    models_badge(state.models().provenance)

if state.access().is_shared:
    st.info(
        "This app is shared, so only its host can choose, download or train models. You can still tune and compare."
    )
    st.stop()

render_tabs("models", [Tab("sets", "Model sets", models.sets_tab), Tab("train", "Train", training.train_tab)])
