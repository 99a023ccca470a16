"""Removes repeated passages from a stream of documents."""

from collections.abc import Sequence
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from gneiss_core.base.batching import BATCH_ROWS, batched
from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import Offsets, kernel
from gneiss_core.corpus.byte_tokenizer import ByteTokenizer
from gneiss_core.corpus.graphemes import Spans, shrink_to_graphemes
from gneiss_core.corpus.passages import PassageCounts, get_passage_key
from gneiss_core.corpus.repeats_kernel import SEPARATOR, mark_repeats, room_for_windows

SEGMENT_BYTES = 200_000_000
DEFAULT_LENGTH, SHORTEST, LONGEST = 50, 5, 10_000
MAX_COUNTED_PASSAGES = 100_000
ENCODED_BYTES = 1 << 20  # at once, since the library's results are many times larger than the text
UNCOVERED_TEXT_ERROR = "the tokenizer's tokens do not cover every byte of its text"


class Tokenized(NamedTuple):
    texts: pa.Array
    tokens: NDArray[Any]  # a separator, and then each document's with another after it
    bounds: Offsets  # the separators' places
    is_covered: NDArray[np.bool_]  # False for a row whose tokens do not add up to its text; those tokens are left out


class Volume(BaseModel):
    documents: int = 0  # that have any text
    tokens: int = 0
    characters: int = 0

    def __add__(self, other: Volume) -> Volume:
        return Volume(**{name: count + getattr(other, name) for name, count in self})


def require_length(length: int) -> None:
    if not SHORTEST <= length <= LONGEST:
        raise GneissError(f"A window can have {SHORTEST} to {LONGEST:,} tokens, and not {length}.")


def tokenized(texts: pa.Array, tokenizer: ByteTokenizer) -> Tokenized:
    tokens, bounds = _encode_texts(texts, tokenizer)
    is_covered = _sum_token_lengths(tokens, bounds, tokenizer.lengths) == _count_bytes(texts)
    if not is_covered.all():
        tokens, bounds = _encode_texts(pc.if_else(is_covered, texts, None), tokenizer)
    return Tokenized(texts, tokens, bounds, is_covered)


def _count_bytes(texts: pa.Array) -> Offsets:
    return np.asarray(pc.binary_length(texts).fill_null(0))


@kernel
def _sum_token_lengths(tokens: Any, bounds: Offsets, lengths: Offsets) -> Offsets:
    byte_counts = np.empty(len(bounds) - 1, np.int64)
    for row in range(len(byte_counts)):
        byte_count = 0
        for token in tokens[bounds[row] + 1 : bounds[row + 1]]:
            byte_count += lengths[token - 1]
        byte_counts[row] = byte_count
    return byte_counts


def _encode_texts(texts: pa.Array, tokenizer: ByteTokenizer) -> tuple[NDArray[Any], Offsets]:
    """Return `Tokenized.tokens` and `Tokenized.bounds`."""
    kind: Any = np.uint16 if len(tokenizer.lengths) < 2**16 else np.uint32
    separator, pieces, counts = np.array([SEPARATOR - 1]), [np.array([SEPARATOR], kind)], [0]
    for some in batched(texts.fill_null("").to_pylist(), lambda text: (len(text), 1), (ENCODED_BYTES, BATCH_ROWS)):
        encoded = tokenizer.encode(some)
        pieces.append(
            np.concatenate([part for ids in encoded for part in (ids, separator)], dtype=kind, casting="unsafe")
            + kind(1)
        )
        counts += [len(ids) + 1 for ids in encoded]
    return np.concatenate(pieces), np.cumsum(counts)


class RepeatRemover:
    """Remembers the documents that it has been given, until they hold SEGMENT_BYTES of text."""

    def __init__(self, tokenizer: ByteTokenizer, length: int) -> None:
        require_length(length)
        self._tokenizer, self._length = tokenizer, length
        self.before, self.after = Volume(), Volume()
        self.passages = PassageCounts()
        self.changed_document_count = self._row_count = 0
        self._forget()

    def _forget(self) -> None:
        self._tokens, self._used, self._bytes = np.zeros(1, np.uint16), 0, 0
        self._anchors, self._windows = np.zeros(16, np.uint64), room_for_windows(0, None)

    def pieces(self, batch: Tokenized) -> dict[int, list[str]]:
        """For each row that loses anything: what stays and what goes, in turn."""
        sizes, first, found = _count_bytes(batch.texts), 0, {}
        while first < len(sizes):
            if self._bytes >= SEGMENT_BYTES:
                self._forget()
            stop = min(
                first + int(np.searchsorted(sizes[first:].cumsum(), SEGMENT_BYTES - self._bytes)) + 1, len(sizes)
            )
            self._bytes += int(sizes[first:stop].sum())
            for document, spans in groupby(self._spans(batch, first, stop).tolist(), itemgetter(0)):
                row = first + document
                ids = batch.tokens[batch.bounds[row] + 1 : batch.bounds[row + 1]] - 1
                if (pieces := self._cut(batch.texts[row].as_py(), ids, [span[1:] for span in spans]))[1:]:
                    found[row] = pieces
            first = stop
        return found

    def remove(self, batch: Tokenized) -> tuple[dict[int, str], Offsets]:
        """The new text of each row that changes, and how many characters every row loses."""
        if not batch.is_covered.all():
            position = self._row_count + batch.is_covered.argmin()
            raise GneissError(f"Cannot use the row at position {position}: {UNCOVERED_TEXT_ERROR}.")
        self._row_count += len(batch.texts)
        found, lost = self.pieces(batch), np.zeros(len(batch.texts), np.int64)
        texts = {row: "".join(pieces[::2]) for row, pieces in found.items()}
        for row, pieces in found.items():
            lost[row] = sum(map(len, pieces[1::2]))
            self.passages.update(map(get_passage_key, pieces[1::2]))
        self.changed_document_count += len(texts)
        if len(self.passages) > 2 * MAX_COUNTED_PASSAGES:
            self.passages = PassageCounts(dict(self.passages.most_common(MAX_COUNTED_PASSAGES)))
        counts, characters = np.diff(batch.bounds) - 1, pc.utf8_length(batch.texts).fill_null(0).to_numpy()
        self.before += Volume(
            documents=int(np.count_nonzero(characters)), tokens=counts.sum(), characters=characters.sum()
        )
        _, new_bounds = _encode_texts(pa.array(texts.values(), pa.large_string()), self._tokenizer)
        counts[list(texts)] = np.diff(new_bounds) - 1
        left = characters - lost
        self.after += Volume(documents=int(np.count_nonzero(left)), tokens=counts.sum(), characters=left.sum())
        return texts, lost

    def _spans(self, batch: Tokenized, first: int, stop: int) -> Offsets:
        new = batch.tokens[batch.bounds[first] : batch.bounds[stop] + 1]
        if len(self._tokens) < self._used + len(new):
            # Memory is only taken as it is written, so a long stream gets room for a whole segment at once.
            room = np.empty(len(new) + (max(2 * self._used, SEGMENT_BYTES) if self._used else 0), new.dtype)
            room[: self._used] = self._tokens[: self._used]
            self._tokens, self._windows = room, room_for_windows(len(room), self._windows)
        self._tokens[self._used : self._used + len(new)] = new
        bounds = batch.bounds[first : stop + 1] - batch.bounds[first] + self._used
        self._used += len(new) - 1
        spans, self._anchors = mark_repeats(self._tokens, bounds, self._length, self._anchors, self._windows)
        return spans

    def _cut(self, text: str, ids: NDArray[Any], spans: Sequence[Sequence[int]]) -> list[str]:
        """A grapheme cluster is removed only if all its bytes are inside one of the token `spans`."""
        byte_spans = self._tokenizer.token_ends(ids)[np.array(spans)].tolist()
        cuts = chain.from_iterable(shrink_to_graphemes(text, _convert_to_character_spans(text, byte_spans)))
        return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _convert_to_character_spans(text: str, byte_spans: Spans) -> Spans:
    """Return the spans of the characters whose UTF-8 bytes are all inside one of `byte_spans`."""
    if text.isascii():
        return byte_spans
    data, byte_offsets = text.encode(), [0]
    for start, end in byte_spans:
        while start < end and data[start] & 0xC0 == 0x80:
            start += 1
        while start < end < len(data) and data[end] & 0xC0 == 0x80:
            end -= 1
        byte_offsets += [start, end] if start < end else []
    offsets = list(accumulate(len(data[start:end].decode()) for start, end in pairwise(byte_offsets)))
    return zip(offsets[::2], offsets[1::2], strict=True)
