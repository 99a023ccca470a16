from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from gneiss_core.analysis.accuracy import (
    accuracy,
    accuracy_sweep,
    next_near_row,
    next_random_row,
    suggestions,
    truth_of,
)
from gneiss_core.analysis.browsing import nearest_rows
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.labels import ColumnLabels, Labels, Mark
from gneiss_core.samples.loading import SampleRequest, load_sample, rescore
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.recipe import Recipe
from tests import oracles
from tests.made_up import FRAMES, GNEISSWEB

EDU = 'edu "score"'


def marks(good, origin="random"):
    return {int(row): Mark(is_good=bool(value), origin=origin) for row, value in good.items()}


def expected_scores(frame, good, setting):
    kept = oracles.kept(frame, setting)[good.index]
    return [score(good.astype(bool), kept, zero_division=np.nan) for score in (precision_score, recall_score)]


@pytest.mark.parametrize("kind", FRAMES)
def test_precision_and_recall_of_settings_and_along_a_sweep(samples, kind):
    frame, sample = samples[kind]
    good = (frame["gneiss_quality"] > 0.1)[::2]
    truth = truth_of(sample, Labels(marks=marks(good)))
    found = accuracy(truth, list(PRESETS.values()))[["precision_share", "recall_share"]]
    np.testing.assert_allclose(found, [expected_scores(frame, good, setting) for setting in PRESETS.values()])
    for point in accuracy_sweep(truth, GNEISSWEB, "dclm")[::9].itertuples():
        expected = expected_scores(frame, good, GNEISSWEB.with_thresholds(dclm=point.threshold))
        np.testing.assert_allclose([point.precision_share, point.recall_share], expected)


def test_labels_from_a_column_with_marks_on_top(samples):
    frame, sample = samples["mixed"]
    good = (frame[EDU] >= 4)[(frame[EDU] >= 4) | (frame[EDU] <= 1)]
    good.iloc[0] = not good.iloc[0]
    labels = Labels(marks=marks(good[:1]), from_column=ColumnLabels(column=EDU, good_from=4, bad_up_to=1))
    truth = truth_of(sample, labels)
    assert (truth.good, truth.bad) == (good.sum(), (~good).sum())
    found = accuracy(truth, [GNEISSWEB]).iloc[0]
    assert [found["precision_share"], found["recall_share"]] == expected_scores(frame, good, GNEISSWEB)
    by_value = truth_of(sample, Labels(from_column=ColumnLabels(column="kind", good_values=("news",))))
    assert (by_value.good, by_value.good + by_value.bad) == ((frame["kind"] == "news").sum(), frame["kind"].count())


def test_the_suggestion_recovers_the_threshold_behind_the_labels(samples):
    frame, sample = samples["mixed"]
    good = oracles.kept(frame, GNEISSWEB.with_thresholds(dclm=0.2))
    truth = truth_of(sample, Labels(marks=marks(good)))
    found = suggestions(truth.sample, truth, GNEISSWEB)
    assert found.iloc[0][["name", "threshold", "f1"]].tolist() == ["dclm", 0.2, 1]
    for row in found.to_dict("records"):
        assert row["f1"] == pytest.approx(
            f1_score(good, oracles.kept(frame, GNEISSWEB.with_thresholds(**{row["name"]: row["threshold"]})))
        )
    assert suggestions(truth.sample, truth, GNEISSWEB.with_thresholds(dclm=0.2)).empty


def test_it_says_when_the_figures_do_not_hold(samples):
    frame, sample = samples["mixed"]
    good = frame["gneiss_dclm"] > 0.05

    def caveats(only_random=False, **fields):
        return " ".join(truth_of(sample, Labels(**fields), only_random).caveats)

    mixed = marks(good[:200]) | marks(good[200:210], "near")
    assert caveats(marks=marks(good[:200])) == ""
    assert caveats(True, marks=mixed) == "Only the 200 marks of the random draw count, as chosen on the Label tab."
    assert "too few" in caveats(marks=marks(good[:20]))
    assert "not a random draw: 10 of 210" in caveats(marks=mixed)
    assert "may not be a random draw" in caveats(from_column=ColumnLabels(column=EDU, good_from=4, bad_up_to=1))


def test_the_draws(samples):
    frame, sample = samples["mixed"]
    drawn = []
    for _ in range(100):
        drawn.append(next_random_row(sample, drawn))
    assert len(set(drawn)) == 100
    assert abs(np.mean(drawn) - len(frame) / 2) < 3 * len(frame) / np.sqrt(12 * 100)
    assert next_random_row(samples["one document"][1], [0]) is None
    above, below = nearest_rows(sample, GNEISSWEB, "dclm", 2)
    assert [next_near_row(sample, GNEISSWEB, "dclm", done) for done in ([], above[:1], [above[0], below[0]])] == [
        above[0],
        below[0],
        above[1],
    ]


def test_labels_persist_survive_two_writers_and_follow_a_rescored_copy(home, demo):
    workspace = Workspace(home)
    sample = load_sample(
        SampleRequest([Source.from_upload("a.parquet", demo.to_parquet())], "mine", Recipe(models="starter")), workspace
    )

    def mark(row):
        Workspace(home).change_labels(sample, lambda labels: labels.marked(row, Mark(is_good=True, origin="random")))

    with ThreadPoolExecutor(4) as tabs:
        list(tabs.map(mark, range(40)))
    copy = rescore("mine", "copy", "starter", workspace)
    workspace.delete_sample("mine")
    assert sorted(Workspace(home).labels(copy).marks) == list(range(40))
    workspace.delete_sample(copy.info.name)
    assert not list(home.glob("labels/*.json"))
