"""Every plotted point against a brute-force count."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.sweep import heat_map, sweep
from gneiss_core.charts.comparison import retention_chart
from gneiss_core.charts.tuning import distribution_figure, sweep_figure
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.recipe_gates import THRESHOLDS
from gneiss_core.ensemble.setting import Setting
from tests import oracles
from tests.made_up import FRAME, FRAMES, GNEISSWEB, KEPT, counts, rules


def assert_sweep_is_exact(frame, sample, setting, name, every=1):
    swept = sweep(sample, setting, name)
    for point in swept.curve[::every].itertuples():
        expected = counts(frame, oracles.kept(frame, setting.with_thresholds(**{name: point.threshold})))
        assert [point.documents, point.tokens] == expected, point.threshold
    kept = oracles.kept(frame, setting)
    assert swept.current[["documents", "tokens"]].tolist() == counts(frame, kept)

    values = frame[setting.definitions[name].signal.column]
    closed = "right" if setting.definitions[name].operator in (">", "<=") else "left"
    for bar in swept.histogram.itertuples():
        assert [bar.documents, bar.tokens] == counts(
            frame, values.between(bar.low, bar.high, closed) & (kept == bar.kept)
        )
    assert swept.histogram["documents"].sum() == values.count()
    return swept


@pytest.mark.parametrize("name", THRESHOLDS)
def test_every_threshold_of_gneissweb(samples, name):
    assert_sweep_is_exact(*samples["mixed"], GNEISSWEB, name)


@pytest.mark.parametrize("kind", FRAMES)
def test_odd_samples_and_their_charts(samples, kind):
    frame, sample = samples[kind]
    swept = assert_sweep_is_exact(frame, sample, GNEISSWEB, "quality", every=5)
    assert distribution_figure(swept).chart().to_dict()["layer"]
    assert sweep_figure(swept).chart().to_dict()["layer"]
    kept = retention(sample, list(PRESETS.values()))
    assert kept[["documents", "tokens"]].to_numpy().tolist() == [
        counts(frame, oracles.kept(frame, setting)) for setting in PRESETS.values()
    ]
    assert retention_chart(kept).to_dict()["layer"]


@settings(max_examples=30)
@given(rules, st.data())
def test_any_rule_at_any_value(samples, rule, data):
    setting = Setting(name="test", rule=rule)
    name = data.draw(st.sampled_from(list(setting.used_thresholds)))
    on_a_document = st.sampled_from(FRAME[setting.definitions[name].signal.column].dropna()[:50].tolist())
    value = data.draw(st.one_of(on_a_document, st.floats(0, 1)))
    assert_sweep_is_exact(*samples["mixed"], setting.with_thresholds(**{name: value}), name, every=9)


def test_a_sweep_need_not_be_monotonic(samples):
    setting = Setting(name="test", rule="(science and dclm) or (not science and quality)")
    steps = np.diff(assert_sweep_is_exact(*samples["mixed"], setting, "science").curve["documents"])
    assert steps.min() < 0 < steps.max()


def plotted(chart, field):
    return next(pd.DataFrame(rows) for rows in chart.to_dict()["datasets"].values() if field in rows[0])


def test_the_charts_plot_those_counts(samples):
    frame, sample = samples["mixed"]
    swept = sweep(sample, GNEISSWEB, "readability")
    for point in plotted(sweep_figure(swept).chart(), "share")[::7].itertuples():
        documents, tokens = counts(frame, oracles.kept(frame, GNEISSWEB.with_thresholds(readability=point.position)))
        expected = documents / len(frame) if point.series == "Documents" else tokens / frame["gneiss_tokens"].sum()
        assert point.share == expected
    bars = plotted(distribution_figure(swept).chart(), "top")
    heights = (bars["top"] - bars["bottom"]).groupby(bars["verdict"]).sum()
    assert heights.to_dict() == {"Kept": KEPT.sum(), "Dropped": frame["gneiss_eflaw"].count() - KEPT.sum()}
    shares = plotted(retention_chart(retention(sample, [GNEISSWEB])), "share")["share"].tolist()
    assert shares == [KEPT.mean(), frame["gneiss_tokens"][KEPT].sum() / frame["gneiss_tokens"].sum()]


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize(
    "pair", [("dclm", "quality"), ("tokenization_min", "tokenization_max"), ("science", "readability")]
)
def test_heat_map(samples, kind, pair):
    frame, sample = samples[kind]
    cells = heat_map(sample, GNEISSWEB, *pair)
    assert tuple(GNEISSWEB.thresholds[name] for name in pair) in set(zip(cells["across"], cells["down"], strict=True))
    for cell in cells[:: 7 if kind == "mixed" else 61].itertuples():
        setting = GNEISSWEB.with_thresholds(**dict(zip(pair, (cell.across, cell.down), strict=True)))
        assert [cell.documents, cell.tokens] == counts(frame, oracles.kept(frame, setting))
