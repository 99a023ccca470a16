"""One document under a setting: its signals against their thresholds, and its verdict in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from gneiss_core.base.wording import exact, listed
from gneiss_core.ensemble.recipe_gates import KEY_TOPIC, gate_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import EMPTY, KEPT
from gneiss_core.ensemble.verdicts import gate_results, grounds, verdicts
from gneiss_core.signals.catalogue import STANDARD, Signal

RELATIONS = {">": "above", ">=": "at least", "<": "below", "<=": "at most"}


@dataclass(frozen=True)
class Inspection:
    setting: Setting  # with the thresholds that apply to this document
    signals: Mapping[Signal, Any]  # only those that the document has
    passes: Mapping[str, bool | None]  # only the gates that the setting uses
    kept: bool
    reason: str
    grounds: str  # the gates that decide the verdict, in the form of a reason
    own_slice: tuple[Signal, str] | None = None  # if its thresholds are a slice's
    slice_note: str | None = None

    @property
    def key_topics(self) -> list[str]:
        return [topic for topic in self.setting.topics if self.passes.get(topic)]

    def bounds(self, gate: str) -> tuple[float | None, float | None]:
        """The lower and upper threshold of a gate that apply to this document."""
        used = {name: t for name, t in self.setting.used_thresholds.items() if t.gate == gate}
        is_allowed = bool(self.key_topics) and any(t.is_allowance for t in used.values())
        values = {t.operator[0]: self.setting.thresholds[n] for n, t in used.items() if t.is_allowance == is_allowed}
        return values.get(">"), values.get("<")

    def explanation(self) -> list[str]:
        """The reason in a sentence, and then what is worth knowing about it."""
        if self.reason == EMPTY:
            return ["It has no text, and an empty document is never kept."]
        deciding = dict.fromkeys(gate.removeprefix("not ") for gate in self.grounds.split("+"))
        sentences = [f"{'Kept' if self.kept else 'Dropped'} because {listed([self._finding(g) for g in deciding])}."]
        if self.key_topics and any(t.is_allowance for t in self.setting.used_thresholds.values()):
            sentences.append(f"It is in a key topic ({listed(self.key_topics)}), so the key-topic limits apply.")
        return [*sentences, self.slice_note] if self.slice_note else sentences

    def _finding(self, gate: str) -> str:
        passes = self.passes[gate]
        signals = [threshold.signal for threshold in self.setting.definitions.values() if threshold.gate == gate]
        if passes is None or any(signal not in self.signals for signal in signals):
            return f"it has no value for {gate_title(gate)}"
        if gate == KEY_TOPIC:
            return f"it is in a key topic ({listed(self.key_topics)})" if passes else "it is in no key topic"
        bounds = self.bounds(gate)
        low, high = (exact(bound or 0) for bound in bounds)
        threshold = next(t for t in self.setting.definitions.values() if t.gate == gate)
        signal = threshold.signal
        value = signal.shown(self.signals[signal], bounds)
        if gate == "readability":
            judgement = "reads easily enough" if passes else "is hard to read"
            return f"it {judgement} ({signal.title} {value}, {'' if passes else 'not '}under {high})"
        if gate == "tokenization":
            return f"its {value} tokens per character lie {'within' if passes else 'outside'} {low} to {high}"
        if threshold.labels:
            top, labels = self.signals[threshold.signals[1]], threshold.labels
            if top not in labels:
                return f"its {threshold.signals[1].title} is {top}, not {listed(labels, 'or')}"
            relation = (
                f"{'' if passes else 'not '}{RELATIONS[threshold.operator]} {exact(self.setting.thresholds[gate])}"
            )
            return f"its {threshold.signals[1].title} is {top}, with a confidence of {value}, {relation}"
        subject = f"{signal.title} score" if signal.is_probability else signal.title
        relation = f"{'' if passes else 'not '}{RELATIONS[threshold.operator]}"
        return f"its {subject} of {value} is {relation} {exact(self.setting.thresholds[gate])}"


def inspect(signals: pa.Table, setting: Setting, available: Sequence[Signal] = STANDARD) -> Inspection:
    """Of a table of signals with one row."""
    slice_note, own = None, None
    if slices := setting.slices:
        value = signals[slices.category.column][0].as_py()
        own = (slices.category, value) if value in slices.thresholds else None
        whose = "thresholds of its own" if own else "the overall thresholds"
        slice_note = f"Its {slices.category.title} is {'missing' if value is None else value}, so it has {whose}."
        setting = setting.for_slice(value)
    (values,), (passes,) = signals.to_pylist(), gate_results(signals, setting).to_pylist()
    kept, reason = verdicts(signals, setting).to_pylist()[0].values()
    present = {s: values[s.column] for s in (*available, *setting.signals) if values.get(s.column) is not None}
    return Inspection(
        setting, present, passes, kept, reason, grounds(signals, setting)[0] if kept else reason, own, slice_note
    )


def reason_title(reason: str) -> str:
    """A value of gneiss_reason in words."""
    if reason in (KEPT, EMPTY):
        return reason.capitalize()
    gates = reason.split("+")
    failed = [gate_title(gate) for gate in gates if not gate.startswith("not ")]
    excluded = [gate_title(gate.removeprefix("not ")) for gate in gates if gate.startswith("not ")]
    parts = ([f"Fails {listed(failed)}"] if failed else []) + ([f"Excluded by {listed(excluded)}"] if excluded else [])
    return "; ".join(parts)
