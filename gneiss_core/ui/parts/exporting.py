"""The cards of the Export page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from gneiss_core.analysis.retention import retention, tied_to
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.provenance import COLUMNS, OFFICIAL, STARTER, models_behind
from gneiss_core.base.storage import MAX_NAME_LENGTH, checked_name, readable_stem
from gneiss_core.base.wording import counted, listed, size
from gneiss_core.classifiers import added
from gneiss_core.documents.text_column import label
from gneiss_core.ensemble.presets import DEFAULT_SETTING, PRESETS
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export import pipelines, sample_files
from gneiss_core.samples.demo import DEMO
from gneiss_core.samples.sample import DOCUMENTS_FILE, Sample
from gneiss_core.signals.recipe import Recipe
from gneiss_core.ui.parts.comparison import usable_settings
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import with_value_of
from gneiss_core.ui.widgets.escaping import code, literal
from gneiss_core.ui.widgets.messages import label_caveats, show_error

WHICH = {"Kept": True, "Dropped": False, "All": None}


def _setting_file(setting: Setting) -> str:
    return f"{readable_stem(setting.name)}.json"


def _tied(setting: Setting, sample: Sample) -> Setting:
    """Even a preset, so that other models are refused, and cannot give other figures than this page."""
    return tied_to(sample, setting)


def documents_card(sample: Sample, setting: Setting) -> None:
    which = st.segmented_control(
        "Documents",
        list(WHICH),
        default="Kept",
        required=True,
        label_visibility="collapsed",
        key="export_which",
        persist_state="session",
    )
    kind = st.segmented_control(
        "Format",
        list(sample_files.FORMATS),
        default="Parquet",
        required=True,
        label_visibility="collapsed",
        key="export_format",
        persist_state="session",
    )
    kept = int(retention(sample, [setting])["documents"][0])
    count = {"Kept": kept, "Dropped": sample.info.documents - kept, "All": sample.info.documents}[which]
    suffix = sample_files.FORMATS[kind]
    if sample_files.is_too_large(sample, count):
        _too_large(sample, setting, which, count)
        return
    build = partial(sample_files.documents_file, sample, setting, WHICH[which], suffix)
    name = f"{readable_stem(sample.info.name)}-{which.lower()}{suffix}"
    actions.download_button(f"Download {counted(count, 'document')}", build, name, "download_documents")


def _too_large(sample: Sample, setting: Setting, which: str, count: int) -> None:
    words = f"{counted(count, 'document')} are over the {size(sample_files.MOST_BYTES)} that a download can hold."
    if state.access().is_shared:
        st.info(f"{words} Download the setting, and run it on your own files as shown below.")
        return
    if reason := get_refusal_reason(sample, setting):
        st.warning(literal(f"{words} {reason}"), icon=":material/block:")
        return
    st.info(f"{words} Download the setting, and this writes them:")
    file, recipe, corpus = _setting_file(setting), _recipe(sample), str(sample.folder / DOCUMENTS_FILE)
    if which == "All":
        command = pipelines.score_command(file, recipe, corpus)
    else:
        command = pipelines.filter_command(
            file, recipe, "--scores", *(["--dropped"] if which == "Dropped" else []), corpus=corpus
        )
    st.code(command, "bash", wrap_lines=True)


def chart_card(sample: Sample, setting: Setting) -> None:
    used = setting.used_thresholds
    shown = (name for name in (st.session_state.get("across"), st.session_state.get("up")) if name in used)
    pair = tuple(dict.fromkeys([*shown, *used]))[:2]
    sources = sample_files.chart_data(
        sample, setting, list(usable_settings(sample).values()), state.truth(sample), pair, state.unit(sample)
    )
    title = st.selectbox("Chart", sources, label_visibility="collapsed", key="export_chart", persist_state="session")
    name = f"{readable_stem(title)}.csv"
    actions.download_button(
        "Download its data", lambda: sample_files.chart_file(sample, sources[title]()), name, "download_chart"
    )
    if title.startswith("Precision"):
        label_caveats(state.truth(sample), setting)


def setting_card(sample: Sample, setting: Setting) -> None:
    name = state.setting().name  # by the time of a click, another setting may be in use

    def load(file: UploadedFile | None) -> None:
        if file:
            loaded = Setting.parse(file.getvalue().decode("utf-8-sig", "replace"), file.name)
            state.use_setting(loaded.changed(name=checked_name(loaded.name[:MAX_NAME_LENGTH])))

    def delete() -> None:
        state.workspace().delete_setting(name)
        if state.setting().name == name:
            state.use_setting(PRESETS[DEFAULT_SETTING])

    stored = setting if sample.obstacle(setting) else _tied(setting, sample)
    with st.container(horizontal=True, vertical_alignment="center"):
        actions.download_button("Download the setting", stored.as_json, _setting_file(setting), "download_setting")
        if state.workspace().has_setting(name):
            actions.confirmed_button("Delete", name, delete, "delete_setting")
    st.file_uploader(
        "Load a setting file",
        "json",
        key="setting_file",
        on_change=with_value_of("setting_file", load),
        max_upload_size=1,
    )


def _recipe(sample: Sample) -> Recipe:
    recipe = pipelines.recipe_of(sample)
    is_secret = state.access().is_shared and Path(recipe.models).is_absolute()
    return recipe.model_copy(update={"models": pipelines.MODELS_FOLDER}) if is_secret else recipe


def get_refusal_reason(sample: Sample, setting: Setting) -> str | None:
    """Return why a command would refuse `setting` here, if the models that scored `sample` were since changed."""
    scored_by, now = sample.info.models, state.models().provenance
    if pipelines.recipe_of(sample).models == COLUMNS:
        return None
    # Another base set may well be installed where the command runs, but an added classifier is checked in any case.
    base = state.models().manifest.provenance.fingerprints if scored_by.base == now.base else scored_by.fingerprints
    installed = {name: value for name, value in base.items() if name not in scored_by.added} | added.fingerprints()
    changed = [
        name
        for name in models_behind(setting.signals)
        if scored_by.fingerprints.get(name) not in (installed.get(name), base.get(name) if name in CLASSIFIERS else "")
    ]
    if not changed:
        return None
    return (
        f"No command is offered, because {listed(changed)} changed or was removed after scoring this sample, "
        "so the setting would be refused. Score the sample with the current models, and tune it again."
    )


def recipe_warning(sample: Sample) -> None:
    if sample.info.recipe is None and sample.info.name != DEMO:
        st.warning(
            "This sample does not record its options. If you chose what makes a document in plain text, or mapped "
            "columns, load it again, and they will be in what follows.",
            icon=":material/warning:",
        )


def command_tab(sample: Sample, setting: Setting) -> None:
    runner = st.segmented_control(
        "Run on",
        ["One machine", "Slurm", "Ray"],
        default="One machine",
        required=True,
        label_visibility="collapsed",
        key="export_runner",
        persist_state="session",
    )
    if runner == "Slurm":
        _render_slurm_script(sample, setting)
        return
    st.markdown(
        "Download the setting above, and put your files, folder or glob in place of `CORPUS`. "
        "It is safe to stop: the same command continues."
    )
    options = ["--ray"] if runner == "Ray" else []
    st.code(pipelines.filter_command(_setting_file(setting), _recipe(sample), *options), "bash", wrap_lines=True)
    if options:
        st.caption(
            "That starts Ray on this machine. For a cluster, add its address, and use paths that every node can reach."
        )


def _bundling(sample: Sample, setting: Setting) -> bool:
    if (recipe := _with_models(sample)).models == COLUMNS:
        st.info("This sample's scores are its file's own, so there are no models to bundle. Use the command line.")
        return False
    st.markdown("Download the setting above, and bundle it with its models. Then a node needs no download.")
    st.code(pipelines.bundle_command(_setting_file(setting), recipe), "bash", wrap_lines=True)
    return True


def _render_slurm_script(sample: Sample, setting: Setting) -> None:
    if _bundling(sample, setting):
        explanation = "For `sbatch`. Any part can be killed and run again, and the last to finish writes the report."
        _snippet(explanation, lambda: pipelines.SLURM_SCRIPT, "bash", "filter.sbatch")


def spark_tab(sample: Sample, setting: Setting) -> None:
    if _bundling(sample, setting):
        _snippet("A PySpark job for Parquet.", partial(pipelines.spark_job, _tied(setting, sample)), "python", "job.py")


def python_tab(sample: Sample, setting: Setting) -> None:
    st.code(pipelines.python_snippet(_setting_file(setting), _recipe(sample)), "python", wrap_lines=True)


def _snippet(explanation: str, build: Callable[[], str], language: str, name: str) -> None:
    try:
        text = build()
    except GneissError as error:
        show_error(error)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(explanation, width="stretch")
        actions.download_button("Download", lambda: text, name, f"download_{name}")
    st.code(text, language, wrap_lines=True, height=260 if len(text) > 500 else "content")


def sql_tab(sample: Sample, setting: Setting) -> None:
    command = pipelines.score_command(_setting_file(setting), _recipe(sample))
    explanation = f"For DuckDB, over the output of {code(command)}."
    _snippet(explanation, partial(pipelines.duckdb_sql, _tied(setting, sample)), "sql", "filter.sql")


def dpk_tab(sample: Sample, setting: Setting) -> None:
    explanation = (
        "Arguments for the filter transform of IBM's Data Prep Kit: `Filter(input_folder=…, output_folder=…, **these)`."
    )
    _snippet(
        explanation,
        partial(pipelines.dpk_configuration, setting, list(map(label, sample.text_paths))),
        "json",
        "dpk-filter.json",
    )


def _with_models(sample: Sample) -> Recipe:
    """A known set of models gives a file's own scores again."""
    recipe, name = _recipe(sample), sample.info.models.name
    return (
        recipe.model_copy(update={"models": name})
        if recipe.models == COLUMNS and name in (OFFICIAL, STARTER)
        else recipe
    )


def datatrove_tab(sample: Sample, setting: Setting) -> None:
    explanation = "A pipeline for an environment that has both datatrove and Gneiss Lab."
    _snippet(
        explanation,
        partial(pipelines.datatrove_pipeline, _tied(setting, sample), _with_models(sample)),
        "python",
        "pipeline.py",
    )
