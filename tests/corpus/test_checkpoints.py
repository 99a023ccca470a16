"""A checkpoint is reused only by the job that wrote it, and no leftover blocks a rerun."""

import errno
import fcntl
import json
import random

import pandas as pd
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers import added
from gneiss_core.classifiers.choice import open_models
from gneiss_core.corpus import planning
from gneiss_core.corpus.filter_records import FilterOrder, Totals
from gneiss_core.corpus.output_folder import OutputFolder, Part
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.starter import STARTER_MODELS
from tests import oracles
from tests.corpus.test_filter import outputs, report, run_filter

READABILITY, QUALITY = PRESETS["readability"], PRESETS["quality"]


@pytest.fixture
def corpus(tmp_path, demo):
    (directory := tmp_path / "in").mkdir()
    for index in range(3):
        demo[index:90:3].to_parquet(directory / f"{index}.parquet")
    return directory


@pytest.mark.parametrize("has_scores", [True, False])
def test_part_is_refused_only_if_a_changed_classifier_reaches_the_output(home, corpus, tmp_path, has_scores):
    added.add(STARTER_MODELS / "medical.bin", "legal")
    run_filter(READABILITY, corpus, tmp_path / "out", open_models("starter"), (0, 2), scores=has_scores)
    added.remove("legal")
    added.add(STARTER_MODELS / "science.bin", "legal")
    if has_scores:
        with pytest.raises(GneissError, match="another model set"):
            run_filter(READABILITY, corpus, tmp_path / "out", open_models("starter"), (1, 2), scores=True)
    else:
        assert not run_filter(READABILITY, corpus, tmp_path / "out", open_models("starter"), (1, 2)).shards_left


def test_of_two_jobs_that_claim_one_s3_directory_one_fails(bucket, corpus, starter, frame, monkeypatch):
    complete_plans = planning.complete_plans

    def run_other_job_first(*arguments):
        monkeypatch.setattr(planning, "complete_plans", complete_plans)
        run_filter(QUALITY, corpus, "s3://bucket/out", starter)
        return complete_plans(*arguments)

    monkeypatch.setattr(planning, "complete_plans", run_other_job_first)
    with pytest.raises(GneissError, match="another setting"):
        run_filter(READABILITY, corpus, "s3://bucket/out", starter)
    assert len(pd.read_parquet("bucket/out/kept", filesystem=bucket)) == oracles.kept(frame[:90], QUALITY).sum()


def test_shards_with_another_jobs_checkpoints_are_redone(corpus, tmp_path, starter, frame):
    run_filter(QUALITY, corpus, tmp_path / "expected", starter)
    run_filter(READABILITY, corpus, output := tmp_path / "out", starter, dropped=True)
    (tmp_path / "expected/.gneiss/terms.json").copy(output / ".gneiss/terms.json")
    outcome = run_filter(QUALITY, corpus, output, starter)
    assert Totals.of(outcome.receipts).kept.documents == oracles.kept(frame[:90], QUALITY).sum()
    assert outputs(output) == outputs(tmp_path / "expected")


def test_job_fingerprint_is_stable():
    """If it changed, the next release would redo every stored shard."""
    options = {"mapping": {}, "text_column": (), "split": "file", "with_dropped": False, "with_scores": False}
    assert FilterOrder(setting=READABILITY, models=None, **options).fingerprint == "fe420e248518"


def test_corrupt_checkpoint_redoes_only_its_shard(corpus, tmp_path, starter):
    run_filter(QUALITY, corpus, output := tmp_path / "out", starter)
    expected = outputs(output), report(output)
    for seed in range(6):
        path = random.Random(seed).choice(sorted(output.glob(".gneiss/receipts/*")))
        content, times = path.read_bytes(), {file: file.stat().st_mtime_ns for file in output.glob("kept/*")}
        path.write_bytes([b"", b"\0" * 99, b"{}", b"[]", content[: len(content) // 2], b"\xff" + content][seed])
        run_filter(QUALITY, corpus, output, starter)
        assert (outputs(output), report(output)) == expected
        changed = [file.name for file in times if file.stat().st_mtime_ns != times[file]]
        assert changed == [json.loads(content)["shards"][0]["name"]]
    path.write_bytes(b"")
    (corpus / changed[0]).unlink()
    with pytest.raises(GneissError, match=f"no input accounts for kept/{changed[0]}"):
        run_filter(QUALITY, corpus, output, starter)


@pytest.mark.parametrize("is_remote", [False, True])
def test_temporary_files_of_parts_with_another_count_are_deleted(request, tmp_path, is_remote):
    output = OutputFolder(f"memory://{tmp_path.name}" if is_remote else str(tmp_path / "out"), Part(0, 2))
    for suffix in ("", "-0-of-2", "-1-of-2", "-1-of-3", "-1-of-12"):
        (tmp_path / "file").touch()
        output.publish({f".gneiss/partial{suffix}/left": tmp_path / "file"})
    with output.exclusively():
        assert [name for name in output.listing() if "partial" in name] == [".gneiss/partial-1-of-2/left"]


def test_running_part_with_another_count_keeps_its_temporary_files(tmp_path):
    running, starting = (OutputFolder(str(tmp_path), Part(0, count)) for count in (3, 2))
    with running.exclusively(), running.scratch() as scratch, starting.exclusively():
        assert scratch.exists()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_killed_part_does_not_block_its_rerun_without_flock(corpus, tmp_path, starter, monkeypatch, code):
    def refuse_lock(*arguments):
        raise OSError(code, "no flock")

    monkeypatch.setattr(fcntl, "flock", refuse_lock)
    with OutputFolder(str(tmp_path / "out"), Part(0, 2)).exclusively():  # Its files stay, as after a kill.
        assert run_filter(QUALITY, corpus, tmp_path / "out", starter, (0, 2)).receipts
