import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gneiss_core.analysis.retention import retention, undecided_documents
from gneiss_core.base.errors import GneissError
from gneiss_core.base.provenance import Provenance
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.loading import SampleRequest, load_sample, rescore
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.catalogue import score_of
from gneiss_core.signals.from_columns import ColumnScorer
from gneiss_core.signals.recipe import Recipe
from gneiss_core.starter import DEMO_DOCUMENTS
from tests.command import gneiss


def scored(*arguments):
    return pd.read_json(io.StringIO(gneiss("score", *arguments).stdout), lines=True, precise_float=True)


def sample_from(frame, home, name="a.parquet", **options):
    content = frame.to_parquet() if name.endswith("parquet") else frame.to_csv(index=False).encode()
    return load_sample(
        SampleRequest([Source.from_upload(name, content)], name, Recipe(models="columns"), **options), Workspace(home)
    )


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
@pytest.mark.parametrize("dropped", [[], ["text"]])
def test_dpks_output(data, home, name, dropped):
    sample = sample_from(pd.read_parquet(data / "reference/dpk_annotated.parquet").drop(columns=dropped), home, name)
    assert retention(sample, [PRESETS["gneissweb"], PRESETS["quality"]])["documents"].tolist() == [176, 67]
    assert (sample.info.models.name, sample.info.has_text) == ("official", not dropped)
    assert sample.info.rounded == ("quality", "technology", "science", "medical", "education")


def test_ibms_own_file_prefers_the_unrounded_scores(data):
    path = data / "reference/official_scores.parquet"
    rows = scored(path, "--models", "columns", "--setting", "dclm-or-quality")
    assert (rows["gneiss_kept"].sum(), (rows["gneiss_reason"] == "empty").sum(), len(rows)) == (7, 5, 15)
    present = rows[rows["text"] != ""]
    assert present["gneiss_quality"].tolist() == present["cosmo_10k_edu_fasttext_score"].clip(0).tolist()
    assert [(present["gneiss_dclm"] > 0.002).sum(), (present["gneiss_quality"] > 0.03).sum()] == [6, 2]
    assert rows["gneiss_tokens"].isna().all()  # FineWeb's token_count is GPT-2's
    assert "It needs tokens_per_char, which the file" in gneiss("score", path, "--models", "columns", status=1).stderr


def as_dpk_writes(hq):
    winning = np.floor(np.maximum(hq, 1 - hq) * 1000) / 1000
    return pd.DataFrame({"Cosmo_fastText_label": np.where(hq > 0.5, "hq", "cc"), "Cosmo_fastText_score": winning})


def test_floored_scores_decide_every_three_decimal_threshold_and_admit_the_others(home):
    hq = np.random.default_rng(0).random(5000) ** 3
    sample = sample_from(as_dpk_writes(hq), home)
    thresholds = [0.001, 0.03, 0.031, 0.499, 0.5, 0.501, 0.9]
    settings = [PRESETS["quality"].with_thresholds(quality=value) for value in thresholds]
    assert retention(sample, settings)["documents"].tolist() == [(hq > value).sum() for value in thresholds]
    assert undecided_documents(sample, settings[1]) == 0
    finer = PRESETS["quality"].with_thresholds(quality=0.0302)
    assert undecided_documents(sample, finer) == ((hq > 0.030) & (hq <= 0.031)).sum() > 0
    with pytest.raises(GneissError, match="no text"):
        rescore(sample.info.name, "copy", "starter", Workspace(home))


def test_the_command_says_when_a_threshold_is_too_fine(tmp_path):
    as_dpk_writes(np.array([0.0305])).to_parquet(tmp_path / "a.parquet")
    PRESETS["quality"].with_thresholds(quality=0.0302).write(tmp_path / "s.json")
    result = gneiss("score", tmp_path / "a.parquet", "--models", "columns", "--setting", tmp_path / "s.json")
    assert "between 0.03 and 0.031" in result.stderr


@pytest.mark.parametrize("suffix", ["parquet", "jsonl.gz", "csv"])
@pytest.mark.slow
def test_our_own_output_comes_back_unchanged(tmp_path, suffix):
    gneiss("score", DEMO_DOCUMENTS, "--models", "starter", "-o", tmp_path / f"o.{suffix}")
    first, again = (
        scored(DEMO_DOCUMENTS, "--models", "starter"),
        scored(tmp_path / f"o.{suffix}", "--models", "columns"),
    )
    pd.testing.assert_frame_equal(again.filter(like="gneiss_"), first.filter(like="gneiss_"), check_exact=True)


def test_mapped_columns(tmp_path, starter):
    pd.DataFrame({"mine": [0.6, 0.9], "token_count": [500, 20]}).to_parquet(tmp_path / "a.parquet")
    arguments = (tmp_path / "a.parquet", "--models", "columns", "--setting", "quality")
    rows = scored(*arguments, "--map", "quality=mine", "--map", "tokens=token_count")
    assert rows[["gneiss_quality", "gneiss_tokens"]].to_numpy().tolist() == [[0.6, 500], [0.9, 20]]
    assert rows["gneiss_tokens_per_char"].isna().all()
    assert rows["gneiss_models"][0].startswith("columns [")
    assert "Map them to signals" in gneiss("score", *arguments, status=1).stderr


@pytest.mark.parametrize(
    ("columns", "mapping", "message"),
    [
        ({"edu": [3.0]}, {"quality": "edu"}, "holds 3, but quality lies from 0 to 1"),
        ({"token_count": [500]}, {"tokens_per_char": "token_count"}, "holds 500"),
        ({"edu": ["high"]}, {"quality": "edu"}, "must hold numbers"),
        ({"edu": [0.1]}, {"quality": "ed"}, "no column called 'ed'"),
        ({"medical_score": [0.9, 0.6]}, {}, "either label"),
        ({"gneiss_dclm": [0.1, 0.2], "gneiss_models": ["a [dclm:1]", "b [dclm:2]"]}, {}, "different models"),
    ],
)
def test_columns_that_would_give_wrong_scores_are_refused(columns, mapping, message):
    with pytest.raises(GneissError, match=message):
        ColumnScorer(mapping).score(pa.table(columns), None)


def test_dpks_scores_count_as_the_official_sets(starter):
    scorer = ColumnScorer()
    scorer.score(pa.Table.from_pandas(as_dpk_writes(np.array([0.2]))), None)
    tuned = PRESETS["quality"].changed(tuned_on=scorer.provenance)
    assert tuned.obstacle(Provenance(name="official", fingerprints={"quality": "1a2b"}), [score_of("quality")]) is None
    assert "do not carry over" in tuned.obstacle(starter.provenance, [score_of("quality")])


@pytest.mark.parametrize(
    ("columns", "mapping"),
    [
        ({"science_score": [0.2]}, {}),
        ({"science_score": [0.9], "science_label": ["cc"], "doc_num_tokens": [5]}, {}),
        ({"dclm_fasttext_score": [0.2]}, {}),
        ({"dclm_fasttext_score": [0.9], "dclm_fasttext_label": ["cc"], "science_score": [0.2]}, {}),
        ({"dclm_fasttext_score": [0.2], "dclm_fasttext_label": ["cc"]}, {"quality": "dclm_fasttext_score"}),
        ({"mine": [20.0]}, {"eflaw": "mine"}),
        ({"gneiss_quality": [0.2]}, {"quality": "gneiss_quality"}),
        ({"science_score": [0.7]}, {"science": "science_score"}),
    ],
)
def test_only_dpks_and_ibms_columns_are_official(columns, mapping):
    scorer = ColumnScorer(mapping)
    scorer.score(pa.table(columns), None)
    assert scorer.provenance.title == "file's own columns"
    assert "official" not in [
        scorer.provenance.fingerprints.get(model) for model in ("science", "quality", "tokenizer")
    ]
