"""Training on the model cards' 800,000 documents.

    python -m benchmarks.training CORPUS.parquet

Each document is one of the corpus's with made-up rare words added, so that the vocabulary grows as the web's does.
"""

import resource
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks.common import WORK, measure

RARE_WORDS_EACH, RARE_VOCABULARY = 20, 12_000_000


def main(corpus: Path, documents: int = 800_000) -> None:
    texts, random = pq.read_table(corpus, columns=["text"])["text"].to_pylist(), np.random.default_rng(0)
    folder = WORK / "training"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for shard in range(documents // 10_000):
        picks, rare = (
            random.integers(len(texts), size=10_000),
            random.integers(RARE_VOCABULARY, size=(10_000, RARE_WORDS_EACH)),
        )
        made = [f"{texts[pick]} {' '.join(map(hex, words))}" for pick, words in zip(picks, rare.tolist(), strict=True)]
        pq.write_table(pa.table({"text": made, "label": ["in", "out"] * 5000}), folder / f"{shard}.parquet")
    arguments = [
        "train",
        "topic",
        f"{folder}/*.parquet",
        "--label-column",
        "label",
        "--positive",
        "in",
        "-o",
        f"{folder}/a.bin",
    ]
    print(
        "The command:", measure("from gneiss_core.cli import cli", f"cli({arguments}, standalone_mode=False)", folder)
    )
    print(
        f"Largest process, which is fastText's: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB"
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    typer.run(main)
