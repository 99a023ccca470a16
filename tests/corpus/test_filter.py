import gzip
import json
import random
import resource
import subprocess
import time
from compression import zstd

import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gneiss_core.classifiers import added
from gneiss_core.classifiers.folded_tables import FoldedTables
from gneiss_core.corpus.filter_records import Totals
from gneiss_core.corpus.filtering import Filtering
from gneiss_core.corpus.output_folder import OutputFolder, Part
from gneiss_core.corpus.runner import run_corpus
from gneiss_core.documents.finding import find_sources
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.recipe_gates import GNEISSWEB_RULE
from gneiss_core.signals.from_text import score_texts
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer, open_scorer
from gneiss_core.starter import STARTER_MODELS
from tests import oracles
from tests.command import GNEISS, gneiss

STARTER = ("--models", "starter")


@pytest.fixture(scope="module")
def frame(demo, starter):
    signals = score_texts(pa.array(demo["text"].tolist()), starter).to_pandas()
    return demo.assign(kept=oracles.kept(signals, PRESETS["gneissweb"]), tokens=signals["gneiss_tokens"])


def odd_lines(rows):
    """JSON that would not survive being parsed and written again."""
    return [f'{{"id":  "{row.id}", "n": 1.50, "text": {json.dumps(row.text)}}}\n'.encode() for row in rows.itertuples()]


def outputs(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.glob("[kd]*/**/*")) if path.is_file()
    }


def report(folder):
    return json.loads((folder / "report.json").read_text())


def run_filter(setting, source, output, models, part=(0, 1), **options):
    work = Filtering.of(setting, Recipe(models="starter"), ModelScorer(models), **options)
    return run_corpus(work, find_sources([str(source)]), OutputFolder(str(output), Part(*part)), workers=1)


def test_a_shard_for_a_shard(tmp_path, frame):
    source, out = tmp_path / "in", tmp_path / "in/out"
    for folder in ("a", "b"):
        (source / folder).mkdir(parents=True)
    parts = [frame[index::7] for index in range(7)]
    table = pa.Table.from_pandas(
        parts[0].assign(when=pd.Timestamp(1, tz="UTC"), small=pd.array([1] * len(parts[0]), "int8"))
    )
    pq.write_table(table, source / "a/part.parquet", row_group_size=10)
    parts[1].to_parquet(source / "b/part.parquet")
    (source / "c.jsonl").write_bytes(b"".join(odd_lines(parts[2])).rstrip())
    (source / "d.json.gz").write_bytes(gzip.compress(b"".join(odd_lines(parts[3]))))
    (source / "e.jsonl.zst").write_bytes(zstd.compress(b"".join(odd_lines(parts[4]))))
    parts[5].to_csv(source / "f.csv", index=False)
    parts[6].to_parquet(source / "f.csv.parquet")
    (source / "g.jsonl").write_text("")
    gneiss("filter", source, "-o", out, *STARTER, "--dropped")

    kept = [part[part["kept"]] for part in parts]
    assert pq.read_table(out / "kept/a/part.parquet").equals(table.filter(table["kept"]), check_metadata=True)
    assert pd.read_parquet(out / "kept/b/part.parquet")["id"].tolist() == kept[1]["id"].tolist()
    assert (out / "kept/c.jsonl").read_bytes() == b"".join(odd_lines(kept[2]))
    assert gzip.decompress((out / "kept/d.json.gz").read_bytes()) == b"".join(odd_lines(kept[3]))
    assert zstd.decompress((out / "kept/e.jsonl.zst").read_bytes()) == b"".join(odd_lines(kept[4]))
    namesakes = sorted(pd.read_parquet(path)["id"].tolist() for path in out.glob("kept/*/f.csv.parquet"))
    assert namesakes == sorted(part["id"].tolist() for part in kept[5:])
    dropped = pd.read_json(out / "dropped/d.json.gz", lines=True)
    assert (list(dropped), dropped["id"].tolist()) == (
        ["id", "n", "text", "gneiss_reason"],
        parts[3].query("not kept")["id"].tolist(),
    )

    found = report(out)
    for name, rows in {"read": frame, "kept": frame.query("kept"), "dropped": frame.query("not kept")}.items():
        assert found["totals"][name] == {"documents": len(rows), "tokens": rows["tokens"].sum()}
        assert sum(shard["totals"][name]["tokens"] for shard in found["shards"]) == rows["tokens"].sum()
    assert pd.DataFrame(found["totals"]["by_reason"]).sum(axis=1).to_dict() == found["totals"]["dropped"]
    assert (found["setting"]["thresholds"]["dclm"], len(found["models"]["fingerprints"])) == (0.002, 7)

    written = {path: path.stat().st_mtime_ns for path in out.glob("kept/**/*.*")}
    gneiss("filter", source, "-o", out, *STARTER, "--dropped")
    assert ({path: path.stat().st_mtime_ns for path in written}, report(out)) == (written, found)


def test_many_small_files_are_filtered_together_and_continue_apart(tmp_path, frame):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    rows = frame[:280].assign(stars=[index % 3 for index in range(280)])
    for index in range(len(rows)):
        rows[index : index + 1].to_parquet(source / f"{index:03}.parquet")
    (source / "100-empty.jsonl").write_text("")
    setting = {"name": "Stars", "added_gates": {"stars": {"column": "stars"}}, "rule": f"{GNEISSWEB_RULE} and stars"}
    (tmp_path / "stars.json").write_text(json.dumps(setting))
    command = ("filter", source, "-o", out, *STARTER, "--setting", tmp_path / "stars.json")
    gneiss(*command)
    expected = [[row.id] * bool(row.kept and row.stars) for row in rows.itertuples()]
    assert [pq.read_table(path)["id"].to_pylist() for path in sorted(out.glob("kept/*"))] == expected
    first = report(out)
    assert [s["totals"]["read"]["tokens"] for s in first["shards"] if s["files"]] == rows["tokens"].tolist()

    for lost in ("000", "123"):
        (out / f"kept/{lost}.parquet").unlink()
        written = {path: path.stat().st_mtime_ns for path in out.glob("kept/*")}
        gneiss(*command)
        assert ({path: path.stat().st_mtime_ns for path in written}, report(out)) == (written, first)
    assert [pq.read_table(path)["id"].to_pylist() for path in sorted(out.glob("kept/*"))] == expected


def test_it_never_mixes_or_overwrites(tmp_path, frame):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    frame[:50].to_parquet(source / "a.parquet")
    frame[50:99].to_parquet(source / "b.parquet")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/dclm.bin").symlink_to(STARTER_MODELS / "quality.bin")
    gneiss("filter", source, "-o", out, *STARTER, "--setting", "dclm")
    before = outputs(out)

    def refusal(*arguments, inputs=source, to=out):
        return gneiss("filter", inputs, "-o", to, *STARTER, "--setting", "dclm", *arguments, status=1).stderr

    assert "another setting" in refusal("--setting", "dclm-baseline")
    assert "another model set" in refusal("--models", tmp_path / "models")
    assert "another choice of options" in refusal("--scores")
    assert "another list of inputs" in refusal(inputs=source / "a.parquet")
    assert "already holds other files" in refusal(to=source)
    assert "inputs are inside" in refusal(inputs=out / "kept")
    frame[:49].to_parquet(source / "a.parquet")
    assert "a.parquet has changed" in refusal()
    assert outputs(out) == before
    assert sorted(path.name for path in source.iterdir()) == ["a.parquet", "b.parquet"]


def test_a_bad_shard_costs_only_itself_and_can_be_mended(tmp_path, frame):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    frame[:100].to_parquet(source / "a.parquet")
    (source / "b.parquet").write_bytes(frame[100:200].to_parquet()[:-50])
    (source / "c.jsonl").write_bytes(b"".join([*odd_lines(frame[200:300]), b"broken\n"]))
    messages = gneiss("filter", source, "-o", out, *STARTER, status=1).stderr
    assert all(words in messages for words in ("b.parquet: it is damaged", "c.jsonl, line 101"))
    totals = report(out)["totals"]
    assert (totals["read"]["documents"], totals["unreadable_rows"]) == (201, 1)
    assert totals["kept"]["documents"] + totals["dropped"]["documents"] == 200

    frame[100:200].to_parquet(source / "b.parquet")
    (source / "c.jsonl").write_bytes(b"".join(odd_lines(frame[200:300])))
    frame[300:].to_parquet(source / "new.parquet")
    gneiss("filter", source, "-o", out, *STARTER)
    assert report(out)["totals"]["kept"]["documents"] == frame["kept"].sum()


def test_a_write_that_fails_keeps_the_finished_shards(tmp_path, frame, starter):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    frame[:20].to_parquet(source / "a.parquet")
    frame.to_parquet(source / "b.parquet")

    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    gneiss("score", source / "a.parquet", *STARTER)  # so that the kernels are compiled and stored
    assert (
        "finished shards are kept"
        in gneiss("filter", source, "-o", out, *STARTER, "--workers", 1, status=1, preexec_fn=nearly_full).stderr
    )
    assert (list(outputs(out)), (out / "report.json").exists()) == (["kept/a.parquet"], False)
    gneiss("filter", source, "-o", out, *STARTER)
    assert list(outputs(out)) == ["kept/a.parquet", "kept/b.parquet"]


def test_kill_9_at_random_moments(tmp_path, frame):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    for index in range(40):
        rows = pd.concat([frame] * 4).sample(frac=0.9, random_state=index)
        if index % 2:
            rows.to_parquet(source / f"{index}.parquet")
        else:
            (source / f"{index}.jsonl").write_bytes(b"".join(odd_lines(rows)))
    gneiss("filter", source, "-o", tmp_path / "whole", *STARTER, "--dropped")
    expected, moments, interruptions = outputs(tmp_path / "whole"), random.Random(0), 0
    while not (out / "report.json").exists():
        done = len(list(out.glob("kept/*")))
        process = subprocess.Popen(
            [GNEISS, "filter", source, "-o", out, *STARTER, "--dropped"], stderr=subprocess.DEVNULL
        )
        while len(list(out.glob("kept/*"))) == done and process.poll() is None:
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.3))
        process.kill()
        assert process.wait() in (0, -9)
        interruptions += process.returncode == -9
        assert all(content == expected[name] for name, content in outputs(out).items())
    assert interruptions >= 2
    gneiss("filter", source, "-o", out, *STARTER, "--dropped")
    assert (outputs(out), report(out)) == (expected, report(tmp_path / "whole"))
    assert not list(out.glob(".gneiss/partial/*"))


def test_thousands_of_tiny_files_go_to_processes_that_die_with_the_command(tmp_path, frame):
    source, out = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    rows = pd.concat([frame] * 10)[:3000]
    lines = odd_lines(rows)
    for index, line in enumerate(lines):
        (source / f"{index:04}.jsonl").write_bytes(line)
    command = ("filter", source, "-o", out, *STARTER, "--workers", "2")
    process = psutil.Popen([GNEISS, *command], stderr=subprocess.DEVNULL)
    while not list(out.glob("kept/*")) and process.poll() is None:
        time.sleep(0.01)
    workers = process.children()
    process.kill()
    process.wait()
    assert len(workers) >= 2
    assert all(left.status() == psutil.STATUS_ZOMBIE for left in psutil.wait_procs(workers, timeout=5)[1])
    assert not (out / "report.json").exists()
    gneiss(*command)
    assert list(outputs(out).values()) == [line * kept for line, kept in zip(lines, rows["kept"], strict=True)]
    assert report(out)["totals"]["read"] == {"documents": 3000, "tokens": rows["tokens"].sum()}


def test_dpks_columns(data, tmp_path):
    gneiss("filter", data / "reference/dpk_annotated.parquet", "-o", tmp_path, "--models", "columns")
    assert pq.read_metadata(tmp_path / "kept/dpk_annotated.parquet").num_rows == 176


def test_a_filter_computes_only_what_its_rule_needs(home, tmp_path, frame, monkeypatch):
    added.add(STARTER_MODELS / "dclm.bin", "unused")
    frame.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(FoldedTables, "probabilities", None)
    work = Filtering.of(
        PRESETS["readability"].changed(key_topic_allowances=False), Recipe(models="starter"), open_scorer("starter")
    )
    outcome = run_corpus(work, find_sources([str(tmp_path / "a.parquet")]), OutputFolder(str(tmp_path / "out")))
    assert (Totals.of(outcome.receipts).read.tokens, work.models.added) == (frame["tokens"].sum(), ())
