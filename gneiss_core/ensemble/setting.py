"""A setting: a rule, its thresholds, and the models that they were tuned on."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, StrictFloat, ValidationError, ValidationInfo, field_validator, model_validator

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import TOPICS, check_added_name
from gneiss_core.base.provenance import Provenance, models_behind
from gneiss_core.base.storage import Record
from gneiss_core.base.wording import first_few, listed, percent
from gneiss_core.classifiers.model_file import LABEL_PREFIX
from gneiss_core.documents.conversion import normalize_category
from gneiss_core.ensemble.recipe_gates import GATES, GNEISSWEB_RULE, KEY_TOPIC, THRESHOLDS, Operator, Threshold
from gneiss_core.ensemble.rule import Rule, gates_in, iter_polarities, parse_rule
from gneiss_core.signals.catalogue import BUILT_IN, Signal, confidence_of, label_of, own_category, own_signal, score_of

CHANGED = " (changed)"
MOST_SLICES = 2000
MAX_LISTED_LABELS = 30
type OnMissing = Literal["drop", "keep"]


def _is_unset(value: object) -> bool:
    return not value


class AddedGate(BaseModel, frozen=True, extra="forbid"):
    """On a `column` of the input, a built-in `signal`, the top label of a `classifier`, or else the added
    classifier of the gate's name. With `labels`, the threshold is on the confidence in the top label.
    """

    column: str | None = None
    signal: str | None = Field(default=None, exclude_if=_is_unset)
    classifier: str | None = Field(default=None, pattern="^[a-z][a-z0-9_]*$", exclude_if=_is_unset)
    labels: tuple[str, ...] = Field(default=(), exclude_if=_is_unset)
    operator: Operator = ">"
    key_topic: bool = False
    # For a document with no value in `column`. None is "drop", except that a file without the column is an error.
    on_missing: OnMissing | None = Field(default=None, exclude_if=_is_unset)

    @field_validator("labels")
    @classmethod
    def _remove_label_prefixes(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(label.removeprefix(LABEL_PREFIX) for label in labels)

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.column, self.signal, self.classifier).count(None) < 2 or bool(self.classifier) != bool(self.labels):
            raise ValueError("a gate has either a column, or a signal, or a classifier with labels.")
        if self.signal is not None and self.signal not in BUILT_IN:
            raise ValueError(f"the signals are {', '.join(BUILT_IN)}.")
        if self.on_missing and self.column is None:
            raise ValueError("on_missing applies only to a gate with a column.")
        return self

    @classmethod
    def on(
        cls,
        signal: Signal,
        operator: Operator = ">",
        key_topic: bool = False,
        labels: Sequence[str] = (),
        on_missing: OnMissing | None = None,
    ) -> Self:
        if signal.kind == "category":
            return cls(classifier=signal.model, labels=tuple(labels), operator=operator, key_topic=key_topic)
        built_in = signal.name if BUILT_IN.get(signal.name) == signal else None
        return cls(
            column=signal.own_column, signal=built_in, operator=operator, key_topic=key_topic, on_missing=on_missing
        )

    def threshold(self, name: str) -> Threshold:
        if self.classifier:
            return Threshold(name, confidence_of(self.classifier), self.operator, 0.0, name, labels=self.labels)
        if self.column is not None:
            signal = own_signal(self.column)
        else:
            signal = BUILT_IN[self.signal] if self.signal else score_of(name)
        return Threshold(name, signal, self.operator, 0.5, name)


def _definitions(added: Mapping[str, AddedGate]) -> dict[str, Threshold]:
    return _cached_definitions(tuple(added.items()))


@lru_cache(maxsize=256)
def _cached_definitions(added: tuple[tuple[str, AddedGate], ...]) -> dict[str, Threshold]:
    return THRESHOLDS | {name: gate.threshold(name) for name, gate in added}


@contextmanager
def _as_validation_error() -> Iterator[None]:
    try:
        yield
    except GneissError as error:
        raise ValueError(str(error)) from error


def _normalize_slice_value(value: str, classifier: str | None) -> str:
    return value.removeprefix(LABEL_PREFIX) if classifier else normalize_category(value)


class Slices(BaseModel, frozen=True, extra="forbid"):
    """Thresholds for some values of one category: a `column` of the input, or the top label of a `classifier`."""

    column: str | None = Field(default=None, exclude_if=lambda name: name is None)
    classifier: str | None = Field(default=None, pattern="^[a-z][a-z0-9_]*$", exclude_if=_is_unset)
    thresholds: dict[str, dict[str, StrictFloat]] = Field(max_length=MOST_SLICES)

    @field_validator("thresholds")
    @classmethod
    def _normalize_values(
        cls, thresholds: dict[str, dict[str, float]], info: ValidationInfo
    ) -> dict[str, dict[str, float]]:
        """Two spellings of one value stay apart if their thresholds differ, so that nothing stored is lost."""
        normalized: dict[str, dict[str, float]] = {}
        for value, overrides in thresholds.items():
            key = _normalize_slice_value(value, info.data.get("classifier"))
            is_conflicting = normalized.get(key, thresholds.get(key, overrides)) != overrides
            normalized[value if is_conflicting else key] = overrides
        return normalized

    @model_validator(mode="after")
    def _has_one_category(self) -> Self:
        if (self.column is None) == (self.classifier is None):
            raise ValueError("slices are of either a column or a classifier.")
        return self

    @property
    def category(self) -> Signal:
        return label_of(self.classifier) if self.classifier else own_category(self.column or "")


class Shares(BaseModel, frozen=True, extra="forbid"):
    documents: float
    tokens: float | None = None

    def __str__(self) -> str:
        tokens = "" if self.tokens is None else f" and {percent(self.tokens)} of tokens"
        return f"{percent(self.documents)} of documents{tokens}"


def _require_valid(thresholds: Mapping[str, float], definitions: Mapping[str, Threshold]) -> None:
    for name, value in thresholds.items():
        if name not in definitions:
            raise ValueError(f"there is no threshold called {name!r}. They are {', '.join(definitions)}.")
        if not math.isfinite(value):
            raise ValueError(f"{name} must be a number, and cannot be {value}.")
        if definitions[name].signal.is_probability and not 0 <= value <= 1:
            raise ValueError(f"{name} is a probability, from 0 to 1, and cannot be {value}.")


class Setting(Record):
    kind = "setting"

    format: int = 2
    name: str
    added_gates: dict[str, AddedGate] = Field(default_factory=dict, max_length=20)
    rule: str = GNEISSWEB_RULE
    key_topic_allowances: bool = True
    thresholds: dict[str, StrictFloat] = Field(default_factory=dict, validate_default=True)
    slices: Slices | None = Field(default=None, exclude_if=_is_unset)
    tuned_on: Provenance | None = None
    tuned_shares: Shares | None = Field(default=None, exclude_if=_is_unset)  # what it kept then

    @field_validator("format")
    @classmethod
    def _from_format_1(cls, version: int) -> int:
        """It only lacks some fields."""
        return max(version, 2)

    @field_validator("added_gates")
    @classmethod
    def _have_safe_names(cls, gates: dict[str, AddedGate]) -> dict[str, AddedGate]:
        with _as_validation_error():
            for name in gates:
                check_added_name(name)
        return gates

    @field_validator("rule")
    @classmethod
    def _parses(cls, rule: str, info: ValidationInfo) -> str:
        with _as_validation_error():
            parse_rule(rule, (*GATES, *info.data.get("added_gates", {})))
        return rule

    @field_validator("thresholds")
    @classmethod
    def _complete(cls, given: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        """Thresholds that are left out take GneissWeb's values."""
        definitions = _definitions(info.data.get("added_gates", {}))
        _require_valid(given, definitions)
        return {name: float(given.get(name, threshold.default)) for name, threshold in definitions.items()}

    @field_validator("slices")
    @classmethod
    def _are_valid(cls, slices: Slices | None, info: ValidationInfo) -> Slices | None:
        for thresholds in slices.thresholds.values() if slices else ():
            _require_valid(thresholds, _definitions(info.data.get("added_gates", {})))
        return slices if slices and any(slices.thresholds.values()) else None

    @model_validator(mode="after")
    def _has_one_polarity_for_keep(self) -> Self:
        for name, gate in self.added_gates.items():
            if gate.on_missing == "keep" and len(self.list_polarities(name)) > 1:
                raise ValueError(f'{name} has "on_missing": "keep", so the rule cannot both require and negate it.')
        return self

    def list_polarities(self, gate: str) -> set[bool]:
        """Return True if passing `gate` can keep a document, and False if it can drop one."""
        names = {gate, KEY_TOPIC} if gate in self.topics else {gate}
        return {is_positive for name, is_positive in iter_polarities(self.tree) if name in names}

    def __eq__(self, other: object) -> bool:
        """The remembered shares are only a note."""
        ignored = {"tuned_shares": None}
        return isinstance(other, Setting) and vars(self) | ignored == vars(other) | ignored

    def __hash__(self) -> int:
        return hash((self.name, self.rule, *self.thresholds.values()))

    @property
    def definitions(self) -> dict[str, Threshold]:
        """What each threshold compares, and how."""
        return _definitions(self.added_gates)

    @property
    def known_gates(self) -> tuple[str, ...]:
        return (*GATES, *self.added_gates)

    @property
    def topics(self) -> tuple[str, ...]:
        return (*TOPICS, *(name for name, gate in self.added_gates.items() if gate.key_topic))

    @property
    def tree(self) -> Rule:
        return parse_rule(self.rule, self.known_gates)

    @property
    @lru_cache(maxsize=64)  # noqa: B019 - A setting is small, and a job asks this for every file.
    def gates(self) -> tuple[str, ...]:
        """The gates that can change a verdict: those in the rule, and the topics behind them."""
        gates = set(gates_in(self.tree))
        if self.key_topic_allowances and any(t.is_allowance and t.gate in gates for t in THRESHOLDS.values()):
            gates.add(KEY_TOPIC)
        if KEY_TOPIC in gates:
            gates.update(self.topics)
        return tuple(gate for gate in self.known_gates if gate in gates)

    @property
    def gates_in_rule(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(gates_in(self.tree)))

    @property
    def used_thresholds(self) -> dict[str, Threshold]:
        gates = self.gates
        return {
            name: threshold
            for name, threshold in self.definitions.items()
            if threshold.gate in gates and (self.key_topic_allowances or not threshold.is_allowance)
        }

    @property
    @lru_cache(maxsize=64)  # noqa: B019
    def signals(self) -> tuple[Signal, ...]:
        signals = [signal for used in self.used_thresholds.values() for signal in used.signals]
        return tuple(dict.fromkeys([*signals, self.slices.category] if self.slices else signals))

    @property
    def own_columns(self) -> list[str]:
        """The input's own columns that the rule uses."""
        return list(dict.fromkeys(signal.own_column for signal in self.signals if signal.own_column is not None))

    @property
    def gate_columns(self) -> list[str]:
        """Those of `own_columns` that are compared as numbers."""
        return [s.own_column for s in self.signals if s.own_column is not None and s.kind != "category"]

    @property
    def required_columns(self) -> dict[str, str]:
        """The columns that every file must have, by the name of their gate."""
        gates = ((name, gate) for name, gate in self.added_gates.items() if not gate.on_missing and name in self.gates)
        return {name: gate.column for name, gate in gates if gate.column is not None}

    @property
    def named_values(self) -> dict[Signal, list[str]]:
        """The labels and slice values that the setting names, by their category."""
        values = {self.slices.category: list(self.slices.thresholds)} if self.slices else {}
        for threshold in self.used_thresholds.values():
            if threshold.labels:
                category = threshold.signals[1]
                values[category] = list(dict.fromkeys([*values.get(category, ()), *threshold.labels]))
        return values

    def changed(self, **fields: Any) -> Self:
        is_the_same_rule = fields.keys() <= {"name", "tuned_on"}
        try:
            return self.model_validate({**dict(self), **({} if is_the_same_rule else {"tuned_shares": None}), **fields})
        except ValidationError as error:
            raise GneissError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error

    def with_thresholds(self, /, **thresholds: float) -> Self:
        """Under a name that admits the change, so that it cannot pass for the setting that it came from."""
        changed = self.changed(thresholds=self.thresholds | thresholds)
        return changed if changed == self else changed.marked_as_changed()

    def by_slice(self, category: Signal | None) -> dict[str, dict[str, float]]:
        return self.slices.thresholds if self.slices and self.slices.category == category else {}

    def for_slice(self, value: str | None) -> Self:
        """The thresholds that apply to documents with this value, as a setting without slices."""
        if not self.slices:
            return self
        own = {} if value is None else self.slices.thresholds.get(value, {})
        return self.changed(thresholds=self.thresholds | own, slices=None)

    def with_slices(self, category: Signal, thresholds: Mapping[str, Mapping[str, float]]) -> Self:
        """In place of any that it has."""
        own = {value: dict(some) for value, some in thresholds.items() if some}
        return self.changed(slices={"column": category.own_column, "classifier": category.model, "thresholds": own})

    def without_slices_of(self, names: Collection[str]) -> Self:
        """These thresholds are then the same for every slice."""
        if not self.slices:
            return self
        left = {v: {n: t for n, t in some.items() if n not in names} for v, some in self.slices.thresholds.items()}
        return self.with_slices(self.slices.category, left)

    def slices_with_own(self, threshold: str) -> int:
        return sum(threshold in some for some in self.slices.thresholds.values()) if self.slices else 0

    def marked_as_changed(self) -> Self:
        return self.changed(name=self.name.removesuffix(CHANGED) + CHANGED)

    def obstacle(self, models: Provenance, signals: Collection[Signal]) -> str | None:
        """Why this setting cannot be applied to these signals from these models, if it cannot.

        The input's own columns are checked as they are read.
        """
        missing = [signal for signal in self.signals if signal not in signals and signal.own_column is None]
        if missing and models.is_from_a_file:
            needs = listed([signal.name for signal in missing])
            return f"It needs {needs}, which the file's own scores lack. Map a column, or score the text with models."
        if absent := [model for model in models_behind(missing) if model not in models.fingerprints]:
            return f"It needs {listed(absent)}, which the {models.title} do not provide."
        if missing:
            return f"It needs {listed([signal.name for signal in missing])}, which these scores lack."
        if error := self._describe_invalid_values(signals):
            return error
        if self.tuned_on and (others := self.tuned_on.differences(models, self.signals)):
            if self.tuned_on.title == models.title:
                return (
                    f"It was tuned on other {models.title}, which differ in {listed(others)}. Tune it again on these."
                )
            return (
                f"It was tuned on the {self.tuned_on.title}, and its thresholds do not carry over to the "
                f"{models.title}, which differ in {listed(others)}."
            )
        return None

    def _describe_invalid_values(self, signals: Collection[Signal]) -> str | None:
        for category, values in self.named_values.items():
            known = next((signal.labels for signal in signals if signal == category), ())
            for value in values:
                if (normalized := _normalize_slice_value(value, category.model)) != value:
                    return f"It has different thresholds for {value!r} and {normalized!r}, which are one slice."
                if known and value not in known:
                    similar = sorted(known, key=lambda label: value.lower() not in label.lower())
                    labels = first_few(similar, MAX_LISTED_LABELS)
                    return f"The classifier {category.model} has no label {value!r}. Its labels are {labels}."
        return None

    def is_tuned_on_replaced(self, models: Provenance) -> bool:
        """Whether an added classifier that the rule uses was another one when the setting was tuned."""
        return bool(self.tuned_on and set(self.tuned_on.differences(models, self.signals)) & set(models.added))

    def require_threshold(self, name: str) -> None:
        if name not in self.used_thresholds:
            raise GneissError(f"The rule uses no threshold called {name!r}. It uses {', '.join(self.used_thresholds)}.")

    def require_usable(self, models: Provenance, signals: Collection[Signal]) -> None:
        if obstacle := self.obstacle(models, signals):
            raise GneissError(f"The setting {self.name!r} cannot be used. {obstacle}")
