"""Nothing is lost, and nothing changes by itself."""

import re
import sys
from functools import partial

import pytest
from playwright.sync_api import expect

from gneiss_core.analysis.browsing import Search
from gneiss_core.classifiers import official
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.starter import DEMO_DOCUMENTS
from tests import oracles
from tests.browser.driving import expect_kept, fill_topic_training_form, setting_in_address

PATH = "File, folder, glob or hf:// path"
WAITING_LOADS = (  # until a file appears
    "import os, time; from gneiss_core.samples import loading; from gneiss_core.ui.server.launch import run_app\n"
    "def wait(*arguments):\n"
    "    while not os.path.exists('go on'): time.sleep(0.05)\n"
    "    return load(*arguments)\n"
    "load = loading.load_sample; loading.load_sample = wait\n"
    "run_app(None, False)"
)


def test_back_moves_between_pages_and_keeps_the_setting(app, frame):
    page = app.open("compare")
    steps = page.evaluate("history.length")
    app.go("Tune")
    assert page.evaluate("history.length") == steps + 1
    for _ in range(15):
        page.get_by_role("slider", name="DCLM").press("ArrowRight")
        app.settle()
    assert page.evaluate("history.length") == steps + 2
    assert setting_in_address(app).thresholds["dclm"] == float(app.box("DCLM, exact value").input_value()) == 0.06
    page.reload()
    expect(app.box("DCLM, exact value")).to_have_value("0.06")

    app.tab("Budget")
    app.click("Apply")
    solved = setting_in_address(app)
    for tab in ("Budget", "Sweep", "Sweep", "Settings"):
        page.go_back()
        app.settle()
        expect(page.get_by_role("tab", selected=True)).to_have_text(tab)
    expect(page.get_by_role("heading", level=1)).to_have_text("Compare")
    expect_kept(app, frame, solved)
    app.go("Tune")
    assert setting_in_address(app) == solved
    app.click("Undo")
    expect(app.box("DCLM, exact value")).to_have_value("0.06")


def test_forms_keep_what_was_entered(app, tmp_path, workspace):
    page = app.open("score")
    page.get_by_role("radio", name="Upload").click()
    app.settle()
    app.upload(DEMO_DOCUMENTS / "world.jsonl")
    app.go("Models")
    fill_topic_training_form(app)
    app.enter("Name", "spam")

    app.go("Samples")
    page.get_by_role("radio", name="Path").click()
    app.settle()
    app.enter(PATH, tmp_path / "mistyped.jsonl")
    app.enter("Name", "Five")
    page.get_by_text("Options", exact=True).click()
    app.enter("Documents to draw", 5)
    app.click("Score sample")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("no file or folder")

    app.go("Score")
    expect(page.get_by_text("of 72 documents are kept")).to_be_visible()
    expect(app.part("held_files")).to_contain_text("world.jsonl")
    app.upload(DEMO_DOCUMENTS / "commerce.jsonl")
    expect(page.get_by_text("of 144 documents are kept")).to_be_visible()
    app.part("held_files").get_by_role("button").click()
    expect(page.get_by_text("of 72 documents are kept")).to_be_visible()
    app.go("Models")
    expect(app.box("Name")).to_have_value("spam")
    expect(page.get_by_test_id("stMultiSelect").first).to_contain_text("spam")

    app.go("Samples")
    expect(app.box(PATH)).to_have_value(str(tmp_path / "mistyped.jsonl"))
    expect(app.part("options_in_force")).to_contain_text("draw 5 documents")
    for name in ("Five", "world"):
        app.enter(PATH, DEMO_DOCUMENTS / "world.jsonl")
        app.click("Score sample")
        expect(page.get_by_role("heading", name=name)).to_be_visible()
        expect(app.box(PATH)).to_have_value("")
    assert [workspace.sample(name).info.documents for name in ("Five", "world")] == [5, 72]


@pytest.mark.parametrize("device", [{"has_touch": True}])
@pytest.mark.parametrize("slowdown", [1, 6])  # as on a phone, the typing then arrives well after the tap
def test_typing_outlasts_a_tap_on_another_page(app, slowdown):
    slow_down = partial(app.context.new_cdp_session(app.page).send, "Emulation.setCPUThrottlingRate")

    def type_and_leave(title, find_box, typed):
        app.go(title)
        find_box().fill(typed)
        slow_down({"rate": slowdown})
        app.link("Overview").tap()
        expect(app.page.get_by_role("heading", level=1)).not_to_have_text(title)
        expect(app.part("headline")).to_be_visible()
        slow_down({"rate": 1})
        app.settle()
        app.go(title)
        expect(find_box()).to_have_value(typed)

    def seed_box():
        app.page.get_by_text("Options", exact=True).click()
        return app.box("Seed")

    app.open()
    type_and_leave("Score", partial(app.page.get_by_label, "Document", exact=True), "Typed, and never entered")
    expect(app.part("words")).to_contain_text("Typed, and never entered")
    type_and_leave("Samples", seed_box, "7")
    expect(app.part("options_in_force")).to_have_text("Options: seed 7.")
    type_and_leave("Tune", partial(app.box, "DCLM, exact value"), "0.25")
    assert setting_in_address(app).thresholds["dclm"] == 0.25
    type_and_leave("Documents", partial(app.box, "Search"), "basalt")


def test_loads_in_the_background(app, stars, tmp_path, workspace):
    app.start([sys.executable, "-c", WAITING_LOADS])
    page = app.open("samples")
    page.get_by_role("radio", name="Path").click()
    app.settle()
    app.enter("Name", "Twice")
    for file in ("world.jsonl", "commerce.jsonl"):
        app.enter(PATH, DEMO_DOCUMENTS / file)
        app.click("Score sample")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("'Twice' is already under way")
    app.enter("Name", "")
    app.click("Score sample")
    expect(page.get_by_test_id("stProgress")).to_have_count(2)

    app.go("Tune")
    app.choose("Sample", "Demo (model-written)")
    app.go("Samples")
    (tmp_path / "go on").touch()
    expect(page.get_by_role("heading", level=3)).to_have_count(4)
    app.go("Tune")
    expect(page.get_by_role("combobox", name="Sample")).to_have_value("Demo (model-written)")

    app.choose("Sample", "Twice")
    workspace.delete_sample("Twice")
    for title in ("Compare", "Export"):
        app.go(title)
        expect(page.get_by_text("The sample 'Twice' was deleted, so 'commerce' is in use")).to_be_visible()
    app.click("Dismiss")
    expect(page.get_by_text("was deleted")).to_have_count(0)


def test_the_chosen_models_outlast_a_failed_download_and_a_restart(hub, app, tmp_path, demo):
    dclm = OFFICIAL_CLASSIFIERS["dclm"]
    oracles.train(tmp_path / "model.bin", demo["text"].tolist())
    hub.files |= {
        source.repository: {source.file: (tmp_path / "model.bin").read_bytes() if source == dclm else b"damaged"}
        for source in OFFICIAL_CLASSIFIERS.values()
    }
    page = app.open("models")
    app.click("Download models")
    expect(page.get_by_test_id("stAlertContentError")).to_be_visible()
    assert list(official.installed().provenance.fingerprints) == ["dclm"]
    app.enter("fastText file", tmp_path / "model.bin")
    app.click("Read it")
    expect(app.part("trial")).to_be_visible()
    (tmp_path / "model.bin").unlink()
    app.click("Add classifier")
    expect(page.get_by_role("button", name="Dismiss")).to_have_count(2)
    for _ in range(2):
        app.click("Dismiss")
        page.wait_for_timeout(600)  # or it would be a double click
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    app.go("Tune")
    expect(app.part("headline")).to_contain_text("of 432 documents")

    app.go("Models")
    app.click("Use the official models")
    app.start()
    expect(app.open("models").get_by_text("Official models", exact=True).first).to_be_visible()
    expect(page.get_by_role("button", name="Use the starter models")).to_be_visible()


def test_each_tab_labels_its_own_documents(app, stars, workspace):
    first = app.open("documents")
    first.keyboard.press("g")
    app.tab("Label")
    first.keyboard.press("u")
    expect(first.get_by_text("no mark from this tab")).to_be_visible()
    assert list(workspace.labels(stars).marks) == Search().page(stars, 1)[:1]

    tabs = [first]
    for _ in range(4):
        app.page = app.context.new_page()
        tabs.append(app.open("documents"))
        app.tab("Label")
    texts = [tab.get_by_test_id("stText").inner_text() for tab in tabs]
    assert len(set(texts)) == 5
    for app.page in tabs:
        app.click("Bad")
    assert len(workspace.labels(stars).marks) == 6
    app.page = first
    app.click("Undo the last mark")
    expect(first.get_by_test_id("stText")).to_have_text(texts[0], use_inner_text=True)
    assert len(workspace.labels(stars).marks) == 5


def test_damaged_things_can_be_replaced_and_deleted(app, stars, workspace, home):
    workspace.save_setting(PRESETS["dclm"].changed(name="Mine"))
    for file in (stars.folder / "sample.json", *home.glob("settings/*.json")):
        file.write_text("{")
    page = app.open("tune")
    app.click("Save")
    app.enter("Name", "Mine")
    app.click("Replace it")
    assert workspace.setting("Mine").rule == PRESETS["gneissweb"].rule
    app.go("Samples")
    app.click("Delete")
    app.click("Yes, delete it")
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    assert not stars.folder.exists()
    expect(page).to_have_url(re.compile("sample=Demo"))
