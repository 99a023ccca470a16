"""Reads text as fastText does, and adds up its rows: of six folded classifiers at once, or of any one.

A folded classifier's logit is the mean of one weight for each known word and each word n-gram.
The weights of all six lie side by side, so one trip to memory serves them all. The tables are far
larger than the caches, so a text is read a window at a time: first find the rows that the window
needs and ask for them, then add them up once they have arrived.

Numba only notices a change to the file of the kernel that it cached, so the helpers that are
compiled into these kernels stay in this file, but for `prefetch`, which changes no result.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gneiss_core.base.kernels import Bytes, Offsets, helper, kernel, prefetch

Keys = NDArray[np.uint64]
Weights = NDArray[np.float32]
Sums = NDArray[np.float64]
Rows = NDArray[np.int32]

LANES = 6
# A vocabulary slot is half a cache line: a 64-bit key, then a weight a lane, NaN where the word is unknown.
# A general model's is the key, the word's row, and how many of fastText's rows were added up in that.
SLOT_FLOATS = 2 + LANES
FREE = np.uint64(0)
EVERY_LANE = (1 << LANES) - 1
# A slot's reach is how far beyond it the words that belong there were put. It ends the search for an unknown word.
ANY_REACH = 255
WINDOW = 256
CACHE_LINE_FLOATS = 16

FNV_BASIS, FNV_PRIME = np.uint64(2166136261), np.uint64(16777619)
NGRAM_FACTOR = np.uint64(116049371)
KEY_BASIS, KEY_FACTOR = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)
SEPARATORS = np.isin(np.arange(256), list(b" \t\n\v\f\r\0"))
IN_WORD = np.where(SEPARATORS, 0, -1).astype(np.uint64)
BEFORE_WORD, AFTER_WORD = np.frombuffer(b"<>", np.uint8)
LABEL_PREFIX = np.frombuffer(b"__label__", np.uint8)
END_OF_TEXT, END_HASH = np.frombuffer(b"</s>", np.uint8), np.uint64(0xD79C9359)


@helper
def _key_of(data: Bytes, position: Any, stop: Any) -> np.uint64:
    """A word's key in our vocabulary, or FREE for one that holds a separator and so never occurs."""
    key = KEY_BASIS
    for byte in data[position:stop]:
        if SEPARATORS[byte]:
            return FREE
        key = (key ^ np.uint64(byte)) * KEY_FACTOR
    return key


@helper
def _fnv_step(fnv: np.uint64, byte: Any) -> np.uint64:
    """fastText's hash extends each byte's sign. Only its low 32 bits count."""
    return (fnv ^ np.uint64(np.int8(byte))) * FNV_PRIME


@helper
def _word_start(data: Bytes, floor: int, end: int) -> int:
    start = end
    while start > floor and not SEPARATORS[data[start - 1]]:
        start -= 1
    return start


@helper
def _home_slot(slots: Keys, key: np.uint64) -> np.uint64:
    mixed = (key ^ (key >> np.uint64(29))) * KEY_FACTOR
    return ((mixed >> np.uint64(32)) * np.uint64(len(slots))) >> np.uint64(32)


@helper
def _find_slot(slots: Keys, key: np.uint64, slot: np.uint64, reach: int) -> np.uint64:
    """The slot within reach that holds `key`, or else a free one, or else the last that was tried."""
    for _ in range(len(slots) if reach == ANY_REACH else reach):
        if slots[slot, 0] == key or slots[slot, 0] == FREE:
            break
        slot = slot + np.uint64(1) if slot + np.uint64(1) < np.uint64(len(slots)) else np.uint64(0)
    return slot


@kernel
def dictionary_keys(entries: Bytes, offsets: Offsets, tail: int) -> Keys:
    keys = np.empty(len(offsets) - 1, np.uint64)
    for word in range(len(keys)):
        keys[word] = _key_of(entries, offsets[word], offsets[word + 1] - tail)
    return keys


@kernel
def insert_words(vocabulary: Weights, reach: Bytes, keys: Keys, weights: Weights, lane: int) -> None:
    """`weights` has a row a word, which fills its slot from this lane on."""
    slots = vocabulary.view(np.uint64)
    for word, key in enumerate(keys):
        if key != FREE:
            home = _home_slot(slots, key)
            slot = _find_slot(slots, key, home, ANY_REACH)
            slots[slot, 0] = key
            for column in range(weights.shape[1]):
                vocabulary[slot, 2 + lane + column] = weights[word, column]
            distance = (int(np.int64(slot)) - int(np.int64(home))) % len(slots)
            reach[home] = max(int(reach[home]), min(distance, ANY_REACH))


@helper
def _read_window(
    data: Bytes, position: Any, stop: Any, keys: Keys, hashes: Keys, ends: Offsets | None
) -> tuple[Any, Any, bool]:
    """Fills `keys`, `hashes` and any `ends` with the next words. Returns the position, how many, and if the text ended.

    No processor can predict where a word ends, so the loop does not ask. It stores both hashes at every
    byte and moves on to the next word after a separator, which also multiplies them by zero.
    """
    end_key, label_key = _key_of(END_OF_TEXT, 0, len(END_OF_TEXT)), _key_of(LABEL_PREFIX, 0, len(LABEL_PREFIX))
    key = fnv = words = in_word = np.uint64(0)
    while position < stop and words < np.uint64(len(keys)):
        byte = data[position]
        if ends is not None:
            ends[words] = position
        position += np.uint64(1)
        keys[words], hashes[words] = key, fnv
        is_new, in_word = ~in_word, IN_WORD[byte]
        words += ~(is_new | in_word) & np.uint64(1)
        key = (key ^ (np.uint64(byte) ^ (KEY_BASIS & is_new))) * (KEY_FACTOR & in_word)
        fnv = _fnv_step(fnv ^ (FNV_BASIS & is_new), byte) & in_word
        if key == label_key:
            while position < stop and IN_WORD[data[position]]:
                position += np.uint64(1)
            key = fnv = in_word = np.uint64(0)
        elif key == end_key and (position == stop or not IN_WORD[data[position]]):
            stop, in_word = position, np.uint64(0)
    if ends is not None:
        ends[words : words + np.uint64(2)] = position
    if in_word:
        keys[words], hashes[words] = key, fnv
        words += np.uint64(1)
    is_last = words < np.uint64(len(keys))
    if is_last:
        keys[words], hashes[words] = end_key, END_HASH
        words += np.uint64(1)
    for word in range(words):
        hashes[word] = np.int32(hashes[word])  # fastText's hash has 32 bits, and it extends their sign
    return position, np.int64(words), bool(is_last)


@helper
def _ask_for_row(table: Weights, row: np.uint64) -> None:
    first = row * np.uint64(table.shape[1])
    for column in range(0, table.shape[1], CACHE_LINE_FLOATS):
        prefetch(table, first + np.uint64(column))
    prefetch(table, first + np.uint64(table.shape[1] - 1))  # a row need not start where a cache line does


@helper
def _ask_for_words(slots: Keys, keys: Keys, homes: Keys) -> None:
    for word in range(len(keys)):
        homes[word] = _home_slot(slots, keys[word])
        prefetch(slots, homes[word] * np.uint64(slots.shape[1]))


@helper
def _find_words(slots: Keys, reach: Bytes, keys: Keys, rows: Keys, strays: Keys) -> None:
    """Replaces the words' home slots in `rows` with the slots in which they are, if they are known."""
    away = 0
    for word in range(len(keys)):
        strays[away] = word
        away += slots[rows[word], 0] != keys[word]
    for word in strays[:away]:
        prefetch(reach, rows[word])
        prefetch(slots, (rows[word] + np.uint64(2)) * np.uint64(slots.shape[1]))
    for word in strays[:away]:
        rows[word] = _find_slot(slots, keys[word], rows[word], reach[rows[word]])


@helper
def _keep_known(slots: Keys, keys: Keys, rows: Keys, unknown: Keys | None) -> int:
    """Moves the known words' slots to the front of `rows` and counts them. `unknown` gets the others' numbers."""
    known = 0
    for word in range(len(keys)):
        rows[known] = rows[word]
        if unknown is not None:
            unknown[word - known] = word
        known += slots[rows[word], 0] == keys[word]
    return known


@helper
def _ask_for_bucket(weights: Weights, bucket_rows: Rows | None, bucket: np.uint64) -> np.uint64:
    if bucket_rows is not None and len(bucket_rows):
        prefetch(bucket_rows, bucket)
    else:
        _ask_for_row(weights, bucket)
    return bucket


@helper
def _row_of(bucket_rows: Rows, bucket: np.uint64) -> np.uint64:
    """A pruned model has rows for only some buckets. The others lead to its last row, which counts for nothing."""
    return np.uint64(bucket_rows[bucket]) if len(bucket_rows) else bucket


@helper
def _ask_for_ngrams(weights: Weights, bucket_rows: Rows | None, step: Offsets, hashes: Keys, rows: Keys) -> int:
    """Fills `rows` with the n-grams' rows, and returns how many there are."""
    length, buckets, first_row = step[0], np.uint64(step[1]), np.uint64(step[2])
    ngrams = max(len(hashes) - length + 1, 0)
    for ngram in range(ngrams):
        rows[ngram] = hashes[ngram]
    for following in range(1, length):
        shifted = hashes[following:]
        for ngram in range(ngrams):
            rows[ngram] = rows[ngram] * NGRAM_FACTOR + shifted[ngram]
    for ngram in range(ngrams):
        rows[ngram] = _ask_for_bucket(weights, bucket_rows, first_row + rows[ngram] % buckets)
    return int(ngrams)


@helper
def _carry_over(hashes: Keys, seen: int, overlap: int) -> int:
    """An n-gram can start in one window and end in the next, so the last few hashes are kept."""
    carried = min(overlap, seen)
    for kept in range(carried):
        hashes[kept] = hashes[seen - carried + kept]
    return carried


@helper
def _plus(tally: tuple[float, int], weight: float, for_nan: float) -> tuple[float, int]:
    is_known = weight == weight
    return tally[0] + (float(weight) if is_known else for_nan), tally[1] + is_known


@helper
def _add_rows(table: Weights, rows: Keys, lanes: int, for_nan: float, totals: Sums) -> None:
    """Adds the last six columns of these rows. Named one by one, their sums stay in registers.

    NaN marks a word that a model does not know, and adds nothing. For an n-gram it is damage, and must show.
    """
    a = b = c = d = e = f = (0.0, 0)
    first = table.shape[1] - LANES
    for row in rows:
        weights = table[row, first:]
        a, b, c = _plus(a, weights[0], for_nan), _plus(b, weights[1], for_nan), _plus(c, weights[2], for_nan)
        d, e, f = _plus(d, weights[3], for_nan), _plus(e, weights[4], for_nan), _plus(f, weights[5], for_nan)
    for lane, (total, count) in enumerate((a, b, c, d, e, f)):
        if lanes >> lane & 1:
            totals[0, lane] += total
            totals[1, lane] += count


@kernel
def score_texts(
    data: Bytes, offsets: Offsets, vocabulary: Weights, reach: Bytes, ngram_weights: Weights, ngram_plan: Offsets
) -> Sums:
    """The logit of each text in each lane.

    A row of `ngram_plan` says: n-grams of this length, hashed into this many buckets, which start at
    this row of `ngram_weights`, count for the lanes whose bits are set.
    """
    slots = vocabulary.view(np.uint64)
    logits = np.zeros((len(offsets) - 1, LANES))
    overlap = 0
    for step in ngram_plan:
        overlap = max(overlap, step[0] - 1)
    hashes, totals = np.empty(overlap + WINDOW, np.uint64), np.empty((2, LANES))
    keys, homes, rows = np.empty(WINDOW, np.uint64), np.empty(WINDOW, np.uint64), np.empty(WINDOW, np.uint64)
    for text in range(len(logits)):
        position, stop = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        totals[:] = 0.0
        carried, finished = 0, False
        while not finished:
            position, words, finished = _read_window(data, position, stop, keys, hashes[carried:], None)
            _ask_for_words(slots, keys[:words], homes)
            seen = carried + words
            for step in ngram_plan:
                ngrams = _ask_for_ngrams(ngram_weights, None, step, hashes[max(carried - step[0] + 1, 0) : seen], rows)
                _add_rows(ngram_weights, rows[:ngrams], step[3], np.nan, totals)
            _find_words(slots, reach, keys[:words], homes, rows)
            known = _keep_known(slots, keys[:words], homes, None)
            _add_rows(vocabulary, homes[:known], EVERY_LANE, 0.0, totals)
            carried = _carry_over(hashes, seen, overlap)
        for lane in range(LANES):
            logits[text, lane] = totals[0, lane] / max(totals[1, lane], 1.0)
    return logits


@helper
def _add_columns(table: Weights, first: int, rows: Keys, totals: Sums) -> None:
    """Adds as many columns of these rows as there are totals. Four rows at a time spare most of the stores."""
    fours = len(rows) // 4 * 4
    for n in range(0, fours, 4):
        a, b = table[rows[n], first:], table[rows[n + 1], first:]
        c, d = table[rows[n + 2], first:], table[rows[n + 3], first:]
        for column in range(len(totals)):
            totals[column] += (a[column] + b[column]) + (c[column] + d[column])
    for row in rows[fours:]:
        a = table[row, first:]
        for column in range(len(totals)):
            totals[column] += a[column]


@helper
def _add_buckets(weights: Weights, bucket_rows: Rows, rows: Keys, totals: Sums) -> None:
    """The last total is the number of rows that count."""
    counting, nothing = 0, np.uint64(len(weights) - 1)
    for bucket in rows:
        rows[counting] = row = _row_of(bucket_rows, bucket)
        counting += row != nothing
    _add_columns(weights, 0, rows[:counting], totals[:-1])
    totals[-1] += counting


@helper
def _ask_for_subwords(
    word: Bytes, weights: Weights, bucket_rows: Rows, subwords: Offsets, rows: Keys, waiting: int, totals: Sums
) -> int:
    """Appends the rows of a word's character n-grams to those that are `waiting`, which are added when it is full.

    `subwords` has the shortest and the longest n-gram, and the number of buckets. The word stands between < and >.
    """
    shortest, longest, buckets, size = subwords[0], subwords[1], np.uint32(subwords[2]), len(word)
    for first in range(-1, size):
        if first >= 0 and word[first] & 0xC0 == 0x80:
            continue
        if waiting + longest > len(rows):
            _add_buckets(weights, bucket_rows, rows[:waiting], totals)
            waiting = 0
        fnv, place = FNV_BASIS, first
        for length in range(1, longest + 1):
            fnv = _fnv_step(fnv, BEFORE_WORD if place < 0 else word[place] if place < size else AFTER_WORD)
            place += 1
            while place < size and word[place] & 0xC0 == 0x80:
                fnv = _fnv_step(fnv, word[place])
                place += 1
            if length >= shortest and (length > 1 or first >= 0):
                rows[waiting] = _ask_for_bucket(weights, bucket_rows, np.uint64(np.uint32(fnv) % buckets))
                waiting += 1
            if place > size:
                break
    return waiting


@kernel
def add_subwords(
    entries: Bytes, offsets: Offsets, tail: int, sums: Weights, weights: Weights, bucket_rows: Rows, subwords: Offsets
) -> None:
    """Adds to each dictionary word's row those of its character n-grams, so that scoring need not."""
    rows, totals = np.empty(WINDOW + subwords[1], np.uint64), np.empty(sums.shape[1])
    for word in range(len(sums)):
        start, stop = offsets[word], offsets[word + 1] - tail
        if _key_of(entries, start, stop) != _key_of(END_OF_TEXT, 0, len(END_OF_TEXT)):
            totals[:] = 0.0
            waiting = _ask_for_subwords(entries[start:stop], weights, bucket_rows, subwords, rows, 0, totals)
            _add_buckets(weights, bucket_rows, rows[:waiting], totals)
            for column in range(len(totals)):
                sums[word, column] += totals[column]


@kernel
def mean_rows(
    data: Bytes,
    offsets: Offsets,
    vocabulary: Weights,
    reach: Bytes,
    ngram_weights: Weights,
    ngram_plan: Offsets,
    bucket_rows: Rows,
    subwords: Offsets,
) -> Sums:
    """For each text, the mean of its rows in a general model."""
    slots, width, overlap = vocabulary.view(np.uint64), ngram_weights.shape[1], len(ngram_plan)
    means, totals = np.zeros((len(offsets) - 1, width)), np.empty(width + 1)
    hashes, ends = np.empty(overlap + WINDOW, np.uint64), np.empty(WINDOW, np.int64)
    keys, homes, unknown = np.empty(WINDOW, np.uint64), np.empty(WINDOW, np.uint64), np.empty(WINDOW, np.uint64)
    rows = np.empty(WINDOW + subwords[1], np.uint64)
    for text in range(len(means)):
        position, stop = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        totals[:] = 0.0
        carried, finished = 0, False
        while not finished:
            position, words, finished = _read_window(data, position, stop, keys, hashes[carried:], ends)
            _ask_for_words(slots, keys[:words], homes)
            seen = carried + words
            for step in ngram_plan:
                recent = hashes[max(carried - step[0] + 1, 0) : seen]
                _add_buckets(
                    ngram_weights,
                    bucket_rows,
                    rows[: _ask_for_ngrams(ngram_weights, bucket_rows, step, recent, rows)],
                    totals,
                )
            _find_words(slots, reach, keys[:words], homes, rows)
            known = _keep_known(slots, keys[:words], homes, unknown)
            for slot in homes[:known]:
                _ask_for_row(vocabulary, slot)
            waiting = 0
            for word in unknown[: words - known if subwords[1] else 0]:
                if not (finished and word == words - 1):
                    letters = data[_word_start(data, offsets[text], ends[word]) : ends[word]]
                    waiting = _ask_for_subwords(letters, ngram_weights, bucket_rows, subwords, rows, waiting, totals)
            _add_columns(vocabulary, 2, homes[:known], totals)
            _add_buckets(ngram_weights, bucket_rows, rows[:waiting], totals)
            carried = _carry_over(hashes, seen, overlap)
        for column in range(width):
            means[text, column] = totals[column] / max(totals[width], 1.0)
    return means


@helper
def _dot(row: Any, direction: Sums) -> float:
    total = 0.0
    for column in range(len(direction)):
        total += row[column] * direction[column]
    return total


@kernel
def text_terms(
    data: Bytes,
    offsets: Offsets,
    vocabulary: Weights,
    reach: Bytes,
    ngram_weights: Weights,
    ngram_plan: Offsets,
    bucket_rows: Rows,
    subwords: Offsets,
    lane: int,
    directions: Sums,
) -> tuple[Offsets, Offsets, Keys, Sums]:
    """Where each text's words begin; and each word's span, its key, and the terms that start with it.

    A term is a row's share of the mean, along the text's direction, in the columns from `lane` on.
    """
    slots, width, most = (
        vocabulary.view(np.uint64),
        directions.shape[1],
        (offsets[-1] - offsets[0]) // 2 + 2 * len(offsets),
    )
    keys, hashes = np.empty(most + WINDOW, np.uint64), np.empty(most + WINDOW, np.uint64)
    ends, spans = np.empty(most + WINDOW, np.int64), np.empty((most, 2), np.int64)
    terms, firsts = np.empty((most, 1 + len(ngram_plan))), np.zeros(len(offsets), np.int64)
    homes, rows, sums = np.empty(WINDOW, np.uint64), np.empty(WINDOW + subwords[1], np.uint64), np.empty(width + 1)
    for text, direction in enumerate(directions):
        position, first = np.uint64(offsets[text]), firsts[text]
        last, finished, count = first, False, 0.0
        while not finished:
            window = slice(last, last + WINDOW)
            position, words, finished = _read_window(
                data, position, np.uint64(offsets[text + 1]), keys[window], hashes[window], ends[window]
            )
            last += words
        for word in range(first, last):
            spans[word, 0], spans[word, 1] = _word_start(data, offsets[text], ends[word]), ends[word]
            for run in range(terms.shape[1]):
                terms[word, run] = 0.0
        if _key_of(data, spans[last - 1, 0], ends[last - 1]) != keys[last - 1]:  # the end was not a literal </s>
            spans[last - 1, 0] = ends[last - 1]

        for start in range(first, last, WINDOW):
            stop = min(start + WINDOW, last)
            _ask_for_words(slots, keys[start:stop], homes)
            for step in ngram_plan:
                recent = hashes[start : min(stop + step[0] - 1, last)]
                for ngram in range(_ask_for_ngrams(ngram_weights, bucket_rows, step, recent, rows)):
                    found = _row_of(bucket_rows, rows[ngram])
                    terms[start + ngram, step[0] - 1] = _dot(ngram_weights[found, lane:], direction)
                    count += not len(bucket_rows) or found != len(ngram_weights) - 1
            _find_words(slots, reach, keys[start:stop], homes, rows)
            for word in range(start, stop):
                row = vocabulary[homes[word - start], 2 + lane :]
                if slots[homes[word - start], 0] == keys[word] and not np.isnan(row[0]):
                    terms[word, 0] = _dot(row, direction)
                    count += float(row[width]) if subwords[1] else 1.0
                elif subwords[1] and word < last - 1:
                    sums[:] = 0.0
                    letters = data[spans[word, 0] : ends[word]]
                    waiting = _ask_for_subwords(letters, ngram_weights, bucket_rows, subwords, rows, 0, sums)
                    _add_buckets(ngram_weights, bucket_rows, rows[:waiting], sums)
                    terms[word, 0] = _dot(sums, direction)
                    count += float(sums[width])
        terms[first:last] /= max(count, 1.0)
        firsts[text + 1] = last
    return firsts, spans[: firsts[-1]], keys[: firsts[-1]], terms[: firsts[-1]]


def run_identity(before: Any, key: Any) -> Any:
    """Of a run of words, from that of all but its last. Without the shift, short words could swap letters."""
    return (before ^ (before >> np.uint64(29))) * KEY_FACTOR + key


_run_identity = helper(run_identity)


@kernel
def tally_terms(keys: Keys, terms: Sums, table: Weights, reach: Bytes, count: int) -> Sums:
    """The sum and the number of the terms of each run of words that `table` has a number for."""
    slots, tallies = table.view(np.uint64), np.zeros((count, 2))
    for word in range(len(keys)):
        identity = FREE
        for run in range(min(terms.shape[1], len(keys) - word)):
            identity = _run_identity(identity, keys[word + run])
            home = _home_slot(slots, identity)
            if slots[home, 0] != FREE and terms[word, run]:
                slot = _find_slot(slots, identity, home, reach[home])
                if slots[slot, 0] == identity:
                    tallies[int(table[slot, 2]), 0] += terms[word, run]
                    tallies[int(table[slot, 2]), 1] += 1
    return tallies
