"""The Train tab of the Models page."""

from dataclasses import MISSING, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS, check_added_name
from gneiss_core.base.progress import Job, Progress
from gneiss_core.base.wording import listed
from gneiss_core.charts.training import class_distributions_chart, precision_recall_chart
from gneiss_core.documents.fields import flattened
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.samples.loading import first_rows
from gneiss_core.signals.catalogue import score_of
from gneiss_core.training import defaults
from gneiss_core.training.card import Card
from gneiss_core.training.evaluation import SCALE
from gneiss_core.training.recipes import QualityRecipe, TopicRecipe, counted_corpora, labels_in
from gneiss_core.training.train import CARD_SUFFIX, Training, files_of, train, trained_folder
from gneiss_core.ui.parts.adding import INSTALLING, render_job_status, start_adding
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, jobs
from gneiss_core.ui.widgets.callbacks import remembered
from gneiss_core.ui.widgets.drawing import draw
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error, unreadable_report
from gneiss_core.ui.widgets.uploads import path_box, select_encoding

IN_VIEW = ("scored", "whole", "score_column", "label_separator")


def train_tab() -> None:
    form, results = st.columns([2, 3], gap="medium")
    with form, st.card("Train a classifier", caption="By the recipes of GneissWeb's model cards", height="content"):
        _form()
    with results:
        records = sorted(trained_folder().glob(f"*{CARD_SUFFIX}"), key=lambda path: -path.stat().st_mtime)
        for record in records:
            model = record.with_name(record.name.replace(CARD_SUFFIX, ".bin"))
            try:
                _result(Card.read(record), model)
            except GneissError as error:
                show_error(error)
                _delete_button(model)
        if not records:
            st.info("A classifier that you train appears here, with its test results.")


def _kept(name: str) -> dict[str, Any]:
    return remembered(f"train_{name}")


@st.cache_data(max_entries=8, ttl=60, show_spinner=False)
def _columns(path: str) -> list[str]:
    rows = first_rows(path, state.access()) if path else None
    return [] if rows is None else list(flattened(rows))


def _column_box(label: str, path: str, otherwise: str) -> str | None:
    """Not a menu, which would drop a name that was typed but not entered, and so fall back without a word."""
    known = literal(f"The file has {listed(_columns(path)[:40])}.") if _columns(path) else None
    return st.text_input(label, placeholder=otherwise, help=known, **_kept(label)).strip() or None


@dataclass
class _LabelSearch:
    arguments: tuple[str | None, ...] = ()
    job: Job[list[str]] | None = None


def _labels(path: str, column: str | None, separator: str | None) -> list[str]:
    """Those of the whole input, which is read in the background."""
    search = state.get_page_state(_LabelSearch)
    job = search.job
    if search.arguments != (path, column, separator):
        if job:
            job.cancel()
        job = (
            Job("Labels", partial(labels_in, path, column, separator=separator)) if column and _columns(path) else None
        )
        search.arguments, search.job = (path, column, separator), job
        if job:
            job.wait(jobs.FIRST_LOOK_SECONDS)
    with st.container():
        if job and job.running:
            jobs.progress_caption("Looking for labels:", job)
        elif job and job.error:
            show_error(job.error)
    return (job and job.result) or []


def _topic_recipe(path: str, options: DeltaGenerator) -> TopicRecipe | None:
    row = st.container(horizontal=True)
    label_column = row.selectbox(
        "Label column",
        _columns(path),
        None,
        accept_new_options=True,
        placeholder="Choose or type a column",
        key="train_label",
        persist_state="session",
    )
    separator = row.text_input(
        "Label separator",
        placeholder="Such as ;",
        help="Splits a value such as `law;travel` into labels. With `none`, nothing is split.",
        width=130,
        **_kept("separator"),
    )
    labels = _labels(path, label_column, separator)
    positive = st.multiselect(
        "Labels in the topic", labels, accept_new_options=True, key="train_positive", persist_state="session"
    )
    with options:
        excluded = st.multiselect(
            "Labels that are not negatives either",
            labels,
            accept_new_options=True,
            placeholder="Those of the four key topics",
            key="train_excluded",
            persist_state="session",
        )
        confidence_column = _column_box("Confidence column", path, "None")
        least = st.number_input("Least confidence", value=defaults.MIN_CONFIDENCE, **_kept("confidence"))
        count = st.number_input("Most documents of each class", 1, value=defaults.TOPIC_COUNT, **_kept("count"))
    if not (path and label_column and positive):
        return None
    return TopicRecipe(
        [path], label_column, positive, excluded or None, confidence_column, least, count, separator or None
    )


def _quality_recipe(path: str, options: DeltaGenerator) -> QualityRecipe:
    score_column = _column_box("Score column", path, defaults.SCORE_COLUMN)
    corpora = st.text_area(
        "Corpora that are all positive",
        placeholder="~/cosmopedia=190000",
        height=80,
        help="One path a line, with = and a count if you like.",
        **_kept("corpora"),
    )
    with options, st.grid(2, min_column_width=140):
        good = st.number_input("Good from", value=defaults.GOOD_FROM, **_kept("good"))
        bad = st.number_input("Bad up to", value=defaults.BAD_UP_TO, **_kept("bad"))
        positives = st.number_input("Most scored positives", 0, value=defaults.SCORED_POSITIVES, **_kept("positives"))
        negatives = st.number_input("Most negatives", 0, value=defaults.QUALITY_NEGATIVES, **_kept("negatives"))
    st.caption("`gneiss judge` has a language model make these scores.")
    whole = counted_corpora([line.strip() for line in corpora.splitlines() if line.strip()])
    return QualityRecipe(
        [path] if path else [], whole, score_column or defaults.SCORE_COLUMN, good, bad, positives, negatives
    )


def _changed_options(recipe: TopicRecipe | QualityRecipe | None) -> list[str]:
    """They stay in force while their box is closed."""
    hidden = [f for f in fields(recipe) if f.default is not MISSING and f.name not in IN_VIEW] if recipe else []
    changed = {f.name: value for f in hidden if (value := getattr(recipe, f.name)) != f.default}
    return [f"{name.replace('_', ' ')} {listed(v) if isinstance(v, list) else v}" for name, v in changed.items()]


def _form() -> None:
    kind = st.segmented_control(
        "Recipe",
        ["Topic", "Quality"],
        default="Topic",
        required=True,
        label_visibility="collapsed",
        key="train_recipe",
        persist_state="session",
    )
    if kind == "Topic":
        path = path_box("Documents with a topic label", "~/labelled/*.parquet", "topic_input")
    else:
        path = path_box("Documents with a score from 1 to 5", "~/judged.parquet", "quality_input")
    text_column = _column_box("Text column", path, "Found by itself")
    main, options = st.container(), st.expander("Options")
    with options:
        encoding = select_encoding("training_encoding")
    with main:
        recipe = _topic_recipe(path, options) if kind == "Topic" else _quality_recipe(path, options)
    marked = st.multiselect(
        "Also learn from the marks on",
        state.sample_names(),
        placeholder="No sample",
        key="train_marks",
        persist_state="session",
    )
    with st.container(horizontal=True):
        example = "legal" if kind == "Topic" else "my_quality"
        name = st.text_input("Name", placeholder=f"Such as {example}", **_kept("name")).strip()
        seed = st.number_input("Seed", 0, 2**31 - 1, width=110, **_kept("seed"))

    def start() -> None:
        if recipe is None:
            raise GneissError("Name the documents, their label column, and at least one label.")
        if not name:
            raise GneissError("Give the classifier a name.")
        check_added_name(name)
        read_options = ReadOptions((text_column,) if text_column else (), encoding=encoding)
        training = Training(recipe, state.workspace().labelled_samples(marked, state.models), read_options, seed)
        access = state.access()

        def work(progress: Progress) -> None:
            train(training, trained_folder() / f"{name}.bin", progress, access)

        jobs.start(INSTALLING, name, None, work, "training")

    with st.container(horizontal=True):
        actions.button("Start training", start, "start_training", type="primary", icon=":material/school:")
        with st.container():
            render_job_status("training")
    if changed := _changed_options(recipe):
        st.caption(literal(f"Options: {', '.join(changed)}."))


def _delete_button(model: Path) -> None:
    def delete() -> None:
        for path in reversed(files_of(model)):
            path.unlink(missing_ok=True)

    actions.confirmed_button("Delete", model.stem, delete, f"delete_{model.stem}")


def _result(card: Card, model: Path) -> None:
    evaluation = card.evaluation
    with st.card(literal(card.name), caption=card.summary, height="content", key=f"trained_{card.name}"):
        curve, distributions = st.columns(2)
        with curve:
            draw(
                precision_recall_chart([point.model_dump() for point in evaluation.curve]),
                "Precision against recall",
                f"curve_{card.name}",
            )
        with distributions:
            chart = class_distributions_chart(SCALE, evaluation.positive_counts, evaluation.negative_counts)
            draw(chart, "The scores of each class", f"classes_{card.name}")
        for note in card.notes:
            st.caption(literal(note))
        unreadable_report(card.unreadable, f"unreadable_{card.name}")
        in_use = [name for name, found in state.models().provenance.fingerprints.items() if found == card.fingerprint]
        with st.container(horizontal=True, vertical_alignment="center"):
            if not in_use:
                add = partial(start_adding, f"trained {card.name}", model, card.name)
                actions.button("Add beside the six", add, "add_trained", on=card.name, type="primary")
                with st.popover("Replace one", key=f"replace_{card.name}"):
                    for name in CLASSIFIERS:
                        replace = partial(start_adding, f"trained {card.name}", model, name)
                        actions.button(
                            score_of(name).title, replace, f"replace_{name}_with", on=card.name, type="tertiary"
                        )
            for label, path in zip(("Model", "Card"), files_of(model), strict=False):
                actions.download_button(label, path.read_bytes, path.name, f"get_{path.name}", type="tertiary")
            _delete_button(model)
        render_job_status(f"trained {card.name}")
        if replaced := [score_of(name).title for name in in_use if name in CLASSIFIERS]:
            st.success(f"It is in use in place of {listed(replaced)}.")
        elif in_use:
            st.success("It is in use. Compare shows it beside the presets, and the Rule tab of Tune makes it a gate.")
