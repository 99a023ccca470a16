"""Text, models and timing for the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import fasttext
import pyarrow.parquet as pq

from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.storage import atomic

WORK = Path(".benchmarks")

# The labels only have to give each model weights of its own.
CUES = dict(zip(CLASSIFIERS, ("because", "however", "computer", "research", "health", "school"), strict=True))


def split_corpus(corpus: Path) -> tuple[list[str], list[str]]:
    """Texts to train on, and others to time on."""
    texts = pq.read_table(corpus, columns=["text"])["text"].drop_null().to_pylist()
    return texts[0::2], texts[1::2]


def full_models(training: list[str]) -> Path:
    """Six bigram models of 100 dimensions and 2 million buckets, about 1 GB each. Trained once and kept."""
    folder = WORK / "full-models"
    if not folder.exists():
        with atomic(folder) as draft:
            draft.mkdir()
            lines = draft.with_name("training.txt")
            for skipped, (name, cue) in enumerate(CUES.items()):
                # Each leaves out a different tenth, so that the vocabularies differ.
                texts = (text for index, text in enumerate(training) if index % 10 != skipped)
                labelled = (f"__label__{'hq' if cue in text else 'cc'} {' '.join(text.split())}\n" for text in texts)
                lines.write_text("".join(labelled), encoding="utf-8")
                model = fasttext.train_supervised(str(lines), wordNgrams=2, lr=0.5, epoch=3, verbose=0)
                model.save_model(str(draft / f"{name}.bin"))
    return folder


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Cost(NamedTuple):
    seconds: float
    peak_bytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, peak memory {self.peak_bytes / 1e9:.2f} GB"


def measure(setup: str, work: str, home: Path) -> Cost:
    """Times `work` in a new process. The memory counts mapped files, and leaves out child processes. Linux only."""
    script = (
        f"import re, time\n{setup}\nstart = time.perf_counter()\n{work}\n"
        "print(time.perf_counter() - start, re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    environment = os.environ | {"GNEISS_HOME": str(home)}
    output = subprocess.run([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, check=True).stdout
    seconds, kilobytes = map(float, output.split()[-2:])
    return Cost(seconds, kilobytes * 1024)
