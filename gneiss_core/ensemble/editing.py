"""Changing a rule by simple choices: groups of gates, of which every group needs one to pass."""

import re
from collections.abc import Collection, Sequence

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import check_added_name
from gneiss_core.ensemble.recipe_gates import KEY_TOPIC
from gneiss_core.ensemble.rule import Gate, Join, Not, Rule, gates_in, rule_text, without_compound_negation
from gneiss_core.ensemble.setting import AddedGate, Setting
from gneiss_core.signals.catalogue import Signal


def parts(rule: Rule, operator: str) -> tuple[Rule, ...]:
    """What a rule joins with this operator, through any brackets; or else the rule itself."""
    if isinstance(rule, Join) and rule.operator == operator:
        return tuple(part for operand in rule.operands for part in parts(operand, operator))
    return (rule,)


def list_decisive_columns(setting: Setting) -> list[str | None]:
    """Return the columns in which a missing value is enough to drop a document."""
    clauses = parts(without_compound_negation(setting.tree), "and")
    names = {name for clause in clauses if not isinstance(clause, Join) for name in gates_in(clause)}
    return [gate.column for name, gate in setting.added_gates.items() if name in names and gate.on_missing != "keep"]


def groups_of(rule: Rule) -> list[list[str]] | None:
    """None for a rule that only text can express."""
    groups = [parts(clause, "or") for clause in parts(rule, "and")]
    names = [[part.name for part in group if isinstance(part, Gate)] for group in groups]
    return [list(dict.fromkeys(group)) for group in names] if list(map(len, names)) == list(map(len, groups)) else None


def rule_from_groups(groups: Sequence[Sequence[str]]) -> str:
    groups = [group for group in groups if group]
    if not groups:
        raise GneissError("A rule needs at least one gate.")
    clauses = [(" or ".join(group), len(group) > 1 and len(groups) > 1) for group in groups]
    return " and ".join(f"({clause})" if needs_brackets else clause for clause, needs_brackets in clauses)


def with_gate(setting: Setting, name: str, gate: AddedGate, value: float) -> Setting:
    """The setting with a new gate that every document must pass as well, or with a new key topic."""
    tree = setting.tree
    before = f"({setting.rule})" if isinstance(tree, Join) and tree.operator == "or" else setting.rule
    return setting.changed(
        added_gates=setting.added_gates | {name: gate},
        rule=setting.rule if gate.key_topic or name in setting.gates_in_rule else f"{before} and {name}",
        thresholds=setting.thresholds | {name: value},
    )


def rule_without(rule: Rule, gate: str) -> Rule | None:
    """The rule as if the gate had never been written in it. None if nothing is left."""
    match rule:
        case Gate(name):
            return None if name == gate else rule
        case Not(operand):
            return (rest := rule_without(operand, gate)) and Not(rest)
        case Join(operator, operands):
            left = tuple(filter(None, (rule_without(operand, gate) for operand in operands)))
            return Join(operator, left) if len(left) > 1 else next(iter(left), None)


def without_gate(setting: Setting, name: str) -> Setting:
    """The setting less one of its added gates."""
    if (rule := rule_without(setting.tree, name)) is None:
        raise GneissError(f"A rule needs at least one gate. Put another in it before you remove {name}.")
    return setting.without_slices_of([name]).changed(
        added_gates={other: gate for other, gate in setting.added_gates.items() if other != name},
        rule=rule_text(rule) if name in setting.gates_in_rule else setting.rule,
        thresholds={other: value for other, value in setting.thresholds.items() if other != name},
    )


def without_missing_signals(setting: Setting, signals: Collection[Signal]) -> Setting | None:
    """The setting less the gates that these signals cannot feed. None if that is no simple matter, or leaves none."""
    lacking = {
        threshold.gate for threshold in setting.definitions.values() if not set(threshold.signals) <= set(signals)
    }
    if lacking & set(setting.topics):
        lacking.add(KEY_TOPIC)
    groups = [[gate for gate in group if gate not in lacking] for group in groups_of(setting.tree) or []]
    if not any(groups):
        return None
    allowances = setting.key_topic_allowances and KEY_TOPIC not in lacking
    return setting.changed(rule=rule_from_groups(groups), key_topic_allowances=allowances)


def gate_name_for(gate: AddedGate, setting: Setting) -> str:
    """The name of the same gate, if the setting has it; or else a free name that resembles its column's."""
    for name, other in setting.added_gates.items():
        if other.model_copy(update={"on_missing": gate.on_missing}) == gate:
            return name
    subject = gate.column or gate.classifier or f"{'min' if gate.operator.startswith('>') else 'max'}_{gate.signal}"
    stem = "_".join(re.findall("[a-z0-9]+", subject.lower().rpartition(".")[2]))[:28].strip("_")
    stem = f"{stem}_is" if gate.classifier else stem  # a gate with the classifier's own name is on its score
    try:
        check_added_name(stem)
    except GneissError:
        stem = f"column_{stem}".strip("_")
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(setting.added_gates) + 2))
    return next(name for name in candidates if name not in setting.added_gates)
