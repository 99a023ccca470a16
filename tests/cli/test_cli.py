import json
import shutil
import subprocess

import pandas as pd
import pytest

from gneiss_core.analysis.retention import retention
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.catalogue import STANDARD
from gneiss_core.starter import DEMO_DOCUMENTS, STARTER_MODELS
from tests import oracles
from tests.command import GNEISS, gneiss
from tests.made_up import MADE_UP

STARTER = ("--models", "starter")


def test_score_writes_every_row_in_order(demo, tmp_path):
    result = gneiss("score", DEMO_DOCUMENTS, *STARTER)
    rows = pd.DataFrame(map(json.loads, result.stdout.split("\n")[:-1]))
    assert list(rows) == [*demo, *(s.column for s in STANDARD), "gneiss_kept", "gneiss_reason", "gneiss_models"]
    pd.testing.assert_frame_equal(rows[list(demo)], demo)
    assert rows["gneiss_kept"].tolist() == oracles.kept(rows, PRESETS["gneissweb"]).tolist()
    assert rows["gneiss_models"].str.startswith("starter [dclm:").all()
    assert f"{rows['gneiss_kept'].sum()} kept, {(~rows['gneiss_kept']).sum()} dropped, 0 unreadable" in result.stderr

    gneiss("score", DEMO_DOCUMENTS, *STARTER, "-o", tmp_path / "once.parquet", "--workers", 1)
    gneiss("score", tmp_path / "once.parquet", *STARTER, "-o", tmp_path / "twice.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "twice.parquet"), rows, check_exact=True)


def test_unreadable_rows_are_named_and_the_rest_is_written(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "One."}\n{broken\n{"text": null}\n')
    result = gneiss("score", tmp_path / "a.jsonl", *STARTER, "-o", tmp_path / "o.csv", status=1)
    assert "a.jsonl, line 2: it is not valid JSON" in result.stderr
    assert "Read 3 rows" in result.stderr
    written = pd.read_csv(tmp_path / "o.csv")
    assert (len(written), written["gneiss_reason"][1], written["gneiss_kept"][1]) == (2, "empty", False)


def test_a_folder_of_models_that_lacks_some(tmp_path):
    shutil.copy(STARTER_MODELS / "dclm.bin", tmp_path)
    arguments = ("score", DEMO_DOCUMENTS / "world.jsonl", "--models", tmp_path)
    assert "It needs quality" in gneiss(*arguments, status=1).stderr
    row = json.loads(gneiss(*arguments, "--setting", "dclm-baseline").stdout.split("\n")[0])
    assert row["gneiss_quality"] is None
    assert row["gneiss_kept"] == (row["gneiss_dclm"] > 0.018112)


def test_a_setting_file_applies_only_to_its_own_models(tmp_path, starter):
    arguments = ("score", DEMO_DOCUMENTS / "world.jsonl", *STARTER, "--setting", tmp_path / "s.json")
    setting = PRESETS["dclm"].with_thresholds(dclm=0.0)
    setting.changed(tuned_on=starter.provenance).write(tmp_path / "s.json")
    assert "0 dropped" in gneiss(*arguments).stderr
    setting.changed(tuned_on=MADE_UP).write(tmp_path / "s.json")
    result = gneiss(*arguments, status=1)
    assert "do not carry over" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "{file}"], "--models starter"),
        (["score", "nowhere.jsonl", *STARTER], "no file or folder at 'nowhere.jsonl'"),
        (["score", "{file}", *STARTER, "-o", "{file}"], "also an input"),
        (["score", "{file}", *STARTER, "-o", "out.xyz"], "which format"),
        (["score", "{file}", *STARTER, "--setting", "best"], "no setting or setting file called 'best'"),
        (["score", "{file}", *STARTER, "--text-column", "story"], "among 'text'"),
        (["score", "{file}", "--models", "nowhere"], "no folder of models"),
    ],
)
def test_failure_is_one_clear_message(tmp_path, arguments, message):
    file = tmp_path / "a.jsonl"
    file.write_text('{"text": "One."}\n')
    result = gneiss(*(argument.format(file=file) for argument in arguments), status=1)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert file.read_text() == '{"text": "One."}\n'


def test_a_closed_pipe_ends_quietly():
    process = subprocess.Popen(
        [GNEISS, "score", DEMO_DOCUMENTS, *STARTER], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    assert json.loads(process.stdout.readline())["id"] == "commerce-001"
    process.stdout.close()
    assert process.stderr.read() == b""
    process.wait()


def test_sample(home):
    assert "50 of 432" in gneiss("sample", DEMO_DOCUMENTS, "--name", "fifty", "--size", 50, *STARTER).stderr
    assert Workspace(home).sample("fifty").query("SELECT count(*) AS n FROM signals")["n"][0] == 50


def test_an_added_classifier_and_a_column_as_gates(home, tmp_path, demo):
    library = oracles.train(tmp_path / "legal.bin", demo["text"].tolist(), wordNgrams=2)
    assert "legal       Added" in gneiss("models", "add", tmp_path / "legal.bin").stdout
    assert "taken" in gneiss("models", "add", tmp_path / "legal.bin", "--name", "reason", status=1).stderr
    demo.assign(stars=[str(n % 5) for n in demo.index]).to_csv(tmp_path / "in.csv")
    setting = with_gate(with_gate(PRESETS["dclm"], "legal", AddedGate(), 0.5), "stars", AddedGate(column="stars"), 1)
    setting.write(tmp_path / "s.json")
    gneiss("score", tmp_path / "in.csv", *STARTER, "--setting", tmp_path / "s.json", "-o", tmp_path / "o.parquet")
    rows = pd.read_parquet(tmp_path / "o.parquet").astype({"stars": int})
    assert rows["gneiss_legal"].tolist() == pytest.approx(oracles.library_scores(library, demo["text"]), abs=2e-5)
    assert rows["gneiss_kept"].tolist() == oracles.kept(rows, setting).tolist()

    gneiss("sample", tmp_path / "o.parquet", "--name", "again", "--models", "columns")
    assert retention(Workspace(home).sample("again"), [setting])["documents"][0] == rows["gneiss_kept"].sum() > 0
    assert (
        "no column 'stars'"
        in gneiss("score", DEMO_DOCUMENTS, *STARTER, "--setting", tmp_path / "s.json", status=1).stderr
    )
    gneiss("models", "remove", "legal", "--yes")
    assert (
        "needs legal"
        in gneiss("score", tmp_path / "in.csv", *STARTER, "--setting", tmp_path / "s.json", status=1).stderr
    )


@pytest.mark.parametrize("group", [[], ["train"], ["models"]])
def test_no_line_of_help_is_cut_short(group):
    assert "..." not in gneiss(*group, "--help", COLUMNS="80").stdout.partition("Commands:")[2]
