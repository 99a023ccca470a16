import json
import threading
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gneiss_core.analysis.slices import slices
from gneiss_core.analysis.sweep import sweep
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Job
from gneiss_core.documents.planner import plan_input
from gneiss_core.documents.sampling import Draw, sampled_texts
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.from_text import score_texts
from gneiss_core.signals.recipe import Recipe


def shards(*sizes, group=None):
    starts = np.cumsum([0, *sizes])
    frames = (pd.DataFrame({"text": "a", "n": range(a, a + size)}) for a, size in zip(starts, sizes, strict=False))
    return [
        Source.from_upload(f"{i}.parquet", frame.to_parquet(row_group_size=group)) for i, frame in enumerate(frames)
    ]


def drawn(sources, size, seed, folder):
    (folder / "candidates-0.arrows").unlink(missing_ok=True)
    return [n for table in Draw(plan_input(sources), size, seed, folder).tables() for n in table["n"].to_pylist()]


def test_every_row_of_every_shard_is_equally_likely(tmp_path):
    sources = shards(3, 60, 1, 36, group=10)
    draws = [drawn(sources, 20, seed, tmp_path) for seed in range(300)]
    assert all(len(set(draw)) == 20 and draw == sorted(draw) for draw in draws)
    assert stats.chisquare(np.bincount(np.concatenate(draws), minlength=100)).pvalue > 0.01


def test_the_seed_alone_decides(tmp_path):
    first = drawn(shards(5000), 100, 1, tmp_path)
    assert first == drawn(shards(1000, 4000, group=64), 100, 1, tmp_path) != drawn(shards(5000), 100, 2, tmp_path)
    assert drawn(shards(4, 3), 100, 1, tmp_path) == list(range(7))


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".jsonl.gz", ".json", ".feather"])
def test_every_format_draws_the_rows_with_the_smallest_keys(tmp_path, suffix):
    frame = pd.DataFrame({"text": 'Two\n"lines".', "n": range(70_000)})
    for index, rows in enumerate((frame[:69_000], frame[69_000:].reset_index(drop=True))):
        path = tmp_path / f"{index}{suffix}"
        if "json" in suffix:
            rows.to_json(path, orient="records", lines=suffix != ".json")
        else:
            rows.to_csv(path) if suffix == ".csv" else rows.to_feather(path)
    sources = [Source.from_path(tmp_path / f"{index}{suffix}") for index in range(2)]
    expected = sorted(np.argsort(np.random.default_rng(7).random(70_000))[:500])
    assert list(map(int, drawn(sources, 500, 7, tmp_path))) == expected


@pytest.mark.parametrize("period", [1000, 2])
def test_malformed_rows_are_replaced_in_the_sample(tmp_path, period):
    lines = [b"{x\n" if n % period == 0 else b'{"text": "a", "n": %d}\n' % n for n in range(20_000)]
    draw = Draw(plan_input([Source.from_upload("a.jsonl", b"".join(lines))]), 3000, 0, tmp_path)
    by_key = np.argsort(np.random.default_rng(0).random(20_000))
    assert [n for table in draw.tables() for n in table["n"].to_pylist()] == sorted(by_key[by_key % period > 0][:3000])
    assert draw.reader.unreadable.rows > 0
    assert draw.has_undecoded_rows == (draw.reader.unreadable.rows < 20_000 // period)


@pytest.fixture
def workspace(home):
    return Workspace(home)


def request(name="mine", **options):
    files = [
        Source.from_upload("a.jsonl", b'{"text": "The first one.", "k": 1}\nbroken\n{"text": ""}\n'),
        Source.from_upload("b.jsonl", b'{"page": {"body": "How does the second one work?"}, "k": "x"}\n'),
    ]
    return SampleRequest(files, name, Recipe(models="starter"), **options)


def test_a_sample_is_kept_with_its_scores_texts_and_problems(workspace, starter):
    load_sample(request(), workspace)
    sample = Workspace(workspace.root).sample("mine")
    texts = sampled_texts(sample.documents([0, 1, 2]))
    assert texts.to_pylist() == ["The first one.", "", "How does the second one work?"]
    stored = sample.query("SELECT * EXCLUDE gneiss_row FROM signals ORDER BY gneiss_row").astype(float)
    pd.testing.assert_frame_equal(stored, score_texts(texts, starter).to_pandas())
    assert (sample.info.documents, sample.info.corpus_documents, sample.info.models) == (3, 3, starter.provenance)
    assert [(problem.file, problem.line) for problem in sample.info.unreadable.problems] == [("a.jsonl", 2)]


def test_a_sample_records_the_size_of_its_corpus(workspace):
    info = load_sample(request(size=2), workspace).info
    assert (info.documents, info.corpus_documents) == (2, 3)


def test_names_are_only_names(workspace):
    names = ["../../escape", "a/b", "A/B", "'; DROP TABLE signals; --", "中文", "日本", ".hidden"]
    for name in names:
        load_sample(request(name), workspace)
    assert list(workspace.samples().items) == names[::-1]
    assert len(list((workspace.root / "samples").iterdir())) == len(names)
    workspace.delete_sample("a/b")
    assert set(workspace.samples().items) == set(names) - {"a/b"}
    for taken in ("A/B", "Demo"):
        with pytest.raises(GneissError, match="already a sample"):
            load_sample(request(taken), workspace)


def test_a_damaged_or_newer_sample_is_reported_beside_the_others(workspace):
    folders = [load_sample(request(name), workspace).folder for name in ("good", "damaged", "newer")]
    (folders[1] / "sample.json").write_text("{")
    (folders[2] / "sample.json").write_text(json.dumps({"format": 99}))
    listing = workspace.samples()
    assert list(listing.items) == ["good"]
    assert sorted("Upgrade" in error for error in listing.errors.values()) == [False, True]


def test_a_cancelled_job_leaves_nothing(workspace):
    reached, cancelled = threading.Event(), threading.Event()

    def work(progress):
        def pausing(step):
            if step.stage == "Scoring":
                reached.set()
                cancelled.wait(30)
            progress(step)

        return load_sample(request(), workspace, pausing)

    job = Job("mine", work)
    assert reached.wait(60)
    job.cancel()
    cancelled.set()
    job.wait(30)
    assert (job.running, job.result, job.error) == (False, None, None)
    assert list((workspace.root / "samples").iterdir()) == []


def test_settings_are_saved_by_name_and_never_overwritten_unasked(workspace):
    first = PRESETS["gneissweb"].changed(name="my/setting")
    workspace.save_setting(first)
    second = first.changed(thresholds={"dclm": 0.5})
    with pytest.raises(GneissError, match="already"):
        workspace.save_setting(second)
    assert workspace.setting("my/setting") == first
    workspace.save_setting(second, overwrite=True)
    assert workspace.settings().items == {"my/setting": second}
    with pytest.raises(GneissError, match="name of a preset"):
        workspace.save_setting(first.changed(name="GneissWeb"))


def test_a_deleted_sample_frees_its_database(workspace, stars):
    sweep(stars, PRESETS["gneissweb"], "dclm")
    slices(stars, PRESETS["gneissweb"], "Column: stars", "tokens")
    database = weakref.ref(stars._database)
    workspace.delete_sample("stars")
    assert (database(), stars.caches) == (None, {})
