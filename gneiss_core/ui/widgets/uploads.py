"""How documents get into the app: uploads, examples, and the question of which column is the text."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from gneiss_core.analysis.scored_documents import ScoredDocuments, read_files
from gneiss_core.base.wording import counted
from gneiss_core.documents.detection import READABLE
from gneiss_core.documents.layout import describe_layout
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.text_selection import ANY_COLUMN, TextColumnError
from gneiss_core.samples.demo import demo_sources
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import following, remembered, with_value_of
from gneiss_core.ui.widgets.escaping import literal

EXAMPLES = {
    "Science Q&A": "learning-017",
    "Research paper": "science-health-024",
    "Patient leaflet": "science-health-023",
    "Casino spam": "commerce-006",
    "Run-on speech": "learning-023",
    "Menu": "commerce-026",
}
ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Western European (Windows-1252)",
    "mac-roman": "Western European (Mac Roman)",
    "cp1250": "Central European (Windows-1250)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "cp1251": "Cyrillic (Windows-1251)",
    "koi8-r": "Cyrillic (KOI8-R)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1258": "Vietnamese (Windows-1258)",
    "cp874": "Thai (Windows-874)",
    "gb18030": "Simplified Chinese (GB18030)",
    "cp950": "Traditional Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "euc_jp": "Japanese (EUC-JP)",
    "cp949": "Korean (EUC-KR)",
}


@cache
def example_texts() -> dict[str, str]:
    texts = {row["id"]: row["text"] for batch in Reader.from_sources(demo_sources()) for row in batch.table.to_pylist()}
    return {title: texts[identifier] for title, identifier in EXAMPLES.items()}


def paste_box() -> str:
    """Opens on an example, so that the page is never blank."""

    def show_example(title: str | None) -> None:
        if title:
            st.session_state["pasted"] = examples[title]

    examples = example_texts()
    box, first = remembered("pasted"), next(iter(examples.values()))
    text = st.session_state.get("pasted", first)
    shown = next((title for title in examples if examples[title] == text), None)
    st.pills(
        "Examples, model-written",
        list(examples),
        default=shown,
        size="small",
        wrap=True,
        **following("example", shown, show_example),
    )
    typed: str = st.text_area(
        "Document",
        first,
        height=170,
        label_visibility="collapsed",
        placeholder="Paste a document here",
        **box,
    )
    # A click leaves the box, which sends its text.
    actions.button("Score", None, "score", type="primary", icon=":material/play_arrow:")
    return typed


@dataclass
class _Uploads:
    """Streamlit's widget forgets its files when the page is left, so they are also held here."""

    # Never the key of an earlier server's widget, whose files are gone.
    key: str = field(default_factory=lambda: f"files_{uuid.uuid4().hex}")
    in_widget: list[UploadedFile] = field(default_factory=list)
    held: list[UploadedFile] = field(default_factory=list)

    def receive(self, key: str, files: Sequence[object] | None) -> None:
        if key == self.key:  # A replaced widget still reports the files that it had.
            self.in_widget = [file for file in files or [] if isinstance(file, UploadedFile)]


def uploader(name: str) -> list[UploadedFile]:
    uploads = state.get_state(_Uploads, name)
    if uploads.key not in st.session_state and uploads.in_widget:
        forget_uploads(name, keep=[*uploads.held, *uploads.in_widget])
    st.file_uploader(
        "Files",
        accept_multiple_files=True,
        key=uploads.key,
        on_change=with_value_of(uploads.key, partial(uploads.receive, uploads.key)),
        label_visibility="collapsed",
        max_upload_size=state.access().upload_bytes // 10**6,
    )
    if held := uploads.held:
        with st.container(horizontal=True, vertical_alignment="center", key="held_files"):
            names = held[0].name + (f" and {counted(len(held) - 1, 'other file')}" if held[1:] else "")
            st.markdown(f":material/draft: {literal(names)}", width="content")
            actions.button("Remove", held.clear, f"forget_{name}", type="tertiary", size="small")
    st.caption(f"{READABLE}.")
    return [*held, *uploads.in_widget]


def forget_uploads(name: str, keep: Sequence[UploadedFile] = ()) -> None:
    """Replace the widget by an empty one. The files in `keep` are listed below it."""
    uploads = state.get_state(_Uploads, name)
    uploads.key, uploads.in_widget, uploads.held = _Uploads().key, [], list(keep)


def path_box(label: str, example: str, key: str) -> str:
    path: str = st.text_input(label, placeholder=example, **remembered(key)).strip()
    return path[1:-1] if path[:1] == path[-1:] == '"' else path  # "Copy as path" in Windows adds the quotes


def uploaded_sources(files: Sequence[UploadedFile]) -> list[Source]:
    return [Source.from_upload(file.name, file.getvalue(), state.access()) for file in files]


def ask_for_text_column(question: TextColumnError, key: str) -> str | None:
    st.warning(literal(state.access().shown(question.question)), icon=":material/help:")
    if preview := question.preview:
        st.caption(literal(f"First rows of {preview.file_name}, read as: {describe_layout(preview.layout)}."))
        st.dataframe(preview.first_rows, hide_index=True, placeholder="", key=f"{key}_rows")
    if not question.candidates:
        return None
    return st.radio(
        "Which column holds the documents?",
        list(question.candidates),
        format_func=literal,
        captions=[literal(preview) for preview in question.candidates.values()],
        index=None,
        key=key,
        persist_state="session",
    )


def select_encoding(key: str) -> str | None:
    return st.selectbox(
        "Encoding",
        list(ENCODINGS),
        None,
        format_func=ENCODINGS.__getitem__,
        placeholder="Detected",
        help="Of CSV and plain text files. Choose one if their text looks garbled.",
        key=key,
        persist_state="session",
    )


def with_answer(text_columns: Sequence[str], answer: str) -> tuple[str, ...]:
    """Files that have none of the columns that were named so far go on finding their own, or ask in turn."""
    return (*(name for name in text_columns if name != ANY_COLUMN), answer, ANY_COLUMN)


def read_uploads(files: Sequence[UploadedFile]) -> ScoredDocuments | None:
    """Scored once, however often the page runs. None while a text column is in question."""
    identity = (*(file.file_id for file in files), str(state.models().provenance))
    encoding = select_encoding(f"encoding_{files[0].file_id}")
    columns: tuple[str, ...] = ()
    while True:
        try:
            return _read_uploads(identity, files, columns, encoding)
        except TextColumnError as question:
            answer = ask_for_text_column(question, key=f"column_{identity}_{columns}")
            if not answer or answer in columns:
                return None
            columns = with_answer(columns, answer)


@st.cache_resource(scope="session", max_entries=1, show_spinner="Scoring…")
def _read_uploads(
    identity: tuple[str, ...], _files: Sequence[UploadedFile], text_columns: tuple[str, ...], encoding: str | None
) -> ScoredDocuments:
    return read_files(uploaded_sources(_files), ReadOptions(text_columns, encoding=encoding), state.models())
