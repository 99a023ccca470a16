"""The controls of the Tune page: a slider and a number box for each threshold, and saving."""

from functools import partial

import streamlit as st

from gneiss_core.analysis.inspection import RELATIONS
from gneiss_core.analysis.retention import tied_to
from gneiss_core.analysis.solver import usual_levers
from gneiss_core.analysis.sweep import slider_stops
from gneiss_core.base.names import digest
from gneiss_core.base.storage import MAX_NAME_LENGTH
from gneiss_core.base.wording import counted, exact, listed
from gneiss_core.ensemble.links import THRESHOLD_PREFIX
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.recipe_gates import GATE_HELP, THRESHOLDS
from gneiss_core.ensemble.setting import CHANGED, Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import SampleSlice
from gneiss_core.ui.parts.slicing import in_scope, slice_in
from gneiss_core.ui.server.request_queue import URL_SLIDER_PREFIX
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import following
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error


def history_buttons() -> None:
    with st.container(horizontal=True, gap="xsmall"):
        actions.button("Undo", state.undo, "undo", is_repeatable=True, icon=":material/undo:", width="stretch")
        actions.button("Reset", state.reset, "reset", icon=":material/restart_alt:", width="stretch")
        # Always of one type: the browser would replace the button between a press and its release.
        actions.dialog_button("Save", partial(_save_dialog, {}), "save", icon=":material/save:", width="stretch")


def threshold_controls(scope: Sample, setting: Setting) -> None:
    """The few that matter first. `scope` is the sample, or the slice whose thresholds they are."""
    flat = in_scope(scope, setting)
    used = flat.used_thresholds
    for low in (name for name in used if name.endswith("_min") and name in THRESHOLDS):
        if flat.thresholds[low] > flat.thresholds[low.replace("_min", "_max")]:
            st.warning(f"The {THRESHOLDS[low].title.lower()} is above the highest, so nothing lies between them.")
    first = [*dict.fromkeys([*(name for name in used if name not in THRESHOLDS), *usual_levers(setting)])]
    others = [name for name in used if name not in first]
    for name in first:
        _threshold_control(scope, setting, name, flat.thresholds[name])
    if others:
        more = st.expander(f"{counted(len(others), 'more threshold')}", key="more_thresholds", on_change="rerun")
        if more.open:
            with more, st.container(height=min(330, 74 * len(others)), border=False, gap="xxsmall"):
                for name in others:
                    _threshold_control(scope, setting, name, flat.thresholds[name])
    changed = [f"{used[n].title} {exact(flat.thresholds[n])}" for n in others if flat.thresholds[n] != used[n].default]
    st.caption(literal(f"Keep if {setting.rule}." + (f" Also changed: {listed(changed)}." if changed else "")))


def _whose(scope: Sample, setting: Setting, name: str) -> str:
    if isinstance(scope, SampleSlice):
        is_own = name in setting.by_slice(scope.of).get(scope.value, {})
        return f" in {scope.value}" if is_own else f" in {scope.value} (now the overall)"
    return f", but for {counted(count, 'slice')}" if (count := setting.slices_with_own(name)) else ""


def _threshold_control(scope: Sample, setting: Setting, name: str, value: float) -> None:
    threshold, own_slice = setting.definitions[name], slice_in(scope)
    # Only the overall thresholds are plain parameters of the URL.
    slider = (
        f"slice_slider_{digest(repr(own_slice))}_{name}" if own_slice else URL_SLIDER_PREFIX + THRESHOLD_PREFIX + name
    )

    def move(new: float) -> None:
        state.get_session().focus = name
        state.tune({name: float(new)}, own_slice)

    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.select_slider(
            literal(threshold.title + _whose(scope, setting, name)),
            slider_stops(scope, in_scope(scope, setting), name),
            value,
            format_func=exact,
            **following(slider, value, move),
            help=GATE_HELP.get(threshold.gate, f"Passes when it is {RELATIONS[threshold.operator]} the threshold."),
        )
        st.number_input(
            f"{threshold.title}, exact value",
            min_value=0.0 if threshold.signal.is_probability else None,
            max_value=1.0 if threshold.signal.is_probability else None,
            step=10.0 ** -(3 if threshold.signal.decimals is None else threshold.signal.decimals),
            format="%g",
            value=value,
            **following(f"box_{name}{digest(repr(own_slice)) if own_slice else ''}", value, move, is_typed=True),
            label_visibility="collapsed",
            width=96,
        )


def focus(setting: Setting) -> str:
    """The threshold that the charts show. It follows whichever was moved last."""
    chosen = state.get_session().focus
    return chosen if chosen and chosen in setting.used_thresholds else next(iter(setting.used_thresholds))


def focus_picker(setting: Setting, hint: str = "", help: str | None = None) -> None:
    used = setting.used_thresholds
    with st.container(horizontal=True, vertical_alignment="center"):
        st.selectbox(
            "Threshold to chart",
            list(used),
            list(used).index(focus(setting)),
            format_func=lambda name: used[name].title,
            **following("focus_picker", focus(setting), partial(setattr, state.get_session(), "focus")),
            label_visibility="collapsed",
            icon=":material/monitoring:",
            width=280,
        )
        if hint:
            st.caption(hint, help=help, width="content")


@st.dialog("Save this setting")
def _save_dialog(in_question: dict[str, str]) -> None:
    setting, workspace = state.setting(), state.workspace()
    if error := state.get_session().input_error:
        show_error(f"Nothing was saved. {error}")
        return

    def save(agreed_to_replace: str | None = None) -> None:
        # The setting that is being edited is replaced without a question, unless another tab has changed it.
        is_mine = name == setting.name and workspace.settings().items.get(name) in (setting, *state.history())
        if workspace.has_setting(name) and not is_mine and name != agreed_to_replace:
            in_question["name"] = name
            st.rerun(scope="fragment")
        named = tied_to(state.sample(), setting).changed(name=name)
        workspace.save_setting(named, overwrite=is_mine or name == agreed_to_replace)
        state.use_setting(workspace.setting(name))

    with st.form("save", border=False):
        suggestion = "" if setting.name in PRESETS or setting.name.endswith(CHANGED) else setting.name
        typed = st.text_input("Name", suggestion, max_chars=MAX_NAME_LENGTH, placeholder="Stricter quality")
        name = " ".join(typed.split())
        actions.button("Save", save, "save_as", submits_form=True, is_repeatable=True, type="primary")
        if asked_about := in_question.get("name"):
            st.warning(
                literal(f"There is already a setting called {asked_about!r}. Replace it, or save under another name.")
            )
            actions.button("Replace it", partial(save, asked_about), "replace_setting", submits_form=True)
