"""Aligns spans of text to the extended grapheme clusters of UAX #29."""

from collections.abc import Iterable

import regex  # type: ignore[import-untyped]

Spans = Iterable[tuple[int, int]]

# UAX #29 allows a boundary before some combining marks, such as Myanmar's vowel sign AA or any after a line break.
CLUSTER_END = regex.compile(r"\X(?!\p{M})")
FIRST_REGIONAL_INDICATOR, LAST_REGIONAL_INDICATOR = "\U0001f1e6", "\U0001f1ff"


def shrink_to_graphemes(text: str, spans: Spans) -> Spans:
    """Shrink each of the ascending, disjoint, non-empty `spans` to whole clusters, and skip any that becomes empty."""
    if text.isascii() and "\r" not in text:  # Every character is a cluster.
        yield from spans
        return
    previous_boundary = 0
    for start, end in spans:
        while start < end and not _is_boundary(text, start, previous_boundary):
            start += 1
        while start < end and not _is_boundary(text, end, start):
            end -= 1
        if start < end:
            previous_boundary = end
            yield start, end


def _is_boundary(text: str, index: int, previous_boundary: int) -> bool:
    if index in (previous_boundary, len(text)):
        return True
    if (pair := text[index - 1 : index + 1]).isascii():
        return pair != "\r\n"
    if FIRST_REGIONAL_INDICATOR <= pair[1] <= LAST_REGIONAL_INDICATOR:
        # `regex` counts back through the whole run of flags, which would be quadratic over many spans.
        text, index = text[previous_boundary : index + 1], index - previous_boundary
    # \X reads the context before `pos`, so it also finds the end of a cluster that began earlier.
    match = CLUSTER_END.match(text, pos=index - 1, endpos=index + 1)
    return match is not None and match.end() == index
