"""The smallest change of thresholds that would give one document the other verdict."""

import math
from itertools import combinations

import pandas as pd

from gneiss_core.analysis.inspection import Inspection
from gneiss_core.base.database import cursor
from gneiss_core.base.wording import exact, listed
from gneiss_core.ensemble.recipe_gates import Threshold
from gneiss_core.ensemble.sql import kept_sql, number_sql, text_sql
from gneiss_core.signals.catalogue import STANDARD, Signal

MAX_CHANGES = 4


def smallest_flip(document: Inspection) -> dict[str, float] | None:
    """As few thresholds as possible, and of those the ones that move least along their axes."""
    setting = document.setting
    used = setting.used_thresholds
    moves = {
        name: past
        for name, definition in used.items()
        if definition.signal in document.signals
        and (past := _just_past(document.signals[definition.signal], setting.thresholds[name], definition)) is not None
    }
    candidates = [names for size in range(1, MAX_CHANGES + 1) for names in combinations(moves, size)]
    if not candidates:
        return None
    trials = pd.DataFrame(
        {f"t_{n}": [moves[n] if n in names else setting.thresholds[n] for names in candidates] for n in moves}
    )
    signals = ", ".join(
        f"{_value_sql(document, signal)} AS {signal.column}" for signal in {*STANDARD, *setting.signals}
    )
    with cursor() as database:
        relation = database.from_df(trials).project(f"*, {signals}")
        kept = relation.project(f"{kept_sql(setting, {name: f't_{name}' for name in moves})} AS kept").df()["kept"]
    distances = {name: _distance(used[name].signal, setting.thresholds[name], value) for name, value in moves.items()}
    flipping = [names for names, verdict in zip(candidates, kept, strict=True) if verdict != document.kept]
    best = min(flipping, key=lambda names: (len(names), sum(map(distances.__getitem__, names))), default=None)
    return None if best is None else {name: moves[name] for name in best}


def flip_in_words(document: Inspection, flip: dict[str, float] | None) -> str:
    setting = document.setting
    outcome = "drop" if document.kept else "keep"
    if flip is None:
        return f"No change of up to {MAX_CHANGES} thresholds would {outcome} it."
    changes = [
        f"{'raise' if value > setting.thresholds[name] else 'lower'} {setting.definitions[name].title} "
        f"from {exact(setting.thresholds[name])} to {exact(value)}"
        for name, value in flip.items()
    ]
    return f"To {outcome} it, {listed(changes)}."


def _value_sql(document: Inspection, signal: Signal) -> str:
    if signal not in document.signals:
        return "NULL::VARCHAR" if signal.kind == "category" else "NULL::DOUBLE"
    return (text_sql if signal.kind == "category" else number_sql)(document.signals[signal])


def _just_past(value: float, current: float, definition: Threshold) -> float | None:
    """The nearest threshold of three digits that puts the document on the other side."""

    def is_above(threshold: float) -> bool:
        return value > threshold if definition.above == ">" else value >= threshold

    is_probability = definition.signal.is_probability
    magnitude = min(value, 1 - value) if is_probability else abs(value)
    digits = 2 - math.floor(math.log10(magnitude)) if magnitude else 3
    nearby = (round(round(value, digits) + step * 10.0**-digits, digits) for step in (0, 1, -1))
    return next((t for t in nearby if is_above(t) != is_above(current) and (0 <= t <= 1 or not is_probability)), None)


def _distance(signal: Signal, old: float, new: float) -> float:
    """As a share of the signal's axis; if it has none, of the values themselves."""
    if (scale := signal.scale) is None:
        return abs(new - old) / (abs(new) + abs(old))
    start, end = scale.stretch(
        [max(min(value, 1 - 1e-15), 1e-300) if scale.is_logit else value for value in (old, new)]
    )
    return float(abs(end - start) / (scale.domain[1] - scale.domain[0]))
