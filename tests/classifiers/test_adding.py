"""Adding a classifier, and what can then be done with it."""

import json
import re

import duckdb
import fasttext
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import spearmanr

import gneiss_core
from gneiss_core.analysis.browsing import Scan
from gneiss_core.analysis.classifier_pairs import classifier_pair, overlap
from gneiss_core.analysis.learnt import term_pattern
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.slices import slices
from gneiss_core.analysis.verdict_change import smallest_flip
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import silent
from gneiss_core.classifiers import added, fetching
from gneiss_core.classifiers.choice import open_models
from gneiss_core.classifiers.published import Published
from gneiss_core.classifiers.usage import PREPARATIONS
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.links import from_parameters, to_parameters
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.export.pipelines import duckdb_sql
from gneiss_core.signals.catalogue import label_of, score_of
from tests.classifiers.test_any_model import all_chances
from tests.command import gneiss
from tests.made_up import GNEISSWEB
from tests.oracles import library_scores, train

pytestmark = pytest.mark.slow  # each runs whole commands


def scores(texts, **options):
    return gneiss_core.score(list(texts), "starter", **options)


@pytest.mark.parametrize("labels", [("1", "0"), ("Low", "Mid", "High"), ("spam", "ham")])
def test_labels_that_are_not_plain_are_listed(home, tmp_path, demo, labels):
    train(tmp_path / "m.bin", demo["text"][:30].tolist(), labels)
    message = gneiss("models", "add", tmp_path / "m.bin", status=1).stderr
    assert all(words in message for words in (*labels, "--positive"))
    assert (message.count("Error"), added.names()) == (1, [])


def test_weights_preparation_and_fingerprints(home, tmp_path, demo):
    texts = demo["text"][:30].tolist()
    library = train(path := tmp_path / "edu.bin", texts, ("Low", "Mid", "High"), wordNgrams=2)
    steps = [word for step in PREPARATIONS for word in ("--prepare", step)]
    gneiss("models", "add", path, "--positive", "High=1", "--positive", "mid=0.5", *steps)
    added.add(path, "quality", positive=["High"])
    added.add(path, "other", positive=["High"], prepare=["lowercase"])
    prepared = [re.sub(r"([.!?,'/()])", r" \1 ", text.lower()).replace("\n", " <newline> ") for text in texts]
    expected = sum(w * library_scores(library, prepared, f"__label__{k}") for k, w in (("High", 1), ("Mid", 0.5)))
    found = scores(texts)
    np.testing.assert_allclose(found["gneiss_edu"], expected, atol=2e-5, rtol=0)
    np.testing.assert_allclose(
        found["gneiss_quality"], library_scores(library, texts, "__label__High"), atol=2e-5, rtol=0
    )
    assert found["gneiss_edu_label"].tolist() == [library.predict(text)[0][0][9:] for text in prepared]
    assert len(set(added.fingerprints().values())) == 3
    for positive, words in ((["Top"], "and not 'Top'"), (["High=2"], "from 0 to 1"), (["Low", "Mid", "High"], "alike")):
        with pytest.raises(GneissError, match=words):
            added.add(path, "wrong", positive=positive)


def test_a_lower_case_model_is_given_lower_case_text(home, tmp_path, demo):
    texts = demo["text"][:60].tolist()
    (folder := tmp_path / "mine").mkdir()
    library = train(folder / "dclm.bin", [text.lower() for text in texts])
    assert "lower-cased" in gneiss("models", "add", folder / "dclm.bin", "--name", "low").stderr
    added.add(folder / "dclm.bin", "raw", prepare=["none"])
    found, lowered = gneiss_core.score(texts, folder, "dclm"), library_scores(library, [text.lower() for text in texts])
    for name, expected in (("low", lowered), ("dclm", lowered), ("raw", library_scores(library, texts))):
        np.testing.assert_allclose(found[f"gneiss_{name}"], expected, atol=2e-5, rtol=0)


def test_from_the_hub(hub, home, tmp_path, demo):
    library = train(tmp_path / "m.bin", demo["text"][:30].tolist(), ("1", "0"))
    hub.files["lab/pre-select"] = {"model.bin": (tmp_path / "m.bin").read_bytes()}
    gneiss("models", "add", "hf://lab/pre-select/model.bin", status=1)
    gneiss("models", "add", "hf://lab/pre-select/model.bin", "--positive", "1")
    assert scores(["the cat"])["gneiss_pre_select"][0] == pytest.approx(
        library_scores(library, ["the cat"], "__label__1")[0], abs=2e-5
    )
    assert (len(hub.sent), list(home.rglob("*.bin"))) == (1, [])


def test_a_language_is_a_category_on_every_route(home, stars, lid, demo, tmp_path, monkeypatch):
    assert "Its top label is a category" in gneiss("models", "add", lid, "--name", "language").stderr
    before = {path.name: path.stat().st_mtime_ns for path in stars.folder.glob("*.parquet")}
    sample = gneiss_core.add_signals(stars)
    assert (sample.folder, before) == (
        stars.folder,
        {name: (stars.folder / name).stat().st_mtime_ns for name in before},
    )

    library = fasttext.load_model(str(lid))
    chances = all_chances(library, demo["text"])
    is_english = (chances.argmax(axis=1) == library.labels.index("__label__en")) & (chances.max(axis=1) > 0.65)
    gates = [AddedGate.on(label_of("language"), labels=["en", label]) for label in ("ceb", "it's")]
    setting, quoted_setting = (with_gate(GNEISSWEB, "english", gate, 0.65).changed(rule="english") for gate in gates)
    assert from_parameters(to_parameters(quoted_setting), {}) == quoted_setting
    with pytest.raises(GneissError, match="has no label"):
        gneiss_core.compare(sample, [quoted_setting])
    assert 300 < gneiss_core.compare(sample, [setting]).table["documents"][0] == is_english.sum() < 432
    by_language = slices(sample, setting, "language label", "documents").set_index("title")
    assert by_language["documents"].sum() == by_language["documents"]["en"] == is_english.sum()
    other = read_rows(sample, [int(chances.argmax(axis=1).argmax())]).inspect(0, setting)
    assert "not en or ceb" in other.explanation()[0]
    assert smallest_flip(other) is None

    monkeypatch.chdir(tmp_path)
    setting.write(tmp_path / "s.json")
    demo.to_parquet("a.parquet")
    gneiss("score", "a.parquet", "-o", "scored.parquet", "--models", "starter")
    gneiss("filter", "scored.parquet", "-o", "out", "--models", "columns", "--setting", "s.json")
    for kept in (duckdb.sql(duckdb_sql(quoted_setting)).df(), pd.read_parquet("out/kept")):
        assert kept["id"].tolist() == demo["id"][is_english].tolist()


def test_what_format_1_left_to_the_library_is_folded_once(home, demo):
    (folder := home / "models/added/old").mkdir(parents=True)
    texts = demo["text"][:30].tolist()
    library = train(folder / "old.bin", texts, ("old", "b", "c"), minn=2, maxn=3)
    provenance = {"name": "added", "fingerprints": {"old": "abc"}}
    manifest = {"format": 1, "provenance": provenance, "lanes": [], "unfolded": {"old": "old.bin"}}
    (folder / "models.json").write_text(json.dumps(manifest))
    for _ in range(2):
        found = open_models("starter").classify(pa.array(texts))["old"]
        np.testing.assert_allclose(found, library_scores(library, texts, "__label__old"), atol=2e-5, rtol=0)
    assert (added.fingerprints(), (folder / "old.bin").exists()) == ({"old": "abc"}, False)


@pytest.mark.parametrize("prepare", [[], list(PREPARATIONS)])
def test_what_it_has_learnt_equals_the_sum_of_the_explanations(home, stars, tmp_path, demo, monkeypatch, prepare):
    train(tmp_path / "m.bin", demo["text"][:60].tolist(), wordNgrams=2)
    added.add(tmp_path / "m.bin", "mine", prepare=prepare)
    models, sample = open_models("starter"), gneiss_core.add_signals(stars)
    each = [models.explain(text, "mine").strongest(10**6).assign(row=row) for row, text in enumerate(demo["text"])]
    every = pd.concat(each).query("not term.str.endswith('(end of text)')")
    totals = every.groupby("term")["contribution"].sum() / len(demo)
    table = gneiss_core.learnt(sample, "mine").table
    np.testing.assert_allclose(table["contribution"], totals[table["term"]], rtol=1e-9)
    assert {totals.idxmax(), totals.idxmin()} <= set(table["term"])
    for term in table["term"][::9]:
        scan = Scan(sample, term_pattern(term, models.usage("mine")))
        scan.job.wait()
        assert scan.rows["gneiss_row"].to_pylist() == every["row"][every["term"] == term].tolist(), term
    added.remove("mine")
    assert gneiss_core.learnt(sample, "mine").table.equals(table)


def test_classifier_against_classifier(stars, frame):
    a, b = frame["gneiss_dclm"], frame["gneiss_quality"]
    pair = classifier_pair(stars, score_of("dclm"), score_of("quality"))
    assert pair.correlation == pytest.approx(spearmanr(a, b).statistic)
    assert (pair.density["documents"].sum(), pair.far_apart[0][0]) == (432, (a.rank() - b.rank()).idxmax())
    shared = overlap(stars, score_of("dclm"), score_of("quality"), 0.25, "documents")
    assert (shared.shares, shared.both) == (
        (0.25, 0.25),
        len(set(a.nlargest(108).index) & set(b.nlargest(108).index)) / 432,
    )


def test_a_mirror_a_renamed_repository_and_a_limit(hub, home, tmp_path, demo):
    train(tmp_path / "m.bin", demo["text"][:30].tolist())
    hub.files["lab/new-name"], hub.is_a_mirror, hub.limited = {"m.bin": (tmp_path / "m.bin").read_bytes()}, True, 1
    gneiss("models", "add", "hf://lab/old-name/m.bin")
    assert added.names() == ["m"]
    for status in (401, 402):
        hub.refusals["lab/paid"] = status
        assert "Ask your administrator" in gneiss("models", "add", "hf://lab/paid/x.bin", status=1).stderr


def test_a_download_from_the_real_hub_continues(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    try:
        download = fetching.plan_download(Published("openai-community/gpt2", "tokenizer.json"), tmp_path)
    except GneissError as error:
        pytest.skip(str(error))
    fetching.fetch(download, "", silent)
    whole = download.path.read_bytes()
    download.path.write_bytes(whole[:500_000])
    fetching.fetch(download, "", silent)
    assert (download.path.read_bytes(), len(json.loads(whole)["model"]["vocab"])) == (whole, 50_257)
