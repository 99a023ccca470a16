"""Collects training examples in one pass, with their text on disk.

A text's key is a seeded hash of it. Taking the smallest keys draws a uniform sample, drops duplicates
and shuffles, all at once, and gives the same result whatever the order of the inputs.
"""

import hashlib
import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import listed

HQ, CC = b"__label__hq ", b"__label__cc "
FEWEST_OF_EACH = 30


def training_text(text: str) -> bytes:
    """One line, without the words that fastText would take for a label or for the end of the text."""
    line = b" ".join(text.encode().replace(b"\0", b" ").split())
    if b"__label__" in line or b"</s>" in line:
        return b" ".join(word for word in line.split() if word != b"</s>" and not word.startswith(b"__label__"))
    return line


@dataclass
class Pool:
    """Up to `wanted` distinct texts from one source."""

    title: str
    is_positive: bool
    wanted: int
    advice: str = ""  # what to change if it finds too few
    goes_first: bool = False  # a person's own marks are too precious to thin out
    offered: int = 0
    used: int = 0
    places: dict[int, tuple[int, int]] = field(default_factory=dict)
    _largest_first: list[int] = field(default_factory=list)

    def admits(self, key: int) -> bool:
        """Some spares are held, to make up for those that turn out to be in another pool too."""
        self.offered += 1
        if key in self.places or not self.wanted:
            return False
        if len(self.places) < self.wanted * 1.1 + 100:
            heapq.heappush(self._largest_first, -key)
            return True
        if key > -self._largest_first[0]:
            return False
        del self.places[-heapq.heapreplace(self._largest_first, -key)]
        return True


class Examples:
    def __init__(self, store: BinaryIO, seed: int) -> None:
        self._store, self._seed = store, str(seed).encode()[:16]

    def offer(self, pool: Pool, texts: Iterable[str | None]) -> None:
        for text in texts:
            if text and not text.isspace() and (line := training_text(text)):
                key = int.from_bytes(hashlib.blake2b(line, digest_size=8, salt=self._seed).digest())
                if pool.admits(key):
                    pool.places[key] = (self._store.tell(), self._store.write(line))

    def read(self, place: tuple[int, int]) -> bytes:
        self._store.seek(place[0])
        return self._store.read(place[1])


def balanced(pools: Sequence[Pool]) -> tuple[dict[int, tuple[int, int]], dict[int, tuple[int, int]]]:
    """Equally many positives and negatives, each by key. A text that is in both classes is in neither."""
    classes = [[pool for pool in pools if pool.is_positive == side] for side in (True, False)]
    positive_keys, negative_keys = ({key for pool in members for key in pool.places} for members in classes)
    taken, usable = positive_keys & negative_keys, {}
    for pool in sorted(pools, key=lambda pool: not pool.goes_first):
        usable[id(pool)] = sorted(pool.places.keys() - taken)[: pool.wanted]
        taken.update(usable[id(pool)])
    sizes = [sum(len(usable[id(pool)]) for pool in members) for members in classes]
    for name, members, size in zip(("positive", "negative"), classes, sizes, strict=True):
        if size < FEWEST_OF_EACH:
            found = listed([f"{len(usable[id(pool)]):,} from {pool.title}" for pool in members]) or "no source for them"
            advice = " ".join(dict.fromkeys(pool.advice for pool in members))
            raise GneissError(
                f"Training needs at least {FEWEST_OF_EACH} distinct {name} documents, "
                f"and found {found}. {advice}".strip()
            )

    def thinned(members: list[Pool]) -> dict[int, tuple[int, int]]:
        """Each source gives up the same share, so that the mix stays as it was asked for."""
        ranked = [
            (not pool.goes_first, rank / len(keys), key, index)
            for index, pool in enumerate(members)
            for keys in [usable[id(pool)]]
            for rank, key in enumerate(keys)
        ]
        chosen = {}
        for *_, key, index in sorted(ranked)[: min(sizes)]:
            chosen[key] = members[index].places[key]
            members[index].used += 1
        return chosen

    return thinned(classes[0]), thinned(classes[1])
