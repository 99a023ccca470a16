"""The pieces of the Models page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.progress import Progress
from gneiss_core.base.provenance import OFFICIAL, STARTER
from gneiss_core.base.storage import expanded
from gneiss_core.classifiers import official
from gneiss_core.classifiers.choice import choose_models
from gneiss_core.ui.parts.adding import INSTALLING, added_classifiers, render_job_status
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary, jobs
from gneiss_core.ui.widgets.uploads import path_box

TITLE = "Official models"
NO_FOLDER = actions.refusal("Name a folder first.")


def sets_tab() -> None:
    st.caption("The set in use scores pasted documents, the demo and new samples. A saved sample keeps its own scores.")
    left, right = st.columns([2, 1], gap="medium")
    with left, st.card("Official models", caption="The classifiers that built GneissWeb, and StarCoder's tokenizer"):
        st.markdown(
            "The download is about 19 GB, from huggingface.co. Each file is folded to a small table, checked against "
            "fastText and then deleted, so about 7 GB of free disk is enough. An interrupted download continues."
        )
        _official_controls()
        render_job_status(OFFICIAL, _offer_replacement)
    with right:
        with st.card("Starter models", caption="Built in, for trying things out", height="content"):
            st.markdown(glossary.STARTER)
            _use_button(STARTER, "Use the starter models")
        with st.card("Your own models", caption="A whole set in place of the six"):
            files = ", ".join(f"`{name}.bin`" for name in CLASSIFIERS)
            st.markdown(f"Name a folder with any of {files} and `tokenizer.json`.")
            _folder_controls()
    caption = (
        "Any fastText classifier scores beside the six, and can become a gate. One named like one of them replaces it."
    )
    with st.card("Added classifiers", caption=caption):
        added_classifiers()


def _use_button(choice: str, label: str) -> None:
    if state.model_choice() == choice and not state.models_and_fault()[1]:
        st.badge("In use", icon=":material/check:")
    else:
        actions.button(label, partial(choose_models, choice, state.access()), f"use_{choice}")


def _offer_replacement(task: jobs.Task) -> None:
    if isinstance(task.job.error, official.WouldReplace):
        again = partial(_install_official, partial(task.request, replace=True))
        actions.button("Replace what is installed", again, "replace_official", type="primary")


def _install_official(install: Callable[..., list[str] | None]) -> None:
    """The models in use change only if all of it succeeds."""
    access = state.access()

    def work(progress: Progress) -> list[str] | None:
        notes = install(progress=progress, access=access)
        choose_models(OFFICIAL, access)
        return notes

    jobs.start(INSTALLING, TITLE, install, work, OFFICIAL)


def _official_controls() -> None:
    try:
        rows = official.status()
    except GneissError:  # the top of the page says what is wrong with them
        remove = partial(_confirm_removal, list(official.MODELS))
        actions.dialog_button("Remove the official models", remove, "remove_official", icon=":material/delete:")
        return
    st.dataframe(rows, hide_index=True, height="content")
    missing = [row["Model"] for row in rows if not row["Fingerprint"]]
    if missing:
        wanted = st.pills("Models to download", missing, selection_mode="multi", default=missing, wrap=True)
    with st.container(horizontal=True, vertical_alignment="center"):
        if missing:
            download = partial(_install_official, partial(official.get, wanted))
            actions.button(
                "Download models",
                download if wanted else actions.refusal("Choose at least one model to download."),
                "download_models",
                type="primary",
                icon=":material/download:",
            )
        with st.popover("Add from a folder", icon=":material/folder_open:"):
            folder = path_box("Folder that holds the official files", "~/gneissweb-models", "official_folder")
            add = partial(_install_official, partial(official.add, Path(folder)))
            actions.button("Add them", add if folder else NO_FOLDER, "add_official")
        if len(missing) < len(rows):
            _use_button(OFFICIAL, "Use the official models")
            remove = partial(_confirm_removal, [row["Model"] for row in rows if row["Fingerprint"]])
            actions.dialog_button("Remove", remove, "remove_official", type="tertiary", icon=":material/delete:")


def _folder_controls() -> None:
    folder = path_box("Folder of models", "~/my-models", "own_folder")

    def use() -> None:
        with st.spinner("Preparing the models…"):
            choose_models(str(expanded(folder).absolute()), state.access())

    actions.button("Use this folder", use if folder else NO_FOLDER, "use_folder")


@st.dialog("Remove official models?")
def _confirm_removal(installed: list[str]) -> None:
    unwanted = st.pills("Models to remove", installed, selection_mode="multi", default=installed, wrap=True)
    st.markdown("Samples keep their scores. To score with these models again, you would download them again.")
    remove = partial(official.remove, unwanted, state.access())
    actions.button(
        "Remove them", remove if unwanted else actions.refusal("Choose a model."), "remove_them", type="primary"
    )
