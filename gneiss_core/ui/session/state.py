"""What a visitor is working on: the models, the sample, the setting and the unit."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import streamlit as st

from gneiss_core.analysis.accuracy import Truth, truth_of
from gneiss_core.analysis.amounts import Amount, parse_corpus_size
from gneiss_core.analysis.counting import Unit
from gneiss_core.base.access import HOST, VISITOR, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.provenance import STARTER, Provenance
from gneiss_core.base.storage import home
from gneiss_core.classifiers.choice import chosen_models, installed_state, open_models
from gneiss_core.classifiers.folders import open_folder
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.ensemble.presets import DEFAULT_SETTING, PRESETS, classifier_alone, setting_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.demo import DEMO
from gneiss_core.samples.labels import Labels
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.visitors import visitor_workspace
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.catalogue import Signal
from gneiss_core.signals.from_text import signals_of
from gneiss_core.starter import STARTER_MODELS
from gneiss_core.ui.server.gatekeeper import IDENTITY_HEADER, THE_HOST
from gneiss_core.ui.session.view import View

UNDO_STEPS = 100


def _identity() -> str | None:
    return st.context.headers.get(IDENTITY_HEADER)


def workspace() -> Workspace:
    identity = _identity()
    if identity is None:
        raise GneissError("Start the app with `gneiss app` or `streamlit run app.py`.")
    if identity == THE_HOST:
        return Workspace(home())
    return visitor_workspace(
        identity, *(os.environ.get(name, "").splitlines() for name in ("GNEISS_SHOW", "GNEISS_SHOW_SETTINGS"))
    )


def access() -> Access:
    return HOST if _identity() == THE_HOST else VISITOR


@dataclass
class Session:
    """What one browser tab shares among the pages."""

    view: View = field(default_factory=View)
    history: list[Setting] = field(default_factory=list)
    focus: str | None = None  # the threshold that was moved last
    page: str | None = None
    page_states: dict[type, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    error: str | None = None  # of a callback, for the top of the page
    input_error: str | None = None  # in this run, about an input whose change could not be applied
    vanished_sample: str | None = None
    sample_chosen_at: float = 0
    models_seen: Provenance | None = None
    run_models: tuple[ModelSet, str | None] | None = None  # as the current run found them
    run_start: float = 0  # of the latest run of the whole page, in `time.monotonic()`
    is_running: bool = False  # False while only a dialog or another fragment runs


def get_state[State](state_type: type[State], instance_id: str = "") -> State:
    """Return this browser tab's one instance of `state_type` with that ID, created on first use."""
    states = st.session_state.setdefault("states", {})
    if (key := (state_type, instance_id)) not in states:
        states[key] = state_type()
    return cast(State, states[key])


def get_page_state[State](state_type: type[State]) -> State:
    """Like `get_state`, but it lasts only until another page is opened."""
    return cast(State, get_session().page_states.setdefault(state_type, state_type()))


def get_session() -> Session:
    return get_state(Session)


def get_view() -> View:
    return get_session().view


def notify(notice: str) -> None:
    """Shown in a corner, at the start of the next run."""
    get_session().notices.append(notice)


def model_choice() -> str:
    return STARTER if models_and_fault()[1] else chosen_models()


def models_and_fault() -> tuple[ModelSet, str | None]:
    """If the chosen models are damaged, the app goes on with the starter set, and every page says so."""
    session = get_session()
    if not (session.is_running and session.run_models):  # Checking their files takes a millisecond.
        session.run_models = _load_models()
    return session.run_models


def _load_models() -> tuple[ModelSet, str | None]:
    try:
        choice = chosen_models()
        return _open_models(choice, installed_state(choice)), None
    except GneissError as error:
        return _open_models(None, ""), f"{error} Until that is mended, the starter models are in use."


def models() -> ModelSet:
    return models_and_fault()[0]


@st.cache_resource(show_spinner="Preparing the models…", max_entries=2)
def _open_models(choice: str | None, installed: str) -> ModelSet:
    return open_models(choice) if choice else open_folder(STARTER_MODELS, STARTER)


def sample_names() -> list[str]:
    return [*workspace().samples().items, DEMO]


def sample_name() -> str:
    """The chosen sample; until one is chosen, the newest. If it vanishes, every page says so."""
    name = get_view().sample
    if name is None or not (name == DEMO or workspace().has_sample(name)):
        use_sample(sample_names()[0])
        get_session().vanished_sample = name
    return str(get_view().sample)


def use_sample(name: str) -> None:
    view = get_view()
    if view.sample not in (name, None):
        view.subset = None
    view.sample, get_session().vanished_sample = name, None


def choose_sample(name: str) -> None:
    """The user's own choice, which a load that is still running will not replace."""
    use_sample(name)
    get_session().sample_chosen_at = time.monotonic()


def sample() -> Sample:
    return workspace().sample_or_demo(sample_name(), models)


def labels_and_fault(sample: Sample) -> tuple[Labels, str | None]:
    try:
        return workspace().labels(sample), None
    except GneissError as error:
        return Labels(), str(error)


def labels(sample: Sample) -> Labels:
    return labels_and_fault(sample)[0]


def only_random_key(sample: Sample) -> str:
    return f"only_random_{sample.info.documents_id}"


def truth(sample: Sample) -> Truth:
    return truth_of(sample, labels(sample), st.session_state.get(only_random_key(sample), False))


def unit(sample: Sample) -> Unit:
    return get_view().unit if sample.info.tokens else "documents"


def corpus() -> Amount | None:
    """The size to project to, if the visitor has typed one."""
    text = get_view().corpus
    return parse_corpus_size(text) if text else None


def settings() -> dict[str, Setting]:
    """The saved ones first, then each added classifier alone, then the presets."""
    alone = (classifier_alone(s.name) for s in signals_of(models()) if s.is_score and s.name not in CLASSIFIERS)
    saved = workspace().settings().items
    return {**saved, **{one.name: one for one in alone}, **PRESETS} | saved


def setting() -> Setting:
    """The setting in use, with any changes that have not been saved."""
    return get_view().setting


def named_setting() -> Setting:
    """The setting in use, under a name that admits its changes."""
    current = setting()
    is_changed = setting_is_changed() and current.name in settings()
    return current.changed(name=setting_title(current.name)).marked_as_changed() if is_changed else current


def history() -> list[Setting]:
    return get_session().history


def use_setting(new: Setting) -> None:
    if new != setting():
        history()[:] = [*history(), setting()][-UNDO_STEPS:]
        _replace_setting(new)


def _replace_setting(new: Setting) -> None:
    """A list of documents lasts only as long as the setting under which it was opened."""
    get_view().setting, get_view().subset = new, None


def undo() -> None:
    if history():
        _replace_setting(history().pop())
    else:
        notify("There is nothing to undo.")


def reset() -> None:
    use_setting(settings().get(setting().name, PRESETS[DEFAULT_SETTING]))


def setting_is_changed() -> bool:
    return _saved_twin(setting()) is None


def _saved_twin(setting: Setting) -> Setting | None:
    saved = PRESETS.get(setting.name) or settings().get(setting.name)
    return saved if saved and saved.changed(tuned_on=None) == setting.changed(tuned_on=None) else None


def edit(change: Callable[[Setting], Setting], models: Provenance | None = None) -> None:
    """Changes the setting, which ties it to these models, or the sample's. Reset needs it to keep its name."""
    changed = change(setting()).changed(name=setting().name)
    use_setting(_saved_twin(changed) or changed.changed(tuned_on=models or sample().info.models))


def tune(
    thresholds: dict[str, float], own_slice: tuple[Signal, str] | None = None, models: Provenance | None = None
) -> None:
    """The overall thresholds, or those of one value of a category."""

    def change(current: Setting) -> Setting:
        if own_slice is None:
            return current.with_thresholds(**thresholds)
        category, value = own_slice
        so_far = current.by_slice(category)
        return current.with_slices(category, so_far | {value: so_far.get(value, {}) | thresholds})

    edit(change, models)
