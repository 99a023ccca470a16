import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.analysis.amounts import Amount, parse_amount, parse_corpus_size, project, share_of_corpus
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.solver import solve
from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import with_margin
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.setting import AddedGate, Setting
from tests import oracles
from tests.made_up import FRAME, FRAMES, GNEISSWEB, rules, sample_of


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return FRAME[:60], sample_of(FRAME[:60], tmp_path_factory.mktemp("small"))


def share(frame, setting, unit):
    weights = frame["gneiss_tokens"].fillna(0) if unit == "tokens" else np.ones(len(frame))
    return (weights * oracles.kept(frame, setting)).sum() / weights.sum()


def assert_closest(frame, solution, candidates, target, unit):
    reachable = np.array([share(frame, setting, unit) for setting in candidates])
    assert solution.share == pytest.approx(share(frame, solution.setting, unit))
    assert abs(solution.share - target) == pytest.approx(np.abs(reachable - target).min())
    if not reachable.min() - 0.5 / len(frame) < target < reachable.max() + 0.5 / len(frame):
        assert solution.shortfall
    elif reachable.min() <= target <= reachable.max():
        assert solution.shortfall is None


@settings(max_examples=40)
@given(st.one_of(st.just(GNEISSWEB.rule), rules), st.floats(0, 1), st.sampled_from(["documents", "tokens"]), st.data())
def test_one_threshold_lands_on_the_closest_reachable_value(small, rule, target, unit, data):
    (frame, sample), setting = small, Setting(name="test", rule=rule)
    name = data.draw(st.sampled_from(list(setting.used_thresholds)))
    definition = setting.definitions[name]
    ends = [0.0, 1.0] if definition.operator == ">" else [-1.0, 1e9]
    candidates = [
        setting.with_thresholds(**{name: v})
        for v in [*ends, *frame[definition.signal.column].dropna().unique().tolist()]
    ]
    solution = solve(sample, setting, target, unit, (name,))
    assert_closest(frame, solution, candidates, target, unit)
    assert (
        solution.setting.with_thresholds(**{name: setting.thresholds[name]}).changed(name=setting.name, tuned_on=None)
        == setting
    )


@pytest.mark.parametrize("kind", [*(kind for kind in FRAMES if kind != "mixed"), "small"])
@pytest.mark.parametrize("rule", [GNEISSWEB.rule, "dclm and not quality"])
def test_both_quality_thresholds_at_equal_quantiles(samples, small, kind, rule):
    (frame, sample), setting = (samples | {"small": small})[kind], Setting(name="test", rule=rule)
    dclm, quality = ([0.0, *frame[f"gneiss_{name}"].dropna().sort_values()] for name in ("dclm", "quality"))
    # Below the lowest pair is a level of its own only if both signals leave room there.
    first = 1 if 0 in dclm[1:] + quality[1:] else 0
    candidates = [
        setting.with_thresholds(dclm=d, quality=q) for d, q in zip(dclm[first:], quality[first:], strict=True)
    ]
    for target in (0, 0.15, 0.4, 1):
        assert_closest(frame, solve(sample, setting, target, "documents"), candidates, target, "documents")


def test_the_answer_is_a_round_number_and_stays_put_when_it_can(small):
    _, sample = small
    solution = solve(sample, GNEISSWEB, 0.5, "documents", ("readability",))
    assert len(repr(solution.setting.thresholds["readability"])) <= 5
    assert solve(sample, solution.setting, 0.5, "documents", ("readability",)).setting == solution.setting


def test_out_of_reach_names_the_gate_that_limits_it(samples):
    _, sample = samples["mixed"]
    assert "set by Readability and Tokenization, which still drop" in solve(sample, GNEISSWEB, 0.99, "tokens").shortfall
    assert (
        "set by Quality, which still keeps"
        in solve(sample, Setting(name="", rule="dclm or quality"), 0.01, "tokens", ("dclm",)).shortfall
    )


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("keep 40% of tokens", (0.4, "tokens", True)),
        (" 2 T tokens", (2e12, "tokens", False)),
        ("2t", (2e12, "tokens", False)),
        ("500 tokens", (500, "tokens", False)),
        ("1.5 million docs", (1.5e6, "documents", False)),
        ("12,500 Documents", (12_500, "documents", False)),
    ],
)
def test_amounts(text, amount):
    assert parse_amount(text) == amount


@pytest.mark.parametrize("text", ["", "lots", "0.4", "1,5 T", "140%", "-3", "nan"])
def test_unreadable_amounts(text):
    with pytest.raises(GneissError):
        parse_amount(text)


def test_projection(samples):
    frame, sample = samples["mixed"]
    kept, mask = retention(sample, [GNEISSWEB]).iloc[0], oracles.kept(frame, GNEISSWEB)
    tokens = frame["gneiss_tokens"].fillna(0)
    assert project(sample, kept, "tokens", None) is None
    for size, unit, expected in (
        (Amount(15e12, "tokens"), "documents", 15e12 * tokens[mask].sum() / tokens.sum()),
        (Amount(1e9, "documents"), "documents", 1e9 * mask.mean()),
        (Amount(1e9, "documents"), "tokens", 1e9 * (tokens * mask).mean()),
    ):
        projection = project(sample, kept, unit, size)
        assert projection.low < projection.kept == pytest.approx(expected)
        assert projection.kept < projection.high
    assert share_of_corpus(Amount(2e12, "tokens"), sample, Amount(8e12, "tokens")) == 0.25
    assert share_of_corpus(Amount(tokens.sum(), "tokens"), sample, Amount(4 * len(frame), "documents")) == 0.25
    assert with_margin(9.8e12, 0.21e12, "tokens") == "9.8 T ± 0.2 T tokens"


@pytest.mark.parametrize("moved", [(), ("edu",)])
def test_out_of_reach_for_want_of_values_says_so(samples, moved):
    frame, sample = samples["mixed"]
    setting = with_gate(
        Setting(name="", rule="dclm or quality"), "edu", AddedGate(column='edu "score"', operator=">="), 0
    )
    lacking = frame["gneiss_tokens"][frame['edu "score"'].isna()].sum() / frame["gneiss_tokens"].sum()
    assert f'{lacking:.1%} of tokens have no edu "score"' in solve(sample, setting, 0.99, "tokens", moved).shortfall


def test_a_bare_count_is_of_tokens_in_every_box():
    assert parse_amount("15 T", "documents") == parse_corpus_size("15 T") == (15e12, "tokens", False)
    assert parse_amount("15%", "documents").unit == "documents"
