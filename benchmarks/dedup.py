"""`gneiss dedup` against tokenizers with pydivsufsort's suffix and LCP arrays, on one core each.

python -m benchmarks.dedup CORPUS.parquet
"""

import shutil
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from pydivsufsort import divsufsort, kasai

from benchmarks.common import WORK, measure
from gneiss_core.corpus.byte_tokenizer import ByteTokenizer
from gneiss_core.documents.writers import write_file

FOLDER = WORK.resolve() / "dedup"
LENGTH = 50
# Both sides open the tokenizer once, before the clock starts.
SETUP = """
import functools, pathlib, shutil, tokenizers
from gneiss_core.cli import cli
from gneiss_core.corpus.byte_tokenizer import GPT2, ByteTokenizer
ByteTokenizer.open = functools.cache(ByteTokenizer.open)
"""
PEER_SETUP = SETUP + "from benchmarks.dedup import peer; tokenizers.set_max_threads(1)\n"


def peer(source: Path, tokenizer: ByteTokenizer) -> int:
    """Writes the shard without its repeats, and returns how many characters it removed."""
    table = pq.read_table(source, use_threads=False)
    texts = table["text"].to_pylist()
    ids = tokenizer.encode(texts)
    ends = np.cumsum([len(tokens) + 1 for tokens in ids])
    tokens = np.concatenate([part for some in ids for part in (some + 1, [0])]).astype(np.uint16)
    order = divsufsort(tokens)
    firsts = np.flatnonzero(np.concatenate([[True], kasai(tokens, order)[:-1] < LENGTH]))
    later = order[order != np.repeat(np.minimum.reduceat(order, firsts), np.diff(firsts, append=len(order)))]
    later = np.sort(later[later + LENGTH < ends[np.searchsorted(ends, later, "right")]])
    rows, removed = np.searchsorted(ends, later, "right"), 0
    for row, windows in zip(np.unique(rows), np.split(later, np.flatnonzero(np.diff(rows)) + 1), strict=False):
        starts = np.bincount(windows - (ends[row] - len(ids[row]) - 1), minlength=len(ids[row]))
        stays = np.convolve(starts, np.ones(LENGTH, int))[: len(starts)] == 0
        text = np.frombuffer(texts[row].encode(), np.uint8)[np.repeat(stays, tokenizer.lengths[ids[row]])]
        removed += len(texts[row]) - len(left := text.tobytes().decode(errors="ignore"))
        texts[row] = left
    pq.write_table(table.set_column(table.column_names.index("text"), "text", pa.array(texts)), FOLDER / "peer.parquet")
    return removed


def _shuffled(texts: list[str], copies: int) -> Iterator[pa.Table]:
    """Later copies have their words in another order, so that they repeat nothing."""
    random = Random(0)
    for copy in range(copies):
        yield pa.table(
            {"text": [" ".join(random.sample(w := text.split(" "), len(w))) if copy else text for text in texts]}
        )


def _in_chinese_characters(text: str) -> str:
    """Two for each word. They have about four times the tokens a byte."""
    codes = (zlib.crc32(word.encode()) for word in text.split())
    return " ".join(chr(0x4E00 + code % 5000) + chr(0x4E00 + code // 5000 % 5000) for code in codes)


def _access_logs(documents: int) -> list[str]:
    """Most runs of 25 tokens recur in them, and few windows do."""
    random = Random(0)

    def line(second: int) -> str:
        return (
            f"10.0.{random.randrange(4)}.{random.randrange(40)} - - [04/Mar/2024:{second // 3600:02}:"
            f'{second // 60 % 60:02}:{second % 60:02} +0000] "GET /api/v2/items/{random.randrange(500)} HTTP/1.1" 200 '
            f'{random.randrange(100, 10_000)} "Mozilla/5.0 (X11; Linux x86_64) Chrome/{random.randrange(100, 105)}.0"'
        )

    return ["\n".join(line(second) for _ in range(40)) for second in range(documents)]


def main(corpus: Path) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    texts = pq.read_table(corpus)["text"].to_pylist()
    inputs = {  # and whether the peer runs it: it needs all of a shard's tokens at once
        "Warm-up": (_shuffled(texts[:20], 1), False),
        "12 MB": (_shuffled(texts[:3000], 1), True),
        "The corpus": (_shuffled(texts, 1), True),
        "Half of it twice": (_shuffled(texts[: len(texts) // 2] * 2, 1), True),
        "190 MB": (_shuffled(texts[:15_000], 3), True),
        "190 MB of access logs": (_shuffled(_access_logs(36_000), 1), True),
        "One file of 1 GB": (_shuffled(texts, 13), False),
        "260 MB of Chinese characters": (_shuffled(list(map(_in_chinese_characters, texts)), 3), False),
    }

    def ours(workers: int, name: str) -> str:
        arguments = ["dedup", str(FOLDER / f"{name}.parquet"), "-o", str(FOLDER / "out"), "--workers", str(workers)]
        return f"cli({arguments}, standalone_mode=False); shutil.rmtree({str(FOLDER / 'out')!r})"

    def theirs(name: str) -> str:
        return f"peer(pathlib.Path({str(FOLDER / f'{name}.parquet')!r}), ByteTokenizer.open(GPT2))"

    for name, (tables, has_peer) in inputs.items():
        write_file(
            (part for table in tables for part in map(pa.Table.from_batches, zip(table.to_batches(1000)))),
            path := FOLDER / f"{name}.parquet",
        )
        if name == "Warm-up":
            continue
        megabytes = pq.read_table(path).nbytes / 1e6
        sides: list[tuple[str, Callable[[str], str]]] = [(SETUP, partial(ours, 1)), (SETUP, partial(ours, 2))]
        sides += [(PEER_SETUP, theirs)] if has_peer else []
        rounds = [
            [measure(setup + call("Warm-up"), call(name), WORK / "home") for setup, call in sides]
            for _ in range(5 if megabytes < 100 else 1)
        ]
        costs = [median_low(side) for side in zip(*rounds, strict=True)]
        rates = [f"{megabytes / cost.seconds:.1f} MB/s ({cost})" for cost in costs]
        against = f"; peer {rates[2]}, {costs[2].seconds / costs[0].seconds:.1f} times" if has_peer else ""
        print(f"{name}: ours {rates[0]}; on two cores {rates[1]}{against}", flush=True)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    typer.run(main)
