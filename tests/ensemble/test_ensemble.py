import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.analysis.inspection import inspect
from gneiss_core.base.errors import GneissError
from gneiss_core.base.provenance import Provenance
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.recipe_gates import GATES
from gneiss_core.ensemble.rule import RuleError, gates_in, parse_rule
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.verdicts import verdicts
from gneiss_core.signals.catalogue import STANDARD, score_of
from tests import oracles
from tests.made_up import MADE_UP, as_table, random_signals, rules

FRAME = random_signals(2000)
GNEISSWEB = PRESETS["gneissweb"]


def test_gneissweb_is_the_published_recipe():
    f = FRAME.rename(columns=lambda name: name.removeprefix("gneiss_"))
    key = (f[oracles.TOPICS] > 0.5).any(axis=1)
    readable = (key & (f.eflaw < 70)) | (~key & (f.eflaw < 30))
    ordinary = (key & f.tokens_per_char.between(0.1, 0.5)) | (~key & f.tokens_per_char.between(0.22, 0.28))
    liked = (f.dclm > 0.002) | (f.quality > 0.03)
    result = verdicts(as_table(FRAME), GNEISSWEB).to_pandas()
    assert result["gneiss_kept"].tolist() == (liked & (readable | ordinary)).tolist()
    names = {
        (True, True): "kept",
        (False, True): "dclm+quality",
        (True, False): "readability+tokenization",
        (False, False): "dclm+quality+readability+tokenization",
    }
    reasons = [names[pair] for pair in zip(liked, readable | ordinary, strict=True)]
    assert result["gneiss_reason"].tolist() == [
        "empty" if e else r for e, r in zip(f.eflaw.isna(), reasons, strict=True)
    ]


def test_dclm_baseline():
    kept = verdicts(as_table(FRAME), PRESETS["dclm-baseline"])["gneiss_kept"].to_pylist()
    assert kept == (FRAME["gneiss_dclm"] > 0.018112).tolist()


@settings(max_examples=150)
@given(rules, st.booleans())
def test_any_rule_agrees_with_pandas_and_blames_only_gates_that_stand_in_the_way(rule, allowances):
    setting = Setting(name="test", rule=rule, key_topic_allowances=allowances)
    result = verdicts(as_table(FRAME), setting).to_pandas()
    assert result["gneiss_kept"].tolist() == oracles.kept(FRAME, setting).tolist()
    assert result["gneiss_kept"].equals(result["gneiss_reason"] == "kept")
    passes = oracles.gates(FRAME, setting)
    for reason, rows in result.groupby("gneiss_reason").groups.items():
        assert inspect(as_table(FRAME.loc[rows[:1]]), setting).explanation()[0].endswith(".")
        for blamed in {*reason.split("+")} - {"kept", "empty"}:
            assert (passes[blamed.removeprefix("not ")][rows] == blamed.startswith("not ")).all()


@pytest.mark.parametrize(
    ("rule", "position", "message"),
    [
        ("", 0, "expected a gate, but the rule ends"),
        ("dclm or", 7, "expected a gate"),
        ("dclm quality", 5, "expected 'and' or 'or'"),
        ("(dclm or quality", 16, "closing bracket"),
        ("dclm)", 4, "never opened"),
        ("dclm and qualty", 9, "Did you mean 'quality'"),
        ("dclm; DROP TABLE signals", 4, "found ';'"),
        ("__import__('os')", 0, "no gate called"),
        ("(" * 33 + "dclm" + ")" * 33, 32, "32 levels"),
        ("dclm or " * 250 + "dclm", 2000, "2,000 characters"),
    ],
)
def test_a_mistake_is_pointed_at(rule, position, message):
    with pytest.raises(RuleError, match=message) as error:
        parse_rule(rule, GATES)
    assert error.value.position == position


@settings(max_examples=300)
@given(st.lists(st.one_of(st.sampled_from([*GATES, "and", "OR", "not", "(", ")"]), st.text(max_size=3))).map(" ".join))
def test_any_text_is_a_rule_or_a_clean_error(text):
    try:
        assert set(gates_in(parse_rule(text, GATES))) <= set(GATES)
    except RuleError as error:
        assert 0 <= error.position <= len(text)


@pytest.mark.parametrize(
    "rule", ["(tokenization and (readability or " * 16 + "dclm" + "))" * 16, " or ".join(["dclm and not quality"] * 83)]
)
def test_the_largest_rules_run(rule):
    setting = Setting(name="large", rule=rule)
    assert verdicts(as_table(FRAME), setting)["gneiss_kept"].to_pylist() == oracles.kept(FRAME, setting).tolist()


def test_only_the_signals_that_the_rule_uses_count():
    other = Provenance(name="other", fingerprints=MADE_UP.fingerprints | {"medical": "1"})
    tuned = GNEISSWEB.changed(tuned_on=MADE_UP)
    assert tuned.obstacle(MADE_UP, STANDARD) is None
    assert "differ in medical" in tuned.obstacle(other, STANDARD)
    assert tuned.changed(key_topic_allowances=False).obstacle(other, STANDARD) is None
    assert GNEISSWEB.obstacle(other, STANDARD) is None
    assert "needs quality" in PRESETS["dclm-or-quality"].obstacle(other, [score_of("dclm")])


def test_a_setting_survives_its_file(tmp_path):
    setting = GNEISSWEB.with_thresholds(dclm=0.1 + 0.2).changed(tuned_on=MADE_UP, name="ünï")
    setting.write(tmp_path / "s.json")
    assert Setting.read(tmp_path / "s.json") == setting


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 3, "new": 1}, "format 3.*Upgrade"),
        ({"thresholds": {"dclm": 2}}, "from 0 to 1"),
        ({"thresholds": {"dclm": "1); DROP"}}, "thresholds.dclm"),
        ({"thresholds": {"readability": float("nan")}}, "finite"),
        ({"thresholds": {"dlcm": 0.1}}, "no threshold called 'dlcm'"),
        ({"rule": "dclm or"}, "character 8"),
        ({"treshold": {}}, "treshold"),
    ],
)
def test_a_bad_setting_file_names_its_fault(tmp_path, fields, message):
    (tmp_path / "s.json").write_text(json.dumps({"name": "mine"} | fields))
    with pytest.raises(GneissError, match=message):
        Setting.read(tmp_path / "s.json")


def test_a_pass_that_counts_against_a_document_is_not_given_as_grounds():
    signals = FRAME.iloc[:1].filter(like="gneiss_").copy()
    signals[:] = [[0.5, 0.5, 0.1, 0.1, 0.9, 0.1, 20.0, 100, 0.25]]
    setting = Setting(name="test", rule="not (dclm and quality) or medical")
    assert inspect(as_table(signals), setting).explanation() == [
        "Kept because its Medical score of 0.900 is above 0.5."
    ]


def test_the_verdict_in_words():
    signals = FRAME.iloc[:1].copy()
    signals[:] = [[0.5, 0.01, 0.1, 0.9, 0.1, 0.1, 75.0, 100, 0.6]]
    assert inspect(as_table(signals), GNEISSWEB).explanation() == [
        "Dropped because it is hard to read (EFLAW 75.0, not under 70) and its 0.600 tokens per character lie "
        "outside 0.1 to 0.5.",
        "It is in a key topic (science), so the key-topic limits apply.",
    ]
