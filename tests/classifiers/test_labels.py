"""Ties for the top label, saturated probabilities and label encodings, against the library."""

import fasttext
import numpy as np
import pyarrow as pa
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers import added
from gneiss_core.classifiers.folders import open_folder
from gneiss_core.classifiers.general_model import GeneralModel
from gneiss_core.classifiers.model_file import read_model_file
from gneiss_core.classifiers.usage import Usage
from tests.classifiers.test_classifiers import TOLERANCE
from tests.oracles import train

WORDS = [f"w{index}" for index in range(300)]


def build_models(path, loss, label_count, transform_output):
    """Return the folded model and the library's, with `transform_output` applied to the output matrix."""
    library = train(path, WORDS, [f"l{index}" for index in range(label_count)], label_count, loss=loss)
    library.set_matrices(library.get_input_matrix(), transform_output(library.get_output_matrix()))
    library.save_model(str(path))
    return GeneralModel.fold(read_model_file(path), Usage()), library


def zero_most_rows(output):
    return output * (np.arange(len(output)) % 4 == 1)[:, None]


@pytest.mark.parametrize(
    ("loss", "label_count", "transform_output"),
    [
        pytest.param("ova", 6, lambda output: output * 50, id="ova-saturated"),
        pytest.param("ova", 13, lambda output: output / 100, id="ova-same-table-step"),
        pytest.param("ns", 5, lambda output: output * 50, id="ns-saturated"),
        pytest.param("softmax", 7, zero_most_rows, id="softmax-equal-rows"),
        pytest.param("hs", 6, np.zeros_like, id="hs-equal-branches"),
        pytest.param("hs", 13, np.zeros_like, id="hs-deeper-tree"),
    ],
)
def test_top_label_ties_match_library(tmp_path, loss, label_count, transform_output):
    model, library = build_models(tmp_path / "m.bin", loss, label_count, transform_output)
    expected = [library.predict(word)[0][0].removeprefix("__label__") for word in WORDS]
    assert model.classify(pa.array(WORDS), "m")["m_label"].tolist() == expected
    probabilities = np.sort(model.probabilities(pa.array(WORDS)))
    assert np.sum(probabilities[:, -1] == probabilities[:, -2]) > 50


def test_hierarchical_softmax_differs_only_where_library_exceeds_one(tmp_path):
    model, library = build_models(tmp_path / "m.bin", "hs", 80, lambda output: output * 20)
    expected = np.array([library.predict(word)[1][0] for word in WORDS])
    actual = model.classify(pa.array(WORDS), "m")["m_confidence"]
    assert (expected.max() > 1 + 5e-5, actual.max()) == (True, 1)
    np.testing.assert_allclose(actual, expected.clip(max=1), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("encoding", "labels"), [("gbk", ["法律", "体育"]), ("cp1251", ["норм", "спам"]), ("latin-1", ["café", "hq"])]
)
def test_non_utf8_labels_are_refused(home, tmp_path, encoding, labels):
    (tmp_path / "train.txt").write_text("".join(f"__label__{label} one\n" for label in labels), encoding=encoding)
    library = fasttext.train_supervised(str(tmp_path / "train.txt"), dim=2, epoch=1, thread=1, verbose=0)
    library.save_model(str(path := tmp_path / "dclm.bin"))
    with pytest.raises(GneissError, match=r"labels of .* are not UTF-8"):
        added.add(path, "mine")
    with pytest.raises(GneissError, match=r"labels of .* are not UTF-8"):
        open_folder(tmp_path)
