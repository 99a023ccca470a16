"""On generated columns and layouts, every route keeps the expected rows, or raises."""

import json
import os
import subprocess

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gneiss_core
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.sweep import sweep
from gneiss_core.base.errors import GneissError
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.writers import write_file
from gneiss_core.ensemble.deciding import ScoringRun
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export import pipelines
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer
from tests.corpus.test_filter import run_filter
from tests.export.generated_corpora import generate_corpus
from tests.export.test_routes import peer

SEEDS = range(int(os.environ.get("GNEISS_TEST_CASES", 12)))
RECIPE = Recipe(models="starter")


def read_parquet_ids(directory):
    paths = directory.rglob("*.parquet")
    return sorted(name for path in paths for name in pq.ParquetFile(path).read(["id"])["id"].to_pylist())


def query_export(setting, corpus, starter):
    """Run the SQL export on what `gneiss score` writes without the setting."""
    run = ScoringRun(find_sources([str(corpus)]), RECIPE, ModelScorer(starter), PRESETS["readability"], 1)
    write_file(run, scored := corpus.with_name("scored.parquet"))
    result = duckdb.connect().sql(pipelines.duckdb_sql(setting).replace("scored.parquet", str(scored))).to_arrow_table()
    assert result.num_columns == len(pq.read_schema(scored))
    return result["id"].to_pylist()


def create_gate_setting(column, **gate):
    return Setting(name="s", added_gates={"extra": {"column": column, **gate}}, rule="extra")


@pytest.mark.parametrize("seed", SEEDS)
def test_filter_app_python_and_sql_keep_the_expected_rows(home, tmp_path, starter, seed):
    corpus, setting, expected_ids = generate_corpus(seed, tmp_path / "in")
    run_filter(setting, corpus, tmp_path / "out", starter)
    assert read_parquet_ids(tmp_path / "out/kept") == expected_ids
    scored = gneiss_core.score(corpus, "starter", setting)
    assert sorted(scored["id"][scored["gneiss_kept"]]) == expected_ids
    assert query_export(setting, corpus, starter) == scored["id"][scored["gneiss_kept"]].tolist()
    sample = gneiss_core.load_sample("generated", corpus, "starter")
    assert retention(sample, [setting])["documents"][0] == len(expected_ids)
    assert sweep(sample, setting, "extra").current["documents"] == len(expected_ids)
    documents = read_rows(sample, range(len(scored)))
    assert documents.overview(setting)["Verdict"].map(["Kept"].__eq__).tolist() == scored["gneiss_kept"].tolist()
    assert all(documents.inspect(row, setting).explanation() for row in (0, 5, 13))


def test_sql_raises_where_files_spell_a_column_in_two_cases(home, tmp_path, starter):
    (corpus := tmp_path / "in").mkdir()
    for name in ("weight", "Weight"):
        pq.write_table(
            pa.table({"id": [name], "text": ["Some words."], name: [1]}), corpus / f"{name[0] == 'w'}.parquet"
        )
    run_filter(setting := create_gate_setting("weight"), corpus, tmp_path / "out", starter)
    assert read_parquet_ids(tmp_path / "out/kept") == ["Weight", "weight"]
    sample = gneiss_core.load_sample("cases", corpus, "starter")
    assert retention(sample, [setting])["documents"][0] == 2
    assert read_rows(sample, [0, 1]).overview(setting)["Verdict"].tolist() == [["Kept"]] * 2
    with pytest.raises(duckdb.Error, match="different letter cases"):
        query_export(setting, corpus, starter)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("x", "1_000"),
        ("x", "0x10"),
        ("x", "0,95"),
        ("x", "90%"),
        ("x", "1e999"),
        ("x", [0.9]),
        ("x.0", "0.9"),
        ("y", 1),
    ],
)
def test_unparsable_or_absent_column_raises_on_every_route(home, tmp_path, starter, path, value):
    (corpus := tmp_path / "in").mkdir()
    pq.write_table(table := pa.table({"id": ["a"], "text": ["Some words."], "x": [value]}), corpus / "a.parquet")
    setting, sample = create_gate_setting(path), gneiss_core.load_sample("bad", corpus, "starter")
    for route in (
        lambda: run_filter(setting, corpus, tmp_path / "out", starter),
        lambda: gneiss_core.score(corpus, "starter", setting),
        lambda: gneiss_core.score(table, "starter", setting),
        lambda: gneiss_core.score_batch(table, "starter", setting),
        lambda: retention(sample, [setting]),
        lambda: query_export(setting, corpus, starter),
    ):
        with pytest.raises((GneissError, duckdb.InvalidInputException), match=f"column (called )?'{path}'"):
            route()


def write_cases(directory, seeds, export):
    corpora = [generate_corpus(seed, directory / str(seed) / "in") for seed in seeds]
    for corpus in corpora:
        corpus.directory.with_name("export").write_text(export(corpus.setting))
    return corpora


DPK_SCRIPT = """
import json, sys
from pathlib import Path
from dpk_filter.transform import FilterTransform
import pyarrow.parquet as pq
for directory in map(Path, sys.argv[1:]):
    arguments, ids = json.loads(directory.with_name("export").read_text()), []
    transform = FilterTransform({name.removeprefix("filter_"): value for name, value in arguments.items()})
    try:
        for path in directory.rglob("*.parquet"):
            ids += transform.transform(pq.ParquetFile(path).read())[0][0]["id"].to_pylist()
    except Exception as error:
        ids = [str(error)]
    directory.with_name("ids.json").write_text(json.dumps(sorted(ids)))
"""


def test_dpk_keeps_the_expected_rows_or_raises(tmp_path):
    corpora = write_cases(tmp_path, SEEDS, pipelines.dpk_configuration)
    subprocess.run([peer("dpk"), "-c", DPK_SCRIPT, *(corpus.directory for corpus in corpora)], check=True)
    for directory, setting, expected_ids in corpora:
        actual = json.loads(directory.with_name("ids.json").read_text())
        if setting.gate_columns == ["score"]:
            assert "differ only in letter case" in actual[0], setting
        elif list(directory.rglob("shard=*")):  # DPK reads no partitions.
            assert "There is no column 'shard'" in actual[0], setting
        else:
            assert actual == expected_ids, setting


# One process runs every exported script, since each start takes seconds.
SCRIPT_RUNNER = """
import json, runpy, sys
from gneiss_core.base import kernels
import loky
for cores, script, *arguments in json.loads(sys.argv[1]):
    loky.cpu_count = lambda: cores
    kernels.all_cores.cache_clear()
    sys.argv = [script, *arguments]
    try:
        runpy.run_path(script, run_name="__main__")
        print("RESULT ok")
    except (Exception, SystemExit) as error:
        print("RESULT", " ".join(str(error).split()))
"""


def run_scripts(environment_name, commands):
    python = peer(environment_name)
    environment = os.environ | {"PYSPARK_PYTHON": str(python), "SPARK_LOCAL_IP": "127.0.0.1"}
    environment["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"  # These jobs are too short to repay Java's optimizer.
    arguments = [python, "-c", SCRIPT_RUNNER, json.dumps(commands, default=str)]
    output = subprocess.run(arguments, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.removeprefix("RESULT ") for line in output.splitlines() if line.startswith("RESULT ")]


def test_datatrove_keeps_the_expected_rows_and_refuses_another_job(tmp_path):
    corpora = write_cases(tmp_path, SEEDS[:6], lambda setting: pipelines.datatrove_pipeline(setting, RECIPE))
    commands = [[1, c.directory.with_name("export"), c.directory, c.directory.with_name("out")] for c in corpora]
    _, script, source, target = commands[0]
    (tmp_path / "absent.py").write_text(pipelines.datatrove_pipeline(create_gate_setting("y"), RECIPE))
    (tmp_path / "bad.jsonl").write_text('{"text": "Words.", "y": "90%"}\n{"text": "Words.", "y": 1}\n')
    commands += [
        [3, script, source, target],
        [1, commands[1][1], source, target],
        [1, script, commands[1][2], target],
        [1, tmp_path / "absent.py", source, tmp_path / "absent"],
        *[[1, tmp_path / "absent.py", tmp_path / "bad.jsonl", tmp_path / "bad"]] * 2,
    ]
    expected = ["ok"] * 7 + ["another setting", "another list of inputs", "no column 'y'", *["could not be read"] * 2]
    for actual, message in zip(run_scripts("datatrove", commands), expected, strict=True):
        assert message == actual or (message != "ok" and message in actual), (message, actual)
    for directory, setting, expected_ids in corpora:
        (path,) = directory.with_name("out").glob("kept/*")
        assert (path.name, sorted(pd.read_json(path, lines=True)["id"])) == ("00000.jsonl.gz", expected_ids), setting
