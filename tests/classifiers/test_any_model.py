"""Every kind of fastText classifier, against the library."""

from dataclasses import replace

import fasttext
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.base.kernels import text_buffers
from gneiss_core.classifiers.explanation import explanation_of
from gneiss_core.classifiers.general_model import GeneralModel
from gneiss_core.classifiers.kernel import text_terms
from gneiss_core.classifiers.losses import log_odds
from gneiss_core.classifiers.model_file import read_model_file
from gneiss_core.classifiers.usage import PREPARATIONS, Usage
from tests.classifiers.test_classifiers import AWKWARD, TOLERANCE, pieces
from tests.oracles import train

FIVE, MANY = ("hq", "b", "c", "d", "e"), tuple(f"l{n}" for n in range(300))
KINDS = {
    "many labels": {"labels": FIVE, "wordNgrams": 2},
    "more labels than dimensions": {"labels": FIVE, "dim": 3, "wordNgrams": 3},
    "one-vs-all": {"labels": FIVE, "loss": "ova"},
    "negative sampling": {"loss": "ns", "wordNgrams": 2},
    "a tree": {"labels": ("hq", *MANY[:40]), "loss": "hs"},
    "a tree of two": {"loss": "hs"},
    "character n-grams": {"minn": 2, "maxn": 4, "wordNgrams": 2, "minCount": 2},
    "single characters": {"minn": 0, "maxn": 3, "labels": FIVE},
    "long runs of words": {"wordNgrams": 40},
    "labels with another prefix": {"label": "#", "wordNgrams": 2},
    "quantized": {"quantize": {"dsub": 3}, "labels": FIVE},
    "pruned": {"quantize": {"cutoff": 900, "qnorm": True}, "wordNgrams": 2, "minn": 3, "maxn": 5},
    "pruned words": {"quantize": {"cutoff": 600}},
    "quantized output": {"quantize": {"qout": True, "qnorm": True}, "labels": MANY, "lines": 4000, "loss": "hs"},
}
words = st.lists(
    st.one_of(pieces, st.sampled_from(["#hq", " #cc ", "The", ".", "İ", "\u039f\u03a3 "])), max_size=30
).map("".join)


@pytest.fixture(scope="module", params=KINDS)
def pair(request, tmp_path_factory, demo):
    options, path = dict(KINDS[request.param]), tmp_path_factory.mktemp("any") / "model.bin"
    quantize, lines = options.pop("quantize", None), options.pop("lines", 120)
    library = train(path, [text[:150] for text in demo["text"].tolist() * 10][:lines], **options)
    if quantize is not None:
        library.quantize(**quantize)
        library.save_model(str(path))
    file = read_model_file(path)
    GeneralModel.fold(file, Usage()).save(path.parent, "m")
    description = GeneralModel.fold(file, Usage()).description
    return GeneralModel.open(path.parent, "m", description, Usage(positive={file.label_names[0]: 1})), library


def all_chances(library, texts):
    """In a tree, the library's offsets can add up to a probability over 1."""
    predictions = (dict(zip(*library.predict(text.replace("\n", " "), k=-1), strict=True)) for text in texts)
    return np.array([[found.get(label, 0) for label in library.labels] for found in predictions]).clip(max=1)


def assert_like_library(model, library, texts):
    theirs, ours = all_chances(library, texts), model.probabilities(pa.array(texts, pa.string()))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE)
    found = model.classify(pa.array(texts, pa.string()), "m")
    if len(library.labels) > 2:
        tops = [model.description.labels.index(label) for label in found["m_label"]]
        np.testing.assert_allclose(theirs[range(len(texts)), tops], theirs.max(axis=1), rtol=0, atol=TOLERANCE)
        np.testing.assert_allclose(found["m_confidence"], theirs.max(axis=1), rtol=0, atol=TOLERANCE)


def test_documents_and_awkward_text(pair, demo):
    """The longest word is left out: over its million character n-grams, the library's own sum drifts."""
    assert_like_library(*pair, [*demo["text"][200:230], "é" * 2000, *(text for text in AWKWARD if len(text) < 9000)])


@settings(max_examples=40)
@given(st.lists(words, min_size=1, max_size=4))
def test_any_text(pair, texts):
    assert_like_library(*pair, texts)


@settings(max_examples=25)
@given(words, st.sets(st.sampled_from(list(PREPARATIONS))))
def test_contributions_add_up_and_land_on_the_original_words(pair, text, steps):
    model = replace(pair[0], usage=pair[0].usage.model_copy(update={"prepare": tuple(steps)}))
    terms = model.terms(pa.array([text]))
    explanation, score = explanation_of(text, terms, model.usage), model.classify(pa.array([text]), "m")["m"][0]
    step = 1 / 128 if model.description.loss in ("ova", "ns") else 3e-4  # of the library's table, or its offsets
    assert 1 / (1 + np.exp(-explanation.contributions.sum())) == pytest.approx(score, abs=step)
    for index, (start, end) in enumerate(terms.spans[:-1]):
        read = terms.data[start:end].tobytes().decode()
        assert model.usage.prepared(explanation.word(index)).strip().casefold() == read.casefold()


def test_a_words_contribution_is_what_it_does_to_the_score(pair, demo):
    """Their constant aside, the terms are the slope of the log-odds as all the rows are scaled."""
    model, texts = pair[0], pa.array([demo["text"][0]])
    logits = model._logits(texts, 1)
    odds = [log_odds(model.description.loss, logits * k, model._tree, model._weights)[0][0] for k in (1, 1 + 1e-6)]
    terms = model.terms(texts)
    raw = text_terms(
        *text_buffers(texts),
        *model._arrays,
        0,
        log_odds(model.description.loss, logits, model._tree, model._weights)[1] @ model.output,
    )[3]
    assert raw.sum() == pytest.approx((odds[1] - odds[0]) * 1e6, abs=1e-4)
    np.testing.assert_array_equal(terms.values[:-1], raw[:-1])


def test_lid_176(lid, demo):
    texts = [*demo["text"], "Ceci est une phrase en français.", "Это русский текст.", "これは日本語の文章です。"]
    model = GeneralModel.fold(read_model_file(lid), Usage())
    assert_like_library(model, fasttext.load_model(str(lid)), texts)
    assert model.classify(pa.array(texts[-3:]), "l")["l_label"].tolist() == ["fr", "ru", "ja"]
