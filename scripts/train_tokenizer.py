"""Trains the starter tokenizer, and prints how often it agrees with StarCoder's on held-out documents.

    python scripts/train_tokenizer.py web.parquet gneiss_core/starter/models/tokenizer.json starcoder.json

It is a byte-level BPE that splits digits singly, as StarCoder's does. A vocabulary learnt from prose
needs far fewer entries than one learnt from code to spend as many tokens on a page of prose. StarCoder's
tokenizer is used only to measure agreement. `tokenizers` 1.0 has no trainers, hence the merge loop.
"""

import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import typer

from gneiss_core.classifiers.model_set import load_tokenizer
from gneiss_core.ensemble.recipe_gates import THRESHOLDS
from gneiss_core.signals.from_text import count_tokens

Pair = tuple[str, str]

PIECE = re.compile(r"'s|'t|'re|'ve|'m|'ll|'d| ?[^\W\d_]+|\d| ?(?:[^\s\w]|_)+|\s+(?![^\s\d])|\s+")
# Byte-level BPE writes each byte as a visible character: itself if it is one, or else the next from U+0100.
VISIBLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != 32]
ALPHABET = {byte: chr(byte) for byte in VISIBLE} | {
    byte: chr(256 + rank) for rank, byte in enumerate(sorted(set(range(256)) - set(VISIBLE)))
}


def learn_merges(texts: Iterable[str], merge_count: int) -> list[Pair]:
    pieces = Counter(piece for text in texts for piece in PIECE.findall(text))
    words = [[ALPHABET[byte] for byte in piece.encode()] for piece in pieces]
    frequencies = list(pieces.values())
    counts: Counter[Pair] = Counter()
    holders: defaultdict[Pair, set[int]] = defaultdict(set)

    def tally(index: int, sign: int) -> list[Pair]:
        pairs = list(pairwise(words[index]))
        for pair in pairs:
            counts[pair] += sign * frequencies[index]
            holders[pair].add(index)
        return pairs

    for index in range(len(words)):
        tally(index, +1)
    queue = sorted((-count, pair) for pair, count in counts.items())
    merges: list[Pair] = []
    while len(merges) < merge_count and queue:
        negated_count, best = heapq.heappop(queue)
        if -negated_count != counts[best] or not counts[best]:
            continue  # an entry from before the count last changed
        merges.append(best)
        changed = set()
        for index in list(holders[best]):
            changed.update(tally(index, -1))
            words[index] = _merged(words[index], best)
            changed.update(tally(index, +1))
        for pair in changed:
            heapq.heappush(queue, (-counts[pair], pair))
    return list(dict.fromkeys(merges))


def _merged(symbols: list[str], pair: Pair) -> list[str]:
    result: list[str] = []
    for symbol in symbols:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def tokenizer_json(merges: list[Pair]) -> str:
    tokens = dict.fromkeys([*ALPHABET.values(), *map("".join, merges)])
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    digits = {"type": "Digits", "individual_digits": True}
    specification = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [digits, byte_level]},
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {token: rank for rank, token in enumerate(tokens)}, "merges": merges},
    }
    return json.dumps(specification, ensure_ascii=False, separators=(",", ":"))


def in_band(texts: pd.Series[str], tokenizer: Path) -> pd.Series[bool]:
    tokens = pd.Series(count_tokens(pa.array(texts.tolist()), load_tokenizer(tokenizer)), texts.index)
    low, high = (THRESHOLDS[f"tokenization_{end}"].default for end in ("min", "max"))
    return (tokens / texts.str.len()).between(low, high)


def main(corpus_file: Path, output: Path, starcoder: Path, vocabulary: int = 12_000) -> None:
    corpus = pd.read_parquet(corpus_file)
    training, held_out = corpus.iloc[0::2], corpus.iloc[1::2]
    merges = learn_merges(training["text"], vocabulary - len(ALPHABET))
    output.write_text(tokenizer_json(merges), encoding="utf-8")
    for name, part in {"training": training, "held-out": held_out}.items():
        agrees = in_band(part["text"], output) == in_band(part["text"], starcoder)
        general = agrees[part["sampling"] == "general"]
        print(f"{name}: same verdict for {agrees.mean():.1%} of documents, {general.mean():.1%} of general ones")


if __name__ == "__main__":
    typer.run(main)
