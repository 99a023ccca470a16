import gzip
import io
import json
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy import stats

from gneiss_core.analysis.accuracy import accuracy, truth_of
from gneiss_core.analysis.amounts import project
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.sweep import sweep
from gneiss_core.base.progress import silent
from gneiss_core.documents.selection import select_parts
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export.sample_files import chart_data, chart_file
from gneiss_core.samples.labels import ColumnLabels, Labels
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.samples.sample import SampleInfo
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.recipe import Recipe
from tests.command import gneiss
from tests.documents.test_finding import CARD

pytestmark = pytest.mark.slow  # each talks to a server

REPOSITORY = "datasets/someone/corpus"


def shard(first, rows, group=100, text_bytes=1000):
    random = np.random.default_rng(first)
    texts = [random.bytes(text_bytes // 2).hex() for _ in range(rows)]
    return pd.DataFrame({"text": texts, "n": range(first, first + rows)}).to_parquet(row_group_size=group)


def sample(home, path, name, *options, status=0):
    result = gneiss(
        "sample", f"hf://{REPOSITORY}{path}", "--name", name, "--models", "starter", *options, status=status
    )
    found = Workspace(home).sample(name)
    return found.info, [n for table in found.tables(["n"]) for n in table["n"].to_pylist()], result.stderr


def test_a_sample_reads_only_the_row_groups_that_it_needs(hub, home):
    shards = {f"data/{n}.parquet": shard(5000 * n, 5000) for n in range(4)}
    hub.files[REPOSITORY] = shards | {"README.md": b"About", ".gitattributes": b"*", "plot.png": b"\x89PNG"}
    info, numbers, messages = sample(home, "", "a", "--size", 450)
    assert (len(set(numbers)), info.corpus_documents, info.corpus_is_estimated) == (450, 20_000, False)
    assert "Only 5 of 200 row groups were read" in info.notes[0]
    assert info.notes[0] in messages
    footers = sum(pq.read_metadata(io.BytesIO(content)).serialized_size + 65_536 for content in shards.values())
    assert hub.bytes_sent() < footers + 6 / 200 * sum(map(len, shards.values()))
    assert sample(home, "/data/*.parquet", "b", "--size", 450)[1] == numbers
    assert sample(home, "/data", "c", "--size", 450, "--seed", 1)[1] != numbers


def test_a_small_dataset_is_read_whole_around_a_bad_shard(hub, home):
    hub.files[REPOSITORY] = {"0.parquet": shard(0, 150), "1.parquet": shard(150, 150)[:-9]}
    info, numbers, messages = sample(home, "", "a", status=1)
    assert (numbers, info.notes) == (list(range(150)), ())
    assert f"hf://{REPOSITORY}/1.parquet: it is damaged" in messages
    assert len(gneiss("score", f"hf://{REPOSITORY}/0.parquet", "--models", "starter").stdout.splitlines()) == 150


def test_of_other_formats_whole_files_are_drawn(hub, home):
    lines = (
        "".join(json.dumps({"text": "Some text.", "n": 100 * f + n}) + "\n" for n in range(100)) for f in range(10)
    )
    hub.files[REPOSITORY] = {f"{file}.jsonl.gz": gzip.compress(text.encode()) for file, text in enumerate(lines)}
    info, numbers, _ = sample(home, "", "a", "--size", 150)
    assert len({path for path, _, _ in hub.sent}) == len({n // 100 for n in numbers}) == 2
    assert "Only 2 of 10 files" in info.notes[0]
    assert info.corpus_is_estimated
    assert info.corpus_documents == pytest.approx(1000, rel=0.1)


def test_every_row_group_of_a_large_dataset_is_about_equally_likely():
    uploads = [Source.from_upload("", shard(n, 10 * (1 + n % 3), group=10, text_bytes=2000)) for n in range(48)]
    sources = [Source(f"hf://{n}.parquet", upload.size, upload.open) for n, upload in enumerate(uploads)]
    selections = [select_parts(sources, 100, seed, silent) for seed in range(150)]
    chosen = pd.Series([(s.name, g) for selection in selections for s in selection.sources for g in s.part.row_groups])
    assert chosen.nunique() == 96
    assert stats.chisquare(chosen.value_counts()).pvalue > 0.01
    assert all(s.is_estimate and s.corpus_documents == pytest.approx(960, rel=0.05) for s in selections)


def test_failures_are_explained(hub):
    def message(path, **environment):
        return gneiss("score", f"hf://{path}", "--models", "starter", status=1, **environment).stderr

    hub.files[REPOSITORY] = {"0.parquet": shard(0, 10)}
    assert "no such repository" in message("datasets/someone/else")
    assert "no files at" in message(f"{REPOSITORY}/elsewhere")
    assert "not a hub path" in message("datasets")
    hub.tokens[REPOSITORY] = "secret"
    assert "HF_TOKEN" in message(REPOSITORY)
    gneiss("score", f"hf://{REPOSITORY}", "--models", "starter", HF_TOKEN="secret")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        assert "no connection" in message(REPOSITORY, HF_ENDPOINT=f"http://127.0.0.1:{unanswered.getsockname()[1]}")


def test_intervals_take_the_row_group_as_the_unit(hub, home):
    random = np.random.default_rng(0)
    is_good = random.random((60, 100)) < random.beta(2, 2, (60, 1))
    corpus = pd.DataFrame({"text": "Some words.", "n": range(6000), "good": is_good.ravel().astype(int)})
    hub.files[REPOSITORY] = {f"{n}.parquet": corpus[3000 * n :][:3000].to_parquet(row_group_size=100) for n in (0, 1)}
    _, numbers, _ = sample(home, "", "a", "--size", 2000)
    drawn, setting = (
        Workspace(home).sample("a"),
        Setting(name="", added_gates={"good": {"column": "good"}}, rule="good"),
    )
    shares = corpus["good"][numbers].groupby(np.array(numbers) // 100).mean()
    margin = stats.t.ppf(0.975, 19) * shares.sem()
    truth = truth_of(drawn, Labels(from_column=ColumnLabels(column="good", good_from=1, bad_up_to=0)))
    found = [
        *((retention(drawn, [setting]).iloc[0], unit) for unit in ("documents", "tokens")),
        (sweep(drawn, setting, "good").current, "documents"),
        (accuracy(truth, [PRESETS["readability"]]).iloc[0], "precision"),
    ]
    for row, name in found:
        assert row[f"{name}_share"] == pytest.approx(shares.mean())
        assert (row[f"{name}_high"] - row[f"{name}_low"]) / 2 == pytest.approx(margin, rel=0.05)
    projection = project(drawn, found[0][0], "tokens", None)
    assert projection.high / projection.kept - 1 == pytest.approx(margin / shares.mean(), rel=0.15)
    for data in chart_data(drawn, PRESETS["gneissweb"], [setting], truth, ("dclm", "quality"), "tokens").values():
        assert b"@" not in chart_file(drawn, data())

    record = json.loads((drawn.folder / "sample.json").read_text())
    del record["clusters"]
    assert SampleInfo.parse(json.dumps(record | {"format": 1}), "").clusters == {}  # each file is the unit


def test_repository_root_reads_the_default_config_or_asks(hub, home):
    hub.files[REPOSITORY] = {
        "data/a/0.parquet": shard(0, 5000),
        "sample/0.parquet": shard(0, 100),
        "eval.csv": b"a,b\n",
    }
    messages = gneiss("score", f"hf://{REPOSITORY}", "--models", "starter", status=1).stderr
    assert all(f"'hf://{REPOSITORY}/{pattern}'" in messages for pattern in ("data/**", "sample/**", "*.csv"))
    assert sample(home, "/sample/**", "a")[0].documents == 100
    hub.files[REPOSITORY]["README.md"] = CARD % b"default"
    info, _, messages = sample(home, "", "b", "--size", 150)
    assert ("Only 2 of 50 row groups" in info.notes[0], info.corpus_documents) == (True, 5000)
    assert "Passed over eval.csv and sample/0.parquet" in messages


def test_file_that_grows_after_listing_is_read_at_the_listed_commit(hub, home):
    line = b'{"text": "Some text."}\n'
    hub.files[REPOSITORY] = {"a.jsonl": line * 3}
    hub.later_files = {"a.jsonl": b'{"text": "A line that was pushed later."}\n' + line * 3}
    for path in (REPOSITORY, f"{REPOSITORY}@main/a.jsonl", f"{REPOSITORY}/*.jsonl"):
        result = gneiss("score", f"hf://{path}", "--models", "starter")
        assert [json.loads(row)["text"] for row in result.stdout.splitlines()] == ["Some text."] * 3


def test_a_whole_shard_takes_a_few_requests_and_waits_when_told(hub, home, tmp_path):
    hub.files[REPOSITORY], hub.limited = {"0.parquet": shard(0, 6000)}, 2
    assert (
        "Read 6,000 rows"
        in gneiss("filter", f"hf://{REPOSITORY}", "-o", tmp_path / "out", "--models", "starter").stderr
    )
    assert (hub.limited, len(hub.sent) <= 5) == (0, True), hub.sent


def test_a_task_carries_a_path_and_not_the_listing(hub, home):
    hub.files[REPOSITORY] = {f"data/{n}.parquet": b"x" for n in range(200)}
    script = "import pickle, sys; from gneiss_core.documents.finding import find_sources\n"
    script += "sources = find_sources(sys.argv[1:]).sources; print(len(sources), len(pickle.dumps(sources[0])))"
    count, size = map(int, subprocess.check_output([sys.executable, "-c", script, f"hf://{REPOSITORY}"]).split())
    assert (count, size < 1000) == (200, True)


def test_a_sample_from_s3_fetches_only_its_row_groups(bucket, workspace, monkeypatch):
    import s3fs

    bucket.pipe("bucket/0.parquet", content := shard(0, 20_000))
    fetched, fetch = [], s3fs.S3File._fetch_range
    monkeypatch.setattr(s3fs.S3File, "_fetch_range", lambda *span: fetched.append(len(got := fetch(*span))) or got)
    load_sample(SampleRequest(["s3://bucket/0.parquet"], "a", Recipe(models="starter"), 1000), workspace)
    assert 0.05 < sum(fetched) / len(content) < 0.075
