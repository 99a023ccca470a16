"""Ranks removed passages. Variants of one passage, which differ at their edges or in a few words, count as one."""

from collections import Counter

from pydantic import BaseModel

PassageCounts = Counter[tuple[str, int]]  # by `get_passage_key`

PREFIX_CHARACTERS = 200
MAX_RANKED_PASSAGES = 20  # in a shard's checkpoint, and in the report
MAX_GROUPS = 1000  # Indexing a group costs about ten times as much as looking up a variant.
NGRAM_CHARACTERS, MIN_PROBES = 12, 8


class Passage(BaseModel):
    """`start` and `characters` describe the most frequent variant, and `times` counts the removals of all variants."""

    start: str
    characters: int
    times: int


def get_passage_key(passage: str) -> tuple[str, int]:
    return passage[:PREFIX_CHARACTERS], len(passage)


def rank_passages(counts: PassageCounts) -> list[Passage]:
    """A variant joins the group whose most frequent variant has over half of its sampled character n-grams."""
    groups: list[Passage] = []
    group_by_ngram: dict[str, int] = {}
    for (prefix, character_count), removal_count in counts.most_common():
        text = "".join(prefix.split())
        offsets = range(max(len(text) - NGRAM_CHARACTERS, 0) + 1)
        probes = offsets[:: max(len(offsets) // MIN_PROBES, 1)]
        votes = [group_by_ngram.get(text[offset : offset + NGRAM_CHARACTERS], -1) for offset in probes]
        median_vote = sorted(votes)[len(votes) // 2]  # If there is a majority, it is the median.
        if median_vote >= 0 and 2 * votes.count(median_vote) > len(votes):
            groups[median_vote].times += removal_count
        elif len(groups) < MAX_GROUPS:
            for offset in offsets:
                group_by_ngram.setdefault(text[offset : offset + NGRAM_CHARACTERS], len(groups))
            groups.append(Passage(start=prefix, characters=character_count, times=removal_count))
    return sorted(groups, key=lambda group: -group.times)[:MAX_RANKED_PASSAGES]
