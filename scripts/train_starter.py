"""Trains the six starter classifiers, and prints the cross-validated figures of their model card.

    python scripts/train_starter.py web.parquet gneiss_core/starter/models

There are only a few hundred positives for each classifier, too few for fastText alone. So a TF-IDF
teacher learns from the labels, and fastText learns from the teacher, starting from its weight for each word.
A topic classifier trains on passages of the whole corpus that the teacher labelled. The word weights of dclm
and quality are fitted directly, to follow the teacher on whole documents and to refuse junk: real spam, and
the model-written pages of starter_junk.txt.
"""

import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import fasttext
import numpy as np
import pandas as pd
import typer
from numpy.typing import NDArray
from scipy import optimize, sparse
from scipy.special import expit, logit
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import precision_score, recall_score
from sklearn.preprocessing import normalize

from gneiss_core.training.evaluation import roc_auc
from gneiss_core.training.examples import CC, HQ, training_text
from gneiss_core.training.fitting import fit

Floats = NDArray[np.float64]

FOLDS = 5
VOCABULARY, MIN_COUNT = 75_000, 1000
THEMES, THEME_WEIGHT = 200, 2.0
PASSAGE_WORDS = (60, 300)
LABEL_COPIES = 16
END_OF_TEXT_LOGIT = -60
JUNK_FILE = Path(__file__).with_name("starter_junk.txt")
RIDGE, STEPS = 5e-5, 50


class Lesson(NamedTuple):
    """Texts that should score on one side of GneissWeb's threshold."""

    shares: sparse.csr_matrix  # each word's share of each text
    side: int  # 1 for above, -1 for below
    goal: float  # the logit to get beyond, counted from the threshold's
    weight: float


class Target(NamedTuple):
    labels: pd.Series[float]  # 1, 0, or NaN where unknown
    # Two points, each a probability and the share of general web pages that should score above it.
    anchors: dict[float, float]
    weights: pd.Series[float] | None = None
    # A classifier that names any also learns junk, while it keeps these page formats above its threshold.
    favoured_formats: tuple[str, ...] = ()
    loyalty: float = 1  # how much following the teacher counts, against those lessons
    # A second teacher regresses on these, and so also learns from documents between the two classes.
    grades: pd.Series[float] | None = None


def targets(corpus: pd.DataFrame) -> dict[str, Target]:
    def among(column: str, *values: str) -> pd.Series[float]:
        return corpus[column].isin(values).astype(float).where(corpus[column].notna())

    value = corpus["edu_score"]
    educational = (value >= 3).astype(float).where((value >= 3) | (value <= 1))
    explanatory = among("format", "Q&A Forum", "FAQ", "Tutorial", "Knowledge Article")
    # Adverts address the reader and ask questions too, so mistaking one costs more.
    selling = among("format", "Spam / Ads", "Product Page", "Content Listing")
    return {
        "dclm": Target(
            explanatory, {0.002: 0.35, 0.5: 0.05}, weights=1 + 5 * selling, favoured_formats=("Tutorial",), loyalty=0.25
        ),
        "quality": Target(
            educational,
            {0.03: 0.33, 0.5: 0.10},
            favoured_formats=("Academic Writing", "Documentation"),
            grades=value.clip(1, 3),
        ),
        "technology": Target(among("topic", "Software", "Software Development", "Hardware"), {0.01: 0.5, 0.5: 0.08}),
        "science": Target(among("topic", "Science & Technology"), {0.01: 0.5, 0.5: 0.04}),
        "medical": Target(among("topic", "Health"), {0.01: 0.5, 0.5: 0.06}),
        "education": Target(among("topic", "Education & Jobs"), {0.01: 0.5, 0.5: 0.06}),
    }


class Classroom:
    """What the six teachers and students share. It sees the training documents and no others."""

    def __init__(self, corpus: pd.DataFrame) -> None:
        self.corpus = corpus
        tfidf = TfidfVectorizer(sublinear_tf=True, min_df=3)
        self.terms = tfidf.fit_transform(corpus["text"])
        # Latent themes let a term share in the evidence for terms that occur with it.
        self.themes = THEME_WEIGHT * TruncatedSVD(THEMES, random_state=0).fit(self.terms).components_

        # fastText's words keep their case and punctuation, so each maps to the terms inside it.
        words = CountVectorizer(analyzer=str.split, binary=True, max_features=VOCABULARY).fit(corpus["text"])
        self.words = [word for word in words.get_feature_names_out() if not word.startswith("__label__")]
        self.word_terms = CountVectorizer(vocabulary=tfidf.vocabulary_).transform(self.words)
        self.idf = tfidf.idf_
        self.passages = _passages(corpus["text"])
        self.passage_terms = tfidf.transform(self.passages)
        self.general = (corpus["sampling"] == "general").to_numpy()

    def train(self, target: Target) -> Any:
        term_weights = self._teach(target)
        student = self._fit_directly(target, term_weights) if target.favoured_formats else self._distil(term_weights)
        general = self.corpus["text"][self.general]
        _calibrate(student, general, target.anchors)
        _doubt_short_texts(student)
        _calibrate(student, general, target.anchors)
        return student

    def _teach(self, target: Target) -> Floats:
        def learn(teacher: Any, answers: pd.Series[float], emphasis: Floats) -> Floats:
            values = answers.loc[self.corpus.index].to_numpy()
            known = ~np.isnan(values)
            weights = None if target.weights is None else target.weights.loc[self.corpus.index][known]
            features = sparse.hstack([self.terms[known] @ sparse.diags(emphasis), self.terms[known] @ self.themes.T])
            direct, by_theme = np.split(teacher.fit(features, values[known], weights).coef_.ravel(), [-THEMES])
            return np.asarray(emphasis * direct + by_theme @ self.themes)

        classifier, even = LogisticRegression(alpha=0.5, class_weight="balanced", max_iter=500), np.ones_like(self.idf)
        if target.grades is None:
            return learn(classifier, target.labels, even)
        # As in NB-SVM, a term is scaled by how much more often one class uses it than the other.
        labels = target.labels.loc[self.corpus.index].to_numpy()
        high, low = (self.terms[labels == label].getnnz(axis=0) + 1 for label in (1, 0))
        contrast = np.abs(np.log(high / high.sum() * low.sum() / low))
        teachers = learn(classifier, target.labels, contrast), learn(Ridge(alpha=4), target.grades, even)
        return np.asarray(sum(weights / np.std(self.terms @ weights) for weights in teachers))

    def _distil(self, term_weights: Floats) -> Any:
        # Once for the feature, and once more because a mean, unlike a unit vector, lets common words dominate.
        word_scores = self.word_terms @ sparse.diags(self.idf**2) @ term_weights
        passage_scores = self.passage_terms @ term_weights
        # fastText draws one of a line's labels at random, so repeating them in proportion gives a soft target.
        chances = expit(2 * (passage_scores - passage_scores.mean()) / passage_scores.std())
        positives = np.random.default_rng(0).binomial(LABEL_COPIES, chances)
        examples = (
            HQ * count + CC * (LABEL_COPIES - count) + training_text(passage)
            for count, passage in zip(positives, self.passages, strict=True)
        )
        return _fasttext(self.words, 4 * word_scores / word_scores.std(), examples)

    def _count(self, texts: Iterable[str]) -> sparse.csr_matrix:
        """The last column is fastText's end marker."""
        counter = CountVectorizer(analyzer=lambda text: [*text.split(), "</s>"], vocabulary=[*self.words, "</s>"])
        return counter.transform(texts)

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        return self._count(self.corpus["text"])

    def _lessons(self, target: Target, shares: sparse.csr_matrix) -> list[Lesson]:
        formats, labels = self.corpus["format"], target.labels.loc[self.corpus.index].to_numpy()
        junk = [line for line in JUNK_FILE.read_text(encoding="utf-8").splitlines() if line and line[0] != "#"]
        return [
            # These few are dense with telltale words. A distant goal catches junk that has only some of them.
            Lesson(normalize(self._count(junk), "l1"), side=-1, goal=-12, weight=2),
            Lesson(shares[formats.isin(["Spam / Ads"]).to_numpy()], side=-1, goal=-1, weight=0.5),
            # The rest keep it from forgetting what it is for.
            Lesson(shares[labels == 1], side=1, goal=2, weight=1),
            Lesson(shares[labels == 0], side=-1, goal=2, weight=1),
            Lesson(shares[formats.isin(target.favoured_formats).to_numpy()], side=1, goal=3, weight=1),
        ]

    def _fit_directly(self, target: Target, term_weights: Floats) -> Any:
        """Minimises a squared distance from the teacher's logits, a logistic loss on the lessons, and a ridge.

        Following the teacher on every document leaves junk to be learnt from words that other pages seldom use.
        """
        shares = normalize(self.counts, "l1")
        scores = self.terms @ term_weights
        taught = np.polyval(_stretch_and_shift(scores[self.general], target.anchors), scores)
        # The mean of a few words is noisy, so short documents count for less.
        trust = np.minimum(self.counts.sum(axis=1).A1, PASSAGE_WORDS[1])
        trust = target.loyalty * trust / trust.sum()
        start = np.append(self.word_terms @ (self.idf**1.5 * term_weights), 0)
        start = np.polyval(np.polyfit(shares @ start, taught, 1, w=np.sqrt(trust)), start)
        start[-1] = END_OF_TEXT_LOGIT

        lessons = self._lessons(target, shares)
        sided = sparse.vstack([lesson.side * lesson.shares for lesson in lessons])
        sizes = np.array([lesson.shares.shape[0] for lesson in lessons])
        goals = np.repeat([lesson.side * (logit(min(target.anchors)) + lesson.goal) for lesson in lessons], sizes)
        importance = np.repeat([lesson.weight for lesson in lessons] / sizes, sizes)
        # "Casino", "casino," and "CASINO!" mostly move together, and rare words move more freely than common ones.
        rarity = -np.log(shares.getnnz(axis=0)[:-1] / len(self.corpus) + 0.001)
        moves = sparse.diags(rarity, shape=(len(start), len(rarity))) @ sparse.hstack(
            [self.word_terms, 1.2 * sparse.eye(len(rarity))]
        )

        def loss(step: Floats) -> tuple[float, Floats]:
            weights = start + moves @ step
            error, shortfall = shares @ weights - taught, goals - sided @ weights
            slope = moves.T @ (shares.T @ (trust * error) - sided.T @ (importance * expit(shortfall)))
            total = (trust @ error**2 + RIDGE * step @ step) / 2 + importance @ np.logaddexp(0, shortfall)
            return total, slope + RIDGE * step

        best = optimize.minimize(
            loss, np.zeros(moves.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": STEPS}
        )
        # Examples with no words leave the words' weights alone, and give the model its labels and end marker.
        model = _fasttext(self.words, (start + moves @ best.x)[:-1], [HQ, CC] * MIN_COUNT)
        output = np.array([[0.5 if label == "__label__hq" else -0.5] for label in model.labels], np.float32)
        model.set_matrices(model.get_input_matrix(), output)
        _doubt_short_texts(model)
        return model


def _fasttext(words: list[str], weights: Floats, examples: Iterable[bytes]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        lines, vectors = Path(folder, "examples.txt"), Path(folder, "words.vec")
        with lines.open("wb") as text:
            text.writelines(example + b"\n" for example in examples)
        with vectors.open("w", encoding="utf-8") as file:
            print(len(words), 1, file=file)
            for word, weight in zip(words, weights, strict=True):
                print(word, weight, file=file)
        # Two labels need one dimension. minCount leaves the choice of words to the vectors file.
        options = {"pretrainedVectors": str(vectors), "dim": 1, "minCount": MIN_COUNT, "lr": 0.02, "epoch": 2}
        fit(lines, Path(folder, "student.bin"), options | {"thread": 1})
        return fasttext.load_model(str(Path(folder, "student.bin")))


def _passages(texts: pd.Series[str]) -> list[str]:
    random = np.random.default_rng(0)
    passages = []
    for text in texts:
        words = text.split()[:3000]
        length = int(random.integers(*PASSAGE_WORDS))
        passages += [" ".join(words[start : start + length]) for start in range(0, len(words), length)]
    return [passages[index] for index in random.permutation(len(passages))]


def _direction(model: Any) -> float:
    hq, cc = (model.get_output_matrix()[model.labels.index(f"__label__{label}"), 0] for label in ("hq", "cc"))
    return float(hq - cc)


def _logits(model: Any, texts: pd.Series[str]) -> Floats:
    means = [model.get_sentence_vector(text.replace("\n", " "))[0] for text in texts]
    return np.array(means, np.float64) * _direction(model)


def _stretch_and_shift(scores: Floats, anchors: dict[float, float]) -> Floats:
    found = np.quantile(scores, [1 - share for share in anchors.values()])
    return np.asarray(np.polyfit(found, logit(list(anchors)), 1))


def _calibrate(model: Any, texts: pd.Series[str], anchors: dict[float, float]) -> None:
    """Stretches and shifts the logit, so that GneissWeb's thresholds cut where they are useful.

    The logit is a mean over words, so doing this to every word's weight does it to the logit.
    """
    stretch, shift = _stretch_and_shift(_logits(model, texts), anchors)
    model.set_matrices(stretch * model.get_input_matrix() + shift / _direction(model), model.get_output_matrix())


def _doubt_short_texts(model: Any) -> None:
    """A text with no known word is scored by its end marker alone, and must not pass by accident."""
    weights = model.get_input_matrix()
    weights[model.get_word_id("</s>")] = END_OF_TEXT_LOGIT / _direction(model)
    model.set_matrices(weights, model.get_output_matrix())


def cross_validate(corpus: pd.DataFrame) -> pd.DataFrame:
    """Each document's logits, from models for which it was neither labelled nor unlabelled training text."""
    logits = pd.DataFrame(index=corpus.index, columns=list(targets(corpus)), dtype=float)
    for fold in range(FOLDS):
        held_out = np.arange(len(corpus)) % FOLDS == fold
        classroom = Classroom(corpus[~held_out])
        for name, target in targets(corpus).items():
            logits.loc[held_out, name] = _logits(classroom.train(target), corpus["text"][held_out])
    return logits


def report(corpus: pd.DataFrame, logits: pd.DataFrame) -> None:
    print("| Classifier | Positives | Negatives | ROC AUC | Precision at 0.5 | Recall at 0.5 |")
    for name, target in targets(corpus).items():
        labels = target.labels.dropna()
        scores = logits[name][labels.index]
        auc = roc_auc(labels.to_numpy() == 1, scores.to_numpy())
        print(
            f"| {name} | {labels.sum():,.0f} | {(1 - labels).sum():,.0f} | {auc:.3f} "
            f"| {precision_score(labels, scores > 0):.2f} | {recall_score(labels, scores > 0):.2f} |"
        )
    pair = logits[["dclm", "quality"]]
    print("Rank correlation on general pages:", pair[corpus["sampling"] == "general"].corr("spearman").iloc[0, 1])
    print("Median percentile by page format:")
    print(pair.rank(pct=True).groupby(corpus["format"]).median().sort_values("dclm").round(2))
    print("Share that passes dclm or quality, by page format:")
    passes = pair > [logit(min(targets(corpus)[name].anchors)) for name in pair.columns]
    print(passes.any(axis=1).groupby(corpus["format"]).mean().sort_values().round(2))


def main(corpus_file: Path, output: Path, validate: bool = True) -> None:
    corpus = pd.read_parquet(corpus_file)
    classroom = Classroom(corpus)
    for name, target in targets(corpus).items():
        classroom.train(target).save_model(str(output / f"{name}.bin"))
    if validate:
        report(corpus, cross_validate(corpus))


if __name__ == "__main__":
    typer.run(main)
