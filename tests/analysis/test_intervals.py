"""Coverage, by simulation."""

import numpy as np
import pytest
from scipy import stats

from gneiss_core.analysis.intervals import (
    T,
    allowing_for_clusters,
    mean_interval,
    weighted_share_interval,
    wilson_interval,
)
from gneiss_core.samples.sample import MOST_CLUSTERS

POPULATION, TRIALS = 400_000, 1500
LENGTHS = {
    "lognormal": lambda random: random.lognormal(6, 1.3, POPULATION),
    "pareto": lambda random: 200 * (1 + random.pareto(1.8, POPULATION)),
}
# The chance of being kept, from a document's rank by length.
CHANCES = {
    "half": lambda rank: 0.5,
    "few": lambda rank: 0.03,
    "most": lambda rank: 0.95,
    "long ones": lambda rank: 0.1 + 0.8 * rank,
    "short ones": lambda rank: 0.9 - 0.8 * rank,
}


def simulate(tokens, chance, size, random):
    kept = tokens * (random.random(len(tokens)) < CHANCES[chance](stats.rankdata(tokens) / len(tokens)))
    drawn = random.integers(len(tokens), size=(TRIALS, size))
    return kept, [(values[drawn] ** power).sum(axis=1) for values in (kept, tokens) for power in (1, 2)]


def assert_share_is_covered(tokens, chance, size, random):
    kept, sums = simulate(tokens, chance, size, random)
    estimate, truth = weighted_share_interval(*sums), kept.sum() / tokens.sum()
    # Three standard errors of the simulation below 95%, and not so wide as to say nothing.
    assert 0.933 <= np.mean((estimate.low <= truth) & (truth <= estimate.high)) <= 0.99


@pytest.mark.parametrize("size", [100, 2000])
@pytest.mark.parametrize("chance", CHANCES)
@pytest.mark.parametrize("lengths", LENGTHS)
def test_token_shares(lengths, chance, size):
    random = np.random.default_rng(0)
    assert_share_is_covered(LENGTHS[lengths](random), chance, size, random)


@pytest.mark.parametrize("chance", CHANCES)
def test_token_shares_and_totals_on_real_lengths(web, chance):
    random, tokens = np.random.default_rng(0), web["text"].str.len().to_numpy(float)
    assert_share_is_covered(tokens, chance, 500, random)
    kept, (part, part_squares, whole, whole_squares) = simulate(tokens, chance, 2000, random)
    low, high = np.array(
        [
            mean_interval(*sums, 2000, long)
            for *sums, long in zip(part, part_squares, whole_squares / whole, strict=True)
        ]
    ).T
    assert 0.933 <= np.mean((low <= kept.mean()) & (kept.mean() <= high)) <= 0.99


@pytest.mark.parametrize(("part", "whole"), [(0, 1), (1, 1), (0, 50), (17, 50), (50, 50), (640, 1000)])
def test_document_shares_equal_scipys_wilson_interval(part, whole):
    _, low, high = wilson_interval(np.float64(part), np.float64(whole))
    assert (low, high) == pytest.approx(stats.binomtest(part, whole).proportion_ci(method="wilson"), abs=1e-7)


def test_none_kept_and_all_kept_are_still_uncertain():
    none, every = (
        weighted_share_interval(*np.array([[p], [s], [500.0], [25_000.0]])) for p, s in ((0, 0), (500, 25_000))
    )
    assert (none.low, every.high) == (0, 1)
    assert 0.1 < none.high == pytest.approx(1 - every.low)


@pytest.mark.parametrize("groups", [5, 20, 32])
@pytest.mark.parametrize(("share", "likeness"), [(0.5, 0), (0.5, 0.02), (0.5, 0.2), (0.05, 0.02), (0.9, 0.05)])
def test_row_groups_whose_documents_are_alike(groups, share, likeness):
    """`likeness` is the correlation between the verdicts of two documents of one row group."""
    random, shape = np.random.default_rng(0), (TRIALS, groups, 200)
    chances = random.beta(*np.array([share, 1 - share]) * (1 / max(likeness, 1e-9) - 1), (TRIALS, groups, 1))
    tokens, is_kept = random.lognormal(6, 1.3, shape), random.random(shape) < chances
    for weights in (np.ones(shape), tokens):
        parts, wholes = (weights * is_kept).sum(axis=2), weights.sum(axis=2)
        sums = [(values**power).sum(axis=(1, 2)) for values in (weights * is_kept, weights) for power in (1, 2)]
        independent = weighted_share_interval(*sums) if weights is tokens else wilson_interval(sums[0], sums[2])
        before, after = (
            np.mean((found.low <= share) & (share <= found.high))
            for found in (independent, allowing_for_clusters(independent, parts, wholes))
        )
        assert 0.925 <= after <= 0.995
        assert before < 0.9 or not likeness


def test_students_t_equals_scipys():
    assert T[2:] == pytest.approx(stats.t.ppf(0.975, np.arange(1, MOST_CLUSTERS)), abs=6e-4)


def test_one_cluster_says_nothing_of_the_others():
    found = allowing_for_clusters(
        wilson_interval(np.array([50.0]), np.array([100.0])), *np.array([[[50.0]], [[100.0]]])
    )
    assert [found.low[0], found.high[0]] == pytest.approx([0, 1], abs=1e-6)
