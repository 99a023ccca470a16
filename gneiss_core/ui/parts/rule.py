"""The Rule tab: the rule by simple choices or as text, and new gates."""

from functools import partial

import streamlit as st

from gneiss_core.analysis.inspection import RELATIONS
from gneiss_core.analysis.scales import signal_scale
from gneiss_core.analysis.slices import slice_sizes
from gneiss_core.base.errors import GneissError
from gneiss_core.ensemble.editing import gate_name_for, groups_of, rule_from_groups, with_gate, without_gate
from gneiss_core.ensemble.recipe_gates import THRESHOLDS, TOPIC_HELP, Operator, gate_title
from gneiss_core.ensemble.rule import RuleError, parse_rule
from gneiss_core.ensemble.setting import AddedGate, OnMissing, Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import own_signal
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions
from gneiss_core.ui.widgets.callbacks import following, watch_for_late_typing, with_value_of
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import missing_values_note, show_error
from gneiss_core.ui.widgets.new_signals import offer_new_signals

CONTEXT = 40
ON_MISSING_TITLES: dict[OnMissing | None, str] = {None: "Drop", "drop": "Drop, even whole files", "keep": "Keep"}


def rule_tab(sample: Sample, setting: Setting) -> None:
    way = st.segmented_control(
        "Edit",
        ["By choices", "As text"],
        default="By choices",
        required=True,
        label_visibility="collapsed",
        key="rule_way",
        persist_state="session",
    )
    groups = groups_of(setting.tree)
    if way == "By choices" and groups is not None:
        _choices(sample, setting, groups)
    else:
        if way == "By choices":
            st.caption("This rule is more than groups of gates, so it is shown as text.")
        _text(sample, setting)
    st.toggle(
        "Wider limits in key topics",
        setting.key_topic_allowances,
        help=TOPIC_HELP,
        **following("allowances", setting.key_topic_allowances, lambda on: _change(sample, key_topic_allowances=on)),
    )
    with st.card("Add a gate", height="content"):
        _new_gate(sample, setting)
    if setting.added_gates:
        with st.container(horizontal=True, vertical_alignment="center", key="added_gates"):
            for name in setting.added_gates:
                remove = partial(state.edit, partial(without_gate, name=name))
                actions.button(
                    literal(f"Remove the gate {name}"),
                    remove,
                    "remove_gate",
                    on=name,
                    type="tertiary",
                    icon=":material/delete:",
                )


def _change(sample: Sample, **fields: object) -> None:
    def usable_change(setting: Setting) -> Setting:
        changed = setting.changed(**fields)
        sample.prepare(changed)
        return changed

    state.edit(usable_change)


def _choices(sample: Sample, setting: Setting, groups: list[list[str]]) -> None:
    def regroup(index: int, group: list[str]) -> None:
        _change(sample, rule=rule_from_groups([*groups[:index], group, *groups[index + 1 :]]))

    for index, group in enumerate([*groups, []]):
        st.multiselect(
            "and at least one of" if index else "Keep a document if it passes at least one of",
            setting.known_gates,
            group,
            format_func=gate_title,
            **following(f"group_{index}", group, partial(regroup, index)),
            placeholder="Choose gates to add another requirement",
        )


def _text(sample: Sample, setting: Setting) -> None:
    # Keyed on the rule, so that a mistake stays in the box and any other change refills it.
    key = f"rule_text_{setting.rule}"

    def submit(typed: str) -> None:
        if _mistake(typed, setting) is None:
            _change(sample, rule=" ".join(typed.lower().split()))
            st.session_state.pop(key, None)

    watch_for_late_typing(key, setting.rule, submit)
    text = st.text_input("Rule", setting.rule, key=key, on_change=with_value_of(key, submit))
    if mistake := _mistake(text, setting):
        start = max(mistake.position - CONTEXT, 0)
        state.get_session().input_error = f"The rule has a mistake. {mistake}"
        show_error(mistake)
        st.code(f"{text[start : mistake.position + CONTEXT]}\n{' ' * (mistake.position - start)}^", language=None)
    st.caption(f"Use and, or, not and brackets over {', '.join(f'`{gate}`' for gate in setting.known_gates)}.")


def _mistake(text: str, setting: Setting) -> RuleError | None:
    try:
        parse_rule(text, setting.known_gates)
    except RuleError as error:
        return error
    return None


def _new_gate(sample: Sample, setting: Setting) -> None:
    gated = {threshold.signal for threshold in THRESHOLDS.values()}
    others = [
        signal
        for signal in sample.info.signals
        if signal not in gated and (signal.is_score or not signal.is_probability)
    ]
    choices = [*(s for s in others if s.kind != "number"), *map(own_signal, sample.numeric_columns)]
    choices += [signal for signal in others if signal.kind == "number"]
    offer_new_signals(sample.info)
    if not choices:
        st.caption("This sample has no numeric columns. You can also add a classifier on the Models page.")
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        signal = st.selectbox(
            "Column or classifier", choices, format_func=lambda s: f"{s.title} (classifier)" if s.is_score else s.title
        )
        is_classifier, labels = signal.kind != "number", []
        if signal.kind == "category":
            known = slice_sizes(sample, signal)["value"].tolist()
            chosen = st.multiselect("Is one of", known, accept_new_options=True, width=260)
            labels = " ".join(chosen).split()  # no label holds a space, so typed words are several
        operators: list[Operator] = [">"] if is_classifier else [">=", "<=", ">", "<"]
        operator = st.selectbox(
            "With a confidence" if signal.kind == "category" else "Passes when",
            operators,
            format_func=RELATIONS.__getitem__,
            width=130,
        )
        stops = [0.5 if signal.is_score else 0.0] if is_classifier else signal_scale(sample, signal).stops
        value = st.number_input("Threshold", value=stops[len(stops) // 2], format="%g", width=110)
        on_missing = None
        if signal.own_column is not None:
            on_missing = st.selectbox(
                "Without a value",
                list(ON_MISSING_TITLES),
                format_func=ON_MISSING_TITLES.__getitem__,
                help="By default, a filter drops a document with no value, and stops at a file without the column.",
                width=210,
            )
        as_topic = is_classifier and st.toggle(
            "As a key topic", help="Its documents get the wider limits, and no others are dropped."
        )

        def add(current: Setting) -> Setting:
            if signal.kind == "category" and not labels:
                raise GneissError("Choose at least one label.")
            gate = AddedGate.on(signal, operator, as_topic, labels, on_missing)
            gate_name = signal.name if signal.is_score else gate_name_for(gate, current)
            state.get_session().focus = gate_name
            sample.prepare(changed := with_gate(current, gate_name, gate, value))
            return changed

        actions.button("Add gate", partial(state.edit, add), "add_gate", icon=":material/add:")
    if not as_topic:
        st.caption("The gate is added as one more requirement.")
    if signal.own_column is not None:
        missing_values_note(sample, signal.own_column, on_missing == "keep")
