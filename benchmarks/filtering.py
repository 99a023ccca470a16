"""`gneiss filter` against the peer, with six full models and StarCoder's tokenizer.

    python -m benchmarks.filtering CORPUS.parquet STARCODER.json

Loading is left out for both. The peer's rate does not depend on the size, so it gets a part of each input.
"""

import os
import shutil
import time
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks import peer
from benchmarks.common import WORK, Cost, full_models, measure, median_seconds, split_corpus
from gneiss_core.base.kernels import all_cores
from gneiss_core.classifiers.folders import model_files
from gneiss_core.documents.writers import write_file

FOLDER = WORK.resolve() / "filtering"
TO_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")


def _shards(name: str, texts: list[str], copies: int, suffix: str = ".parquet") -> tuple[Path, float]:
    """A folder of equal shards, and its megabytes of text."""
    folder = FOLDER / name
    folder.mkdir(parents=True)
    table = pa.table({"id": [f"document-{n}" for n in range(len(texts))], "text": pa.array(texts, pa.large_string())})
    if suffix == ".parquet":
        pq.write_table(table, folder / f"0{suffix}", row_group_size=len(texts) if "row group" in name else 1000)
    else:
        write_file([table], folder / f"0{suffix}")
    for copy in range(1, copies):
        os.link(folder / f"0{suffix}", folder / f"{copy}{suffix}")
    return folder, copies * sum(len(text.encode()) for text in texts) / 1e6


def _ours(source: Path, models: Path, workers: list[int], repeats: int) -> list[Cost]:
    """The median for each number of workers. They take turns, so that a slow spell of the machine costs both."""
    rounds = [[_one_run(source, models, count) for count in workers] for _ in range(repeats)]
    return [sorted(costs)[repeats // 2] for costs in zip(*rounds, strict=True)]


def _one_run(source: Path, models: Path, workers: int) -> Cost:
    def call(inputs: Path, output: str) -> str:
        arguments = [
            "filter",
            str(inputs),
            "-o",
            str(FOLDER / output),
            "--models",
            str(models),
            "--workers",
            str(workers),
        ]
        return f"cli({arguments}, standalone_mode=False)"

    cost = measure(
        f"from gneiss_core.cli import cli; {call(FOLDER / 'warm-up', 'warm')}", call(source, "out"), WORK / "home"
    )
    shutil.rmtree(FOLDER / "out")
    shutil.rmtree(FOLDER / "warm")
    return cost


def main(corpus: Path, tokenizer: Path) -> None:
    training, texts = split_corpus(corpus)
    models, cores = full_models(training).resolve(), all_cores()
    if not (models / "tokenizer.json").exists():
        shutil.copyfile(tokenizer, models / "tokenizer.json")
    shutil.rmtree(FOLDER, ignore_errors=True)
    _shards("warm-up", texts[:20], 1)
    copies = round(1e9 / sum(len(text.encode()) for text in texts))
    tiny = [line for text in texts for line in text.split("\n") if 0 < len(line.strip()) < 120]
    # The texts of a shard, the number of shards, the format, and how many of the shards the peer gets.
    inputs = {
        "1 GB, Parquet": (texts, copies, ".parquet", 2 * cores),
        "10 GB, Parquet": (texts, 10 * copies, ".parquet", 0),
        "1 GB, JSON Lines": (texts, copies, ".jsonl", 0),
        "1 GB, JSON Lines in zstd": (texts, copies, ".jsonl.zst", 0),
        "300 MB, JSON Lines in gzip": (texts, round(0.3 * copies), ".jsonl.gz", 0),
        "1 GB, CSV": (texts, copies, ".csv", 0),
        "One row group of 500 MB": (texts * (copies // 2), 1, ".parquet", 0),
        "Tiny documents": (tiny, 20, ".parquet", cores),
        "Documents of 15 MB": ([" ".join(texts)[:15_000_000]], 12, ".parquet", cores),
        "Cyrillic text": ([text.lower().translate(TO_CYRILLIC) for text in texts[:2000]], 12, ".parquet", cores),
        "10,000 small files": (texts[:3], 10_000, ".parquet", 10_000),
    }
    start = time.perf_counter()
    peer.load(model_files(models))
    print(f"The peer loads in {time.perf_counter() - start:.1f} s. MB of text a second, on {cores} cores:")
    for name, (shard, count, suffix, for_peer) in inputs.items():
        folder, megabytes = _shards(name, shard, count, suffix)
        repeats = 1 if megabytes > 5000 else 3
        cost, *alone = _ours(folder, models, [cores, 1] if name == "1 GB, Parquet" else [cores], repeats)
        line = f"{name}: ours {megabytes / cost.seconds:.1f} ({cost})"
        if for_peer:
            work = partial(peer.filter_shards, sorted(folder.iterdir())[:for_peer], FOLDER / "peer", cores)
            rate = megabytes * for_peer / count / median_seconds(work, 1)
            line += f", peer {rate:.2f}, {megabytes / cost.seconds / rate:.1f} times"
        if alone:
            line += f"; on one core {megabytes / alone[0].seconds:.1f}"
        print(line, flush=True)
        shutil.rmtree(folder)


if __name__ == "__main__":
    typer.run(main)
