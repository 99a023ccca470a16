import streamlit as st

from gneiss_core.analysis.scored_documents import MAX_LISTED, percentiles, read_pasted
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import document, uploads
from gneiss_core.ui.widgets.document_table import upload_picker
from gneiss_core.ui.widgets.header import header, models_badge, setting_picker, stop_unless_usable
from gneiss_core.ui.widgets.messages import reading_notes, unreadable_report

models, opened = state.models(), state.get_state(document.OpenedDocument)
top = header("Score")
verdict = st.container()
left, right = st.columns([1, 1], gap="medium")

with left:
    ways = ["Paste", "Upload"] + (["From the sample"] if opened.documents else [])
    default = None if "score_source" in st.session_state else "Paste"
    way = st.segmented_control(
        "Source",
        ways,
        default=default,
        required=True,
        label_visibility="collapsed",
        key="score_source",
        persist_state="session",
    )
    index = 0
    if way == "Paste":
        text = uploads.paste_box()
        reading = read_pasted(text, models) if text else None
    elif way == "Upload":
        files = uploads.uploader("score_files")
        reading = uploads.read_uploads(files) if files else None
    else:
        reading, index = opened.documents, opened.index

with top:
    models_badge(reading.models if reading else models.provenance)
    setting = setting_picker()

if not reading:
    right.info("Paste a document, pick an example or upload files, and the scores appear here.")
    st.stop()

with verdict:
    if way == "From the sample":
        setting = opened.get_setting()
        document.other_setting_note(setting)
    stop_unless_usable(setting, reading)

with left:
    reading_notes(reading.notes)
    unreadable_report(reading.unreadable)
    if reading.has_more:
        st.caption(f"These are the first {MAX_LISTED:,} documents. The Samples page takes any number.")
    if way == "Upload" and len(reading) > 1:
        index = upload_picker(reading, setting)

inspection, sample = reading.inspect(index, setting), state.sample()
with verdict:
    can_be_changed = setting == state.named_setting()
    document.verdict_panel(
        inspection, None if way == "Paste" else reading.places[index], can_be_changed, reading.models
    )
with right:
    document.signal_panels(inspection, percentiles(sample, reading, inspection), sample.info.name)
    document.top_labels_panel(reading, index, models)

with left:
    document.words_panel(reading, index, models)
