"""Adding a classifier on the Models page: read its file, choose how it is used, and try it first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import digest
from gneiss_core.base.progress import Progress, Step
from gneiss_core.base.wording import probability
from gneiss_core.classifiers import added
from gneiss_core.classifiers.choice import open_models
from gneiss_core.classifiers.general_model import GeneralModel
from gneiss_core.classifiers.model_file import ModelFile
from gneiss_core.classifiers.usage import PREPARATIONS, Usage, is_lower_case, may_go_without_score, plain_positives
from gneiss_core.samples.building import extend_sample
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, jobs
from gneiss_core.ui.widgets.callbacks import remembered
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error
from gneiss_core.ui.widgets.uploads import example_texts, path_box

INSTALLING, LOOKING = "models", "looking"


class _Candidate(NamedTuple):
    location: str
    file: ModelFile
    model: GeneralModel
    is_lower_case: bool


def render_job_status(origin: str, render_remedy: Callable[[jobs.Task], None] | None = None) -> None:
    """Show the progress, error or notes of the jobs that the button `origin` started."""
    for title, task in jobs.watch(INSTALLING, origin).items():
        if error := task.job.error:
            with st.container(border=True):
                show_error(f"{title}: {error}")
                with st.container(horizontal=True):
                    if render_remedy:
                        render_remedy(task)
                    jobs.dismiss_button(INSTALLING, title)
        else:
            jobs.dismiss(INSTALLING, title)
            for note in task.job.result or ():
                st.info(literal(note))


def start_adding(
    origin: str, location: str | Path, name: str, positive: Sequence[str] = (), prepare: Sequence[str] | None = None
) -> None:
    """The sample in use gets its scores too."""
    added.require_free_name(name)
    access, workspace, sample_name, choice = (
        state.access(),
        state.workspace(),
        state.sample_name(),
        state.model_choice(),
    )

    def work(progress: Progress) -> list[str]:
        notes = added.add(location, name, access, positive=positive, prepare=prepare, progress=progress)
        if workspace.owns_sample(sample_name):
            sample = extend_sample(workspace.sample(sample_name), open_models(choice), progress)
            if name in sample.info.models.added and sample.info.models.fingerprints[name] == added.fingerprints()[name]:
                notes.append(f"The sample {sample_name!r} now has the scores of {name}.")
        return notes

    jobs.start(INSTALLING, name, None, work, origin)


def _create_input_row() -> tuple[DeltaGenerator, DeltaGenerator]:
    """Return a row for inputs, and a container beside it for their status. Below it, that could be off screen."""
    inputs, status = st.columns([3, 2])
    return inputs.container(horizontal=True, vertical_alignment="bottom"), status


def added_classifiers() -> None:
    usages = {} if state.models_and_fault()[1] else added.usages()
    for name in added.names():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{literal(name)}** &nbsp; {literal(str(usages.get(name, '')))}", width="stretch")
            actions.confirmed_button("Remove", name, partial(added.remove, name, state.access()), f"remove_{name}")
    row, errors = _create_input_row()
    with row:
        location = path_box("fastText file", "~/legal.bin, or hf://owner/repository/model.bin", "added_file")
        look = partial(_start_looking, location) if location else actions.refusal("Name a file first.")
        actions.button("Read it", look, "look_at_classifier", errors=errors)
    with errors:
        render_job_status("file")
        ended = jobs.watch(LOOKING)
    for title, task in ended.items():
        if task.job.error:
            with errors:
                show_error(task.job.error)
        elif task.job.result:
            _choices(task.job.result, title)


def _start_looking(location: str) -> None:
    access = state.access()

    def look(progress: Progress) -> _Candidate:
        with added.open_model_file(location, access, progress) as (file, _):
            file.require_utf8_labels()
            progress(Step("Folding", 0, 0))
            return _Candidate(location, file, GeneralModel.fold(file, Usage()), is_lower_case(file))

    for title, task in list(jobs.tasks(LOOKING).items()):
        task.job.cancel()
        jobs.dismiss(LOOKING, title)
    jobs.start(LOOKING, Path(location).name, None, look).wait(jobs.FIRST_LOOK_SECONDS)


def _choices(candidate: _Candidate, title: str) -> None:
    file, suggestion, key = candidate.file, added.suggested_name(candidate.location), digest(candidate.location)
    row, errors = _create_input_row()
    with row:
        name = (
            st.text_input("Name", placeholder=suggestion, width=180, **remembered(f"added_name_{key}")).strip()
            or suggestion
        )
        labels = st.multiselect(
            f"Positive labels, of {len(file.labels):,}",
            file.label_names,
            list(plain_positives(file, suggestion)),
            placeholder="None: only its top label" if file.labels[2:] else "Choose one",
            key=f"positive_{key}",
            persist_state="session",
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        steps = st.pills(
            "Its text was prepared with",
            list(PREPARATIONS),
            selection_mode="multi",
            default=["lowercase"] if candidate.is_lower_case else [],
            format_func=lambda step: literal(PREPARATIONS[step]),
            help="It knows no capital letter, so lower case is chosen." if candidate.is_lower_case else None,
            wrap=True,
            key=f"prepare_{key}",
            persist_state="session",
        )
        weights = {
            label: st.number_input(
                literal(f"Weight of {label}"),
                0.0,
                1.0,
                1.0,
                0.1,
                width=150,
                **remembered(f"weight_{key}_{digest(label)}"),
            )
            if labels[1:]
            else 1.0
            for label in labels
        }

    def add() -> None:
        positive = [f"{label}={weight:f}" for label, weight in weights.items()]
        if not positive and (plain_positives(file, name) or not may_go_without_score(file, name)):
            raise GneissError("Choose the labels that count as positive.")
        start_adding("file", candidate.location, name, positive, steps)
        jobs.dismiss(LOOKING, title)

    with row:
        actions.button("Add classifier", add, "add_classifier", errors=errors, type="primary")
    _trial(
        replace(
            candidate.model,
            usage=Usage(positive=weights, prepare=tuple(step for step in PREPARATIONS if step in steps)),
        )
    )


def _trial(model: GeneralModel) -> None:
    texts = example_texts()
    probabilities = model.probabilities(array := pa.array(texts.values()))
    table = {
        "Model-written example": list(texts),
        "Top label": [model.description.labels[index] for index in model.select_top_labels(probabilities)],
        "Confidence": list(map(probability, probabilities.max(axis=1))),
    }
    if model.usage.positive:
        table["Score"] = list(map(probability, model.classify(array, "trial")["trial"]))
    st.container(key="trial").dataframe(pd.DataFrame(table), hide_index=True, height="content")
