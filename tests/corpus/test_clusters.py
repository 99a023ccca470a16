"""Bundles, read-only containers, job arrays and Spark."""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import all_cores
from gneiss_core.classifiers import added
from gneiss_core.corpus import on_ray
from gneiss_core.corpus.output_folder import Part
from gneiss_core.corpus.planning import share_of
from gneiss_core.corpus.shards import Shard
from gneiss_core.documents.planner import InputPlan
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.export.pipelines import SLURM_SCRIPT, spark_job
from gneiss_core.starter import STARTER_MODELS
from tests import oracles
from tests.command import GNEISS, gneiss
from tests.corpus.test_filter import outputs, report
from tests.export.test_generated_parity import create_gate_setting, read_parquet_ids, run_scripts, write_cases
from tests.made_up import GNEISSWEB

NOWHERE = "/dev/null/nowhere"  # even root cannot write there


@pytest.fixture
def corpus(tmp_path, demo):
    (folder := tmp_path / "in").mkdir()
    for number, (start, stop) in enumerate(pairwise([0, 200, 230, 300, 330, 400, 432])):
        pd.DataFrame({"id": demo["id"], "page": demo["text"], "title": demo["text"][::-1].to_numpy()})[
            start:stop
        ].to_parquet(folder / f"{number}.parquet")
    (folder / "empty.jsonl").touch()
    return folder


@pytest.fixture
def bundle(home, tmp_path, frame):
    """With the ids that it keeps."""
    for name in ("mine", "unused"):
        added.add(STARTER_MODELS / "medical.bin", name)
    (setting := with_gate(GNEISSWEB, "mine", AddedGate(), 0.001)).write(tmp_path / "s.json")
    gneiss("bundle", tmp_path / "s.json", "-o", tmp_path / "made", "--models", "starter", "--text-column", "page")
    shutil.rmtree(home)
    kept = oracles.kept(frame.assign(gneiss_mine=frame["gneiss_medical"]), setting)
    return (tmp_path / "made").rename(tmp_path / "bundle"), frame["id"][kept].tolist()


def test_the_slurm_script_runs_a_bundle_with_no_home_and_no_network(bundle, corpus, tmp_path):
    folder, kept = bundle
    assert [path.name for path in folder.glob("added-*")] == ["added-0"]
    script = SLURM_SCRIPT.replace("CORPUS", "in").replace("/64", "/3").replace("gneiss ", f"{GNEISS} ")

    def start(number):
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": str(number), "GNEISS_HOME": NOWHERE, "HF_HUB_OFFLINE": "1"}
        return subprocess.Popen(
            ["bash", "-c", script], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
        )

    assert all("Part" in part.communicate()[1] and part.returncode == 0 for part in [start(2), start(0)])
    assert not (tmp_path / "filtered/report.json").exists()
    assert "All the parts are done" in start(1).communicate()[1]
    gneiss("filter", corpus, "-o", tmp_path / "whole", "--models", folder, "--setting", folder / "setting.json")
    assert (outputs(tmp_path / "filtered"), report(tmp_path / "filtered")) == (
        outputs(tmp_path / "whole"),
        report(tmp_path / "whole"),
    )
    assert pd.read_parquet(tmp_path / "filtered/kept")["id"].tolist() == kept


def test_parts_share_the_bytes():
    sizes = np.random.default_rng(0).lognormal(18, 1, 500).astype(int).tolist()
    shards = [Shard(InputPlan([Source(str(n), size, None)], ReadOptions()), str(n)) for n, size in enumerate(sizes)]
    shares = [share_of(shards, Part(number, 7)) for number in range(7)]
    loads = [sum(shard.source.size for shard in share) for share in shares]
    assert (sum(loads), max(loads) / min(loads) < 1.01) == (sum(sizes), True)


def test_parts_of_a_dedup_can_be_killed_and_run_again(tmp_path, demo):
    (source := tmp_path / "in").mkdir()
    for number in range(12):
        pd.concat([demo] * 5).sample(frac=1, random_state=number).to_json(
            source / f"{number}.jsonl", orient="records", lines=True
        )
    command, out = ("dedup", source, "--tokenizer", "starter", "-o"), tmp_path / "out"
    gneiss(*command, tmp_path / "whole", "--workers", 1)
    part = subprocess.Popen([GNEISS, *command, out, "--part", "1/2", "--workers", "1"])
    while not list(out.glob("documents/*")):
        assert part.poll() is None
        time.sleep(0.002)
    part.kill()
    assert part.wait() == -9
    assert "another choice of options" in gneiss(*command, out, "--part", "0/2", "--length", 20, status=1).stderr
    for number in (0, 1):
        gneiss(*command, out, "--part", f"{number}/2")
    assert (outputs(out), report(out)) == (outputs(tmp_path / "whole"), report(tmp_path / "whole"))
    assert not list(out.glob(".gneiss/partial*/*"))


def test_nothing_is_writable(tmp_path):
    (tmp_path / "a.txt").write_text("Some words to score.")
    nowhere = dict.fromkeys(("HOME", "GNEISS_HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), NOWHERE)
    result = gneiss(
        "score",
        tmp_path / "a.txt",
        "--models",
        "starter",
        NUMBA_CACHE_LOCATOR_CLASSES="UserWideCacheLocator",
        **nowhere,
    )
    assert json.loads(result.stdout)["gneiss_tokens"] > 0


def test_a_cgroups_quota_counts(monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text("200000 100000\n")
    real_open, exists = open, os.path.exists
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96))
    monkeypatch.setattr(os.path, "exists", lambda path: str(path).endswith("cpu.max") or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda p, *rest, **named: real_open(tmp_path / "cpu.max" if str(p).endswith("cpu.max") else p, *rest, **named),
    )
    assert all_cores.__wrapped__() == 2


def test_spark_keeps_the_expected_rows_or_raises(bundle, corpus, tmp_path, monkeypatch):
    folder, kept = bundle
    monkeypatch.setenv("GNEISS_HOME", NOWHERE)
    (script := tmp_path / "job.py").write_text(gneiss("export", folder / "setting.json", "--to", "spark").stdout)
    (tmp_path / "absent.py").write_text(spark_job(create_gate_setting("y")))
    commands = [
        [2, script, folder, corpus, tmp_path / "out"],
        [2, tmp_path / "absent.py", folder, corpus, tmp_path / "x"],
    ]
    corpora = write_cases(tmp_path, (1, 2, 3, 4), lambda setting: spark_job(setting, ["text"]))
    for (directory, _, _), scheme in zip(corpora, ["", "file:", "", ""], strict=True):  # Spark lists a file: URI.
        commands.append([2, directory.with_name("export"), folder, f"{scheme}{directory}", directory.with_name("out")])
    results = run_scripts("spark", commands)
    assert "There is no column 'y'" in results.pop(1)
    assert results == ["ok"] * 5
    assert read_parquet_ids(tmp_path / "out") == sorted(kept)
    for directory, setting, expected_ids in corpora:
        assert read_parquet_ids(directory.with_name("out")) == expected_ids, setting


@pytest.mark.parametrize(("version", "expected"), [((3, 14, 8), "pip install"), ((3, 15, 1), "no build for Python")])
def test_missing_ray_error_depends_on_python_version(monkeypatch, version, expected):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(on_ray, "sys", SimpleNamespace(version_info=version))
    with pytest.raises(GneissError, match=expected):
        next(on_ray.run_on_ray("auto", None, [], None, None, None))
