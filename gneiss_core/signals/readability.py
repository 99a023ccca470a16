"""McAlpine-EFLAW as textstat 0.7.5 computes it, in one pass over UTF-8.

EFLAW = (words + words of up to three characters) / sentences. textstat deletes punctuation and splits
at white space, so a word is a run between spaces that holds a letter, digit or underscore, and only
those count towards its length. It cuts sentences at . ! and ?, and ignores any of under three words.
"""

import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gneiss_core.base.kernels import Bytes, Offsets, kernel, map_texts, read_only

LETTER, SPACE, STOP = 1, 2, 4


class TextShape(NamedTuple):
    eflaw: NDArray[np.float64]
    characters: NDArray[np.int64]
    is_blank: NDArray[np.bool_]


def measure_texts(texts: pa.Array, workers: int | None = None) -> TextShape:
    classes = _character_classes()
    counts = map_texts(lambda data, offsets: _count(data, offsets, classes), texts, workers)
    words, short_words, sentences, characters, spaces = counts.T
    eflaw = (words + short_words) / np.maximum(sentences, 1)
    is_blank = (characters == spaces) | texts.is_null().to_numpy(zero_copy_only=False)
    return TextShape(np.floor(eflaw * 10 + 0.5) / 10, characters, is_blank)


@cache
def _character_classes() -> Bytes:
    r"""The class of every code point, by the same tests as \w and \s in Python's regular expressions."""
    characters = np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1")
    classes = np.strings.isalnum(characters) * np.uint8(LETTER) + np.strings.isspace(characters) * np.uint8(SPACE)
    classes[ord("_")] = LETTER
    classes[list(b".!?")] = STOP
    return read_only(classes)


@kernel
def _count(data: Bytes, offsets: Offsets, classes: Bytes) -> NDArray[np.int64]:
    counts = np.empty((len(offsets) - 1, 5), np.int64)
    for text in range(len(counts)):
        position, stop = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        words = long_words = sentences = characters = spaces = 0
        letters = sentence_words = in_word = 0
        while position < stop:
            code = np.uint64(data[position])
            position += np.uint64(1)
            if code >= 0x80:
                code &= np.uint64(0x1F if code < 0xE0 else 0x0F if code < 0xF0 else 0x07)
                while position < stop and data[position] & 0xC0 == 0x80:
                    code = code << np.uint64(6) | np.uint64(data[position] & 0x3F)
                    position += np.uint64(1)
                code = min(code, np.uint64(len(classes) - 1))
            # Arithmetic in place of branches, which text makes unpredictable.
            kind = int(classes[code])
            is_letter, is_space, is_stop = kind & 1, kind >> 1 & 1, kind >> 2
            characters += 1
            spaces += is_space
            words += is_letter & (letters == 0)
            long_words += is_letter & (letters == 3)
            letters = (letters + is_letter) & (is_space - 1)
            # Within a sentence a stop ends a word as well: "e.g" is one word, but starts two.
            starts_word = is_letter & ~in_word
            in_word = is_letter | (in_word & (kind == 0))
            sentences += starts_word & (sentence_words == 2)
            sentence_words = (sentence_words + starts_word) & (is_stop - 1)
        counts[text] = words, words - long_words, sentences, characters, spaces
    return counts
