"""Thresholds by slice, the mix, and one sample against another, all against pandas."""

from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings

import gneiss_core
from gneiss_core.analysis import sample_pairs
from gneiss_core.analysis.browsing import Scan, Search, nearest_rows, pieces_around_matches, search_pattern
from gneiss_core.analysis.filters import FieldFilter, Filters, field_condition, resolve_titles
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.slices import hardest_hit
from gneiss_core.analysis.sweep import sweep
from gneiss_core.ensemble.links import from_parameters, to_parameters
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.labels import Labels, Mark
from gneiss_core.samples.sample_slice import slice_of
from gneiss_core.signals.catalogue import own_category, score_of
from tests import oracles
from tests.made_up import FRAME, GNEISSWEB, counts, random_signals, rules, sample_of

KIND = own_category("kind")
ODD = 'it\'s "odd"'
SLICED = GNEISSWEB.with_slices(
    KIND, {"news": {"dclm": 0.3, "readability": 20.0}, ODD: {"quality": 0.9}, "\0); --": {"dclm": 1.0}}
)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Large sources that score differently, one that the other gates shut out, a small one, and missing values."""
    frame, random = random_signals(4000, seed=3), np.random.default_rng(3)
    frame["source"] = random.choice(
        ["a", "b", "c", "shut", "small", None], len(frame), p=[0.4, 0.2, 0.2, 0.05, 0.003, 0.147]
    )
    for name in ("gneiss_dclm", "gneiss_quality"):
        frame[name] = random.random(len(frame)) * frame["source"].map({"a": 1, "b": 0.1}).fillna(0.5) + 0 * frame[name]
    frame.loc[frame["source"] == "shut", ["gneiss_eflaw", "gneiss_tokens_per_char"]] *= 1e6
    frame.loc[frame["source"] == "shut", "gneiss_eflaw"] += 100
    return frame, sample_of(frame, tmp_path_factory.mktemp("sources"))


def shares(frame, setting):
    return oracles.kept(frame, setting).groupby(frame["source"].fillna("")).mean()


@settings(max_examples=25)
@given(rules)
def test_any_rule_by_slice(samples, rule):
    (frame, sample), setting = samples["mixed"], SLICED.changed(rule=rule)
    assert retention(sample, [setting]).iloc[0][["documents", "tokens"]].tolist() == counts(
        frame, oracles.kept(frame, setting)
    )
    assert from_parameters(to_parameters(setting), {}) == Setting.parse(setting.as_json(), "") == setting


def test_a_sweep_moves_either_the_overall_threshold_or_one_slices(samples):
    frame, sample = samples["mixed"]
    for stop in sweep(sample, SLICED, "dclm").curve[::20].itertuples():
        assert stop.documents == oracles.kept(frame, SLICED.with_thresholds(dclm=stop.threshold)).sum()
    news, rows = slice_of(sample, KIND, "news"), frame[frame["kind"] == "news"]
    for stop in sweep(news, SLICED.for_slice("news"), "dclm").curve[::20].itertuples():
        kept = oracles.kept(rows, GNEISSWEB.with_thresholds(dclm=stop.threshold, readability=20))
        assert (stop.documents, stop.documents_share) == (kept.sum(), pytest.approx(kept.mean()))
    assert set(chain(*nearest_rows(news, SLICED.for_slice("news"), "dclm", 5))) <= set(rows.index)


def test_a_verdict_is_explained_with_the_thresholds_that_applied(samples):
    frame, sample = samples["mixed"]
    row = frame.query("kind == 'news' and 0.002 < gneiss_dclm < 0.3 and gneiss_quality < 0.03").index[0]
    words = " ".join(read_rows(sample, [row]).inspect(0, SLICED).explanation())
    assert all(part in words for part in ("is not above 0.3", "Its kind is news, so it has thresholds of its own"))


def test_within_each(sources):
    frame, sample = sources
    solution = gneiss_core.solve(sample, "20% of documents", within="source")
    found = shares(frame, solution.setting)
    assert found[["a", "b", "c"]].tolist() == pytest.approx([0.2] * 3, abs=0.002)
    assert solution.share == pytest.approx(oracles.kept(frame, solution.setting).mean())
    assert set(solution.setting.slices.thresholds) == {"a", "b", "c", "shut"}
    assert all(words in solution.shortfall for words in ("shut (0.0%)", "set by Readability and Tokenization"))
    assert "1 slice of under 30 documents" in solution.notes[0]
    assert gneiss_core.solve(sample, "20% of documents", solution.setting).setting.slices is None


def test_at_least(sources):
    frame, sample = sources
    plain = gneiss_core.solve(sample, "20% of documents").setting
    assert shares(frame, plain)["b"] == 0
    assert {"b", "shut"} <= set(hardest_hit(sample, plain, "documents")["title"][:3])
    solution = gneiss_core.solve(sample, "20% of documents", within="source", at_least="10%")
    assert oracles.kept(frame, solution.setting).mean() == pytest.approx(0.2, abs=0.001)
    assert all(0.1 <= share < 0.103 for share in shares(frame, solution.setting)[["b", "c"]])
    assert "a" not in solution.setting.slices.thresholds
    assert "no less than" in gneiss_core.solve(sample, "5% of documents", within="source", at_least=0.3).shortfall


@pytest.mark.parametrize("moved", [["dclm", "quality", "science"], ["dclm", "quality", "science", "readability"]])
def test_any_thresholds_move_at_equal_quantiles(tmp_path, moved):
    frame = random_signals(2000).dropna().reset_index(drop=True)
    for seed, name in enumerate(("dclm", "quality", "science", "eflaw")):
        frame[f"gneiss_{name}"] = np.random.default_rng(seed).random(len(frame))
    setting = Setting(name="", rule=" or ".join(moved), key_topic_allowances=False)
    solved = gneiss_core.solve(sample_of(frame, tmp_path), "10% of documents", setting, moved)
    assert (solved.shortfall, oracles.kept(frame, solved.setting).mean()) == (None, pytest.approx(0.1, abs=0.002))
    assert len({oracles.gates(frame, solved.setting)[gate].sum() for gate in moved}) == 1


def test_the_mix(samples):
    frame, sample = samples["mixed"]
    table = gneiss_core.compare(sample, [SLICED, "dclm"], by="kind").table.set_index(["setting", "slice"])
    tokens, kinds = frame["gneiss_tokens"], frame["kind"].fillna("(none)")
    came, kept = tokens.groupby(kinds).sum(), tokens.where(oracles.kept(frame, SLICED)).groupby(kinds).sum()
    expected = {
        "tokens_in": came,
        "tokens": kept,
        "tokens_lost": came - kept,
        "tokens_before": came / came.sum(),
        "tokens_after": kept / kept.sum(),
    }
    for name, values in expected.items():
        assert table.loc["GneissWeb (changed)", name].to_dict() == pytest.approx(values.to_dict())
    assert len(table.loc["DCLM alone"]) == 3


def test_what_accounts_for_the_difference_between_samples(sources, tmp_path):
    frame, first = sources
    newer = frame[(frame["source"] != "a") | (frame.index % 3 == 0)].reset_index(drop=True)
    second, setting = sample_of(newer, tmp_path), GNEISSWEB.with_thresholds(dclm=0.4, quality=0.4)
    change = oracles.kept(newer, setting).mean() - oracles.kept(frame, setting).mean()
    assert sample_pairs.change_by_reason(first, second, setting, "documents")["change"].sum() == pytest.approx(change)
    by_slice = sample_pairs.change_by_slice(first, second, setting, "Column: source", "documents").set_index("title")
    assert (by_slice["change"].sum(), by_slice.index[0], by_slice["by_rate"]["b"]) == (pytest.approx(change), "a", 0)
    scale, found = sample_pairs.distributions([first, second], score_of("dclm"), "documents")
    expected = np.bincount(np.searchsorted(scale.edges, newer["gneiss_dclm"].dropna()), minlength=len(scale.edges) + 1)
    assert found["share"][len(found) // 2 :].tolist() == pytest.approx(expected / len(newer))


@pytest.mark.parametrize(
    ("typed", "rows"),
    [
        ("cat", [0, 1, 2]),
        ('"cat"', [0, 2]),
        ('"the  CAT"', [0]),
        ("/^c.t/", [1]),
        ("/^c.t/i", [1, 2]),
        (r"/\bété\b/", [3]),
        (r"/\bt\b/", []),
        ("c.t", []),
        ('"é"', [3]),
    ],
)
def test_three_kinds_of_search(tmp_path, typed, rows):
    texts = ["The\ncat.", "catalogue", "Cat", "é été"]
    scan = Scan(sample_of(FRAME[:4].assign(text=texts), tmp_path), search_pattern(typed))
    scan.job.wait()
    assert scan.rows["gneiss_row"].to_pylist() == rows
    assert [row for row, text in enumerate(texts) if pieces_around_matches(text, scan.pattern, 100)[1:]] == rows


def test_filters_on_any_column_and_on_marks(samples):
    frame, sample = samples["mixed"]
    labels = Labels(marks={3: Mark(is_good=True, origin="browsing"), 5: Mark(is_good=False, origin="random")})
    for field, expected in (
        (FieldFilter(field="column.kind", values=(ODD,)), frame["kind"] == ODD),
        (FieldFilter(field="Column: url", contains="A.EXAMPLE"), frame["url"].str.contains("(?i)a.example")),
        (FieldFilter(field="eflaw", low=20, high=30), frame["gneiss_eflaw"].between(20, 30)),
        (FieldFilter(field="Your marks", values=("Bad", "Unmarked")), frame.index != 3),
    ):
        (resolved,) = resolve_titles(sample, GNEISSWEB, Filters(fields=(field,))).fields
        search = Search((field_condition(sample, GNEISSWEB, labels, resolved),))
        assert search.count(sample) == expected.sum()
        assert search.kept_share(sample, GNEISSWEB, "documents") == pytest.approx(
            oracles.kept(frame, GNEISSWEB)[expected].mean()
        )
        filters = Filters(search="/a&b/", verdict="Kept").with_field(field)
        assert Filters.from_parameters(filters.to_parameters()) == filters
