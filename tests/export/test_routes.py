"""For the same documents, models and setting, every route keeps exactly what the app showed."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gneiss_core
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.provenance import Provenance, models_behind
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.export import sample_files
from gneiss_core.signals.catalogue import own_category
from gneiss_core.starter import STARTER_MODELS
from tests import oracles
from tests.command import gneiss
from tests.made_up import random_signals

ROOT = Path(__file__).parents[2]
TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=200_000_000)
print(cluster.address)
sys.stdin.read()
cluster.shutdown()
"""
COLUMN = 'it\'s "stars"'


@pytest.fixture(scope="module")
def case(tmp_path_factory, demo):
    """A corpus with empty documents, a one-vs-all model, and a setting by slice that lies exactly on a score."""
    folder = tmp_path_factory.mktemp("routes")
    models = shutil.copytree(STARTER_MODELS, folder / "models")
    oracles.train(models / "education.bin", demo["text"].tolist(), loss="ova")
    frame = demo.assign(**{COLUMN: [None if n % 11 == 0 else n % 5 for n in demo.index]})
    frame.loc[[3, 4], "text"] = ["", " \n"]
    (folder / "corpus").mkdir()
    for index, start in enumerate(range(0, len(frame), 110)):
        frame[start : start + 110].to_parquet(folder / f"corpus/{index}.parquet", index=False)
    sample = gneiss_core.load_sample("routes", folder / "corpus", models)
    on_a_score = sample.query("SELECT quantile_disc(gneiss_dclm, 0.6) AS score FROM signals")["score"][0]
    setting = with_gate(
        PRESETS["gneissweb"].with_thresholds(dclm=float(on_a_score)), "stars", AddedGate(column=COLUMN), 3
    )
    setting = setting.changed(
        rule=f"{PRESETS['gneissweb'].rule} or stars", name="'\"\n--$(x)", tuned_on=sample.info.models
    )
    setting = setting.with_slices(own_category("kind"), {"spam": {"dclm": 0.0, "stars": 1.0}, "q&a": {"dclm": 1.0}})
    setting.write(folder / "setting.json")
    shown = read_rows(sample, range(len(frame))).overview(setting)["Verdict"].map(["Kept"].__eq__)
    signals = gneiss_core.score(frame, models)
    assert (
        shown.tolist()
        == oracles.kept(signals, setting).tolist()
        != oracles.kept(signals, setting.changed(slices=None)).tolist()
    )
    options = ("--models", models, "--setting", folder / "setting.json")
    return SimpleNamespace(
        **locals(), corpus=folder / "corpus", file=folder / "setting.json", kept=frame["id"][shown].tolist()
    )


def ids_in(folder):
    return [name for path in sorted(folder.glob("*.parquet")) for name in pd.read_parquet(path)["id"]]


def peer(name):
    python = ROOT / ".venv" / name / "bin/python"
    if not python.exists():
        requirement = ", which needs Python 3.11 to 3.13" if name == "dpk" else ""
        pytest.skip(f"`make test` has not set up the {name} environment{requirement}")
    return python


@pytest.mark.parametrize("suffix", sample_files.FORMATS.values())
def test_the_export_page(case, suffix):
    read = {".parquet": pd.read_parquet, ".csv": pd.read_csv, ".jsonl": lambda file: pd.read_json(file, lines=True)}[
        suffix
    ]
    kept, dropped, every = (
        read(io.BytesIO(sample_files.documents_file(case.sample, case.setting, k, suffix))) for k in (True, False, None)
    )
    assert (kept["id"].tolist(), every["id"].tolist()) == (case.kept, case.frame["id"].tolist())
    assert dropped["id"].tolist() == every["id"][~every["gneiss_kept"]].tolist()


@pytest.mark.parametrize("workers", [1, 5])
def test_filter(case, tmp_path, workers):
    gneiss("filter", case.corpus, "-o", tmp_path, *case.options, "--workers", workers)
    assert ids_in(tmp_path / "kept") == case.kept


def test_python(case):
    scored = gneiss_core.score(case.frame.set_index("id"), case.models, case.file)
    assert scored.index[scored["gneiss_kept"]].tolist() == case.kept


def test_sql(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    query = gneiss("export", case.file, "--to", "sql").stdout
    gneiss("score", case.corpus, "--models", case.models, "-o", "scored.parquet")
    assert duckdb.connect().sql(query).df()["id"].tolist() == case.kept
    gneiss("score", case.corpus, "--models", "starter", "-o", "scored.parquet")
    with pytest.raises(duckdb.Error, match="not from the models"):
        duckdb.connect().sql(query).df()


def test_datatrove(case, tmp_path):
    assert "do not carry over" in gneiss("export", case.file, "--to", "datatrove", status=1).stderr
    (tmp_path / "pipeline.py").write_text(
        gneiss("export", case.file, "--to", "datatrove", "--models", case.models).stdout
    )
    subprocess.run([peer("datatrove"), tmp_path / "pipeline.py", case.corpus, tmp_path], check=True)
    files = [sorted(tmp_path.glob(f"{part}/*.jsonl.gz")) for part in ("kept", "dropped")]
    kept, dropped = (pd.concat(pd.read_json(file, lines=True) for file in some) for some in files)
    assert (sorted(kept["id"]), len(files[0])) == (sorted(case.kept), min(all_cores(), 4))
    reasons = gneiss_core.score(case.frame.set_index("id"), case.models, case.file)["gneiss_reason"]
    assert [row["filter_reason"] for row in dropped["metadata"]] == reasons[dropped["id"]].tolist()
    assert "dropped_dclm+quality+stars" in (tmp_path / "logs/stats.json").read_text()


def kept_by_dpk(frame, setting, folder):
    (folder / "in").mkdir()
    frame.to_parquet(folder / "in/a.parquet")
    script = "import json, sys; from dpk_filter.runtime import Filter\n"
    script += "Filter(input_folder='in', output_folder='out', **json.load(sys.stdin)).transform()"
    configuration = gneiss("export", setting, "--to", "dpk").stdout
    subprocess.run([peer("dpk"), "-c", script], input=configuration, text=True, cwd=folder, check=True)
    return ids_in(folder / "out")


def test_dpk_on_its_own_output(data, tmp_path):
    frame = pd.read_parquet(data / "reference/dpk_annotated.parquet")
    kept = kept_by_dpk(frame, "gneissweb", tmp_path)
    assert len(kept) == 176
    assert kept == frame["id"][gneiss_core.score(frame, "columns")["gneiss_kept"]].tolist()


def test_dpk_keeps_what_the_true_scores_would(tmp_path):
    random = np.random.default_rng(0)
    signals = random_signals(3000).dropna().reset_index(drop=True)
    frame = pd.DataFrame(
        {"id": signals.index, "text": random.choice(["text", "text", "text", "", "\u00a0\x1c\n"], len(signals))}
    )
    prefixes = ["dclm_fastText", "cosmo_fastText", "technology_computing", "science", "medical", "education"]
    for name, prefix in zip(["dclm", "quality", *oracles.TOPICS], prefixes, strict=True):
        hq = signals[f"gneiss_{name}"] = random.random(len(signals)) ** 6
        winning = np.maximum(hq, 1 - hq)
        frame[f"{prefix}_label"] = np.where(hq > 0.5, name, "cc")
        frame[f"{prefix}_score"] = winning if name == "dclm" else np.floor(winning * 1000) / 1000
    frame["mcalpine_eflaw_textstat"], frame["tokens_per_doc_num_chars"] = (
        signals["gneiss_eflaw"],
        signals["gneiss_tokens_per_char"],
    )
    setting = PRESETS["gneissweb"].changed(rule="(dclm or quality) and (readability or not tokenization)")
    setting = setting.with_thresholds(dclm=0.018112, quality=0.004, science=0.7, medical=0.1)
    frame["dump"] = signals["dump"] = random.choice([1.0, 2.5, None], len(frame)).astype(float)
    signals["dump"] = signals["dump"].map("{:g}".format)
    setting = setting.with_slices(own_category("dump"), {"1": {"quality": 0.2}, "2.5": {"dclm": 0.5}})
    setting.changed(
        tuned_on=Provenance(name="official", fingerprints=dict.fromkeys(models_behind(setting.signals), "ab"))
    ).write(tmp_path / "s.json")
    assert (
        kept_by_dpk(frame, tmp_path / "s.json", tmp_path)
        == frame["id"][oracles.kept(signals, setting) & (frame["text"] == "text")].tolist()
    )


def test_dpk_is_refused_what_it_cannot_do(tmp_path, starter):
    base = PRESETS["gneissweb"]
    for setting, words in (
        (base.with_thresholds(quality=0.0305), "Set quality to 0.03 or 0.031"),
        (base.changed(tuned_on=starter.provenance), "tuned on the starter models"),
        (with_gate(base, "legal", AddedGate(), 0.5), "no score for legal"),
    ):
        setting.write(tmp_path / "s.json")
        assert words in gneiss("export", tmp_path / "s.json", "--to", "dpk", status=1).stderr


def test_a_local_ray(case, tmp_path):
    gneiss("filter", "--ray", case.corpus, "-o", tmp_path, *case.options)
    assert ids_in(tmp_path / "kept") == case.kept


@pytest.fixture
def cluster(bucket, tmp_path, monkeypatch):
    """Two real Ray nodes on loopback. Their workers have an empty workspace, so the models must come through Ray."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    environment = os.environ | {"GNEISS_HOME": str(tmp_path / "nothing"), "RAY_USAGE_STATS_ENABLED": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", TWO_NODES], env=environment, text=True, **pipes) as nodes:
        address = nodes.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address


def test_a_ray_cluster_from_s3_to_s3(case, bucket, cluster, tmp_path):
    bucket.put(f"{case.corpus}/", "bucket/in/", recursive=True)
    arguments = ("filter", "s3://bucket/in", "-o", "s3://bucket/out", *case.options)
    gneiss(*arguments, "--ray", cluster)
    bucket.get("bucket/out/kept/", f"{tmp_path}/kept/", recursive=True)
    assert ids_in(tmp_path / "kept") == case.kept

    first = json.loads(bucket.cat("bucket/out/report.json"))
    bucket.rm("bucket/out/kept/1.parquet")
    gneiss(*arguments)  # continued without Ray
    assert json.loads(bucket.cat("bucket/out/report.json")) == first
    bucket.pipe("bucket/in/0.parquet", case.frame[:5].to_parquet())
    assert "has changed" in gneiss(*arguments, status=1).stderr


def test_the_examples_in_the_docs_run(home, tmp_path, monkeypatch, demo):
    monkeypatch.chdir(tmp_path)
    demo.assign(source=demo.index % 3).to_parquet("corpus.parquet")
    blocks = [
        block
        for page in ("README.md", "docs/python.md")
        for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    ]
    assert len(blocks) >= 4
    script = "\n".join(
        [
            *blocks,
            "import sys; assert 'streamlit' not in sys.modules",
            "assert abs(solution.share - 0.4) < 0.01",
            "assert len(even.setting.slices.thresholds) == 3 and abs(floored.share - 0.2) < 0.01",
            "assert swept.chart.to_dict() and compared.chart.to_dict() and why.chart.to_dict()",
        ]
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert gneiss_core.load_setting("forty.json").tuned_on.name == "starter"


def test_the_python_api_on_odd_input(starter):
    assert gneiss_core.score([], "starter").empty
    assert gneiss_core.score(["Hello there, you.", None], "starter")["gneiss_reason"][1] == "empty"
    frame = pd.DataFrame(
        {"Body": ["Some words.", np.nan], "any": [object(), {1}], "gneiss_kept": "old"}, index=["a", "a"]
    )
    scored = gneiss_core.score(frame, "starter")
    assert (scored["gneiss_kept"].dtype, scored["any"].tolist(), frame.shape) == (bool, frame["any"].tolist(), (2, 3))
    with pytest.raises(gneiss_core.GneissError, match="--models starter"):
        gneiss_core.score("text")


def test_python_takes_the_usual_tables(frame):
    import datasets
    import polars

    rows = frame[["id", "text"]][:5]
    dataset = datasets.Dataset.from_pandas(rows)
    expected = frame["gneiss_dclm"][:5].tolist()
    for table in (polars.from_pandas(rows), pa.table(rows), dataset, dataset[:5], rows.to_dict("records")):
        assert gneiss_core.score(table, "starter")["gneiss_dclm"].tolist() == expected
    batched = dataset.map(lambda batch: gneiss_core.score(batch, "starter").to_dict("list"), batched=True)
    assert list(batched["gneiss_dclm"]) == expected
    for texts in (["Words.", pd.NA], pd.Series(["Words.", pd.NA], dtype="string")):
        assert gneiss_core.score(texts, "starter")["gneiss_reason"][1] == "empty"


def test_solve_then_filter_by_a_column(home, frame, tmp_path):
    frame[["text", "kind"]].to_parquet(tmp_path / "a.parquet")
    printed = gneiss(
        "solve", "Demo", "20% of documents", "--within", "kind", "--models", "starter", "-o", tmp_path / "s.json"
    )
    setting = gneiss_core.load_setting(tmp_path / "s.json")
    kept = oracles.kept(frame, setting)
    assert f"{kept[frame['kind'] == 'reference'].mean():.1%} of       31 documents  reference" in printed.stdout
    options = ("--models", "starter", "--setting", tmp_path / "s.json", "--by", "kind")
    messages = gneiss("filter", tmp_path / "a.parquet", "-o", tmp_path / "out", *options).stderr
    assert messages.count(f"{kept.mean():.1%} of documents") == 2
    for row in json.loads((tmp_path / "out/report.json").read_text())["mix"]:
        theirs, tokens = frame["kind"] == row["slice"], frame["gneiss_tokens"]
        assert (row["read"]["documents"], row["lost"]["tokens"]) == (theirs.sum(), tokens[theirs & ~kept].sum())
        assert row["share_after"]["tokens"] == pytest.approx(tokens[theirs & kept].sum() / tokens[kept].sum())


LOSING_WORKERS = """
import os, sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from gneiss_core.corpus.byte_tokenizer import ByteTokenizer
from gneiss_core.corpus.deduplicating import Deduplicating, DedupOrder
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.runner import run_corpus
from gneiss_core.documents.finding import find_sources
DRIVER = os.getpid()
def dying(path, mark):
    if os.getpid() == DRIVER:
        return path.open("rb")
    if path.name == "2.parquet" or (path.name == "1.parquet" and not mark.exists()):
        mark.touch(exist_ok=True) if path.name == "1.parquet" else None
        os.kill(os.getpid(), 9)
    return path.open("rb")
found, out = find_sources([sys.argv[1]]), Path(sys.argv[2])
found.sources[:] = [replace(s, open=partial(dying, s.path, out.with_name("died"))) for s in found.sources]
work = Deduplicating(DedupOrder(length=50, tokenizer="", text_column=(), split="file"), ByteTokenizer.open("starter"))
run_corpus(work, found, OutputFolder(str(out)), ray="local")
"""


def test_ray_retries_a_lost_worker_finishes_the_rest_and_names_what_failed(case, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", LOSING_WORKERS, case.corpus, tmp_path / "out"], capture_output=True, text=True
    )
    assert f"could not finish 1 shard: {case.corpus}/2.parquet. Its worker was lost" in result.stderr
    assert sorted(path.name for path in tmp_path.glob("out/documents/*")) == ["0.parquet", "1.parquet", "3.parquet"]
    assert (tmp_path / "died").exists()
