"""Classifiers that are not like the six, against fasttext-community, core for core.

python -m benchmarks.other_models CORPUS.parquet lid.176.ftz
"""

import os
from pathlib import Path
from typing import Any

import fasttext
import pyarrow as pa
import typer

from benchmarks.common import WORK, measure, median_seconds, split_corpus
from gneiss_core.base.wording import size
from gneiss_core.classifiers import added
from gneiss_core.classifiers.choice import open_models

HOME = WORK.resolve() / "other-models"
TRAINED: dict[str, dict[str, Any]] = {
    "topics": {"wordNgrams": 2},
    "characters": {"minn": 2, "maxn": 5, "dim": 16},
}
LABELS = 24


def _trained(name: str, texts: list[str]) -> Path:
    """The labels only have to give it weights."""
    if not (path := HOME / f"{name}.bin").exists():
        lines = (f"__label__t{len(text) % LABELS} {' '.join(text.split())}\n" for text in texts)
        (HOME / "lines.txt").write_text("".join(lines), encoding="utf-8")
        fasttext.train_supervised(str(HOME / "lines.txt"), epoch=1, verbose=0, **TRAINED[name]).save_model(str(path))
    return path


def _compare(name: str, path: Path, texts: list[str], repeats: int) -> None:
    if name not in added.names():
        added.add(path, name)
    models, peer = open_models(f"starter+{name}"), fasttext.load_model(str(path))
    array, lines = pa.array(texts, pa.large_string()), [text.replace("\n", " ") for text in texts]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    theirs = megabytes / median_seconds(lambda: peer.predict(lines), repeats)
    ours = megabytes / median_seconds(lambda: models.classify(array, 1, [name]), 2 * repeats)
    stored = sum(file.stat().st_size for file in models.home_of(name).folder.iterdir())
    loaded = measure("import fasttext", f"model = fasttext.load_model({str(path)!r})", HOME).peak_bytes
    loaded -= measure("import fasttext", "pass", HOME).peak_bytes
    print(f"{name}: peer {theirs:.1f} MB/s in {size(loaded)}, ours {ours:.1f} in {size(stored)}")


def main(corpus: Path, lid: Path, repeats: int = 3) -> None:
    os.environ["GNEISS_HOME"] = str(HOME)
    HOME.mkdir(parents=True, exist_ok=True)
    training, texts = split_corpus(corpus)
    for name, path in ({name: _trained(name, training) for name in TRAINED} | {"language": lid}).items():
        _compare(name, path, texts, repeats)


if __name__ == "__main__":
    typer.run(main)
