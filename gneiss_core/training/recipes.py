"""Which documents are positive and which negative, as the model cards of GneissWeb's classifiers describe."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress
from gneiss_core.base.storage import expanded
from gneiss_core.base.urls import redact_url
from gneiss_core.base.wording import exact, listed
from gneiss_core.documents.conversion import describe_invalid_numbers, parse_numbers
from gneiss_core.documents.fields import find_field, flattened
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.problems import Problem, Unreadable
from gneiss_core.documents.reader import Batch, Reader, what_was_scored
from gneiss_core.documents.sampling import sampled_texts
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.samples.labels import Labels
from gneiss_core.samples.sample import Sample
from gneiss_core.training.defaults import (
    BAD_UP_TO,
    GOOD_FROM,
    MIN_CONFIDENCE,
    QUALITY_NEGATIVES,
    SCORE_COLUMN,
    SCORED_POSITIVES,
    TOPIC_COUNT,
    WHOLE_POSITIVES,
)
from gneiss_core.training.examples import Examples, Pool
from gneiss_core.training.row_labels import RowLabels, normalize_labels

MOST_LABELS = 5000
KEY_TOPIC_LABEL = re.compile(r"(?<![a-z])(tech|comput|software|hardware|scien|medic|health|educat)", re.IGNORECASE)


class Fields:
    """A stretch of JSON rows may lack a key that their file has."""

    def __init__(self) -> None:
        self._found: set[tuple[str, str]] = set()

    def of(self, batch: Batch, name: str) -> pa.ChunkedArray:
        if (values := find_field(batch.table, name)) is not None:
            self._found.add((batch.file, name))
            return values
        if (batch.file, name) not in self._found:
            known = listed(list(map(repr, flattened(batch.table)))[:30])
            raise GneissError(f"{batch.file} has no column called {name!r}. It has {known}.")
        return pa.chunked_array([pa.nulls(len(batch.table), pa.string())])


@dataclass
class Gathering:
    """What a recipe fills in as it reads."""

    examples: Examples
    progress: Progress
    read_options: ReadOptions
    pools: list[Pool] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unreadable: Unreadable = field(default_factory=Unreadable)
    fields: Fields = field(default_factory=Fields)

    def pool(self, *arguments: Any, **options: Any) -> Pool:
        self.pools.append(Pool(*arguments, **options))
        return self.pools[-1]

    def read(self, inputs: Sequence[str | Source]) -> Iterator[Batch]:
        sources, notes = find_sources(inputs)
        reader = Reader.from_sources(sources, self.read_options, self.progress)
        yield from reader
        self.notes += [*notes, *reader.notes, *what_was_scored(reader.scored)]
        self.unreadable.extend(reader.unreadable)

    def read_numbers(self, batch: Batch, name: str) -> pa.ChunkedArray:
        """A row whose value in the column `name` is not a number is reported as unreadable, and gives null."""
        parsed = parse_numbers(values := self.fields.of(batch, name))
        for row, message in describe_invalid_numbers(name, values, parsed.invalid_rows).items():
            self.unreadable.add(Problem(message=message, file=batch.file, line=int(batch.lines[row])))
        return parsed.values

    def offer(self, pool: Pool, batch: Batch, mask: pa.ChunkedArray) -> None:
        self.examples.offer(pool, batch.texts.filter(mask.combine_chunks()).to_pylist())

    def take_marks(self, sample: Sample, labels: Labels) -> None:
        marks = labels.marks
        for is_good, word in ((True, "good"), (False, "bad")):
            rows = sorted(row for row, mark in marks.items() if mark.is_good == is_good)
            pool = self.pool(
                f"the {word} marks on {sample.info.name}", is_good, len(rows), "Mark more documents.", goes_first=True
            )
            self.examples.offer(pool, sampled_texts(sample.documents(rows)).to_pylist())


def labels_in(location: str, label_column: str, progress: Progress, separator: str | None = None) -> list[str]:
    """The labels of a whole input, as the recipe will read them, the commonest first."""
    seen: Counter[str] = Counter()
    fields = Fields()
    for batch in Reader.from_sources(find_sources([location]).sources, ReadOptions(text_is_optional=True), progress):
        seen.update(RowLabels(fields.of(batch, label_column), separator).count_rows())
        if len(seen) > MOST_LABELS:
            raise GneissError(f"{label_column} has over {MOST_LABELS:,} values, too many to list. Type the labels.")
    return [label for label, _ in seen.most_common()]


@dataclass(frozen=True)
class QualityRecipe:
    scored: Sequence[str | Source] = ()
    whole: Sequence[tuple[str, int]] = ()  # corpora in which every document is positive, each with its count
    score_column: str = SCORE_COLUMN
    good_from: float = GOOD_FROM
    bad_up_to: float = BAD_UP_TO
    scored_positives: int = SCORED_POSITIVES
    negatives: int = QUALITY_NEGATIVES

    def gather(self, gathering: Gathering) -> None:
        if self.bad_up_to >= self.good_from:
            raise GneissError(
                f"The cut-off for bad, {self.bad_up_to:g}, must be below the one for good, {self.good_from:g}."
            )
        if self.scored:
            scores = f"documents with {self.score_column}"
            good = gathering.pool(
                f"{scores} of {exact(self.good_from)} or more",
                True,
                self.scored_positives,
                "Lower the cut-off for good, or add a corpus of positives.",
            )
            bad = gathering.pool(
                f"{scores} of {exact(self.bad_up_to)} or less",
                False,
                self.negatives,
                "Raise the cut-off for bad, or score more documents.",
            )
            for batch in gathering.read(self.scored):
                values = gathering.read_numbers(batch, self.score_column)
                gathering.offer(good, batch, pc.greater_equal(values, self.good_from))
                gathering.offer(bad, batch, pc.less_equal(values, self.bad_up_to))
        for location, count in self.whole:
            pool = gathering.pool(redact_url(location), True, count, "Add more documents.")
            for batch in gathering.read([location]):
                gathering.examples.offer(pool, batch.texts.to_pylist())


@dataclass(frozen=True)
class TopicRecipe:
    inputs: Sequence[str | Source]
    label_column: str
    positive: Sequence[str]
    excluded: Sequence[str] | None = None  # by default, any label that names one of the four key topics
    confidence_column: str | None = None
    min_confidence: float = MIN_CONFIDENCE
    count: int = TOPIC_COUNT
    label_separator: str | None = None

    def gather(self, gathering: Gathering) -> None:
        inside = gathering.pool(f"documents labelled {listed(list(self.positive), 'or')}", True, self.count)
        outside = gathering.pool(
            "documents with other labels", False, self.count, "Add documents on other topics, or exclude fewer labels."
        )
        seen: Counter[str] = Counter()
        positive, excluded = normalize_labels(self.positive), normalize_labels(self.excluded or ())

        def is_excluded(label: str) -> bool:
            return bool(KEY_TOPIC_LABEL.search(label)) if self.excluded is None else label in excluded

        for batch in gathering.read(self.inputs):
            labels = RowLabels(gathering.fields.of(batch, self.label_column), self.label_separator)
            if not self.label_separator:
                labels.require_unambiguous({*positive, *excluded}, self.label_column)
            seen.update(row_counts := labels.count_rows())
            is_positive = labels.match_any(positive)
            is_blocked = pc.or_(is_positive, labels.match_any(filter(is_excluded, row_counts)))
            is_negative = pc.and_not(labels.match_any(row_counts), is_blocked)
            is_confident = self._match_confident_rows(gathering, batch)
            gathering.offer(inside, batch, pc.and_(is_positive, is_confident))
            gathering.offer(outside, batch, pc.and_(is_negative, is_confident))
        commonest = ", ".join(f"{label!r} ({count:,})" for label, count in seen.most_common(30))
        inside.advice = "Lower the confidence, or choose" if self.confidence_column else "Choose"
        inside.advice += f" more labels. The column has {commonest or 'none'}."
        if absent := [repr(label) for label in positive if label not in seen]:
            raise GneissError(f"Found 0 documents labelled {listed(absent, 'or')}. {inside.advice}")
        if left_out := sorted(label for label in seen if label not in positive and is_excluded(label)):
            gathering.notes.append(f"Left out of the negatives, as other key topics: {', '.join(left_out)}.")

    def _match_confident_rows(self, gathering: Gathering, batch: Batch) -> pa.ChunkedArray | bool:
        if not self.confidence_column:
            return True
        confidences = gathering.fields.of(batch, self.confidence_column)
        if pa.types.is_nested(confidences.type):
            raise GneissError(
                f"The confidence column {self.confidence_column!r} of {batch.file} holds {confidences.type}; "
                "expected one number a row, for all of its labels."
            )
        return pc.greater_equal(gathering.read_numbers(batch, self.confidence_column), self.min_confidence)


def counted_corpora(locations: Sequence[str]) -> list[tuple[str, int]]:
    """Of PATH or PATH=N. Those without a count share the card's."""
    matches = list(map(_with_a_count, locations))
    share = WHOLE_POSITIVES // max(matches.count(None), 1)
    return [
        (match[1], int(match[2])) if match else (location, share)
        for location, match in zip(locations, matches, strict=True)
    ]


def _with_a_count(location: str) -> re.Match[str] | None:
    """A Hive folder such as year=2024 looks the same, and so does the last parameter of an address."""
    if os.path.lexists(expanded(location)) or re.search(r"://.*[?&][^=]*=\d+$", location):
        return None
    return re.fullmatch(r"(.+)=(\d+)", location)
