"""Folds a model's output matrix into its input matrix.

For two labels and softmax, that leaves one number a row. With v = output[hq] - output[cc], P(hq) = sigmoid(mean of
input[row] . v over a text's rows). The dot products do not depend on the text, so they are taken once, here.
"""

from dataclasses import dataclass

import numpy as np

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import read_only
from gneiss_core.classifiers.kernel import Keys, Sums, Weights, dictionary_keys
from gneiss_core.classifiers.model_file import ENTRY_TAIL, LABEL_PREFIX, ModelFile
from gneiss_core.classifiers.usage import Usage

CHUNK_FLOATS = 1 << 17


@dataclass(frozen=True)
class FoldedModel:
    word_keys: Keys
    word_weights: Weights
    ngram_weights: Weights
    word_ngrams: int


def fits_a_lane(model: ModelFile, usage: Usage) -> bool:
    """Whether the score is a sigmoid of the mean of one number a word and word n-gram."""
    return (
        (model.loss, len(model.labels), model.character_ngrams) == ("softmax", 2, (0, 0))
        and all(label.startswith(LABEL_PREFIX) for label in model.labels)
        and model.kept_buckets is None
        and (list(usage.positive.values()), usage.prepare) == ([1], ())
    )


def fold(model: ModelFile, positive: str) -> FoldedModel:
    """For a lane."""
    output, index = model.output.rows(), model.label_names.index(positive)
    with np.errstate(all="ignore"):
        direction = output[index] - output[1 - index]
    weights = read_only(projected(model, direction[None], 0, model.words + model.buckets)[:, 0])
    keys = dictionary_keys(*model.dictionary(), ENTRY_TAIL)
    return FoldedModel(keys, weights[: model.words], weights[model.words :], model.word_ngrams)


def projected(model: ModelFile, basis: Sums, first: int, count: int, spare: tuple[int, int] = (0, 0)) -> Weights:
    """These input rows' dot products with each row of `basis`, and then some spare rows and columns of zeros."""
    weights = np.zeros((count + spare[0], len(basis) + spare[1]), np.float32)
    step = max(CHUNK_FLOATS // basis.shape[1], 1)
    with np.errstate(all="ignore"):
        for start in range(0, count, step):
            rows, chunk = model.input.rows(first + start, min(step, count - start)), weights[start:count][:step]
            chunk[:, : len(basis)] = np.einsum("ij,kj->ik", rows, basis) if len(basis) == 1 else rows @ basis.T
            if not np.isfinite(chunk).all():
                raise diverged(model)
    return weights


def diverged(model: ModelFile) -> GneissError:
    return GneissError(f"{model.path} has weights that are not numbers. It is damaged, or training diverged.")
