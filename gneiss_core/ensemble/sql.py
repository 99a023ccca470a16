"""The one translation of a setting to SQL. Every verdict and every count comes from these expressions.

Only checked gate names, digests, formatted floats and quoted values go into them.
"""

from collections.abc import Mapping

from gneiss_core.base.names import column, digest
from gneiss_core.ensemble.recipe_gates import KEY_TOPIC
from gneiss_core.ensemble.rule import Gate, Join, Not, Rule, gates_in, without_compound_negation
from gneiss_core.ensemble.setting import Setting, Slices
from gneiss_core.signals.catalogue import STANDARD

KEPT, EMPTY = "kept", "empty"
IS_EMPTY = f"(coalesce({', '.join(signal.column for signal in STANDARD)}) IS NULL)"

# In place of thresholds' values: other numbers, which may be infinite, or the names of columns.
# Under RESULT and a gate's name, the gate's result: a column, or True or False even without its signal.
# Under a signal's column, or IS_EMPTY, the SQL that stands in for it.
Overrides = Mapping[str, float | str]
RESULT = "result of "


def number_sql(value: float) -> str:
    # A bare 0.002 is a DECIMAL to DuckDB, and need not convert to the double that Python means.
    return f"'{float(value)!r}'::DOUBLE"


def text_sql(text: str) -> str:
    """A value that stays text, whatever it holds."""
    parts = ["'" + part.replace("'", "''") + "'" for part in text.split("\0")]
    return f"({' || chr(0) || '.join(parts)})" if parts[1:] else parts[0]


def slice_column(slices: Slices) -> str:
    """Holds `slice_number_sql`. A sample works that out once, and not in every query."""
    return column(f"slice__{digest(repr([slices.category.name, *slices.thresholds]))}")


def slice_number_sql(slices: Slices, value: str | None = None) -> str:
    """Which of the listed slices a document is in, from 1; NULL for any other."""
    return f"list_position([{', '.join(map(text_sql, slices.thresholds))}], {value or slices.category.column})"


def gate_sql(setting: Setting, gate: str, overrides: Overrides | None = None) -> str:
    """Whether a gate passes; NULL where its signal is missing."""
    if (result := (overrides or {}).get(RESULT + gate)) is not None:
        return str(result)
    if gate == KEY_TOPIC:
        return f"({' OR '.join(gate_sql(setting, topic, overrides) for topic in setting.topics)})"
    comparisons: dict[bool, list[str]] = {False: [], True: []}
    for name, threshold in setting.definitions.items():
        if threshold.gate == gate:
            value = (overrides or {}).get(name, setting.thresholds[name])
            bound = value if isinstance(value, str) else number_sql(value)
            if setting.slices and setting.slices_with_own(name):
                own = ", ".join(
                    repr(some[name]) if name in some else "NULL" for some in setting.slices.thresholds.values()
                )
                number = (overrides or {}).get(slice_column(setting.slices), slice_column(setting.slices))
                bound = f"coalesce(('[{own}]'::DOUBLE[])[{number}], {bound})"
            signal = (overrides or {}).get(threshold.signal.column, threshold.signal.column)
            comparisons[threshold.is_allowance].append(f"{signal} {threshold.operator} {bound}")
            if threshold.labels:
                comparisons[False].append(
                    f"{threshold.signals[1].column} IN ({', '.join(map(text_sql, threshold.labels))})"
                )
    ordinary, allowed = map(" AND ".join, comparisons.values())
    if allowed and setting.key_topic_allowances:
        return f"(CASE WHEN {gate_sql(setting, KEY_TOPIC, overrides)} THEN {allowed} ELSE {ordinary} END)"
    if gate in setting.added_gates and setting.added_gates[gate].on_missing == "keep":
        is_empty, result_to_keep = (overrides or {}).get(IS_EMPTY, IS_EMPTY), False not in setting.list_polarities(gate)
        return f"coalesce({ordinary}, CASE WHEN NOT {is_empty} THEN {result_to_keep} END)"
    return f"({ordinary})"


def rule_sql(setting: Setting, rule: Rule, overrides: Overrides | None = None) -> str:
    """Whether a part of the setting's rule holds."""
    return _rule_sql(rule, {gate: gate_sql(setting, gate, overrides) for gate in set(gates_in(rule))})


def kept_sql(setting: Setting, overrides: Overrides | None = None) -> str:
    """Whether a document is kept; never NULL."""
    return f"coalesce({rule_sql(setting, setting.tree, overrides)}, false)"


def with_gate_results(setting: Setting, table: str) -> str:
    """A table with a column for each gate of the rule. A query that repeats the gates is slow to plan and to run."""
    results = ", ".join(f"{gate_sql(setting, gate)} AS passes_{gate}" for gate in setting.gates_in_rule)
    return f"(SELECT *, {results} FROM {table})"


def gate_columns(setting: Setting, but: str | None = None) -> dict[str, str]:
    """Overrides that read those columns, `but` not for gates that this one has a say in."""
    allowing = {t.gate for t in setting.used_thresholds.values() if t.is_allowance}
    swayed = {but, KEY_TOPIC, *allowing} if but in (KEY_TOPIC, *setting.topics) else {but}
    return {RESULT + gate: f"passes_{gate}" for gate in setting.gates_in_rule if gate not in swayed}


def verdicts_sql(setting: Setting, table: str) -> str:
    """A query for the verdict and the reason."""
    reason = reason_sql(setting, known=gate_columns(setting))
    reasons = f"SELECT {reason} AS {column('reason')} FROM {with_gate_results(setting, table)}"
    return f"SELECT {column('reason')} = '{KEPT}' AS {column('kept')}, {column('reason')} FROM ({reasons})"


def reason_sql(setting: Setting, negated: bool = False, known: Overrides | None = None) -> str:
    """`kept`, `empty`, or the gates that stand in the way, in alphabetical order and joined by `+`."""
    gates = {gate: gate_sql(setting, gate, known) for gate in setting.gates}
    rule = without_compound_negation(setting.tree, negated)
    blamed = _blame_sql(rule, gates)
    names = list(gates_in(rule))
    if names != sorted(set(names)) or "not " in blamed:
        blamed = f"array_to_string(list_sort(list_distinct(string_split({blamed}, '+'))), '+')"
    return f"CASE WHEN {IS_EMPTY} THEN '{EMPTY}' ELSE coalesce({blamed}, '{KEPT}') END"


def _rule_sql(rule: Rule, gates: Mapping[str, str]) -> str:
    match rule:
        case Gate(name):
            return gates[name]
        case Not(operand):
            return f"(NOT {_rule_sql(operand, gates)})"
        case Join(operator, operands):
            return f"({f' {operator.upper()} '.join(_rule_sql(operand, gates) for operand in operands)})"


def _blame_sql(rule: Rule, gates: Mapping[str, str]) -> str:
    """NULL where this part of the rule holds; elsewhere its failed gates."""
    if isinstance(rule, Join):
        names = f"concat_ws('+', {', '.join(_blame_sql(operand, gates) for operand in rule.operands)})"
    else:
        names = f"'{'not ' if isinstance(rule, Not) else ''}{next(gates_in(rule))}'"
    return f"CASE WHEN {_rule_sql(rule, gates)} THEN NULL ELSE {names} END"
