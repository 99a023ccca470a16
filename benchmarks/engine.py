"""The classifiers against fasttext-community and EFLAW against textstat, core for core.

    python -m benchmarks.engine CORPUS.parquet

Needs 6 GB of disk for its models, and 7 GB of memory for the peer.
"""

from pathlib import Path

import fasttext
import numpy as np
import pyarrow as pa
import textstat
import typer

from benchmarks.common import full_models, median_seconds, split_corpus
from benchmarks.peer import confidences
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.classifiers.folders import open_folder
from gneiss_core.signals.readability import measure_texts


def main(corpus: Path, repeats: int = 3) -> None:
    training, texts = split_corpus(corpus)
    array = pa.array(texts, pa.large_string())
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    folder = full_models(training)
    ours = open_folder(folder)
    peers = {name: fasttext.load_model(str(folder / f"{name}.bin")) for name in CLASSIFIERS}
    lines = [text.replace("\n", " ") for text in texts]
    predictions = {}

    def run_peers() -> None:
        for name, model in peers.items():
            predictions[name] = confidences(model, lines)

    scores = ours.classify(array)
    measure_texts(array)
    print(f"{len(texts):,} documents, {megabytes:.0f} MB, none of them trained on; medians, in MB/s")
    for title, run_ours, run_peer in (
        ("Six classifiers", ours.classify, run_peers),
        ("EFLAW", measure_texts, lambda: [textstat.mcalpine_eflaw(text) for text in texts]),
    ):
        peer = megabytes / median_seconds(run_peer, repeats)
        one, every = (
            megabytes / median_seconds(lambda: run_ours(array, cores), 3 * repeats)  # noqa: B023
            for cores in (1, all_cores())
        )
        print(f"{title}: peer {peer:.2f}, ours {one:.0f} ({one / peer:.0f} times); on {all_cores()} cores {every:.0f}")

    difference = max(np.abs(found - scores[name]).max() for name, found in predictions.items())
    print(f"Largest difference from the library, which adds 1e-5: {difference:.1e}")


if __name__ == "__main__":
    typer.run(main)
