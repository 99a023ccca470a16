"""Inputs that could cost more than their size suggests, each at one and at ten times a size.

python -m benchmarks.growth CORPUS.parquet
"""

import json
import shutil
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks.common import WORK, measure

FOLDER = WORK.resolve() / "growth"
HOME = FOLDER / "home"
SETUP = """
import sys, psutil, gneiss_core as gneiss
from gneiss_core.analysis import gate_effects
from gneiss_core.base.storage import home
from gneiss_core.cli import cli
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.export.report import report_html
from gneiss_core.samples.workspace import Workspace
gneiss.score("Warm.", "starter")
"""
WITH_GATES = """
sample, setting = gneiss.load_sample("gates{times}"), gneiss.load_setting()
for n in range(20):
    setting = with_gate(setting, f"g{{n}}", AddedGate(column=f"c{{n}}"), 0.3)
sample.prepare(setting)
"""
SOLVE = """
for n in range(200):
    gneiss.solve(sample, "30% of tokens", gneiss.load_setting().with_thresholds(readability=20 + n / 10))
"""


def _report(title: str, work: str, setup: str = "") -> None:
    print(f"{title}: {measure(SETUP + setup, work, HOME)}", flush=True)


def _command(title: str, *arguments: object) -> None:
    _report(title, f"cli({[*map(str, arguments), '--models', 'starter']}, standalone_mode=False)")


def _dictionary(texts: list[str], rows: int) -> None:
    sites = pa.array([f"https://site-{n}.example/page" for n in range(rows)])
    for kind, values in (("plain", sites), ("dictionary", sites.dictionary_encode())):
        path = FOLDER / f"{kind}{rows}.parquet"
        pq.write_table(pa.table({"text": list(islice(cycle(texts), rows)), "site": values}), path)
        _command(f"Sampling {rows:,} rows with a {kind} column", "sample", path, "--name", path.stem)


def _keys(texts: list[str], rows: int) -> None:
    path = FOLDER / f"keys{rows}.jsonl"
    lines = (json.dumps({"text": texts[n % len(texts)], f"key{n % (rows * 4 // 5)}": n}) for n in range(rows))
    path.write_text("\n".join(lines))
    _command(f"Sampling {rows:,} rows with keys of their own", "sample", path, "--name", path.stem)
    _command("Filtering them", "filter", path, "-o", FOLDER / path.stem)


def _gates(texts: list[str], times: int) -> None:
    rows, random = 200_000 * times, np.random.default_rng(0)
    columns = {f"c{n}": random.random(rows) for n in range(20)}
    pq.write_table(pa.table({"text": list(islice(cycle(texts), rows)), **columns}), path := FOLDER / "gates.parquet")
    _command(f"Sampling {rows:,} rows", "sample", path, "--name", f"gates{times}", "--size", rows)
    setup = WITH_GATES.format(times=times)
    for title, work in {
        "reasons and gates": "gate_effects.reasons(sample, setting), gate_effects.combinations(sample, setting)",
        "what each gate does": "gate_effects.gate_effects(sample, setting)",
        "the report": "report_html(sample, setting)",
    }.items():
        _report(f"20 added gates, {title}", work, setup)
    if times == 1:
        _report("Solving 200 settings", SOLVE, setup)
        _report("The same again", SOLVE, setup + SOLVE)
    deleting = (
        "held = psutil.Process().memory_info().rss; Workspace(home()).delete_sample(sample.info.name)\n"
        "print(f'{(held - psutil.Process().memory_info().rss) / 1e9:.2f} GB freed', file=sys.stderr)"
    )
    _report("Deleting the sample", deleting, setup + "gneiss.compare(sample, [setting])")


def main(corpus: Path) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    texts = [text[:200] for text in pq.read_table(corpus)["text"].to_pylist()]
    for times in (1, 10):
        _dictionary(texts, 1_000_000 * times)
        _keys(texts, 20_000 * times)
        _gates(texts, times)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    typer.run(main)
