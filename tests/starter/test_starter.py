from urllib.parse import urlsplit

import fasttext
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.signals.from_text import score_texts
from gneiss_core.starter import STARTER_MODELS
from scripts.train_starter import Classroom, _logits, targets
from scripts.train_tokenizer import in_band
from tests import oracles


def test_it_fits_in_twelve_megabytes():
    assert sum(file.stat().st_size for file in STARTER_MODELS.iterdir()) <= 12_000_000


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_they_are_real_fasttext_models(starter, demo, name):
    expected = oracles.library_scores(fasttext.load_model(str(STARTER_MODELS / f"{name}.bin")), demo["text"])
    np.testing.assert_allclose(starter.classify(pa.array(demo["text"].tolist()))[name], expected, rtol=0, atol=2e-5)


def test_the_training_script_reaches_its_targets_on_held_out_documents(web):
    """One fold of the model card's five. Science is the topic that scores lowest."""
    held_out = np.arange(len(web)) % 5 == 0
    classroom = Classroom(web[~held_out])
    for name, floor in {"science": 0.94, "quality": 0.90}.items():
        target = targets(web)[name]
        labels = target.labels[held_out].dropna()
        assert roc_auc_score(labels, _logits(classroom.train(target), web["text"][labels.index])) >= floor


def test_gneissweb_keeps_a_useful_share_and_every_threshold_matters(starter, web):
    signals = score_texts(pa.array(web.query("sampling == 'general'")["text"].tolist()), starter).to_pandas()
    setting = PRESETS["gneissweb"]
    kept = oracles.kept(signals, setting)
    assert 0.45 <= kept.mean() <= 0.80
    closed = {name: {name: 1.0} for name in CLASSIFIERS} | {
        "readability": {"readability": 0.0, "readability_key_topic": 0.0},
        "tokenization": {"tokenization_max": 0.0, "tokenization_key_topic_max": 0.0},
    }
    for gate, thresholds in closed.items():
        assert (oracles.kept(signals, setting.with_thresholds(**thresholds)) != kept).any(), gate


def test_gneissweb_drops_the_demos_junk_and_keeps_its_informative_pages(frame):
    kept = oracles.kept(frame, PRESETS["gneissweb"]).groupby(frame["kind"]).mean()
    assert kept[["spam", "boilerplate"]].max() <= 0.10
    assert kept[["paper", "tutorial", "reference"]].min() >= 0.85


def test_the_tokenizer_mostly_agrees_with_starcoders_on_held_out_documents(web, data):
    texts = web["text"][1::2]
    ours = in_band(texts, STARTER_MODELS / "tokenizer.json")
    assert (ours == in_band(texts, data / "reference/starcoder_tokenizer.json")).mean() >= 0.85


def test_dclm_favours_questions_and_answers_and_differs_from_quality(starter, demo):
    english = demo[demo["language"] == "en"].reset_index()
    ranks = score_texts(pa.array(english["text"].tolist()), starter).to_pandas().rank(pct=True)
    by_kind = ranks.groupby(english["kind"]).median()
    assert by_kind["gneiss_dclm"]["q&a"] > 0.75
    assert by_kind["gneiss_quality"]["paper"] > by_kind["gneiss_dclm"]["paper"] + 0.25
    assert ranks["gneiss_dclm"].corr(ranks["gneiss_quality"]) < 0.7


@pytest.mark.parametrize("text", ["x" * 3000, "日本語のテキストです。", "qwfp zxcv arst"], ids=range(3))
def test_text_with_no_known_word_passes_nothing(starter, text):
    assert max(score[0] for score in starter.classify(pa.array([text])).values()) < 0.002


def test_the_demo_is_large_varied_and_labelled(demo):
    assert demo["text"].nunique() == demo["text"].str[:60].nunique() == len(demo) >= 400
    assert set(demo["origin"]) == {"model-written"}
    assert all(urlsplit(url).hostname.endswith(".example") for url in demo["url"])
    assert demo["kind"].nunique() >= 15
    assert demo["language"].nunique() >= 10
