"""An action uses what is on the screen: type, then press the button with no Enter."""

import json
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from gneiss_core.analysis.browsing import Search
from gneiss_core.classifiers import added, official
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.labels import ColumnLabels
from gneiss_core.starter import DEMO_DOCUMENTS, STARTER_MODELS
from tests import oracles
from tests.browser.driving import expect_kept, expect_listed, fill_topic_training_form, setting_in_address

GNEISSWEB = PRESETS["gneissweb"]
by_touch_and_mouse = pytest.mark.parametrize("device", [{"has_touch": True}, {}], ids=["touch", "mouse"])
by_touch = pytest.mark.parametrize("device", [{"has_touch": True}], ids=["touch"])


@pytest.fixture
def type_and_press(app, device):
    """A tap sends the box and the click together. A mouse button that is held lets the page run in between."""

    def act(box, value, button):
        app.box(box).fill(str(value))
        target = app.page.get_by_role("button", name=button).last
        target.tap() if device else target.click(delay=150)
        app.settle()

    return act


@by_touch_and_mouse
def test_the_buttons_of_tune(app, stars, frame, type_and_press):
    page = app.open("tune")
    type_and_press("DCLM, exact value", 0.5, "Undo")
    expect(app.box("DCLM, exact value")).to_have_value("0.002")
    type_and_press("DCLM, exact value", 0.4, "Reset")
    expect(app.box("DCLM, exact value")).to_have_value("0.002")

    app.tab("Budget")
    for percent in (25, 50):  # the second time, the solution on show is already in use
        type_and_press("Keep", f"{percent}%", "Apply")
        assert abs(oracles.kept(frame, setting_in_address(app)).sum() - 4.32 * percent) <= 1
    solved = setting_in_address(app)
    type_and_press("Keep", "plenty", "Apply")
    expect(page.get_by_text("Nothing was applied")).to_be_visible()
    assert setting_in_address(app) == solved
    type_and_press("Keep", "25%", "Apply")
    expect(app.part("headline")).to_contain_text(re.compile("10[789] of 432"))
    app.click("Reset")

    app.tab("Rule")
    type_and_press("Threshold", 3, "Add gate")
    assert setting_in_address(app).thresholds["stars"] == 3
    app.click("Remove the gate stars")
    assert setting_in_address(app) == GNEISSWEB

    for value, button, is_kept in ((0.9, "Read kept", True), (0.8, "Read dropped", False)):
        app.open("tune")
        type_and_press("DCLM, exact value", value, button)
        expect_listed(app, (oracles.kept(frame, GNEISSWEB.with_thresholds(dclm=value)) == is_kept).sum())


@by_touch_and_mouse
def test_downloads(app, frame, type_and_press):
    def downloaded(*action):
        with app.page.expect_download() as started:
            type_and_press(*action)
        return started.value.path().read_text()

    page = app.open("tune")
    for value in (0.9, 0.5):
        count = oracles.kept(frame, GNEISSWEB.with_thresholds(dclm=value)).sum()
        type_and_press("DCLM, exact value", value, "Report")
        content = downloaded("Also at one budget", f"{100 * value:g}% of tokens", "Download the report")
        assert all(words in content for words in (f"That is {count} of 432", f"keep {100 * value:g}% of tokens"))
        app.click("Close")

    app.go("Export")
    page.get_by_role("radio", name="CSV").click()
    for number, button in enumerate((f"Download {count} documents", "its data", "Download the setting"), 2):
        app.click("Scale to a corpus")
        content = downloaded("Size of the corpus", f"{number} T tokens", button)
        page.keyboard.press("Escape")
        assert "starter" in content
    assert json.loads(content)["thresholds"]["dclm"] == 0.5


def test_a_download_follows_a_choice_that_the_page_has_not_shown_yet(app, frame, answers_held_back):
    page = app.open("export")
    with page.expect_download() as started, answers_held_back():
        page.get_by_role("radio", name="Dropped").click()
        page.wait_for_timeout(1000)
        page.get_by_role("button", name=re.compile(r"Download \d+ documents")).click()
    assert started.value.suggested_filename == "demo-dropped.parquet"
    assert len(pd.read_parquet(started.value.path())) == (~oracles.kept(frame, GNEISSWEB)).sum()


@by_touch_and_mouse
def test_saving(app, workspace, type_and_press):
    def saved():
        return {name: setting.thresholds["dclm"] for name, setting in workspace.settings().items.items()}

    for name in ("Old", "Other"):
        workspace.save_setting(GNEISSWEB.changed(name=name))
    page = app.open("tune")
    type_and_press("DCLM, exact value", 0.1, "Save")
    type_and_press("Name", "Old", "Save")
    type_and_press("Name", "Other", "Replace it")
    expect(page.get_by_role("dialog")).to_contain_text("already a setting called 'Other'")
    type_and_press("Name", "New", "Replace it")
    assert saved() == {"Old": 0.002, "Other": 0.002, "New": 0.1}

    type_and_press("DCLM, exact value", 0.2, "Save")
    app.click("Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    app.click("Save")
    type_and_press("Name", "Old", "Save")
    app.click("Replace it")
    assert saved() == {"Old": 0.2, "Other": 0.002, "New": 0.2}


@by_touch
def test_the_button_of_score(app):
    page = app.open("score")
    page.get_by_label("Document", exact=True).fill("Some other words")
    page.get_by_test_id("stBaseButton-primary").tap()
    expect(app.part("words")).to_contain_text("Some other words")


@by_touch
def test_a_button_beside_a_document_is_for_the_one_on_the_screen(app, stars, workspace, type_and_press):
    app.open("documents")
    shown = app.part("reading").get_by_test_id("stText").inner_text()[:30]
    type_and_press("Search", "photosynthesis", "Good")
    assert list(workspace.labels(stars).marks) == Search().page(stars, 1)[:1]  # the one that was on the screen
    app.enter("Search", "")
    type_and_press("Search", "photosynthesis", "Open in Score")
    expect(app.part("words")).to_contain_text(shown)


@by_touch_and_mouse
def test_labels_from_a_column_and_a_new_sample(app, stars, workspace, type_and_press):
    page = app.open("documents")
    app.tab("Label")
    app.choose("Column", "stars")
    app.enter("Bad up to", 3.5)
    type_and_press("Good from", 4, "Use as labels")
    assert workspace.labels(stars).from_column == ColumnLabels(column="stars", good_from=4, bad_up_to=3.5)

    app.go("Samples")
    page.get_by_role("radio", name="Path").click()
    app.settle()
    type_and_press("File, folder, glob or hf:// path", DEMO_DOCUMENTS / "world.jsonl", "Score sample")
    expect(page.get_by_role("heading", name="world")).to_be_visible()
    app.settle()
    app.enter("File, folder, glob or hf:// path", DEMO_DOCUMENTS / "world.jsonl")
    type_and_press("Name", "Typed", "Score sample")
    expect(page.get_by_role("heading", name="Typed")).to_be_visible()


@by_touch
def test_the_buttons_of_models(app, tmp_path, demo, type_and_press):
    shutil.copytree(STARTER_MODELS, tmp_path / "mine")
    published = tmp_path / "published" / OFFICIAL_CLASSIFIERS["dclm"].file
    published.parent.mkdir()
    oracles.train(published, demo["text"].tolist())
    page = app.open("models")
    type_and_press("Folder of models", tmp_path / "mine", "Use this folder")
    expect(page.get_by_text("Models in “mine”").first).to_be_visible()
    type_and_press("fastText file", tmp_path / "mine/medical.bin", "Read it")
    app.click("Add classifier")
    expect(app.part("remove_medical")).to_be_visible()
    app.click("Read it")
    type_and_press("Name", "legal", "Add classifier")
    expect(app.part("remove_legal")).to_be_visible()
    assert added.names() == ["legal", "medical"]

    app.click("Add from a folder")
    type_and_press("Folder that holds the official files", published.parent, "Add them")
    expect(page.locator("td", has_text=re.compile("^Installed"))).to_be_attached()
    first = official.installed()
    oracles.train(published, demo["text"][:100].tolist())
    app.open("models")
    app.click("Add from a folder")
    type_and_press("Folder that holds the official files", published.parent, "Add them")
    page.keyboard.press("Escape")
    expect(page.get_by_text("differ from the installed dclm")).to_be_visible()
    assert official.installed() == first
    app.click("Replace what is installed")
    expect(page.locator("td", has_text=first.provenance.fingerprints["dclm"])).to_have_count(0)

    fill_topic_training_form(app)
    type_and_press("Name", "spam", "Start training")
    expect(app.part("trained_spam")).to_contain_text("ROC AUC")


@pytest.mark.parametrize("pause", [0, 250])
def test_a_double_click_acts_once(app, stars, workspace, pause):
    def double_click(name):
        place = app.page.get_by_role("button", name=name).first.bounding_box()
        for _ in range(2):
            app.page.mouse.click(place["x"] + 15, place["y"] + 10)
            app.page.wait_for_timeout(pause)
        app.settle()

    added.add(STARTER_MODELS / "medical.bin", "legal")
    page = app.open("tune")
    app.tab("Rule")
    double_click("Add gate")
    assert list(setting_in_address(app).added_gates) == ["stars"]
    app.go("Documents")
    double_click("Good")
    assert list(workspace.labels(stars).marks) == Search().page(stars, 1)[:1]
    app.tab("Label")
    double_click("Good")  # by the second click, the button is the next document's
    assert len(workspace.labels(stars).marks) == 2
    app.go("Samples")
    double_click("Score sample")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("Choose files")
    double_click("Add legal to this sample")
    expect(page.get_by_text("Starter models + legal").filter(visible=True)).to_have_count(3)
    assert len(workspace.sample("stars").info.later_files) == 1
    added.add(STARTER_MODELS / "medical.bin", "quality")
    app.open("samples")
    double_click("Rescore with")
    expect(page.get_by_role("heading", level=3)).to_have_count(3)
    app.click("Rescore with")
    expect(page.get_by_text("is that copy already").first).to_be_visible()
    assert len(workspace.samples().items) == 2


def test_the_first_edit_after_a_restart_counts(app, frame):
    page = app.open("tune")
    app.tab("Budget")
    page.get_by_role("slider", name="DCLM").press("End")  # so that the box is no longer the page's first
    expect(app.box("DCLM, exact value")).to_have_value("0.99999")
    for box, threshold in (("DCLM, exact value", {"dclm": 0.25}), ("Quality, exact value", {"quality": 0.5})):
        expected = setting_in_address(app).with_thresholds(**threshold)
        app.stop()
        expect(app.box(box)).to_be_disabled()
        app.start(port=app.port)
        app.enter(box, *threshold.values())  # as soon as the box allows it
        expect_kept(app, frame, expected)
        app.settle()
        assert setting_in_address(app).thresholds == expected.thresholds
    expect(app.part("solution")).to_be_visible()
    expect(page.get_by_text("The server has started afresh").first).to_be_visible()
