"""What a filter writes down: its order, a receipt for each shard, and the report."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator

from gneiss_core.base.provenance import COLUMNS, Provenance, models_behind
from gneiss_core.base.storage import Record
from gneiss_core.corpus.receipts import Order, Receipt
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.problems import Unreadable
from gneiss_core.documents.tables import EncodingOption
from gneiss_core.ensemble.column_audit import ColumnAudit
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import KEPT
from gneiss_core.signals.catalogue import TOKENS, label_of
from gneiss_core.signals.recipe import Recipe


class FilterOrder(Order):
    kind = "record of a filter run"

    format: int = 2
    setting: Setting
    models: Provenance | None  # None where the scores come from the input's columns
    mapping: dict[str, str]
    text_column: tuple[str, ...]
    split: Split
    encoding: EncodingOption = None
    with_dropped: bool
    with_scores: bool
    by: str | None = None

    @field_validator("text_column", mode="before")
    @classmethod
    def _from_format_1(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names or []

    @property
    def recipe(self) -> Recipe:
        models = self.models.name if self.models else COLUMNS
        return Recipe(
            models=models, text_columns=self.text_column, split=self.split, encoding=self.encoding, mapping=self.mapping
        )

    def differences(self, other: Self) -> list[str]:
        """The options decide which models count, so the models are compared only under equal options."""
        names = super().differences(other)
        return [name for name in names if name != "model set" or "choice of options" not in names]

    def get_identity(self) -> dict[str, Any]:
        setting = self.setting.model_dump(mode="json", exclude={"format", "name", "tuned_on", "tuned_shares"})
        for gate in setting["added_gates"].values():
            if gate.get("on_missing") == "drop":  # It changes no verdict in a shard that could be finished without it.
                del gate["on_missing"]
        used = models_behind([*self.setting.signals, TOKENS])  # Tokens are always counted.
        models = self.models and {
            model: fingerprint
            for model, fingerprint in self.models.fingerprints.items()
            if self.with_scores or model in used or self.by in (label_of(model).name, label_of(model).column)
        }
        options = self.model_dump(mode="json", exclude={"format", "setting", "models"})
        return {"setting": setting, "model set": models, "choice of options": options}


class Count(BaseModel, frozen=True):
    documents: int = 0
    tokens: int = 0

    def __add__(self, other: Count) -> Count:
        return Count(documents=self.documents + other.documents, tokens=self.tokens + other.tokens)

    def shares_of(self, whole: Count) -> dict[str, float | None]:
        return {unit: getattr(self, unit) / total if total else None for unit, total in whole}


class Mix(BaseModel):
    """What came in of one slice, and what became of it."""

    slice: str | None
    read: Count
    kept: Count
    lost: Count
    share_before: dict[str, float | None]  # of all documents, and of all tokens
    share_after: dict[str, float | None]

    @classmethod
    def of(cls, receipts: Sequence[FilterReceipt]) -> list[Self]:
        kept, lost = (_added(getattr(r, field) for r in receipts) for field in ("kept_by_slice", "lost_by_slice"))
        read = _added([kept, lost])
        all_read, all_kept = (sum(counts.values(), Count()) for counts in (read, kept))
        return [
            cls(
                slice=value or None,
                read=read[value],
                kept=kept.get(value, Count()),
                lost=lost.get(value, Count()),
                share_before=read[value].shares_of(all_read),
                share_after=kept.get(value, Count()).shares_of(all_kept),
            )
            for value in sorted(read, key=lambda value: (-read[value].documents, value))
        ]


def _added(tallies: Iterable[Mapping[str, Count]]) -> dict[str, Count]:
    total: dict[str, Count] = {}
    for tally in tallies:
        for name, count in tally.items():
            total[name] = total[name] + count if name in total else count
    return total


class FilterReceipt(Receipt, ColumnAudit):
    models: Provenance | None
    by_reason: dict[str, Count]
    kept_by_slice: dict[str, Count] = Field(default_factory=dict)  # a missing value is ""
    lost_by_slice: dict[str, Count] = Field(default_factory=dict)


class Totals(BaseModel):
    """Rows read = kept + dropped + unreadable. Unreadable rows have no token count."""

    read: Count
    kept: Count
    dropped: Count
    unreadable_rows: int
    by_reason: dict[str, Count]

    @classmethod
    def of(cls, receipts: Sequence[FilterReceipt]) -> Self:
        reasons = _added(receipt.by_reason for receipt in receipts)
        unreadable = sum(receipt.unreadable.rows for receipt in receipts)
        kept = reasons.pop(KEPT, Count())
        dropped = sum(reasons.values(), Count())
        read = kept + dropped + Count(documents=unreadable)
        return cls(
            read=read, kept=kept, dropped=dropped, unreadable_rows=unreadable, by_reason=dict(sorted(reasons.items()))
        )


class ShardReport(BaseModel):
    input: str
    files: list[str]
    totals: Totals
    unreadable: Unreadable


class FilterReport(Record):
    kind = "filter report"

    setting: Setting
    models: Provenance | None
    totals: Totals
    mix: list[Mix] | None = Field(default=None, exclude_if=lambda rows: rows is None)
    notes: list[str]
    shards: list[ShardReport]
