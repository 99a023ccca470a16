"""The record of how a classifier was trained, and the model card that says it in words."""

from datetime import date
from typing import Any

import numpy as np
from pydantic import BaseModel

from gneiss_core.base.storage import Record
from gneiss_core.base.wording import exact
from gneiss_core.documents.problems import Unreadable
from gneiss_core.training.evaluation import SCALE, Evaluation

CARD_THRESHOLDS = (0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
CARD_BOUNDS = (0.01, 0.1, 0.5, 0.9, 0.99)


class SourceUse(BaseModel):
    title: str
    is_positive: bool
    found: int
    used: int


class Card(Record):
    kind = "record of a trained classifier"

    name: str
    trained: date
    fingerprint: str
    options: dict[str, Any]
    sources: list[SourceUse]
    held_out: int
    evaluation: Evaluation
    notes: list[str]
    unreadable: Unreadable

    @property
    def summary(self) -> str:
        examples = sum(source.used for source in self.sources)
        return (
            f"Trained on {examples - self.held_out:,} documents. "
            + f"ROC AUC {self.evaluation.roc_auc:.3f} on {self.held_out:,} held out."
        )

    def markdown(self) -> str:
        evaluation = self.evaluation
        cuts = np.abs(np.subtract.outer(CARD_BOUNDS, SCALE.edges)).argmin(axis=1)
        bounds = ["0", *(f"{SCALE.edges[cut]:.2f}" for cut in cuts), "1"]
        counts = (
            np.add.reduceat(side, [0, *(cuts + 1)]) for side in (evaluation.positive_counts, evaluation.negative_counts)
        )
        lines = [
            f"# {_code(self.name)}",
            "",
            "A fastText classifier with the labels `__label__hq` and `__label__cc`,",
            f"made by Gneiss Lab on {self.trained}.",
            f"Its SHA-256 starts with `{self.fingerprint}`. {self.summary}",
            "",
            "| Class | Source | Found | Used |\n|---|---|--:|--:|",
            *(
                f"| {'hq' if s.is_positive else 'cc'} | {_code(s.title)} | {s.found:,} | {s.used:,} |"
                for s in self.sources
            ),
            "",
            f"Duplicates were dropped, and the classes balanced, before the split. Options: `{self.options}`.",
            *(f"\n{_code(note)}" for note in self.notes),
            "",
            "## On the held-out documents",
            "",
            "Half of them are positive. Where positives are rarer, precision will be lower.",
            "",
            "| Threshold | Precision | Recall |\n|--:|--:|--:|",
            *(
                f"| {exact(p.threshold)} | {p.precision:.3f} | {p.recall:.3f} |"
                for p in evaluation.curve
                if p.threshold in CARD_THRESHOLDS
            ),
            "",
            "| Confidence in hq | Positives | Negatives |\n|---|--:|--:|",
            *(
                f"| {low} to {high} | {hq:,} | {cc:,} |"
                for low, high, hq, cc in zip(bounds, bounds[1:], *counts, strict=False)
            ),
        ]
        return "\n".join(lines) + "\n"


def _code(text: str) -> str:
    """Users' text, in a form that Markdown leaves alone."""
    return "`" + " ".join(text.replace("`", "'").replace("|", "/").split()) + "`"
