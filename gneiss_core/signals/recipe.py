"""How files become signals. Every route takes this one value, and a sample stores it, so that all of them agree."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
from pydantic import BaseModel, Field

from gneiss_core.base.provenance import COLUMNS, OFFICIAL, STARTER
from gneiss_core.base.storage import Record, expanded
from gneiss_core.classifiers.bundled import BUNDLE_MARK, is_bundle
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.planner import InputPlan
from gneiss_core.documents.tables import EncodingOption, ReadOptions
from gneiss_core.documents.text_selection import may_choose
from gneiss_core.signals.from_columns import score_faults
from gneiss_core.signals.own_columns import find_number_errors


class BundledRecipe(Record):
    kind = "recipe of a bundle"

    text_columns: tuple[str, ...]
    split: Split
    encoding: EncodingOption = None


class Recipe(BaseModel, frozen=True, extra="forbid"):
    models: str  # as --models takes it
    text_columns: tuple[str, ...] = ()
    split: Split = "file"
    encoding: EncodingOption = None
    mapping: dict[str, str] = Field(default_factory=dict)

    def with_bundled_options(self) -> Recipe:
        """If the models are a bundle's, so are the options that were not given."""
        if self.models in (OFFICIAL, STARTER, COLUMNS) or not is_bundle(bundle := expanded(self.models)):
            return self
        stored = BundledRecipe.read(bundle / BUNDLE_MARK)
        split = stored.split if self.split == "file" else self.split
        text_columns, encoding = self.text_columns or stored.text_columns, self.encoding or stored.encoding
        return self.model_copy(update={"text_columns": text_columns, "split": split, "encoding": encoding})

    def pin_text_columns(self, plan: InputPlan) -> Recipe:
        """Name the columns that `plan` chose, so that a job on other shards cannot choose others."""
        if self.models == COLUMNS or plan.text_columns in ((), ("text",)) or not may_choose(self.text_columns):
            return self
        return self.model_copy(update={"text_columns": plan.text_columns})

    def read_options(self, gate_columns: Sequence[str] = (), *, keep_lines: bool = False) -> ReadOptions:
        """A row is unreadable if its value in one of `gate_columns` is not a number."""
        has_scores = self.models == COLUMNS
        faults = partial(self._find_row_errors, gate_columns) if has_scores or gate_columns else None
        return ReadOptions(self.text_columns, self.split, self.encoding, has_scores, keep_lines, faults)

    def _find_row_errors(self, gate_columns: Sequence[str], table: pa.Table, texts: pa.Array | None) -> dict[int, str]:
        errors = find_number_errors(gate_columns, table)
        return errors | score_faults(self.mapping, table, texts) if self.models == COLUMNS else errors
