"""Scores are reused by a classifier's fingerprint, never by its name."""

import pytest

import gneiss_core
from gneiss_core.analysis.retention import retention, tied_to
from gneiss_core.classifiers import added
from gneiss_core.ensemble.links import to_parameters
from gneiss_core.ensemble.presets import classifier_alone
from gneiss_core.starter import STARTER_MODELS
from tests import oracles

LEGAL = classifier_alone("legal")


def replace_classifier(path, **options):
    added.remove("legal")
    added.add(path, "legal", **options)


def test_scores_follow_each_replacement(stars, frame, demo, tmp_path):
    oracles.train(tmp_path / "kinds.bin", demo["text"].tolist(), labels=["a", "b", "c"])
    replace_classifier(tmp_path / "kinds.bin", positive=["a"])
    assert "gneiss_legal_label" in gneiss_core.add_signals(stars).query("FROM signals")
    for file, positive, expected in (
        ("medical.bin", (), frame["gneiss_medical"]),
        ("medical.bin", ["cc"], 1 - frame["gneiss_medical"]),
        ("science.bin", (), frame["gneiss_science"]),
    ):
        replace_classifier(STARTER_MODELS / file, positive=positive)
        sample = gneiss_core.add_signals(stars)
        signals = sample.query("FROM signals")
        assert signals["gneiss_legal"].tolist() == pytest.approx(expected.tolist(), abs=1e-5)
        assert "gneiss_legal_label" not in signals
        assert retention(sample, [LEGAL])["documents"][0] == (expected > 0.5).sum()
        assert sample.info.models.fingerprints["legal"] == added.fingerprints()["legal"]


def test_app_marks_stale_scores_and_settings_and_offers_no_refused_command(open_page, stars, workspace):
    def click(label):
        next(button for button in app.button if button.label == label).click().run()

    def has_warning(words):
        return any(words in warning.value for warning in app.warning)

    added.add(STARTER_MODELS / "medical.bin", "legal")
    workspace.save_setting(setting := tied_to(gneiss_core.add_signals(stars), LEGAL).changed(name="Law"))
    app = open_page("export", **to_parameters(setting))
    assert app.code and not app.warning
    added.remove("legal")
    assert not app.run().code and has_warning("No command is offered")
    added.add(STARTER_MODELS / "science.bin", "legal")
    assert not app.run().code and has_warning("has since been replaced")
    assert "Outdated: Law" in app.selectbox[1].options
    click("Update the scores of legal")
    for _ in range(100):
        if has_warning("cannot be used here"):
            break
        app.run()
    assert has_warning("differ in legal") and not has_warning("has since been replaced")
    click("Tune it again on these models")
    assert app.code and not app.warning
