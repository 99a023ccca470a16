"""What each gate does: alone, in combination, and on the way through the rule."""

import numpy as np
import pandas as pd

from gneiss_core.analysis.counting import UNITS, count_where, grouped, grouped_in, totals, with_shares
from gneiss_core.analysis.inspection import reason_title
from gneiss_core.base.wording import counted, listed
from gneiss_core.ensemble.editing import parts, rule_without
from gneiss_core.ensemble.recipe_gates import KEY_TOPIC, gate_title
from gneiss_core.ensemble.rule import rule_text
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import (
    IS_EMPTY,
    KEPT,
    RESULT,
    Overrides,
    gate_columns,
    gate_sql,
    kept_sql,
    reason_sql,
    rule_sql,
    with_gate_results,
)
from gneiss_core.samples.sample import Sample

# Twenty gates can give as many combinations as there are documents. The smaller ones are added up in one row.
MOST_ROWS = 100
MOST_STAGES = 4  # with more, a flow has no room for its labels


def _by_gate_results(sample: Sample, setting: Setting, **keys: str) -> pd.DataFrame:
    """Like `grouped`, for keys over the gates' results. Each gate is then worked out once, and not in every key."""
    return grouped_in(sample, with_gate_results(setting, "signals"), **keys)


def _separable_gates(setting: Setting) -> list[str]:
    return [gate for gate in setting.gates if gate != KEY_TOPIC or gate in setting.gates_in_rule]


def gate_effects(sample: Sample, setting: Setting) -> pd.DataFrame:
    """A row a gate.

    It removes the dropped documents that would be kept, and rescues the kept ones that would be dropped,
    if its result alone were the other one.
    """
    sample.prepare(setting)
    gates = _separable_gates(setting)

    def decides(gate: str, known: Overrides) -> str:
        opened, closed = (
            f"({kept_sql(setting, {**known, RESULT + gate: passes})} AND NOT {IS_EMPTY})" for passes in (True, False)
        )
        return f"({opened} != {kept_sql(setting, known)} OR {closed} != {kept_sql(setting, known)})"

    keys = {f"decides {gate}": decides(gate, gate_columns(setting, gate)) for gate in gates}
    groups = _by_gate_results(sample, setting, kept=kept_sql(setting, gate_columns(setting)), **keys)
    rows = []
    for gate in gates:
        row: dict[str, object] = {"gate": gate, "title": gate_title(gate)}
        for effect, verdict in (("removes", False), ("rescues", True)):
            theirs = groups[f"decides {gate}"] & (groups["kept"] == verdict)
            row |= {f"{effect}_{unit}": groups[unit][theirs].sum() for unit in UNITS}
        rows.append(row)
    return pd.DataFrame(rows)


def without_each_gate(sample: Sample, setting: Setting) -> pd.DataFrame:
    """A row a gate: what the rule would keep that it now drops (`gained`), and the reverse (`lost`), without it."""
    sample.prepare(setting)

    def kept_without(gate: str, reads_columns: bool) -> str:
        known = gate_columns(setting, gate) if reads_columns else {}
        if gate not in setting.gates_in_rule:
            return kept_sql(setting, {**known, RESULT + gate: False})
        rest = rule_without(setting.tree, gate)
        return f"(coalesce({rule_sql(setting, rest, known) if rest else True}, false) AND NOT {IS_EMPTY})"

    gates = _separable_gates(setting)
    keys = {f"without {gate}": kept_without(gate, True) for gate in gates}
    groups, rows = _by_gate_results(sample, setting, kept=kept_sql(setting, gate_columns(setting)), **keys), []
    for gate in gates:
        row: dict[str, object] = {"gate": gate, "title": gate_title(gate)}
        for change, is_kept in (("gained", False), ("lost", True)):
            theirs = (groups["kept"] == is_kept) & (groups[f"without {gate}"] != is_kept)
            row |= {f"{change}_{unit}": groups[unit][theirs].sum() for unit in UNITS}
            row[f"{change}_condition"] = f"{kept_sql(setting)} = {is_kept} AND {kept_without(gate, False)} != {is_kept}"
        rows.append(row)
    return pd.DataFrame(rows)


def list_gate_changes(changes: pd.DataFrame) -> pd.DataFrame:
    """Return two rows for each of `changes`, from `without_each_gate`. One without documents has no condition."""
    return pd.DataFrame(
        {
            "id": f"{gate['gate']}.{change}",
            "title": f"{words} {gate['title']}",
            "condition": gate[f"{change}_condition"] if gate[f"{change}_documents"] else "",
        }
        for gate in changes.to_dict("records")
        for change, words in (("gained", "Dropped only because of"), ("lost", "Kept only thanks to"))
    )


def gate_findings(sample: Sample, setting: Setting) -> dict[str, str]:
    """In words, the gates that leave nothing of the sample, or else those that the setting could do without."""
    rows = without_each_gate(sample, setting)
    changes = list(zip(rows["gate"], rows["title"], rows["gained_documents"] + rows["lost_documents"], strict=True))
    if not count_where(sample, kept_sql(setting)):
        return {
            gate: f"Nothing is kept. Without {title}, the rule would keep {counted(count, 'document')}."
            for gate, title, count in changes
            if count
        }
    return {
        gate: f"{title} does nothing on this sample: without it, no verdict would change."
        for gate, title, count in changes
        if not count
    }


def combinations(sample: Sample, setting: Setting) -> pd.DataFrame:
    """A row for each combination of the rule's gates that some document passes, and its verdict."""
    sample.prepare(setting)

    def keys(known: Overrides) -> dict[str, str]:
        passes = {f"passes_{g}": f"coalesce({gate_sql(setting, g, known)}, false)" for g in setting.gates_in_rule}
        return passes | {"kept": kept_sql(setting, known)}

    groups, rest = _largest(_by_gate_results(sample, setting, **keys(gate_columns(setting))))
    rows, in_full = groups.to_dict("records"), keys({})
    passed = [[gate_title(gate) for gate in setting.gates_in_rule if row[f"passes_{gate}"]] for row in rows]
    groups["id"] = ["".join(str(int(row[key])) for key in in_full) for row in rows]
    groups["title"] = [f"Passes {', '.join(gates) or 'no gate'}" for gates in passed]
    groups["condition"] = [" AND ".join(f"{sql} = {row[key]}" for key, sql in in_full.items()) for row in rows]
    groups = groups.sort_values(["documents", "title"], ascending=False, ignore_index=True)
    return _with_rest(groups, rest, "combination", sample)


def reasons(sample: Sample, setting: Setting) -> pd.DataFrame:
    """A row for each reason for which documents are dropped, the commonest first."""
    sample.prepare(setting)
    sql = reason_sql(setting)
    groups = _by_gate_results(sample, setting, reason=reason_sql(setting, known=gate_columns(setting)))
    groups, rest = _largest(groups[groups["reason"] != KEPT])
    groups = groups.sort_values(["documents", "reason"], ascending=False, ignore_index=True)
    groups["id"], groups["title"] = groups["reason"], groups["reason"].map(reason_title)
    groups["condition"] = [f"({sql}) = '{reason}'" for reason in groups["reason"]]
    return _with_rest(groups, rest, "reason", sample)


def _largest(groups: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_large = groups.index.isin([row for unit in UNITS for row in groups[unit].nlargest(MOST_ROWS).index])
    return groups[is_large].copy(), groups[~is_large]


def _with_rest(groups: pd.DataFrame, rest: pd.DataFrame, noun: str, sample: Sample) -> pd.DataFrame:
    """The row for the rest has no condition."""
    if len(rest):
        last = totals(rest, np.ones(len(rest))).assign(id="", title=counted(len(rest), f"rarer {noun}"), condition="")
        groups = pd.concat([groups, last], ignore_index=True)
    return with_shares(groups, sample)


def flow(sample: Sample, setting: Setting) -> pd.DataFrame:
    """The sample's way through the rule: a stage for each part that must hold, with a branch for each way it can.

    A document takes the first branch that it can, and leaves at the first stage that it fails.
    """
    sample.prepare(setting)
    stages = _stages(setting)
    branches = {
        f"stage_{index}": f"CASE WHEN {IS_EMPTY} THEN -2 "
        + " ".join(f"WHEN {passes} THEN {branch}" for branch, (_, passes) in enumerate(ways))
        + " ELSE -1 END"
        for index, (ways, _) in enumerate(stages)
    }
    groups, rows, members, so_far = grouped(sample, **branches), [], [], "true"
    arrived = np.ones(len(groups), bool)
    for index, ((key, sql), (ways, failed)) in enumerate(zip(branches.items(), stages, strict=True)):
        titles = {branch: f"{'Rescued by' if branch else 'Passes'} {name}" for branch, (name, _) in enumerate(ways)}
        titles[-1] = f"Dropped: fails {failed}"
        if (arrived & (groups[key] == -2)).any():
            titles[-2] = "Dropped: empty"
        for branch, branch_title in titles.items():
            condition = f"{so_far} AND ({sql}) = {branch}"
            row = {"id": f"{index}.{branch}", "stage": index, "title": branch_title, "goes_on": branch >= 0}
            rows.append(row | {"condition": condition})
            members.append(arrived & (groups[key] == branch))
        arrived, so_far = arrived & (groups[key].to_numpy() >= 0), f"{so_far} AND ({sql}) >= 0"
    return with_shares(pd.DataFrame(rows).join(totals(groups, members)), sample)


def _stages(setting: Setting) -> list[tuple[list[tuple[str, str]], str]]:
    """For each, the name and the SQL of every way through it, and what a document that finds none has failed."""
    clauses, stages = parts(setting.tree, "and"), []
    alone = clauses if len(clauses) <= MOST_STAGES else clauses[: MOST_STAGES - 1]
    for clause in alone:
        ways = [(rule_text(way, gate_title, is_nested=True), rule_sql(setting, way)) for way in parts(clause, "or")]
        stages.append((ways, listed([name for name, _ in ways]) if len(ways) <= 2 else "them all"))
    if rest := clauses[len(alone) :]:
        passes = " AND ".join(rule_sql(setting, clause) for clause in rest)
        names = [rule_text(clause, gate_title, is_nested=True) for clause in rest]
        stages.append(([(f"the other {len(rest)}", passes)], listed(names, "or")))
    return stages
