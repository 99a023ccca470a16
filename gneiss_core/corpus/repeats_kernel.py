"""Finds the windows of tokens that equal an earlier window. Hashes only lead to candidates, which are compared.

Most windows are new, and a table of them all would be large and slow. So each window is known by its anchor: the
smallest hash among its runs of half its length. Equal windows have equal anchors, and neighbouring windows mostly
share one. Only when an anchor comes up a second time do the windows around it enter the table of windows.

An anchor's entry has 32 bits of hash, a flag, and a position counted from 1. In text such as logs nearly all the
windows enter, so theirs has 32 bits in all: the position, and as much of the hash as that leaves room for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gneiss_core.base.kernels import Offsets, helper, kernel, prefetch

Table = NDArray[np.uint64]

SEPARATOR = 0  # before each document; a token is stored as its id + 1
FACTOR = np.uint64(0x9E3779B97F4A7C15)
HALF, ONE = np.uint64(32), np.uint64(1)
IS_EXPANDED, POSITION = np.uint64(1 << 31), np.uint64((1 << 31) - 1)
ANCHORS, WINDOWS, SLOTS = 0, 1, 2
STRETCH = 1024  # windows at a time
FIRST_SHARE = 50  # so small a part of the table of windows is enough for prose
RUN = 64  # windows whose slots are asked for together
PLACE_BITS = np.uint64(16)


class Windows(NamedTuple):
    """The table has room for every window, and uses only its start. So it grows in place, by being filled again."""

    table: NDArray[np.uint32]
    entered: NDArray[np.uint8]  # a bit for each token, set if the table has the window that starts there
    position_mask: np.uint64
    counts: Offsets  # of anchors, of windows, and of the slots in use


def room_for_windows(tokens: int, old: Windows | None) -> Windows:
    """Memory is only taken as it is written."""
    entered, counts = np.zeros(tokens // 8 + 1, np.uint8), np.zeros(3, np.int64)
    if old:
        entered[: len(old.entered)], counts[:SLOTS] = old.entered, old.counts[:SLOTS]
    return Windows(np.zeros(tokens * 5 // 4 + 1, np.uint32), entered, np.uint64(2 ** tokens.bit_length() - 1), counts)


@helper
def _mixed(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> HALF)) * FACTOR
    return (value ^ (value >> HALF)) * FACTOR


@helper
def _first_hash(tokens: Any, start: int, length: int) -> tuple[np.uint64, np.uint64]:
    """And the factor by which its first token will have been multiplied when it leaves."""
    rolling, leaving = np.uint64(0), ONE
    for token in tokens[start : start + length]:
        rolling, leaving = rolling * FACTOR + np.uint64(token), leaving * FACTOR
    return rolling, leaving


@helper
def _next_slot(table: Table, slot: np.uint64) -> np.uint64:
    return (slot + ONE) & np.uint64(len(table) - 1)


@kernel
def _with_room(table: Table, entries: int) -> Table:
    """At most three quarters full with so many."""
    size = len(table)
    while 4 * entries > 3 * size:
        size *= 2
    if size == len(table):
        return table
    larger = np.zeros(size, np.uint64)
    for entry in table:
        if entry:
            slot = (entry >> HALF) & np.uint64(size - 1)
            while larger[slot]:
                slot = _next_slot(larger, slot)
            larger[slot] = entry
    return larger


@helper
def _home(mixed: np.uint64, windows: Windows) -> np.uint64:
    return (mixed >> HALF) * np.uint64(windows.counts[SLOTS]) >> HALF


@helper
def _earlier_copy(tokens: Any, start: int, length: int, rolling: np.uint64, windows: Windows) -> int:
    """Where the table has this window. If nowhere, it is put in, and this gives -1."""
    table, mask, mixed = windows.table, windows.position_mask, _mixed(rolling)
    slot, tag = _home(mixed, windows), np.uint64(np.uint32(mixed)) & ~mask
    while table[slot]:
        entry = np.uint64(table[slot])
        if entry & ~mask == tag:
            other, same = np.int64(entry & mask) - 1, 0
            while same < length and tokens[other + same] == tokens[start + same]:
                same += 1
            if same == length:
                return int(other)
        slot = slot + ONE if slot + ONE < np.uint64(windows.counts[SLOTS]) else np.uint64(0)
    table[slot] = tag | np.uint64(start + 1)
    windows.entered[start >> 3] |= 1 << (start & 7)
    windows.counts[WINDOWS] += 1
    return -1


@helper
def _visit(tokens: Any, first: int, stop: int, length: int, windows: Windows, enters: bool) -> None:
    """The windows from `first` up to `stop`, or to the end of their document: entered, or only asked for."""
    rolling, leaving = _first_hash(tokens, first, length)
    for start in range(first, stop):
        if enters:
            _earlier_copy(tokens, start, length, rolling, windows)
        else:
            prefetch(windows.table, _home(_mixed(rolling), windows))
        if tokens[start + length] == SEPARATOR:
            break
        rolling = rolling * FACTOR + np.uint64(tokens[start + length]) - np.uint64(tokens[start]) * leaving


@helper
def _enter(tokens: Any, first: int, stop: int, length: int, windows: Windows) -> None:
    for enters in (False, True):
        _visit(tokens, first, stop, length, windows, enters)


@helper
def _make_room(tokens: Any, stop: int, length: int, windows: Windows, more: int) -> None:
    """At most four fifths full with so many more. Every window in the table starts before `stop`."""
    counts, wanted = windows.counts, (windows.counts[WINDOWS] + more) * 5 // 4
    if min(wanted, len(windows.table)) <= counts[SLOTS]:
        return
    windows.table[: counts[SLOTS]] = 0
    counts[SLOTS], counts[WINDOWS] = min(max(wanted * 3 // 2, len(windows.table) // FIRST_SHARE), len(windows.table)), 0
    run = 0
    for start in range(stop + 1):
        is_entered = start < stop and windows.entered[start >> 3] >> (start & 7) & 1 == 1
        if run == RUN or (run and not is_entered):
            _enter(tokens, start - run, start, length, windows)
            run = 0
        run += int(is_entered)


@helper
def _find_anchors(tokens: Any, first: int, count: int, length: int, found: Table, tails: Table) -> int:
    """For so many windows, each one's anchor with its place in the low bits. Returns how many differ.

    The smallest of a window is that of one block's tail and of the next block's head, which takes no branches.
    """
    half = (length + 1) // 2
    reach, (rolling, leaving) = length - half + 1, _first_hash(tokens, first, half)
    runs, entering = count + reach - 1, tokens[first + half :]
    for run in range(runs):
        found[run] = _mixed(rolling) >> PLACE_BITS << PLACE_BITS | np.uint64(run)
        rolling = rolling * FACTOR + (np.uint64(entering[run]) - np.uint64(tokens[first + run]) * leaving)
    for block in range(0, runs, reach):
        heads, ends = found[block : min(block + reach, runs)], tails[block:]
        head = tail = ~np.uint64(0)
        for run in range(len(heads) - 1, -1, -1):
            ends[run] = tail = min(tail, heads[run])
        for run in range(len(heads)):
            heads[run] = head = min(head, heads[run])
    different, last, heads = 0, ~np.uint64(0), found[reach - 1 :]
    for window in range(count):
        found[window] = anchor = min(tails[window], heads[window])
        different, last = different + int(anchor != last), anchor
    return different


@helper
def _mark_windows(
    tokens: Any,
    first: int,
    found: Table,
    length: int,
    copy: int,
    anchors: Table,
    windows: Windows,
    copies: Offsets,
) -> int:
    """Puts in `copies` where each window stood before, or -1. `copy` is that for the window before them."""
    reach, looked_up, is_old, hashed = length // 2 + 1, ~np.uint64(0), False, -2
    rolling = leaving = np.uint64(0)
    for window, anchor in enumerate(found):
        start = first + window
        if copy >= 0 and tokens[copy + length] == tokens[start + length - 1]:
            copies[window] = copy = copy + 1  # the copy goes on, and tells nothing new
            continue
        if anchor != looked_up:  # windows that share an anchor have it at different places, and so differ
            looked_up, tag = anchor, _mixed(anchor >> PLACE_BITS) >> HALF
            slot = tag & np.uint64(len(anchors) - 1)
            while anchors[slot] and anchors[slot] >> HALF != tag:
                slot = _next_slot(anchors, slot)
            is_old = anchors[slot] != 0
            if not is_old:
                anchors[slot] = tag << HALF | np.uint64(start + 1)
                windows.counts[ANCHORS] += 1
            elif not anchors[slot] & IS_EXPANDED:
                anchors[slot] |= IS_EXPANDED
                earlier = int(np.int64(anchors[slot] & POSITION)) - 1
                _enter(tokens, earlier, min(earlier + reach, start), length, windows)
            if is_old:
                _visit(tokens, start, first + min(window + reach, len(found)), length, windows, False)
        copy = -1
        if is_old:
            if hashed == start - 1:
                rolling = (
                    rolling * FACTOR + np.uint64(tokens[start + length - 1]) - np.uint64(tokens[start - 1]) * leaving
                )
            else:
                rolling, leaving = _first_hash(tokens, start, length)
            copy, hashed = _earlier_copy(tokens, start, length, rolling, windows), start
        copies[window] = copy
    return copy


@helper
def _ask_for_anchors(found: Table, anchors: Table) -> None:
    for window in range(0, len(found), 2):  # nearly every anchor serves two windows or more
        prefetch(anchors, _mixed(found[window] >> PLACE_BITS) >> HALF & np.uint64(len(anchors) - 1))


@kernel
def mark_repeats(tokens: Any, bounds: Offsets, length: int, anchors: Table, windows: Windows) -> tuple[Offsets, Table]:
    """For the documents between these separators: each span to remove, as its document, first token and end.

    The tables hold what came before. That of the anchors is returned, since it is replaced as it grows.
    """
    spans, last = np.empty(((bounds[-1] - bounds[0]) // length + 1, 3), np.int64), -1
    found, tails, copies = (
        np.empty(STRETCH + length, np.uint64),
        np.empty(STRETCH + length, np.uint64),
        np.empty(STRETCH, np.int64),
    )
    for document in range(len(bounds) - 1):
        first, copy = bounds[document] + 1, -1
        total = bounds[document + 1] - first - length + 1
        for start in range(0, total, STRETCH):
            count = min(STRETCH, total - start)
            different = _find_anchors(tokens, first + start, count, length, found, tails)
            anchors = _with_room(anchors, windows.counts[ANCHORS] + different)
            _make_room(tokens, first + start, length, windows, count + different * (length // 2 + 1))
            _ask_for_anchors(found[:count], anchors)
            copy = _mark_windows(tokens, first + start, found[:count], length, copy, anchors, windows, copies)
            for window in range(start, start + count):
                if copies[window - start] >= 0:
                    if last < 0 or spans[last, 0] != document or spans[last, 2] < window:
                        last += 1
                        spans[last, 0], spans[last, 1] = document, window
                    spans[last, 2] = window + length
    return spans[: last + 1], anchors
