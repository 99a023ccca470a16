"""What each signal is. Gates, scales, charts, help texts, reasons and exports all read these records."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field
from pydantic_core import core_schema

from gneiss_core.base.names import CLASSIFIERS, column, confidence_name, digest, label_name
from gneiss_core.base.provenance import TOKENIZER
from gneiss_core.base.wording import probability
from gneiss_core.signals.scale import Scale, probability_scale, steps

if TYPE_CHECKING:
    from gneiss_core.signals.from_text import Texts

Kind = Literal["probability", "number", "category"]


@dataclass(frozen=True, eq=False)
class Signal:
    name: str
    kind: Kind
    title: str
    model: str | None = None  # the file that it depends on
    meaning: str = ""
    measure: Callable[[Texts], Any] | None = None  # None where a classifier gives it, or the input
    own_column: str | None = None  # of the input
    decimals: int | None = None  # to show; with 0, it is a count
    highest: float = 1e12
    axis: Scale | None = field(default=None, repr=False)  # None for one that fits the sample
    is_on_request: bool = False  # a sample has it, but an output only if the rule uses it
    labels: tuple[str, ...] = field(default=(), repr=False)  # all that a classifier can give, if they are known

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signal) and (self.name, self.kind) == (other.name, other.kind)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.own_column is None:
            return _restored, (_stored(self),)
        return own_category if self.kind == "category" else own_signal, (self.own_column,)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        storing = core_schema.plain_serializer_function_ser_schema(_stored)
        return core_schema.no_info_plain_validator_function(_restored, serialization=storing)

    @property
    def column(self) -> str:
        return column(self.name)

    @property
    def is_probability(self) -> bool:
        return self.kind == "probability"

    @property
    def is_score(self) -> bool:
        """A classifier's confidence in its positive labels."""
        return self.is_probability and self.name == self.model

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.string() if self.kind == "category" else pa.int64() if self.decimals == 0 else pa.float64()

    @property
    def scale(self) -> Scale | None:
        return probability_scale(f"{self.title} {self.meaning}".strip()) if self.is_probability else self.axis

    def shown(self, value: float, beside: Collection[float | None] = ()) -> str:
        """With as many more digits as it takes to tell on which side of these thresholds it lies."""
        usual = probability(value) if self.is_probability else f"{value:.6g}"
        texts = (f"{value:.{decimals}f}" for decimals in count(self.decimals or len(usual.partition(".")[2])))
        text = usual if self.decimals is None else next(texts)
        while text[0] not in "<>" and any(np.sign(float(text) - t) != np.sign(value - t) for t in beside if t):
            text = next(texts)
        return text


@cache
def score_of(classifier: str) -> Signal:
    title = "DCLM" if classifier == "dclm" else classifier.capitalize() if classifier in CLASSIFIERS else classifier
    return Signal(classifier, "probability", title, classifier, "confidence in hq", highest=1)


def label_of(classifier: str) -> Signal:
    return Signal(label_name(classifier), "category", f"{score_of(classifier).title} label", classifier)


def confidence_of(classifier: str) -> Signal:
    """In the top label."""
    title = f"{score_of(classifier).title} confidence"
    return Signal(confidence_name(classifier), "probability", title, classifier, "in the top label", highest=1)


def signals_of_classifier(classifier: str) -> tuple[Signal, ...]:
    """All that one can have."""
    return score_of(classifier), label_of(classifier), confidence_of(classifier)


@cache
def own_signal(name: str) -> Signal:
    """One of the input's own columns, as numbers."""
    return Signal(f"own__{digest(name)}", "number", name, own_column=name)


@cache
def own_category(name: str) -> Signal:
    """The same, as text."""
    return Signal(f"text__{digest(name)}", "category", name, own_column=name)


def category_called(name: str, signals: Collection[Signal]) -> Signal:
    """A classifier's top label, as NAME_label or its column; or else a column of the input."""
    return next((s for s in signals if s.kind == "category" and name in (s.name, s.column)), own_category(name))


EFLAW = Signal(
    "eflaw",
    "number",
    "EFLAW",
    meaning="words, plus words of up to three letters, per sentence",
    measure=lambda texts: texts.shape().eflaw,
    decimals=1,
    axis=Scale("EFLAW (lower reads more easily)", steps(2, 100, 1), steps(2, 100, 2), steps(10, 100, 10)),
)
TOKENS = Signal(
    "tokens", "number", "Tokens", TOKENIZER, "the length in tokens", measure=lambda texts: texts.tokens(), decimals=0
)
TOKEN_RATE = Signal(
    "tokens_per_char",
    "number",
    "Tokens per character",
    TOKENIZER,
    "about 0.25 in ordinary English; more in tables, lists and other languages",
    measure=lambda texts: texts.tokens() / np.maximum(texts.shape().characters, 1),
    decimals=3,
    highest=4,  # a token is at least a byte, and a character at most four
    axis=Scale("Tokens per character", steps(50, 600, 5, 1000), steps(5, 60, 1, 100), steps(1, 6, 1, 10)),
)
CHARACTERS = Signal(
    "characters",
    "number",
    "Characters",
    meaning="the length in Unicode code points",
    measure=lambda texts: texts.shape().characters,
    decimals=0,
    is_on_request=True,
)

BUILT_IN = {signal.name: signal for signal in (*map(score_of, CLASSIFIERS), EFLAW, TOKENS, TOKEN_RATE, CHARACTERS)}
# Every table of signals has these columns, null where there is no model for one.
STANDARD = tuple(signal for signal in BUILT_IN.values() if not signal.is_on_request)


class _Description(BaseModel, extra="forbid"):
    name: str = Field(pattern="^[a-z][a-z0-9_]*$")
    kind: Kind
    title: str
    model: str | None
    meaning: str
    labels: tuple[str, ...] = ()


def _stored(signal: Signal) -> str | dict[str, Any]:
    is_built_in = BUILT_IN.get(signal.name) == signal
    names = [name for name in _Description.model_fields if name != "labels" or signal.labels]
    return signal.name if is_built_in else {name: getattr(signal, name) for name in names}


def _restored(stored: Any) -> Signal:
    if isinstance(stored, Signal):
        return stored
    if isinstance(stored, str) and stored in BUILT_IN:
        return BUILT_IN[stored]
    return Signal(**_Description.model_validate(stored).model_dump())
