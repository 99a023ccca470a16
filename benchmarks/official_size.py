"""Folding and scoring at the size of the official models, on generated ones.

    python -m benchmarks.official_size CORPUS.parquet STARCODER.json

Needs 21 GB of disk. Each step runs in a process of its own, so that its peak memory is its own.
"""

import os
import shutil
import struct
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import fasttext
import numpy as np
import pandas as pd
import pyarrow as pa
import typer

import gneiss_core
from benchmarks.common import WORK, measure, median_seconds, split_corpus
from gneiss_core.base.storage import atomic
from gneiss_core.classifiers import official
from gneiss_core.classifiers.model_file import MAGIC
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS

# The published sizes. The medical model's is not known.
GIGABYTES = {"dclm": 2.39, "quality": 2.44, "technology": 3.34, "science": 3.95, "medical": 3.5, "education": 3.06}
DIMENSION, BUCKETS = 100, 2_000_000
# Most words of a web vocabulary occur once, so most of each model's are its own.
SHARED = 0.4
BLOCK_ROWS = 100_003


def official_size_models(training: list[str]) -> Path:
    folder = WORK / "official-size-models"
    if not folder.exists():
        real = [word for word, _ in Counter(word for text in training for word in text.split()).most_common()]
        real = ["</s>", *(word for word in real if word != "</s>" and not word.startswith("__label__"))]
        with atomic(folder) as draft:
            draft.mkdir()
            for seed, (name, gigabytes) in enumerate(GIGABYTES.items()):
                count = int((gigabytes * 1e9 - 4 * DIMENSION * BUCKETS) / (4 * DIMENSION + 21))
                shared = [f"shared{n:x}" for n in range(int(count * SHARED) - len(real))]
                own = [f"{name[:5]}{n:x}" for n in range(count - len(real) - len(shared))]
                _write_model(draft / OFFICIAL_CLASSIFIERS[name].file, real + shared + own, seed)
    return folder


def _write_model(path: Path, words: list[str], seed: int) -> None:
    random = np.random.default_rng(seed)
    rows = len(words) + BUCKETS
    with path.open("wb") as file:
        file.write(struct.pack("<14id", MAGIC, 12, DIMENSION, 5, 5, 1, 5, 2, 3, 3, BUCKETS, 0, 0, 100, 1e-4))
        file.write(struct.pack("<3i2q", len(words) + 2, len(words), 2, len(words), -1))
        for entries, kind in ((words, 0), (["__label__cc", "__label__hq"], 1)):
            tail = struct.pack("<xqb", 1, kind)
            file.write(tail.join(word.encode() for word in entries) + tail)
        file.write(struct.pack("<?2q", False, rows, DIMENSION))
        block = random.normal(size=(BLOCK_ROWS, DIMENSION)).astype("<f4")
        for first in range(0, rows, BLOCK_ROWS):
            file.write(block[: rows - first].tobytes())
        file.write(
            struct.pack("<?2q", False, 2, DIMENSION) + random.normal(size=(2, DIMENSION)).astype("<f4").tobytes()
        )


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main(corpus: Path, tokenizer: Path) -> None:
    training, texts = split_corpus(corpus)
    originals = official_size_models(training)
    shutil.copyfile(tokenizer, originals / "tokenizer.json")
    home = WORK / "official-size-home"
    shutil.rmtree(home, ignore_errors=True)
    setup = "from pathlib import Path; from gneiss_core.classifiers import official"
    print("Fold, check and merge:", measure(setup, f"official.add(Path({str(originals)!r}))", home))
    before, after = folder_bytes(originals), folder_bytes(home)
    print(f"On disk: {before / 1e9:.1f} GB folded to {after / 1e9:.2f} GB, or 1/{before / after:.1f}")
    print("Open:", measure(setup, "official.open_official()", home))
    arguments = ["score", str(corpus), "-o", str(home / "scored.parquet")]
    print("gneiss score:", measure("from gneiss_core.cli import cli", f"cli({arguments}, standalone_mode=False)", home))
    os.environ["GNEISS_HOME"] = str(home)
    _from_python(corpus)
    _against_the_peer(originals, texts, home)


def _from_python(corpus: Path) -> None:
    frame = pd.read_parquet(corpus)
    one, every = (median_seconds(partial(gneiss_core.score, rows), 5) for rows in (frame["text"][0], frame))
    print(f"score() in Python: one document {1000 * one:.0f} ms, the corpus {every:.2f} s")


def _against_the_peer(originals: Path, texts: list[str], home: Path) -> None:
    """The peer loads one model at a time."""
    (home / "one.txt").write_text(texts[0][:1000], encoding="utf-8")
    command = [str(Path(sys.executable).with_name("gneiss")), "score", str(home / "one.txt")]
    cold = median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 3)
    ours, array = official.open_official(), pa.array(texts, pa.large_string())
    ours.classify(array)
    scoring = median_seconds(lambda: ours.classify(array, 1), 5)
    lines, peer_loading, peer_scoring = [text.replace("\n", " ") for text in texts], 0.0, 0.0
    for path in originals.glob("*.bin"):
        start = time.perf_counter()
        model = fasttext.load_model(str(path))
        peer_loading += time.perf_counter() - start
        peer_scoring += median_seconds(partial(model.predict, lines, k=2), 1)
        del model
    megabytes = array.nbytes / 1e6
    print(
        f"One document, whole process: {cold:.2f} s; "
        f"the peer loads for {peer_loading:.1f} s, {peer_loading / cold:.0f} times"
    )
    print(
        f"Six classifiers on one core: ours {megabytes / scoring:.0f} MB/s, "
        f"peer {megabytes / peer_scoring:.2f}, {peer_scoring / scoring:.0f} times"
    )


if __name__ == "__main__":
    typer.run(main)
