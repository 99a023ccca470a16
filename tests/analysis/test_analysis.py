"""Gates, slices, overlaps and browsing, against plain pandas."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.analysis import gate_effects
from gneiss_core.analysis.accuracy import truth_of
from gneiss_core.analysis.browsing import PAGE_SIZE, Scan, Search, nearest_rows, range_conditions, search_pattern
from gneiss_core.analysis.retention import agreement, retention
from gneiss_core.analysis.scored_documents import percentiles, read_rows
from gneiss_core.analysis.slices import DOMAIN, LENGTH, TOPIC, dimensions, slices
from gneiss_core.analysis.sweep import sweep
from gneiss_core.analysis.verdict_change import smallest_flip
from gneiss_core.charts import comparison
from gneiss_core.charts.flow import flow_chart
from gneiss_core.ensemble.editing import gate_name_for, groups_of, rule_from_groups, with_gate, without_gate
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import AddedGate, Setting
from gneiss_core.export.pipelines import duckdb_sql
from gneiss_core.samples.labels import ColumnLabels, Labels
from gneiss_core.signals.catalogue import EFLAW, score_of
from tests import oracles
from tests.made_up import FRAME, FRAMES, GNEISSWEB, counts, rules, sample_of

every_sample = pytest.mark.parametrize("kind", FRAMES)
EDU = 'edu "score"'


def rows_of(sample, condition):
    return sample.query(f"SELECT gneiss_row FROM signals WHERE {condition} ORDER BY 1")["gneiss_row"].tolist()


def assert_describes(row, mask, frame, sample):
    """Both the figures, and the documents that a click on them would open."""
    assert [row["documents"], row["tokens"]] == counts(frame, mask)
    assert rows_of(sample, row["condition"]) == frame.index[mask].tolist()


def assert_effects(frame, sample, setting):
    kept, effects = oracles.kept(frame, setting), gate_effects.gate_effects(sample, setting)
    for row in effects.to_dict("records"):
        changes = oracles.kept(frame, setting, flipped=row["gate"]) != kept
        for effect, mask in (("removes", changes & ~kept), ("rescues", changes & kept)):
            assert [row[f"{effect}_documents"], row[f"{effect}_tokens"]] == counts(frame, mask)
    return effects


@every_sample
def test_gate_effects(samples, kind):
    frame, sample = samples[kind]
    assert_effects(frame, sample, GNEISSWEB)
    changes = gate_effects.without_each_gate(sample, GNEISSWEB).set_index("gate")
    now = oracles.kept(frame, GNEISSWEB)
    without = oracles.kept(frame, GNEISSWEB.changed(rule="quality and (readability or tokenization)"))
    assert changes.loc["dclm", ["lost_documents", "lost_tokens"]].tolist() == counts(frame, now & ~without)
    assert changes.loc["dclm", "gained_documents"] == 0
    assert comparison.without_gates_chart(changes.reset_index(), len(frame), "tokens").to_dict()["layer"]


@settings(max_examples=15)
@given(rules.filter(lambda rule: "key_topic" not in rule))
def test_gate_effects_of_any_rule(samples, rule):
    assert_effects(*samples["mixed"], Setting(name="test", rule=rule))


def test_a_gate_that_does_nothing_is_flagged(samples):
    _, sample = samples["mixed"]

    def flagged(setting):
        return list(gate_effects.gate_findings(sample, setting))

    assert flagged(GNEISSWEB) == []
    assert flagged(GNEISSWEB.with_thresholds(quality=1.0)) == ["quality"]
    assert flagged(
        Setting(name="", rule="dclm and readability", key_topic_allowances=False, thresholds={"readability": 1e9})
    ) == ["readability"]


@every_sample
def test_combinations_and_reasons(samples, kind):
    frame, sample = samples[kind]
    passes, kept = pd.DataFrame(oracles.gates(frame, GNEISSWEB)), oracles.kept(frame, GNEISSWEB)
    found, names = gate_effects.combinations(sample, GNEISSWEB), list(GNEISSWEB.gates_in_rule)
    assert found["documents"].sum() == len(frame)
    for row in found.to_dict("records"):
        mask = (passes[names] == [row[f"passes_{name}"] for name in names]).all(axis=1)
        assert_describes(row, mask, frame, sample)
        assert (kept[mask] == row["kept"]).all()
    liked, readable = passes[names[:2]].any(axis=1), passes[names[2:]].any(axis=1)
    empty = frame["gneiss_eflaw"].isna()
    masks = {
        "Empty": empty,
        "Fails DCLM and Quality": ~liked & readable,
        "Fails Readability and Tokenization": liked & ~readable,
        "Fails DCLM, Quality, Readability and Tokenization": ~liked & ~readable & ~empty,
    }
    reasons = gate_effects.reasons(sample, GNEISSWEB)
    assert set(reasons["title"]) == {title for title, mask in masks.items() if mask.any()}
    for row in reasons.to_dict("records"):
        assert_describes(row, masks[row["title"]], frame, sample)
    assert comparison.combinations_chart(found, "documents").to_dict()["layer"]
    assert comparison.reasons_chart(reasons, "documents").to_dict()["layer"]


@every_sample
def test_flow(samples, kind):
    frame, sample = samples[kind]
    p, empty = oracles.gates(frame, GNEISSWEB), frame["gneiss_eflaw"].isna()
    liked = p["dclm"] | p["quality"]
    expected = [p["dclm"], ~p["dclm"] & p["quality"], ~liked & ~empty, *[empty] * int(empty.any())]
    expected += [
        liked & p["readability"],
        liked & ~p["readability"] & p["tokenization"],
        liked & ~p["readability"] & ~p["tokenization"],
    ]
    found = gate_effects.flow(sample, GNEISSWEB)
    for row, mask in zip(found.to_dict("records"), expected, strict=True):
        assert_describes(row, mask, frame, sample)
    assert flow_chart(found, "documents").to_dict()["layer"]


@settings(max_examples=25)
@given(rules)
def test_the_flow_of_any_rule_loses_no_document(samples, rule):
    (frame, sample), setting = samples["mixed"], Setting(name="test", rule=rule)
    found = gate_effects.flow(sample, setting)
    kept = found[found["goes_on"] & (found["stage"] == found["stage"].max())]["documents"].sum()
    assert (kept, found[~found["goes_on"]]["documents"].sum()) == (
        oracles.kept(frame, setting).sum(),
        len(frame) - kept,
    )


@every_sample
def test_agreement(samples, kind):
    frame, sample = samples[kind]
    a, b = oracles.kept(frame, GNEISSWEB), oracles.kept(frame, PRESETS["dclm-baseline"])
    rows = agreement(sample, GNEISSWEB, PRESETS["dclm-baseline"]).to_dict("records")
    for row, mask in zip(rows, [a & b, a & ~b, ~a & b, ~a & ~b], strict=True):
        assert_describes(row, mask, frame, sample)


@every_sample
@pytest.mark.parametrize("dimension", [TOPIC, LENGTH, DOMAIN, "Column: kind"])
def test_slices(samples, kind, dimension):
    frame, sample = samples[kind]
    passes, kept = oracles.gates(frame, GNEISSWEB), oracles.kept(frame, GNEISSWEB)
    lengths = pd.cut(frame["gneiss_tokens"], [0, 100, 250, 500, 1000, 2500, 10_000, np.inf], right=False)
    keys = {
        LENGTH: lengths.cat.codes,
        DOMAIN: frame["url"].str.contains("b.example"),
        "Column: kind": frame["kind"].fillna(""),
    }
    if dimension == TOPIC:
        masks = [*(passes[topic] for topic in oracles.TOPICS), ~passes["key_topic"]]
    else:
        masks = [keys[dimension] == key for key in keys[dimension].unique()]
    found = slices(sample, GNEISSWEB, dimension, "documents")
    expected = {tuple(frame.index[mask]): mask for mask in masks if mask.any()}
    assert {tuple(rows_of(sample, condition)) for condition in found["condition"]} == set(expected)
    for row in found.to_dict("records"):
        mask = expected[tuple(rows_of(sample, row["condition"]))]
        assert [row["documents"], row["tokens"], row["documents_share"]] == [
            *counts(frame, mask & kept),
            kept[mask].mean(),
        ]
    if dimension == LENGTH:
        places = [keys[LENGTH][rows_of(sample, condition)[0]] % 8 for condition in found["condition"]]
        assert places == sorted(places)
    else:
        assert found["documents_share"].is_monotonic_increasing
    assert comparison.slices_chart(found, kept.mean(), "documents").to_dict()["layer"]


def test_the_dimensions_on_offer(samples):
    _, sample = samples["mixed"]
    assert dimensions(sample) == [TOPIC, LENGTH, DOMAIN, "Column: kind", f"Column: {EDU}"]
    assert set(slices(sample, GNEISSWEB, DOMAIN, "tokens")["title"]) == {"a.example", "b.example"}


@pytest.mark.parametrize("operator", [">", ">=", "<", "<="])
@pytest.mark.parametrize("base", ["gneissweb", "dclm-or-quality"])
def test_a_gate_on_a_column(samples, operator, base):
    frame, sample = samples["mixed"]
    name = gate_name_for(AddedGate(column=EDU), GNEISSWEB)
    setting = with_gate(PRESETS[base], name, AddedGate(column=EDU, operator=operator), 2)
    assert (name, sample.numeric_columns) == ("edu_score", [EDU, "number"])
    for tried in (setting, setting.changed(rule=name)):
        for point in sweep(sample, tried, name).curve[::5].itertuples():
            at = tried.with_thresholds(edu_score=point.threshold)
            assert [point.documents, point.tokens] == counts(frame, oracles.kept(frame, at))
    assert_effects(frame, sample, setting)  # a fifth of the documents have no value
    expected = oracles.kept(frame, PRESETS[base]) & oracles.gates(frame, setting)[name]
    assert retention(sample, [setting])["documents"][0] == expected.sum()
    shown = read_rows(sample, range(60)).overview(setting)["Verdict"]
    assert [verdict == ["Kept"] for verdict in shown] == expected[:60].tolist()
    assert "'absent'" in sample.obstacle(with_gate(GNEISSWEB, "other", AddedGate(column="absent"), 1))


@given(st.lists(st.lists(st.sampled_from(GNEISSWEB.known_gates), min_size=1, unique=True), min_size=1, max_size=4))
def test_choices_and_text_say_the_same(groups):
    assert groups_of(Setting(name="", rule=rule_from_groups(groups)).tree) == groups
    assert groups_of(Setting(name="", rule=f"not ({rule_from_groups(groups)})").tree) is None


@pytest.mark.parametrize("phrase", ["", "ÉTÉ", "50%_(", "absent"])
def test_search_filter_sort_and_page(samples, phrase):
    frame, sample = samples["mixed"]
    scan = Scan(sample, search_pattern(phrase)) if phrase else None
    if scan:
        scan.job.wait()
    search = Search(tuple(range_conditions(EFLAW, 20, 70)), scan, score_of("quality"), descending=False)
    mask = frame["gneiss_eflaw"].between(20, 70) & frame["text"].str.lower().str.contains(phrase.lower(), regex=False)
    assert search.count(sample) == mask.sum()
    expected = frame[mask].sort_values("gneiss_quality", kind="stable")[PAGE_SIZE : 2 * PAGE_SIZE]
    assert read_rows(sample, search.page(sample, 2)).texts.to_pylist() == expected["text"].tolist()


def test_the_nearest_documents_that_a_threshold_decides(samples):
    frame, sample = samples["mixed"]
    passes, score = oracles.gates(frame, GNEISSWEB), frame["gneiss_dclm"]
    decided = ~passes["quality"] & (passes["readability"] | passes["tokenization"])
    above, below = nearest_rows(sample, GNEISSWEB, "dclm", 5)
    assert above == score[decided & (score > 0.002)].nsmallest(5).index.tolist()
    assert below == score[decided & (score <= 0.002)].nlargest(5).index.tolist()


def test_percentiles_and_the_smallest_flip(samples):
    frame, sample = samples["mixed"]
    rows = frame.index[frame["gneiss_eflaw"].notna()][:40].tolist()
    reading, sizes = read_rows(sample, rows), set()
    for index, row in enumerate(rows):
        document, one = reading.inspect(index, GNEISSWEB), frame.loc[[row]]
        below = (frame["gneiss_quality"].dropna() < frame["gneiss_quality"][row]).mean()
        assert percentiles(sample, reading, document)[score_of("quality")] == pytest.approx(below)

        def verdict(**thresholds):
            return oracles.kept(one, GNEISSWEB.with_thresholds(**thresholds)).item()  # noqa: B023

        flip = smallest_flip(document)
        sizes.add(len(flip))
        assert verdict(**flip) != document.kept == verdict()
        for name, value in flip.items():
            assert value == pytest.approx(document.signals[GNEISSWEB.definitions[name].signal], rel=0.011, abs=0.0011)
        if len(flip) > 1:
            ends = (
                (name, end)
                for name, t in GNEISSWEB.definitions.items()
                for end in (0.0, 1.0 if t.operator == ">" else 1e9)
            )
            assert all(verdict(**{name: end}) == document.kept for name, end in ends)
    assert sizes >= {1, 2}


def test_findings_hold_under_not_and_when_a_gate_drops_everything(samples):
    frame, sample = samples["mixed"]
    plain = Setting(name="", rule="dclm and not medical")
    assert list(gate_effects.gate_findings(sample, plain.with_thresholds(medical=1.0))) == ["medical"]
    assert gate_effects.gate_findings(sample, plain) == {}
    assert list(
        gate_effects.gate_findings(sample, Setting(name="", rule="dclm or not medical").with_thresholds(medical=1.0))
    ) == ["dclm"]
    closed = with_gate(GNEISSWEB, "edu", AddedGate(column=EDU, operator=">="), 6)
    kept_without = oracles.kept(frame, GNEISSWEB).sum()
    assert gate_effects.gate_findings(sample, closed) == {
        "edu": f"Nothing is kept. Without edu, the rule would keep {kept_without:,} documents."
    }


@settings(max_examples=20)
@given(rules)
def test_a_removed_gate_leaves_the_rule_as_it_was(samples, rule):
    frame, _ = samples["mixed"]
    before = Setting(name="", rule=rule)
    after = without_gate(with_gate(before, "edu", AddedGate(column=EDU), 2), "edu")
    assert after.changed(rule=rule) == before
    assert oracles.kept(frame, after).equals(oracles.kept(frame, before))


def test_the_largest_slices_are_those_of_the_unit(tmp_path):
    frame = FRAMES["mixed"][:100].assign(kind=[*(f"many {n % 33}" for n in range(99)), "one long"])
    frame.loc[99] = frame.loc[99].fillna(1).replace({frame["gneiss_tokens"][99]: 10**7})
    sample = sample_of(frame, tmp_path)
    for unit, sizes in (
        ("documents", frame["kind"].value_counts()),
        ("tokens", frame.groupby("kind")["gneiss_tokens"].sum()),
    ):
        found = slices(sample, GNEISSWEB, "Column: kind", unit).set_index("title")["size"].drop("(9 others)")
        assert sorted(found) == sorted(sizes.nlargest(25))
        assert ("one long" in found) == (unit == "tokens")


@pytest.mark.parametrize("kind", ["float16", "float32"])
def test_a_short_float_equals_the_number_that_it_prints_as(tmp_path, kind):
    frame = FRAMES["all kept"][:4].assign(score=np.array([0.1, 0.3, 0.7, 0.9], kind))
    sample = sample_of(frame, tmp_path)
    truth = truth_of(sample, Labels(from_column=ColumnLabels(column="score", good_from=0.7, bad_up_to=0.3)))
    assert (truth.good, truth.bad) == (2, 2)
    setting = with_gate(GNEISSWEB, "score", AddedGate(column="score", operator=">="), 0.9)
    assert retention(sample, [setting])["documents"][0] == 1
    frame.to_parquet(tmp_path / "scored.parquet")
    query = duckdb_sql(setting).replace("scored.parquet", str(tmp_path / "scored.parquet"))
    assert kind == "float16" or len(duckdb.sql(query)) == 1  # DuckDB has no float16


def test_no_two_compared_settings_go_by_one_name(samples):
    stricter = GNEISSWEB.with_thresholds(quality=0.1)
    compared = [GNEISSWEB, stricter, stricter.with_thresholds(quality=0.2), GNEISSWEB.changed(rule="dclm")]
    assert stricter.name != GNEISSWEB.name
    assert retention(samples["mixed"][1], compared)["setting"].tolist() == [
        "GneissWeb",
        *(f"GneissWeb (changed){number}" for number in ("", " 2", " 3")),
    ]


def test_twenty_gates_give_a_short_list_that_still_adds_up(tmp_path):
    frame = FRAME.assign(**{f"c{n}": np.random.default_rng(n).random(len(FRAME)) for n in range(20)})
    sample, setting = sample_of(frame, tmp_path), GNEISSWEB
    for n in range(20):
        setting = with_gate(setting, f"g{n}", AddedGate(column=f"c{n}"), 0.1)
    dropped, combined = gate_effects.reasons(sample, setting), gate_effects.combinations(sample, setting)
    assert dropped["documents"].sum() == (~oracles.kept(frame, setting)).sum()
    assert combined["tokens"].sum() == frame["gneiss_tokens"].sum()
    assert max(len(dropped), len(combined)) <= 201
    assert "rarer reasons" in dropped["title"].iloc[-1]
    *_, last, failed = gate_effects.flow(sample, setting).to_dict("records")
    assert failed["title"].endswith("g18 or g19")
    assert (last["stage"], last["title"]) == (3, "Passes the other 19")
    assert_describes(last, oracles.kept(frame, setting), frame, sample)
