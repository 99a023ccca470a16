"""Nothing stored is lost."""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gneiss_core
from gneiss_core.analysis.accuracy import truth_of
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.base.errors import GneissError
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.workspace import Workspace
from gneiss_core.training.card import Card
from tests.command import gneiss

STORED = Path(__file__).parents[1] / "stored"

WRITER = """
import itertools, sys
from gneiss_core.base.storage import home
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.labels import Mark
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.recipe import Recipe

workspace = Workspace(home())
for step in itertools.count(int(sys.argv[1])):
    source = Source.from_upload("a.jsonl", b'{"text": "Some words."}\\n' * 2000)
    sample = load_sample(SampleRequest([source], str(step), Recipe(models="starter")), workspace)
    setting = PRESETS["readability"].with_thresholds(readability=step).changed(name="mine")
    workspace.save_setting(setting, overwrite=True)
    workspace.change_labels(sample, lambda labels: labels.marked(7, Mark(is_good=True, origin="random")))
    print(step, flush=True)
"""


def assert_intact(workspace, acknowledged):
    samples, settings = workspace.samples(), workspace.settings()
    assert samples.errors == settings.errors == {}
    assert set(acknowledged) <= set(samples.items)
    for name in samples.items:
        sample = workspace.sample(name)
        assert read_rows(sample, [1999]).text(0) == "Some words."
        assert list(workspace.labels(sample).marks) == [7] or name not in acknowledged
    assert "mine" in settings.items


@pytest.mark.slow
def test_two_writers_killed_at_random_moments(home):
    moments, acknowledged = random.Random(0), []
    for attempt in range(4):
        starts = (str(2000 * attempt + offset) for offset in (0, 1000))
        writers = [
            subprocess.Popen([sys.executable, "-c", WRITER, start], stdout=subprocess.PIPE, text=True)
            for start in starts
        ]
        acknowledged += [writer.stdout.readline().strip() for writer in writers]
        for writer in writers:
            time.sleep(moments.uniform(0, 0.15))
            writer.kill()
            acknowledged += writer.communicate()[0].split()
            assert writer.returncode == -9
        assert_intact(Workspace(home), acknowledged)

    for room in (0, 300, 5000):

        def nearly_full(room=room):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        result = subprocess.run(
            [sys.executable, "-c", WRITER, "99999"], preexec_fn=nearly_full, capture_output=True, text=True
        )
        assert "File too large" in result.stderr
        assert_intact(Workspace(home), acknowledged)


def test_of_two_tabs_saving_one_name_only_one_succeeds(home):
    def save(value):
        try:
            Workspace(home).save_setting(PRESETS["readability"].with_thresholds(readability=value).changed(name="mine"))
        except GneissError:
            return None
        return value

    with ThreadPoolExecutor(8) as tabs:
        (winner,) = filter(None, tabs.map(save, range(1, 9)))
    assert Workspace(home).setting("mine").thresholds["readability"] == winner


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def stored(home, request):
    """A workspace as a release wrote it. These are never changed: a new format adds a folder."""
    shutil.copytree(STORED / request.param, home)
    return Workspace(home), json.loads((home / "expected.json").read_text())


def test_a_stored_workspace_opens_whole(stored):
    workspace, expected = stored
    sample, setting = workspace.sample("Stored"), workspace.setting("Stored setting")
    assert gneiss_core.compare(sample, [setting]).table[["documents", "tokens"]].to_numpy().tolist() == [
        expected["kept"]
    ]
    assert read_rows(sample, [3]).text(0)[:40] == expected["text"]
    truth = truth_of(sample, workspace.labels(sample))
    assert [truth.good, truth.bad] == expected["labels"]
    scores = gneiss_core.score(expected["text"], "official", "dclm")
    assert scores[["gneiss_dclm", "gneiss_legal"]].iloc[0].tolist() == pytest.approx(
        expected["library_scores"], abs=2e-5
    )
    assert Card.read(workspace.root / "models/trained/legal.card.json").held_out == expected["held_out"]


def test_a_saved_name_cannot_pass_for_an_unsaved_change(workspace):
    with pytest.raises(GneissError, match="marks what is not saved"):
        workspace.save_setting(PRESETS["dclm"].changed(name="Mine").marked_as_changed())


@pytest.mark.slow
def test_a_filter_run_of_format_1_is_continued(home, tmp_path):
    """Its corpus was in /corpus, with the time 0. One shard of the two was done."""
    shutil.copytree(STORED / "format-1", home)
    run = shutil.copytree(STORED / "format-1/filter-run", tmp_path / "run")
    for receipt in (run / "filtered/.gneiss/receipts").iterdir():
        receipt.write_text(receipt.read_text().replace("/corpus/", f"{run}/corpus/"))
    os.utime(run / "corpus/a.jsonl", ns=(0, 0))
    done = (run / "filtered/kept/a.jsonl").stat()
    gneiss("filter", run / "corpus", "-o", run / "filtered", "--setting", "dclm")
    assert (run / "filtered/kept/a.jsonl").stat().st_ino == done.st_ino
    report = json.loads((run / "filtered/report.json").read_text())
    assert (len(report["shards"]), report["totals"]["read"]["documents"]) == (2, 6)


def test_a_newer_format_is_refused_untouched(stored):
    workspace, _ = stored
    sample, setting = workspace.sample("Stored"), workspace.setting("Stored setting")
    files = [path for path in workspace.root.rglob("*.json") if path.name not in ("expected.json", "checksums.json")]
    for path in files:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    before = [path.read_bytes() for path in files]
    for attempt in (
        lambda: workspace.sample("Stored"),
        lambda: workspace.save_setting(setting, overwrite=True),
        lambda: workspace.change_labels(sample, lambda labels: labels),
        lambda: gneiss_core.score("text", "official", "dclm"),
    ):
        with pytest.raises(GneissError, match="format 99"):
            attempt()
    assert [path.read_bytes() for path in files] == before


FUZZER = """
import shutil, sys, numpy as np, pyarrow as pa
from pathlib import Path
from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers.folders import open_folder
from gneiss_core.classifiers.model_set import ModelSet
from tests.oracles import train

folder, random, refused = Path(sys.argv[1]), np.random.default_rng(0), 0
train(folder / "dclm.bin", ["one two three", "four five"] * 10, wordNgrams=3, bucket=20, dim=2)
open_folder(folder)
(tables,) = (path.parent for path in folder.rglob("models.json"))
originals = {path: path.read_bytes() for path in [folder / "dclm.bin", *sorted(tables.glob("[mnrv]*"))]}
shutil.copytree(tables, folder / "copy")
originals = {folder / "copy" / p.name if p.parent == tables else p: content for p, content in originals.items()}
texts = pa.array(["one two six " * 200, "", "__label__", "a </s> b"])
for attempt in range(int(sys.argv[2])):
    path = list(originals)[attempt % len(originals)]
    damaged = bytearray(originals[path])
    for place in random.integers(len(damaged), size=random.integers(1, 4)):
        damaged[place] = random.choice([0, 1, 48, 57, 127, 128, 255, random.integers(256)])
    path.write_bytes(damaged[: random.integers(len(damaged))] if attempt % 7 == 0 else damaged)
    (folder / "copy/checksums.json").unlink(missing_ok=True)  # which would refuse it before any kernel ran
    try:
        models = open_folder(folder) if path.suffix == ".bin" else ModelSet.open(folder / "copy")
        assert all(((0 <= p) & (p <= 1)).all() for p in models.classify(texts).values())
        models.explain("one two six four", "dclm")
    except GneissError:
        refused += 1
    path.write_bytes(originals[path])
print(refused)
"""


@pytest.mark.slow
def test_no_damaged_model_or_table_makes_a_kernel_read_out_of_bounds(tmp_path):
    """Here the kernels are compiled with bounds checks, so a stray read raises."""
    environment = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path / "code"),
        "GNEISS_HOME": str(tmp_path / "home"),
    }
    attempts = os.environ.get("GNEISS_FUZZ_ATTEMPTS", "1500")
    result = subprocess.run(
        [sys.executable, "-c", FUZZER, tmp_path, attempts], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert 0.2 < int(result.stdout) / int(attempts) < 0.95
