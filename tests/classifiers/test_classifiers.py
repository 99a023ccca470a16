import os
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import fasttext
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import read_only
from gneiss_core.classifiers import folded_tables
from gneiss_core.classifiers.folded_tables import FoldedTables
from gneiss_core.classifiers.folders import open_folder
from gneiss_core.classifiers.kernel import ANY_REACH, WINDOW
from gneiss_core.classifiers.model_file import read_model_file
from gneiss_core.signals.from_text import signals_of
from tests.oracles import library_scores, train

TOLERANCE = 2e-5

AWKWARD = [
    "",
    " \t\r\n\v\f\0",
    "the\0cat\0sat",
    "before </s> after the end",
    "</s>",
    "a</s> </s>b <s> </s",
    "__label__hq the __label__x cat __label__ _label__ __label_ x__label__",
    "the __label__cc",
    "中文没有空格 русский текст عربي हिन्दी 😀 é",
    "no\u00a0break\u2028line\u0085next\x1cfile",
    "x" * 300_000,
    *(" ".join(["the", "of", "and"][n % 3] for n in range(count)) for count in range(WINDOW - 2, WINDOW + 3)),
    *("the " * count + end for count in (WINDOW - 1, WINDOW) for end in ("", "</s> of", "__label__x", "__label__x of")),
]

# They differ in n-grams, dimension, buckets, vocabulary and the order of the labels.
MIXED_SET = {
    "dclm": {"wordNgrams": 2},
    "quality": {"wordNgrams": 3, "labels": ("cc", "hq"), "dim": 5},
    "technology": {"wordNgrams": 1, "minCount": 3},
    "science": {"wordNgrams": 2, "bucket": 977, "labels": ("cc", "science"), "dim": 16},
    "medical": {"wordNgrams": 3, "bucket": 20_000, "minCount": 2},
    "education": {"wordNgrams": 5, "bucket": 977, "labels": ("lessons", "cc")},
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("mixed")
    library = {
        name: train(folder / f"{name}.bin", demo["text"][seed::2].tolist(), seed=seed, **options)
        for seed, (name, options) in enumerate(MIXED_SET.items())
    }
    models = open_folder(folder)
    assert set(models.manifest.lanes) == set(MIXED_SET)
    return models, library


def assert_like_library(models, library, texts):
    scores = models.classify(pa.array(texts, pa.string()))
    for name, model in library.items():
        positive = next(label for label in model.labels if label != "__label__cc")
        np.testing.assert_allclose(scores[name], library_scores(model, texts, positive), rtol=0, atol=TOLERANCE)


def test_awkward_text(mixed):
    assert_like_library(*mixed, AWKWARD)


def test_a_nearly_full_vocabulary_finds_the_same_words(mixed, demo, monkeypatch):
    roomy = mixed[0].tables
    monkeypatch.setattr(folded_tables, "SPARE_SLOTS", 0)
    monkeypatch.setattr(folded_tables, "MAX_LOAD", 0.995)
    crowded = FoldedTables.merge([roomy.unmerge(lane) for lane in range(len(MIXED_SET))])
    assert {0, 1, ANY_REACH} <= set(crowded.reach)
    texts = pa.array([*demo["text"], *demo["text"].str.upper()])
    np.testing.assert_array_equal(crowded.probabilities(texts), roomy.probabilities(texts))


def test_an_ngram_weight_that_is_no_number_is_damage(mixed):
    intact = mixed[0].tables
    damaged = replace(intact, ngram_weights=read_only(np.full_like(intact.ngram_weights, np.nan)))
    with pytest.raises(GneissError, match="damaged"):
        damaged.probabilities(pa.array(["the cat sat"]))


def test_demo_documents(mixed, demo):
    assert_like_library(*mixed, demo["text"].tolist())


def test_real_web_text(mixed, web):
    assert_like_library(*mixed, web["text"][:2000].tolist())


pieces = st.one_of(
    st.text(max_size=6),
    st.sampled_from([" ", " ", "\n", "\0", "\t", "\r", "the", " of ", " and ", "</s>", "__label__", "é", "для"]),
)


@settings(max_examples=300)
@given(st.lists(st.lists(pieces, max_size=30).map("".join), max_size=5))
def test_any_text(mixed, texts):
    assert_like_library(*mixed, texts)


def test_five_megabytes_against_a_float64_sum_of_the_library_rows(mixed, demo):
    """The library sums in float32 and drifts here, so its rows are the oracle."""
    models, library = mixed
    model = library["dclm"]
    words = demo["text"][0].split()
    words = [*words * (5_000_000 // len(" ".join(words))), "</s>"]

    def fnv(word):
        value = 2166136261
        for byte in struct.unpack(f"{len(word.encode())}b", word.encode()):
            value = (value ^ byte % 2**32) * 16777619 % 2**32
        return value - 2**32 * (value >= 2**31)

    hashes, ids = ({word: find(word) for word in set(words)} for find in (fnv, model.get_word_id))
    rows = [ids[word] for word in words if ids[word] >= 0]
    pairs = pairwise(words)
    rows += [len(model.words) + (hashes[a] * 116049371 + hashes[b]) % 2**64 % 5003 for a, b in pairs]
    hq, cc = model.get_output_matrix().astype(float) @ model.get_input_matrix().astype(float)[rows].mean(axis=0)
    score = models.classify(pa.array([" ".join(words[:-1])]))["dclm"][0]
    assert score == pytest.approx(1 / (1 + np.exp(cc - hq)), abs=1e-7)


@settings(max_examples=150)
@given(
    st.one_of(st.lists(pieces, max_size=30).map("".join), st.sampled_from(AWKWARD)), st.sampled_from(list(MIXED_SET))
)
def test_word_contributions_add_up_to_the_logit(mixed, text, name):
    models, _ = mixed
    explanation = models.explain(text, name)
    score = models.classify(pa.array([text]))[name][0]
    assert 1 / (1 + np.exp(-explanation.contributions.sum())) == pytest.approx(score, abs=1e-12)
    assert explanation.strongest(10**6)["contribution"].sum() == pytest.approx(explanation.logit, abs=1e-9)
    words = [word for word in fasttext.tokenize(text.replace("\n", " ")) if not word.startswith("__label__")]
    read = words[: words.index("</s>")] if "</s>" in words else words
    assert [explanation.word(index) for index in range(len(explanation.starts) - 1)] == read
    assert bool(explanation.unread) <= ("</s>" in words)


def test_each_word_gets_its_own_row_and_half_of_each_pair(mixed):
    models, library = mixed
    model = library["dclm"]
    direction = np.subtract(*model.get_output_matrix().astype(float))
    explanation = models.explain("the cat_unknown and </s> never read", "dclm")
    own = [model.get_input_vector(model.get_word_id(word)) @ direction for word in ("the", "and", "</s>")]
    rows = 3 + 3  # three known words and three pairs
    assert explanation.terms[:, 0] * rows == pytest.approx([own[0], 0, own[1], own[2]], abs=1e-5)
    pairs = explanation.terms[:, 1]
    assert explanation.contributions[1] == pytest.approx((pairs[0] + pairs[1]) / 2)
    assert explanation.unread == " never read"


def test_slices_threads_and_visitors_do_not_change_scores(mixed, demo):
    models, _ = mixed
    texts = pa.array([*demo["text"].tolist() * 4, "", None])
    expected = models.classify(texts, workers=1)["quality"]
    with ThreadPoolExecutor(4) as visitors:
        for scores in visitors.map(lambda workers: models.classify(texts, workers), [2, 3, 5, 8]):
            np.testing.assert_array_equal(scores["quality"], expected)
    np.testing.assert_array_equal(models.classify(texts[7:900])["quality"], expected[7:900])


@pytest.fixture(scope="module", params=["plain", "quantized"])
def tiny_model(tmp_path_factory, request):
    path = tmp_path_factory.mktemp("tiny") / "model.bin"
    model = train(path, ["one two three", "four five"] * 10, wordNgrams=2, bucket=300, dim=2)
    if request.param == "quantized":
        model.quantize(cutoff=280, qnorm=True)
        model.save_model(str(path))
    return path.read_bytes()


def test_a_file_cut_anywhere_is_called_truncated(tmp_path, tiny_model):
    for length in [*range(4, 330), *range(330, len(tiny_model), 17), len(tiny_model) - 1]:
        (tmp_path / "dclm.bin").write_bytes(tiny_model[:length])
        with pytest.raises(GneissError, match=r"dclm\.bin is truncated"):
            read_model_file(tmp_path / "dclm.bin")


def test_a_damaged_file_is_refused_or_still_gives_probabilities(tmp_path, tiny_model):
    random = np.random.default_rng(0)
    refused = 0
    for attempt in range(250):
        damaged = bytearray(tiny_model)
        damaged[random.integers(330 if attempt % 3 else len(damaged))] = random.choice([0, 1, 127, 128, 255])
        (tmp_path / "dclm.bin").write_bytes(damaged)
        os.utime(tmp_path / "dclm.bin", (attempt, attempt))
        try:
            scores = open_folder(tmp_path).classify(pa.array(["one two five six", ""]))["dclm"]
        except GneissError:
            refused += 1
        else:
            assert ((scores >= 0) & (scores <= 1)).all()
    assert 20 < refused < 230


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_another_kind_of_file(tmp_path, content):
    (tmp_path / "dclm.bin").write_bytes(content)
    with pytest.raises(GneissError, match="not a fastText model"):
        open_folder(tmp_path)


def test_word_vectors_are_no_classifier(tmp_path):
    (tmp_path / "text").write_text("one two three four\n" * 50)
    vectors = fasttext.train_unsupervised(str(tmp_path / "text"), dim=2, bucket=10, epoch=1, thread=1, verbose=0)
    vectors.save_model(str(tmp_path / "dclm.bin"))
    with pytest.raises(GneissError, match="word vectors, not a classifier"):
        open_folder(tmp_path)


@pytest.mark.parametrize(("labels", "message"), [(("hq",), "needs two labels"), (("en", "fr"), "positive class")])
def test_labels_that_give_no_hq(tmp_path, labels, message):
    train(tmp_path / "dclm.bin", ["one two"] * 20, labels)
    with pytest.raises(GneissError, match=message):
        open_folder(tmp_path)


def test_official_file_names_and_missing_models(tmp_path, demo):
    library = {"science": train(tmp_path / "fasttext_science.bin", demo["text"][:20].tolist())}
    models = open_folder(tmp_path)
    assert [signal.name for signal in signals_of(models) if signal.model] == ["science"]
    assert_like_library(models, library, ["the cat sat"])
    shutil.copy(tmp_path / "fasttext_science.bin", tmp_path / "science.bin")
    with pytest.raises(GneissError, match="holds both"):
        open_folder(tmp_path)


def test_a_changed_model_or_a_damaged_cache_is_folded_again(tmp_path, home, demo):
    folder, texts = tmp_path / "models", demo["text"][:20].tolist()
    folder.mkdir()
    train(folder / "dclm.bin", texts, wordNgrams=2)
    before = open_folder(folder).provenance
    library = {"dclm": train(folder / "dclm.bin", texts, seed=1, wordNgrams=2)}
    assert open_folder(folder).provenance != before
    (plan,) = home.rglob("ngram_plan.npy")
    np.save(plan, np.array([[2, 10**9, 0, 1]]))
    with pytest.raises(GneissError, match="damaged"):
        FoldedTables.open(plan.parent)
    assert_like_library(open_folder(folder), library, texts)
