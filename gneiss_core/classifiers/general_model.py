"""Any fastText classifier that does not fit a lane, in tables of its own.

Each row is folded to a number a label, or keeps its dimensions if those are fewer. A known word's character
n-grams are added to its row once.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import Bytes, Offsets, map_texts, read_only, text_buffers
from gneiss_core.base.names import confidence_name, label_name
from gneiss_core.classifiers import losses
from gneiss_core.classifiers.folded_tables import Terms, empty_vocabulary, finite, mapped
from gneiss_core.classifiers.folding import diverged, projected
from gneiss_core.classifiers.kernel import (
    Rows,
    Sums,
    Weights,
    add_subwords,
    dictionary_keys,
    insert_words,
    mean_rows,
    text_terms,
)
from gneiss_core.classifiers.model_file import ENTRY_TAIL, LABEL_PREFIX, MAX_NGRAM, Loss, ModelFile
from gneiss_core.classifiers.usage import Usage

VOCABULARY_LOAD = 0.7
TEXTS_AT_ONCE = 2048  # bounds the memory for thousands of labels
TABLES = ("vocabulary", "reach", "ngram_weights", "bucket_rows", "output")


class Description(BaseModel, frozen=True, extra="forbid"):
    labels: tuple[str, ...] = Field(min_length=2)
    label_counts: tuple[int, ...]
    loss: Loss
    word_ngrams: int = Field(ge=1, le=MAX_NGRAM)
    character_ngrams: tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=0, le=MAX_NGRAM)]]
    buckets: int = Field(ge=0, lt=2**31)
    skipped_words: tuple[str, ...] = ()  # labels with a prefix of their own, which fastText skips in text too


@dataclass(frozen=True)
class GeneralModel:
    description: Description
    usage: Usage
    vocabulary: Weights
    reach: Bytes
    ngram_weights: Weights  # and one last row of zeros
    bucket_rows: Rows  # empty unless the model was pruned
    output: Sums  # from a mean row to the logits

    @classmethod
    def fold(cls, model: ModelFile, usage: Usage) -> Self:
        if not np.isfinite(output := model.output.rows()).all():
            raise diverged(model)
        if model.loss == "softmax" and len(output) == 2:
            basis, output = output[:1] - output[1:], np.array([[1.0], [0.0]])
        elif len(output) < output.shape[1]:
            basis, output = output, np.eye(len(output))
        else:
            basis = np.eye(output.shape[1])
        bucket_rows, rows = np.zeros(0, np.int32), model.buckets
        if model.kept_buckets is not None and model.buckets:
            rows = len(model.kept_buckets)
            bucket_rows = np.full(model.buckets, rows, np.int32)
            bucket_rows[model.kept_buckets[:, 0]] = model.kept_buckets[:, 1]
        ngram_weights, bucket_rows = (
            read_only(projected(model, basis, model.words, rows, (1, 0))),
            read_only(bucket_rows),
        )
        words = projected(model, basis, 0, model.words, (0, 1))
        words[:, -1] = 1
        entries, offsets = model.dictionary()
        if model.character_ngrams[1]:
            subwords = read_only(np.array([*model.character_ngrams, model.buckets]))
            add_subwords(entries, offsets, ENTRY_TAIL, words, ngram_weights, bucket_rows, subwords)
        vocabulary, reach = empty_vocabulary(int(model.words / VOCABULARY_LOAD) + 2, _slot_floats(len(basis)))
        insert_words(vocabulary, reach, dictionary_keys(entries, offsets, ENTRY_TAIL), read_only(words), 0)
        description = Description(
            labels=model.label_names,
            label_counts=model.label_counts,
            loss=model.loss,
            word_ngrams=model.word_ngrams,
            character_ngrams=model.character_ngrams,
            buckets=model.buckets,
            skipped_words=tuple(label for label in model.labels if not label.startswith(LABEL_PREFIX)),
        )
        return cls(description, usage, read_only(vocabulary), read_only(reach), ngram_weights, bucket_rows, output)

    def save(self, folder: Path, name: str) -> None:
        for table, file in zip(TABLES, table_files(name), strict=True):
            np.save(folder / file, getattr(self, table))

    @classmethod
    def open(cls, folder: Path, name: str, description: Description, usage: Usage) -> Self:
        model = cls(description, usage, *(mapped(folder / file) for file in table_files(name)))
        if not model._stays_in_bounds():
            raise GneissError(f"The folded tables in {folder} are damaged: their shapes do not agree.")
        return model

    def _stays_in_bounds(self) -> bool:
        """The kernel checks no index, and relies on this."""
        about, rows, width = self.description, len(self.ngram_weights), self.output.shape[-1]
        expected = [
            ("float32", (len(self.reach), _slot_floats(width))),
            ("uint8", (max(len(self.reach), 1),)),
            ("float32", (rows if len(self.bucket_rows) else about.buckets + 1, width)),
            ("int32", (about.buckets if len(self.bucket_rows) else 0,)),
            ("float64", (len(about.labels), width)),
        ]
        tables = [getattr(self, table) for table in TABLES]
        return bool(
            [(table.dtype.name, table.shape) for table in tables if table.flags.c_contiguous] == expected
            and (about.buckets > 0 or (about.word_ngrams, about.character_ngrams[1]) == (1, 0))
            and len(about.label_counts) == len(about.labels)
            and (not len(self.bucket_rows) or 0 <= self.bucket_rows.min() <= self.bucket_rows.max() < rows)
        )

    def prepared(self, text: str) -> str:
        text = self.usage.prepared(text)
        for word in self.description.skipped_words:
            text = re.sub(rf"(?<![^ \t-\r\0]){re.escape(word)}(?![^ \t-\r\0])", " " * len(word.encode()), text)
        return text

    def probabilities(self, texts: pa.Array) -> Sums:
        """A row a text, and a column a label."""
        return losses.probabilities(self.description.loss, self._logits(self._prepared(texts), 1), self._tree)

    def classify(self, texts: pa.Array, name: str, workers: int | None = None) -> dict[str, NDArray[Any]]:
        """Its score if it has positive labels; and if it has more than two, the top one and its confidence."""
        loss, pieces = self.description.loss, []
        for start in range(0, max(len(texts), 1), TEXTS_AT_ONCE):
            logits = self._logits(self._prepared(texts[start : start + TEXTS_AT_ONCE]), workers)
            probabilities = losses.probabilities(loss, logits, self._tree)
            top_indices = self.select_top_labels(probabilities)
            confidences = probabilities[np.arange(len(top_indices)), top_indices]
            pieces.append(((probabilities * self._weights).sum(axis=1), top_indices, confidences))
        scores, tops, confidences = map(np.concatenate, zip(*pieces, strict=True))
        labels = np.array(self.description.labels, object)[tops]
        found = {name: scores.clip(0, 1), label_name(name): labels, confidence_name(name): confidences}
        return {signal: found[signal] for signal in self.signal_names(name)}

    def select_top_labels(self, probabilities: Sums) -> Offsets:
        """Return the index of each row's top label, with ties broken as fastText does."""
        label_indices = np.arange(probabilities.shape[1])[self.tie_order]
        return label_indices[probabilities[:, self.tie_order].argmax(axis=1)]

    @cached_property
    def tie_order(self) -> Offsets | slice:
        return losses.compute_tie_order(self.description.loss, self._tree)

    def signal_names(self, name: str) -> list[str]:
        labelled = [label_name(name), confidence_name(name)] if len(self.description.labels) > 2 else []
        return [name, *labelled] if self.usage.positive else labelled

    def terms(self, texts: pa.Array) -> Terms:
        """For its score, or without one for each text's top label.

        With two labels, the log-odds is a plain sum. With more, each row counts at the slope that the text has,
        and the end of the text takes the constant that is left.
        """
        texts, loss = self._prepared(texts), self.description.loss
        logits, weights = self._logits(texts, 1), self._weights
        if not self.usage.positive:
            tops = self.select_top_labels(losses.probabilities(loss, logits, self._tree))
            weights = (tops[:, None] == np.arange(len(weights))).astype(float)
        odds, slopes = losses.log_odds(loss, logits, self._tree, weights)
        data, offsets = text_buffers(texts)
        terms = Terms(data, *text_terms(data, offsets, *self._arrays, 0, slopes @ self.output))
        terms.values[terms.firsts[1:] - 1, 0] += odds - (slopes * logits).sum(axis=1)
        return terms

    def _prepared(self, texts: pa.Array) -> pa.Array:
        if not (self.usage.prepare or self.description.skipped_words):
            return texts
        return pa.array([self.prepared(text or "") for text in texts.to_pylist()], pa.large_string())

    def _logits(self, texts: pa.Array, workers: int | None) -> Sums:
        arrays = self._arrays
        means = finite(map_texts(lambda data, offsets: mean_rows(data, offsets, *arrays), texts, workers))
        # Not a matrix product, whose last digits would depend on the other texts of the batch.
        return np.asarray(np.einsum("ij,kj->ik", means, self.output))

    @property
    def _arrays(self) -> tuple[Weights, Bytes, Weights, Offsets, Rows, Offsets]:
        about = self.description
        plan = np.array([(length, about.buckets, 0, 0) for length in range(2, about.word_ngrams + 1)], np.int64)
        subwords = read_only(np.array([*about.character_ngrams, about.buckets], np.int64))
        return (
            self.vocabulary,
            self.reach,
            self.ngram_weights,
            read_only(plan.reshape(-1, 4)),
            self.bucket_rows,
            subwords,
        )

    @cached_property
    def _tree(self) -> Offsets:
        return losses.label_tree(self.description.label_counts)

    @cached_property
    def _weights(self) -> Sums:
        return np.array([self.usage.positive.get(label, 0.0) for label in self.description.labels])


def table_files(name: str) -> list[str]:
    return [f"{name}.{table}.npy" for table in TABLES]


def _slot_floats(width: int) -> int:
    return (2 + width + 1 + 1) // 2 * 2
