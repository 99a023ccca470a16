"""The filter that a competent user would write today: fasttext-community, textstat and tokenizers, a process a core."""

import multiprocessing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
import pyarrow.parquet as pq
import textstat
import tokenizers

TOPICS = ("technology", "science", "medical", "education")
_loaded: dict[str, Any] = {}


def load(files: dict[str, Path]) -> None:
    """Before the workers fork, so that they share the models."""
    tokenizers.set_max_threads(1)
    for name, path in files.items():
        _loaded[name] = (
            tokenizers.Tokenizer.from_file(path).compile() if name == "tokenizer" else fasttext.load_model(str(path))
        )


def confidences(model: Any, lines: list[str]) -> np.ndarray:
    labels, chances = model.predict(lines, k=2)
    return np.asarray(np.array(chances)[np.array(labels) == "__label__hq"])


def _filter_shard(source: Path, target: Path) -> int:
    table = pq.read_table(source, use_threads=False)
    texts = table["text"].to_pylist()
    lines = [text.replace("\n", " ") for text in texts]
    hq = {name: confidences(model, lines) for name, model in _loaded.items() if name != "tokenizer"}
    eflaw = np.array([textstat.mcalpine_eflaw(text) for text in texts])
    tokens = _loaded["tokenizer"].encode_batch(texts, add_special_tokens=False)
    rate = np.array([len(encoding) / len(text) for encoding, text in zip(tokens, texts, strict=True)])
    key = np.any([hq[topic] > 0.5 for topic in TOPICS], axis=0)
    ordinary = np.where(key, (rate >= 0.1) & (rate <= 0.5), (rate >= 0.22) & (rate <= 0.28))
    kept = ((hq["dclm"] > 0.002) | (hq["quality"] > 0.03)) & ((eflaw < np.where(key, 70, 30)) | ordinary)
    pq.write_table(table.filter(kept), target / source.name)
    return int(kept.sum())


def filter_shards(sources: Sequence[Path], target: Path, processes: int) -> int:
    target.mkdir(exist_ok=True)
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        return sum(pool.starmap(_filter_shard, [(source, target) for source in sources], chunksize=1))
