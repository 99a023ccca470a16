"""The pieces of the Samples page: adding a sample, and the card of each one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import Any

import streamlit as st

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Job, Progress
from gneiss_core.base.provenance import COLUMNS, Provenance, models_behind
from gneiss_core.base.storage import checked_name
from gneiss_core.base.urls import redact_url
from gneiss_core.base.wording import compact, counted, listed
from gneiss_core.documents.fields import flattened
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.hub_datasets import FINEWEB
from gneiss_core.documents.sources import Source
from gneiss_core.documents.text_selection import TextColumnError
from gneiss_core.samples.building import DEFAULT_SIZE, signals_to_gain
from gneiss_core.samples.demo import DEMO
from gneiss_core.samples.interrupted_loads import forget_interrupted_loads, list_interrupted_loads, record_load
from gneiss_core.samples.loading import SampleRequest, first_rows, load_sample, rescore
from gneiss_core.samples.sample import Sample, SampleInfo
from gneiss_core.signals.catalogue import STANDARD
from gneiss_core.signals.from_columns import score_columns_in
from gneiss_core.signals.recipe import Recipe
from gneiss_core.ui.parts.repeats import repeats_panel
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, jobs
from gneiss_core.ui.widgets.callbacks import current_key, remembered, replace_widget
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.header import models_badge
from gneiss_core.ui.widgets.messages import reading_notes, show_error, unreadable_report
from gneiss_core.ui.widgets.new_signals import offer_new_signals, render_stale_scores_warning
from gneiss_core.ui.widgets.uploads import (
    ask_for_text_column,
    forget_uploads,
    path_box,
    select_encoding,
    uploaded_sources,
    uploader,
    with_answer,
)

LOADING = "samples"
FINEWEB_SIZE = 20_000
SPLITS: dict[Split, str] = {
    "file": "A document a file",
    "paragraph": "A document a paragraph",
    "line": "A document a line",
}


@dataclass
class _AwaitedLoads:
    jobs: dict[str, Job[Sample]] = field(default_factory=dict)


@dataclass
class _SampleForm:
    entered: SampleRequest | None = None
    submitted: SampleRequest | None = None
    submitted_name: str | None = None


def _start(name: str, request: object, work: Callable[[Progress], Sample], origin: str) -> None:
    """Every job here has the name of the sample that it makes."""
    for title, task in list(jobs.tasks(LOADING).items()):  # an old error would seem to be about this attempt
        if task.job.error and not isinstance(task.job.error, TextColumnError):
            jobs.dismiss(LOADING, title)
    root = state.workspace().root

    def run_recorded(progress: Progress) -> Sample:
        with record_load(root, name):
            return work(progress)

    _awaited()[name] = jobs.start(LOADING, name, request, run_recorded, origin)


def _start_loading(request: SampleRequest, origin: str) -> None:
    _start(request.name, request, partial(load_sample, request, state.workspace()), origin)


def _awaited() -> dict[str, Job[Sample]]:
    """The jobs that this tab has had in view since it opened the page."""
    return state.get_page_state(_AwaitedLoads).jobs


def _free_name(wish: str) -> str:
    return state.workspace().free_sample_name(wish, jobs.running(LOADING))


def add_sample_form() -> None:
    """It keeps what was entered until that has become a sample."""

    def bind_input(name: str) -> dict[str, Any]:
        return remembered(current_key(f"sample_{name}"))

    way = "Upload"
    if not state.access().is_shared:
        way = st.segmented_control(
            "Source",
            [way, "Path"],
            default=way,
            required=True,
            label_visibility="collapsed",
            key="sample_source",
            persist_state="session",
        )
    inputs: list[str | Source]
    if way == "Upload":
        files = uploader("sample_files")
        inputs, identity = [*uploaded_sources(files)], " ".join(file.file_id for file in files)
    else:
        identity = path_box("File, folder, glob or hf:// path", "~/fineweb/*.parquet", current_key("sample_path"))
        inputs = [identity] if identity else []
    suggestion = _free_name(_stem(inputs[0]) if inputs else "")
    # The button stands above what a path brings up, which would move it from under the pointer.
    with (row := st.container(horizontal=True, vertical_alignment="bottom")):
        name = st.text_input("Name", placeholder=suggestion, **bind_input("name")).strip()
    errors = st.container()
    with errors:
        _render_load_status("form")
    models, mapping = _choose_scores(_columns_of(identity, inputs[0]) if inputs else [], identity)
    with st.expander("Options"):
        with st.container(horizontal=True):
            most = state.access().sample_documents
            size = st.number_input("Documents to draw", 1, most, value=DEFAULT_SIZE, step=10_000, **bind_input("size"))
            seed = st.number_input(
                "Seed", 0, value=0, help="The same files and seed give the same sample.", **bind_input("seed")
            )
        text_column = st.text_input("Text column", placeholder="Found by itself", **bind_input("text_column"))
        split = st.selectbox(
            "Plain text files",
            list(SPLITS),
            format_func=SPLITS.__getitem__,
            key=current_key("sample_split"),
            persist_state="session",
        )
        encoding = select_encoding(current_key("sample_encoding"))
    in_force = {
        f"draw {counted(size, 'document')}": size != DEFAULT_SIZE,
        f"seed {seed}": seed,
        f"text column {text_column}": text_column,
        SPLITS[split].lower(): split != "file",
        f"encoding {encoding}": encoding,
    }
    with st.container(key="options_in_force"):
        if options := [words for words, applies in in_force.items() if applies]:
            st.caption(literal(f"Options: {', '.join(options)}."))
    recipe = Recipe(
        models=models,
        text_columns=(text_column,) if text_column else (),
        split=split,
        encoding=encoding,
        mapping=mapping,
    )
    request = SampleRequest(inputs, name, recipe, size, seed)
    form = state.get_state(_SampleForm)
    form.entered = replace(request, inputs=[identity])

    def submit() -> None:
        if not inputs:
            raise GneissError("Choose files or name a path first.")
        if form.submitted == form.entered and form.submitted_name in jobs.running(LOADING):
            raise GneissError(f"This is already being loaded, as {form.submitted_name!r}.")
        named = replace(request, name=checked_name(name or suggestion))
        state.workspace().new_sample_folder(named.name)
        _start_loading(named, "form")
        form.submitted, form.submitted_name = form.entered, named.name

    with row:
        actions.button(
            "Score sample", submit, "score_sample", errors=errors, type="primary", icon=":material/play_arrow:"
        )


def _empty_the_form_if_done() -> None:
    """Unless it has been filled in for another sample meanwhile. That also frees the uploaded bytes."""
    form = state.get_state(_SampleForm)
    if form.submitted_name and state.workspace().owns_sample(form.submitted_name):
        form.submitted_name = None
        if form.submitted == form.entered:
            forget_uploads("sample_files")
            for input_name in ("path", "name", "size", "seed", "text_column", "split", "encoding"):
                replace_widget(f"sample_{input_name}")


@st.cache_data(scope="session", max_entries=4, ttl=60, show_spinner=False)
def _columns_of(identity: str, _item: str | Source) -> list[str]:
    rows = first_rows(_item, state.access())
    return [] if rows is None else list(flattened(rows))


def _choose_scores(columns: list[str], key: str) -> tuple[str, dict[str, str]]:
    """Offers the scores that the file already has. Returns the model set, and the columns that the user maps."""
    if len(columns) < 2:
        return state.model_choice(), {}
    known = score_columns_in(columns)
    if known:
        st.info(f"This file already has scores: {listed([signal.title for signal in known])}.")
        if absent := [signal.title for signal in STANDARD if signal not in known]:
            st.caption(f"It lacks {listed(absent)}. To use every gate, turn this off, and the text is scored afresh.")
    if not st.toggle(
        "Use the file's own scores",
        any(signal.is_score for signal in known),
        key=f"own_scores_{key}",
        persist_state="session",
    ):
        return state.model_choice(), {}
    with st.expander("Map columns to signals", expanded=not known):
        chosen = {
            signal.name: st.selectbox(
                signal.title,
                columns,
                None,
                placeholder=" or ".join(known.get(signal, ["None"])),
                key=f"map_{signal.name}_{key}",
                persist_state="session",
            )
            for signal in STANDARD
        }
    return COLUMNS, {signal: name for signal, name in chosen.items() if name}


def fineweb_button() -> None:
    def load() -> None:
        if any(getattr(task.request, "inputs", None) == [FINEWEB] for task in jobs.running(LOADING).values()):
            raise GneissError("FineWeb is already being sampled.")
        _start_loading(
            SampleRequest([FINEWEB], _free_name("FineWeb"), Recipe(models=state.model_choice()), FINEWEB_SIZE),
            "fineweb",
        )

    actions.button("Sample FineWeb", load, "sample_fineweb", icon=":material/cloud_download:")
    _render_load_status("fineweb")
    st.caption(f"Downloads {FINEWEB_SIZE:,} documents of FineWeb's 10-billion-token sample from huggingface.co.")


def _start_rescoring(info: SampleInfo) -> None:
    workspace, models = state.workspace(), state.models().provenance
    copy = (info.documents_id, models)
    twins = [name for name, other in workspace.samples().items.items() if (other.documents_id, other.models) == copy]
    if twins := twins + [name for name, task in jobs.running(LOADING).items() if task.request == copy]:
        state.notify(f"{twins[0]!r} is that copy already.")
        return
    name = _free_name(f"{info.name[:50]} ({models.name[:20]})")
    _start(name, copy, partial(rescore, info.name, name, state.model_choice(), workspace), f"rescore {info.name}")


def _stem(item: str | Source) -> str:
    parts = [
        part for part in PurePath(redact_url(item) if isinstance(item, str) else item.name).parts if "*" not in part
    ]
    return parts[-1].partition(".")[0] if parts else ""


def take_up_finished_samples() -> None:
    """One that ends in view is put to use, unless another was chosen meanwhile. Any other is only listed."""
    _empty_the_form_if_done()
    for name, job in list(_awaited().items()):
        if not job.running:
            if job.result and job.started > state.get_session().sample_chosen_at:
                state.use_sample(name)
                state.notify(f"{name!r} is ready, and in use.")
            del _awaited()[name]
            st.rerun()  # so that the URL names the sample
    _awaited().update({name: task.job for name, task in jobs.list_unfinished(LOADING).items()})


def render_interrupted_loads() -> None:
    if names := list_interrupted_loads(root := state.workspace().root):
        with st.container(horizontal=True, vertical_alignment="center"):
            words = f"The server stopped while it was loading {listed(list(map(repr, names)))}. Start the load again."
            st.warning(literal(words), icon=":material/history:")
            actions.button("Dismiss", partial(forget_interrupted_loads, root), "dismiss_interrupted", size="small")


def _render_load_status(origin: str) -> None:
    for name, task in jobs.watch(LOADING, origin).items():
        if (error := task.job.error) is None:
            jobs.dismiss(LOADING, name)
            continue
        with st.container(border=True):
            if not isinstance(error, TextColumnError):
                show_error(error)
            elif answer := ask_for_text_column(error, key=f"column_{task.job.started}"):
                recipe = task.request.recipe
                recipe = recipe.model_copy(update={"text_columns": with_answer(recipe.text_columns, answer)})
                _start_loading(replace(task.request, recipe=recipe), origin)
                st.rerun()
            jobs.dismiss_button(LOADING, name)


def is_loading(name: str) -> bool:
    """A sample is on disk a moment before it is put to use, and must not look ready until then."""
    return name in _awaited()


def sample_card(info: SampleInfo) -> None:
    in_use = info.name == state.sample_name()
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(literal(info.name), anchor=False, width="stretch")
            if in_use:
                st.badge("In use", icon=":material/check:")
                st.page_link("pages/tune.py", label="Tune", icon=":material/tune:")
            else:
                actions.button(
                    "Use this sample", partial(state.choose_sample, info.name), "use", on=info.name, size="small"
                )
            if state.workspace().owns_sample(info.name):
                delete = partial(_confirm_deletion, info.name)
                actions.dialog_button(
                    "Delete", delete, f"delete_{info.name}", type="tertiary", icon=":material/delete:"
                )
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(_size_in_words(info), width="content")
            models_badge(info.models)
            current = state.models().provenance
            offer_new_signals(info)
            if info.has_text and _has_other_scores(info, current):
                label = literal(f"Rescore with the {current.title}")
                help = "Makes a copy with the same documents. This sample keeps its scores."
                actions.button(label, partial(_start_rescoring, info), "rescore", on=info.name, help=help, size="small")
        _render_load_status(f"rescore {info.name}")
        render_stale_scores_warning(info)
        date = "" if info.name == DEMO else f" · {info.created.astimezone():%d %b %Y, %H:%M}"
        reading_notes([info.origin + date, *info.notes])
        unreadable_report(info.unreadable, key=f"unreadable_{info.name}")
        if in_use and info.has_text:
            repeats_panel(state.sample())


def _has_other_scores(info: SampleInfo, current: Provenance) -> bool:
    gainable = models_behind(signals_to_gain(info, state.models()))
    return any(info.models.fingerprints.get(m) != own for m, own in current.fingerprints.items() if m not in gainable)


def _size_in_words(info: SampleInfo) -> str:
    words = f"**{counted(info.documents, 'document')}**" + (f", {compact(info.tokens)} tokens" if info.tokens else "")
    if info.documents < info.corpus_documents:
        about = "about " if info.corpus_is_estimated else ""
        words += f", drawn from {about}{compact(info.corpus_documents)} with seed {info.seed}"
    return words


@st.dialog("Delete this sample?")
def _confirm_deletion(name: str) -> None:
    st.markdown(
        f"**{literal(name)}** will be deleted, with its scores and marks. The files that it came from are not touched."
    )

    def delete() -> None:
        was_in_use = name == state.sample_name()
        state.workspace().delete_sample(name)
        if was_in_use:
            state.choose_sample(state.sample_names()[0])
            state.notify(f"{state.sample_name()!r} is now in use.")

    with st.container(horizontal=True):
        actions.button("Delete sample", delete, "delete_sample", type="primary")
        actions.button("Keep it", st.rerun, "keep_sample")
