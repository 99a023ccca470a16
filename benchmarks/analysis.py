"""Each question that the pages ask, on a large sample, with nothing cached.

python -m benchmarks.analysis CORPUS.parquet
"""

import os
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import typer

from benchmarks.common import WORK, median_seconds
from gneiss_core.analysis import gate_effects
from gneiss_core.analysis.browsing import Scan, Search, nearest_rows
from gneiss_core.analysis.learnt import learnt_terms
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.slices import DOMAIN, TOPIC, slices
from gneiss_core.analysis.solver import solve
from gneiss_core.analysis.sweep import heat_map, sweep
from gneiss_core.classifiers.choice import open_models
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.catalogue import own_category, score_of
from gneiss_core.signals.recipe import Recipe

HOME = WORK.resolve() / "pages-home"


def large_sample(corpus: Path, documents: int, characters: int | None = None) -> Sample:
    """Really scored, from the corpus read over and over. Cutting the texts short spares the disk."""
    os.environ["GNEISS_HOME"] = str(HOME)
    workspace, name = Workspace(HOME), str(documents)
    if workspace.has_sample(name):
        return workspace.sample(name)
    copies = -(-documents // pq.read_metadata(corpus).num_rows)
    source: str | Source = str(corpus)
    if characters:
        texts = pd.read_parquet(corpus, columns=["text"])["text"].str.slice(0, characters)
        source = Source.from_upload("short.parquet", texts.to_frame().to_parquet())
    return load_sample(SampleRequest([source] * copies, name, Recipe(models="starter"), documents), workspace)


def sliced_sample(corpus: Path, documents: int) -> Sample:
    """With 200 values in the column `part`, and every text cut to a length of its own so that few scores tie."""
    workspace, random = Workspace(HOME), np.random.default_rng(0)
    if workspace.has_sample(name := f"sliced{documents}"):
        return workspace.sample(name)
    texts = cycle(pq.read_table(corpus)["text"].to_pylist())
    cut = [text[:length] for text, length in zip(texts, random.integers(200, 800, documents), strict=False)]
    frame = pd.DataFrame({"text": cut, "part": random.integers(200, size=documents)})
    source = Source.from_upload("sliced.parquet", frame.to_parquet())
    return load_sample(SampleRequest([source], name, Recipe(models="starter"), documents), workspace)


def main(corpus: Path, documents: int = 1_000_000, repeats: int = 5) -> None:
    sample = large_sample(corpus, documents)
    others = [*PRESETS.values(), *(PRESETS["gneissweb"].with_thresholds(dclm=n / 100) for n in range(1, 5))]
    questions: dict[str, Callable[[Setting], object]] = {
        "Sweep": lambda setting: sweep(sample, setting, "dclm"),
        "Heat map": lambda setting: heat_map(sample, setting, "dclm", "quality"),
        "Solver, both quality thresholds": lambda setting: solve(sample, setting, 0.4, "tokens"),
        "Compare, 20 settings": lambda setting: retention(sample, [setting, *others]),
        "What each gate does": lambda setting: gate_effects.gate_effects(sample, setting),
        "Reasons": lambda setting: gate_effects.reasons(sample, setting),
        "Slices by topic": lambda setting: slices(sample, setting, TOPIC, "tokens"),
        "Slices by domain": lambda setting: slices(sample, setting, DOMAIN, "tokens"),
        "Borderline documents": lambda setting: read_rows(sample, nearest_rows(sample, setting, "dclm", 3)[0]),
        "A sorted page of documents": lambda _: read_rows(sample, Search(order_by=score_of("quality")).page(sample, 2)),
        "A text search, to its end": lambda _: Scan(sample, "photosynthesis").job.wait(),
    }
    sliced, part = sliced_sample(corpus, documents), own_category("part")
    by_slice = solve(sliced, PRESETS["gneissweb"], 0.2, "tokens", within=part).setting
    questions |= {
        "Solver, within 200 slices": lambda setting: solve(sliced, setting, 0.2, "tokens", within=part),
        "The same with a floor": lambda setting: solve(sliced, setting, 0.2, "tokens", within=part, at_least=0.19),
        "Sweep, with 200 slices": lambda setting: sweep(sliced, setting.changed(slices=by_slice.slices), "dclm"),
    }
    print(f"{documents:,} documents; medians")
    for title, ask in questions.items():
        times = []
        for repeat in range(repeats):
            setting = PRESETS["gneissweb"].with_thresholds(readability=31 + repeat)
            start = time.perf_counter()
            ask(setting)
            times.append(time.perf_counter() - start)
        print(f"{title}: {1000 * np.median(times):,.0f} ms")
    smaller = large_sample(corpus, 100_000)
    for stored in smaller.folder.glob("learnt-*"):
        stored.unlink()
    seconds = median_seconds(partial(learnt_terms, smaller, open_models("starter"), "quality"), 1)
    print(f"What a classifier has learnt, on 100,000 documents: {seconds:.1f} s")


if __name__ == "__main__":
    typer.run(main)
