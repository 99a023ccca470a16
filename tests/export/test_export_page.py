"""However a sample was loaded, what the Export page shows keeps the rows that the app did."""

import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.classifiers import added
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.links import to_parameters
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.signals.recipe import Recipe
from gneiss_core.starter import STARTER_MODELS
from tests.export.test_routes import peer
from tests.made_up import GNEISSWEB
from tests.ui.test_pages import open_tab

ENGLISH = with_gate(GNEISSWEB, "english", AddedGate(column="metadata.language_score"), 0.5)
# The options of the load, the setting, and whether a classifier is replaced before the load or after it.
LOADS = {
    "a chosen column": ({"text_columns": ("reply",)}, GNEISSWEB, None),
    "a document a line": ({"split": "line"}, GNEISSWEB, None),
    "mapped columns": (
        {"models": "columns", "mapping": {"dclm": "metadata.language_score"}},
        PRESETS["dclm-baseline"],
        None,
    ),
    "a nested gate": ({}, ENGLISH, None),
    "replaced before": ({}, PRESETS["quality"], "before"),
    "replaced after": ({}, PRESETS["quality"], "after"),
}


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})


@pytest.mark.parametrize("way", LOADS)
def test_what_is_shown_repeats_the_app(open_page, workspace, demo, tmp_path, monkeypatch, way):
    options, setting, replaced = LOADS[way]
    monkeypatch.chdir(tmp_path)
    (corpus := Path("CORPUS")).mkdir()
    (corpus / "_SUCCESS").touch()
    texts = [" ".join(text.split()) for text in demo["text"][::4]]
    column = "text" if "split" in options else options.get("text_columns", ["contents"])[0]
    if "split" in options:
        (corpus / "a.txt").write_text("\n".join(texts))
    else:
        metadata = [{"language_score": number % 4 / 4} for number in range(len(texts))]
        pd.DataFrame({"contents": texts, "reply": texts[::-1], "metadata": metadata}).to_parquet(corpus / "a.parquet")
    if replaced == "before":
        added.add(STARTER_MODELS / "medical.bin", "quality")
    sample = load_sample(SampleRequest([str(corpus)], "mine", Recipe(**{"models": "starter"} | options)), workspace)
    if replaced == "after":
        added.add(STARTER_MODELS / "medical.bin", "quality")
    listed = read_rows(sample, range(len(texts)))
    kept = [listed.text(n) for n, verdict in enumerate(listed.overview(setting)["Verdict"]) if verdict == ["Kept"]]
    assert 0 < len(kept) < len(texts)

    setting = setting.changed(name="mine", tuned_on=sample.info.models)
    workspace.save_setting(setting)
    setting.write(Path("mine.json"))
    page = open_page("export", sample="mine", **to_parameters(setting))
    shell(page.code[0].value)
    assert pd.read_parquet("filtered/kept")[column].tolist() == kept
    exec(open_tab(page, "export", "Python").code[0].value, names := {})
    assert names["kept"][column].tolist() == kept
    open_tab(page, "export", "SQL")
    shell(next(text.value for text in page.markdown if "For DuckDB" in text.value).split("`")[1])
    assert duckdb.connect().sql(page.code[0].value).df()[column].tolist() == kept
    open_tab(page, "export", "datatrove")
    if "mapping" in options:
        assert "needs models" in page.error[0].value
    else:
        Path("pipeline.py").write_text(page.code[0].value)
        subprocess.run([peer("datatrove"), "pipeline.py", corpus, "trove"], check=True)
        assert pd.read_json("trove/kept/00000.jsonl.gz", lines=True)["text"].tolist() == kept


def test_dpk_is_given_the_samples_text_column(open_page, workspace, data, tmp_path):
    (tmp_path / "in").mkdir()
    frame = pd.read_parquet(data / "reference/dpk_annotated.parquet").rename(columns={"text": "contents"})
    frame.to_parquet(tmp_path / "in/a.parquet")
    load_sample(SampleRequest([str(tmp_path / "in")], "dpk", Recipe(models="columns")), workspace)
    arguments = json.loads(open_tab(open_page("export"), "export", "Data Prep Kit").code[0].value)
    script = "from dpk_filter.runtime import Filter\n"
    script += f"Filter(input_folder='in', output_folder='out', **{arguments}).transform()"
    subprocess.run([peer("dpk"), "-c", script], cwd=tmp_path, check=True)
    assert len(pd.read_parquet(tmp_path / "out/a.parquet")) == 176
