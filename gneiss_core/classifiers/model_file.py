"""Reads the layout of a fastText file and checks that it is a whole classifier.

The library trusts its files: it loops for ever on one that is cut short, and reads out of bounds
on one that is damaged. So every file passes through here first.
"""

import struct
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import Bytes, Offsets, kernel, read_only
from gneiss_core.base.wording import first_few

MAGIC = 793712314
NEWEST_VERSION = 12
SUPERVISED = 3
Loss = Literal["hs", "ns", "softmax", "ova"]
LOSSES: dict[int, Loss] = {1: "hs", 2: "ns", 3: "softmax", 4: "ova"}
LABEL_PREFIX = "__label__"
ENTRY_TAIL = 10  # after each dictionary word: a NUL, a 64-bit count and a type byte
CENTROIDS = 256
MAX_LABEL_COUNT = 10**15  # the library's stand-in for infinity when it builds a label tree
MAX_NGRAM = 1000  # of words or of characters


@dataclass(frozen=True, eq=False)
class Matrix:
    path: Path
    start: int
    shape: tuple[int, int]
    # A quantized row is put together from one centroid for each of its pieces, and may then be scaled.
    codes: Bytes | None = None
    centroids: tuple[NDArray[np.float32], ...] = ()
    norms: NDArray[np.float32] | None = None

    def rows(self, first: int = 0, count: int | None = None) -> NDArray[np.float64]:
        """Read and not mapped, so that a model of several gigabytes never has to fit in memory."""
        count, width = self.shape[0] if count is None else count, self.shape[1]
        if self.codes is None:
            numbers = np.fromfile(self.path, "<f4", count * width, offset=self.start + 4 * first * width)
            return numbers.reshape(count, width).astype(np.float64)
        codes = self.codes[first : first + count]
        rows = np.hstack([table[codes[:, piece]] for piece, table in enumerate(self.centroids)], dtype=np.float64)
        return rows if self.norms is None else rows * self.norms[first : first + count, None]


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path
    word_ngrams: int
    character_ngrams: tuple[int, int]  # the shortest and the longest; 0 and 0 for none
    buckets: int
    loss: Loss
    words: int
    encoded_labels: tuple[bytes, ...]
    label_counts: tuple[int, ...]
    dictionary_span: tuple[int, int]
    kept_buckets: NDArray[np.int32] | None  # if it was pruned: pairs of a bucket and its row
    input: Matrix
    output: Matrix

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """With their prefix. A byte that is not UTF-8 is escaped, so that distinct labels stay distinct."""
        return tuple(label.decode(errors="backslashreplace") for label in self.encoded_labels)

    def require_utf8_labels(self) -> None:
        """Such labels imply a vocabulary in another encoding, whose non-ASCII words would never match."""
        pairs = zip(self.labels, self.encoded_labels, strict=True)
        if invalid_labels := [label for label, encoded in pairs if label.encode() != encoded]:
            raise GneissError(
                f"The labels of {self.path} are not UTF-8: {first_few(invalid_labels, 3)}. Documents are scored "
                "as UTF-8, so convert the model's training file to UTF-8 and train it again."
            )

    @property
    def label_names(self) -> tuple[str, ...]:
        names = tuple(label.removeprefix(LABEL_PREFIX) for label in self.labels)
        return names if len(set(names)) == len(names) else self.labels

    def dictionary(self) -> tuple[Bytes, Offsets]:
        """The words' entries, and where each starts."""
        start, stop = self.dictionary_span
        entries = read_only(np.fromfile(self.path, np.uint8, stop - start, offset=start))
        return entries, entry_offsets(entries, self.words)


class _Cursor:
    """A position in a file that refuses to move past its end."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position = 0
        self.data: Bytes = read_only(np.memmap(path, mode="r") if path.stat().st_size else np.zeros(0, "u1"))

    def require(self, condition: object, part: str) -> None:
        if not condition:
            raise GneissError(f"{self.path} is damaged: its {part} is not valid.")

    def take(self, size: int, part: str) -> Bytes:
        self.require(size >= 0, part)
        if self.position + size > len(self.data):
            raise GneissError(
                f"{self.path} is truncated: it ends after {len(self.data):,} bytes, inside its {part}. "
                "Download or copy it again."
            )
        self.position += size
        return self.data[self.position - size : self.position]

    def unpack(self, layout: str, part: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout), part).data)


def read_model_file(path: Path) -> ModelFile:
    try:
        cursor = _Cursor(path)
    except OSError as error:
        raise GneissError(f"Cannot read {path}: {error.strerror}.") from error
    if cursor.data[:4].tobytes() != struct.pack("<i", MAGIC):
        raise GneissError(f"{path} is not a fastText model: it does not start with fastText's signature.")
    _, version = cursor.unpack("2i", "header")
    if version > NEWEST_VERSION:
        raise GneissError(f"{path} is in fastText format {version}; the newest known is {NEWEST_VERSION}.")
    dimension, *_, word_ngrams, loss, model, buckets, shortest, longest, _, _ = cursor.unpack("12id", "header")
    if model != SUPERVISED:
        raise GneissError(f"{path} holds fastText word vectors, not a classifier.")
    if longest == 0 or version == 11:  # format 11 stored them but never used them
        shortest = longest = 0
    needs_buckets = word_ngrams > 1 or longest > 0
    cursor.require(word_ngrams <= MAX_NGRAM and shortest >= 0 and 0 <= longest <= MAX_NGRAM, "header")
    cursor.require(dimension > 0 and loss in LOSSES and buckets >= needs_buckets, "header")

    entries, words, label_count, _, pruned = cursor.unpack("3i2q", "dictionary")
    cursor.require(words >= 0 and label_count >= 0 and entries == words + label_count, "dictionary")
    if label_count < 2:
        raise GneissError(f"{path} is not a classifier: it needs two labels and has {label_count}.")
    dictionary_start = cursor.position
    _take_entries(cursor, words, entry_type=0)
    dictionary_span = (dictionary_start, cursor.position)
    labels, counts = _take_labels(cursor, label_count)
    kept_buckets = cursor.take(8 * max(pruned, 0), "dictionary").view("<i4").reshape(-1, 2)
    cursor.require(((kept_buckets >= 0) & (kept_buckets < (buckets, pruned))).all(), "dictionary")

    (is_quantized,) = cursor.unpack("B", "input matrix")
    cursor.require(is_quantized == 1 or (is_quantized == 0 and pruned < 0), "input matrix")
    rows = words + (buckets if pruned < 0 else pruned)
    input_matrix = _take_matrix(cursor, rows, dimension, is_quantized, "input matrix")
    (output_is_quantized,) = cursor.unpack("B", "output matrix")
    cursor.require(output_is_quantized <= 1, "output matrix")
    output_matrix = _take_matrix(cursor, label_count, dimension, is_quantized and output_is_quantized, "output matrix")
    return ModelFile(
        path=path,
        word_ngrams=max(word_ngrams, 1),
        character_ngrams=(shortest, longest),
        buckets=buckets if needs_buckets else 0,
        loss=LOSSES[loss],
        words=words,
        encoded_labels=labels,
        label_counts=counts,
        dictionary_span=dictionary_span,
        kept_buckets=None if pruned < 0 else kept_buckets,
        input=input_matrix,
        output=output_matrix,
    )


@kernel
def entry_offsets(data: Bytes, count: int) -> Offsets:
    """Where each of `count` dictionary entries starts, and where the last one ends or would end."""
    offsets = np.zeros(count + 1, np.int64)
    position = 0
    for entry in range(count):
        while position < len(data) and data[position] != 0:
            position += 1
        position += ENTRY_TAIL
        offsets[entry + 1] = position
    return offsets


def _take_entries(cursor: _Cursor, count: int, entry_type: int) -> tuple[Bytes, Offsets]:
    rest = cursor.data[cursor.position :]
    # A damaged count must not decide how much memory is asked for.
    offsets = entry_offsets(rest, min(count, len(rest) // ENTRY_TAIL + 1))
    entries = cursor.take(int(offsets[-1]), "dictionary")
    cursor.require((entries[offsets[1:] - 1] == entry_type).all(), "dictionary")
    return entries, offsets


def _take_labels(cursor: _Cursor, count: int) -> tuple[tuple[bytes, ...], tuple[int, ...]]:
    entries, offsets = _take_entries(cursor, count, entry_type=1)
    labels, counts = [], []
    for entry in np.split(entries, offsets[1:-1]):
        label, frequency = struct.unpack(f"<{len(entry) - ENTRY_TAIL}sxqx", entry.data)
        cursor.require(0 <= frequency < MAX_LABEL_COUNT // count, "dictionary")
        labels.append(label)
        counts.append(frequency)
    cursor.require(len(set(labels)) == count, "dictionary")
    return tuple(labels), tuple(counts)


def _take_matrix(cursor: _Cursor, rows: int, columns: int, is_quantized: bool, part: str) -> Matrix:
    (has_norms,) = cursor.unpack("B", part) if is_quantized else (0,)
    cursor.require(cursor.unpack("2q", part) == (rows, columns) and has_norms <= 1, part)
    matrix = Matrix(cursor.path, cursor.position, (rows, columns))
    if not is_quantized:
        cursor.take(4 * rows * columns, part)
        return matrix
    codes = cursor.take(cursor.unpack("i", part)[0], part)
    centroids, norms = _take_centroids(cursor, columns, part), None
    cursor.require(len(codes) == rows * len(centroids), part)
    if has_norms:
        norm_codes = cursor.take(rows, part)
        norms = _take_centroids(cursor, 1, part)[0][norm_codes, 0]
    return replace(matrix, codes=codes.reshape(rows, len(centroids)), centroids=centroids, norms=norms)


def _take_centroids(cursor: _Cursor, columns: int, part: str) -> tuple[NDArray[np.float32], ...]:
    """A table for each piece of a row."""
    dimension, pieces, width, last_width = cursor.unpack("4i", part)
    cursor.require(pieces > 0 and 0 < last_width <= width, part)
    cursor.require(dimension == columns == (pieces - 1) * width + last_width, part)
    numbers = cursor.take(4 * CENTROIDS * dimension, part).view("<f4")
    return tuple(table.reshape(CENTROIDS, -1) for table in np.split(numbers, CENTROIDS * width * np.arange(1, pieces)))
