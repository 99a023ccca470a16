"""What a fastText file does not say: which of its labels are good, and how its text was prepared for training."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.wording import exact, first_few, listed
from gneiss_core.classifiers.model_file import ENTRY_TAIL, LABEL_PREFIX, ModelFile

Preparation = Literal["lowercase", "split-punctuation", "newline-word"]
PREPARATIONS: dict[Preparation, str] = {
    "lowercase": "lower case",
    "split-punctuation": "spaces around . ! ? , ' / ( )",
    "newline-word": "a line break as the word <newline>",
}
PUNCTUATION = ".!?,'/()"
NO_PREPARATION = "none"
FEWEST_WORDS_TO_JUDGE = 1000
LABELS_LISTED = 30
# Such labels are steps of one score, and not kinds of text.
GRADE = re.compile(r"-?\d+|low|mid|middle|medium|high|good|bad|[hlm]q", re.IGNORECASE)
MOST_GRADES = 11


class Usage(BaseModel, frozen=True, extra="forbid"):
    positive: dict[str, float] = Field(default_factory=dict)  # the score is the sum of these labels' weighted chances
    prepare: tuple[Preparation, ...] = ()

    def prepared(self, text: str) -> str:
        if "lowercase" in self.prepare:
            text = text.lower()
        if "split-punctuation" in self.prepare:
            for mark in PUNCTUATION:
                text = text.replace(mark, f" {mark} ")
        return text.replace("\n", " <newline> ") if "newline-word" in self.prepare else text

    def __str__(self) -> str:
        weights = [label if weight == 1 else f"{label}={exact(weight)}" for label, weight in self.positive.items()]
        parts = [f"positive: {', '.join(weights[:LABELS_LISTED])}" if weights else "top label only"]
        return "; ".join([*parts, *self.prepare])


def plain_positives(model: ModelFile, name: str) -> dict[str, float]:
    """The label called hq or named for the classifier, or else all but cc. Empty if there is no such label."""
    labels = {label.lower(): label for label in model.label_names}
    if own := labels.get("hq") or labels.get(name):
        return {own: 1.0}
    return {label: 1.0 for label in model.label_names if label != labels["cc"]} if "cc" in labels else {}


def usage_of(
    model: ModelFile, name: str, positive: Sequence[str] = (), prepare: Sequence[str] | None = None
) -> tuple[Usage, list[str]]:
    """From options as they are typed, with notes on what was taken for granted. Without `prepare`, it is judged."""
    model.require_utf8_labels()
    notes, labels = [], model.label_names
    weights = dict(_weighted(text, model) for text in positive) or plain_positives(model, name)
    if not weights:
        if not may_go_without_score(model, name):
            raise GneissError(
                f"{_its_labels(model)}, and none is plainly the positive class. Name it with --positive LABEL in "
                "`gneiss models add`. Repeat that for several, with weights such as High=1 and Mid=0.5."
            )
        notes.append(f"{_its_labels(model)}. Its top label is a category. For a score too, use --positive LABEL.")
    elif len({weights.get(label, 0) for label in labels}) == 1:
        raise GneissError(f"With the same weight on every label of {model.path.name}, all documents would score alike.")
    if prepare is None and is_lower_case(model):
        prepare = ["lowercase"]
        notes.append(f"{model.path.name} knows no capital letter, so its text is lower-cased.")
    for step in prepare or ():
        if step not in (*PREPARATIONS, NO_PREPARATION):
            raise GneissError(f"--prepare takes {listed([*PREPARATIONS, NO_PREPARATION], 'or')}, and not {step!r}.")
    in_order = {label: weights[label] for label in labels if weights.get(label)}
    return Usage(positive=in_order, prepare=tuple(step for step in PREPARATIONS if step in (prepare or ()))), notes


def may_go_without_score(model: ModelFile, name: str) -> bool:
    labels = model.label_names
    are_grades = len(labels) <= MOST_GRADES and all(map(GRADE.fullmatch, labels))
    return len(labels) > 2 and not are_grades and name not in CLASSIFIERS


def is_lower_case(model: ModelFile) -> bool:
    entries, offsets = model.dictionary()
    for count in (FEWEST_WORDS_TO_JUDGE, model.words) if model.words >= FEWEST_WORDS_TO_JUDGE else ():
        letters = entries[: offsets[count]].copy()
        for back in range(1, ENTRY_TAIL + 1):
            letters[offsets[1 : count + 1] - back] = 0
        if (text := letters.tobytes().decode(errors="ignore")) != text.lower():
            return False
    return model.words >= FEWEST_WORDS_TO_JUDGE


def _weighted(text: str, model: ModelFile) -> tuple[str, float]:
    labels = {label.lower(): label for label in model.label_names} | {label: label for label in model.label_names}
    text = text.removeprefix(LABEL_PREFIX)
    label, _, weight = (text, "", "1") if text in labels or "=" not in text else text.rpartition("=")
    if not (found := labels.get(label) or labels.get(label.lower())):
        raise GneissError(f"{_its_labels(model)}, and not {label!r}.")
    if not re.fullmatch(r"\d*\.?\d+", weight) or float(weight) > 1:
        raise GneissError(f"A weight lies from 0 to 1, and {label} has {weight!r}. Divide them all by the largest.")
    return found, float(weight)


def _its_labels(model: ModelFile) -> str:
    return f"{model.path.name} has the labels {first_few(model.label_names, LABELS_LISTED)}"
