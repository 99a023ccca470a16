"""How much of a sample repeats itself."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import pyarrow.compute as pc

from gneiss_core.base.progress import Progress, silent
from gneiss_core.corpus.byte_tokenizer import ByteTokenizer
from gneiss_core.corpus.passages import Passage, PassageCounts, get_passage_key, rank_passages
from gneiss_core.corpus.repeats import DEFAULT_LENGTH, SEGMENT_BYTES, RepeatRemover, tokenized
from gneiss_core.samples.sample import Sample

LENGTHS = (25, DEFAULT_LENGTH, 100)
EXAMPLES = 12


@dataclass(frozen=True)
class Repetition:
    documents: int  # that were looked at: one segment's worth
    shares: pd.DataFrame  # by `length`: of the `characters` that go, and of the `documents` that lose any
    passages: list[Passage]
    examples: dict[int, list[str]]  # by row: what stays and what goes, in turn


def repetition(sample: Sample, tokenizer: str, progress: Progress = silent) -> Repetition:
    """The passages and the examples are for the default length."""
    opened = ByteTokenizer.open(tokenizer)
    removers = {length: RepeatRemover(opened, length) for length in LENGTHS}
    lost, touched, passages = Counter[int](), Counter[int](), PassageCounts()
    examples: dict[int, list[str]] = {}
    documents = characters = byte_count = 0
    for batch in sample.map_texts(lambda texts: tokenized(texts, opened), "Looking for repeats", progress):
        for length, remover in removers.items():
            found = remover.pieces(batch)
            removed = [passage for pieces in found.values() for passage in pieces[1::2]]
            lost[length] += sum(map(len, removed))
            touched[length] += len(found)
            if length == DEFAULT_LENGTH:
                passages.update(map(get_passage_key, removed))
                partly = ((documents + row, pieces) for row, pieces in found.items() if "".join(pieces[::2]).strip())
                examples |= dict(islice(partly, EXAMPLES - len(examples)))
        documents, byte_count = documents + len(batch.texts), byte_count + batch.texts.nbytes
        characters += pc.sum(pc.utf8_length(batch.texts)).as_py() or 0
        if byte_count >= SEGMENT_BYTES:
            break
    shares = [(length, lost[length] / max(characters, 1), touched[length] / documents) for length in LENGTHS]
    return Repetition(
        documents,
        pd.DataFrame(shares, columns=["length", "characters", "documents"]),
        rank_passages(passages),
        examples,
    )
