"""A visitor who acts again before the server's answer has arrived loses nothing."""

import re
import signal
from contextlib import contextmanager

from playwright.sync_api import expect

from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.workspace import Workspace
from gneiss_core.starter import DEMO_DOCUMENTS
from tests.browser.driving import setting_in_address


@contextmanager
def requests_held_back(app):
    """They reach the server together, as they do after a link or a busy machine has stalled."""
    app.server.send_signal(signal.SIGSTOP)
    yield
    app.page.wait_for_timeout(600)
    app.server.send_signal(signal.SIGCONT)
    app.settle()


def test_pasted_text_is_not_replaced_by_the_example(app, answers_held_back):
    box = app.open("score").get_by_label("Document", exact=True)
    with answers_held_back():
        box.fill("Buy cheap pills now")
        for key in ("Tab", "Enter"):
            app.page.keyboard.press(key)
            app.page.wait_for_timeout(1000)
    expect(app.part("words")).to_contain_text("Buy cheap pills now")
    expect(box).to_have_value("Buy cheap pills now")


def test_slider_steps_are_not_undone(app, answers_held_back):
    page = app.open("tune")
    with answers_held_back():
        for name in ("Quality", "DCLM", "DCLM", "DCLM"):
            page.get_by_role("slider", name=name).press("ArrowRight")
            page.wait_for_timeout(600)
    expect(page.get_by_role("spinbutton", name="DCLM, exact value")).to_have_value("0.004")
    expect(page.get_by_role("spinbutton", name="Quality, exact value")).to_have_value("0.04")
    expect(page.get_by_role("slider", name="DCLM")).to_be_focused()
    expect(app.part("sweep")).to_contain_text("Threshold on DCLM")
    page.go_back()
    app.settle()
    expect(page.get_by_role("spinbutton", name="DCLM, exact value")).to_have_value("0.004")


def test_the_address_follows_a_slider_that_goes_back_and_forth(app):
    page = app.open("tune")
    app.enter("DCLM, exact value", 0.1)
    with requests_held_back(app):
        for key in ("ArrowLeft", "ArrowRight", "ArrowRight"):
            page.get_by_role("slider", name="DCLM").press(key)
            page.wait_for_timeout(700)
    expect(app.box("DCLM, exact value")).to_have_value("0.125")
    app.settle()
    assert setting_in_address(app).thresholds["dclm"] == 0.125


def test_an_action_is_not_cancelled_by_the_next(app):
    page = app.open("documents")
    with requests_held_back(app):
        page.keyboard.press("g")
        page.get_by_role("tab", name="Label").click()
    expect(app.part("accuracy")).to_contain_text("1 good")

    app.go("Tune")
    with requests_held_back(app):
        box = page.get_by_role("spinbutton", name="DCLM, exact value")
        box.fill("0.25")
        box.press("Enter")
        app.link("Samples").click()
    expect(page).to_have_url(re.compile("/samples.*t.dclm=0.25"))

    app.upload(DEMO_DOCUMENTS / "commerce.jsonl")
    with requests_held_back(app):
        page.get_by_role("button", name="Score sample").click()
        app.link("Models").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Models")
    app.go("Samples")
    expect(page.get_by_role("heading", name="commerce")).to_be_visible()


def test_a_second_click_on_a_button_that_has_gone_does_no_harm(app, answers_held_back):
    page = app.open("tune")
    for button, outcome in (("Read dropped", "Dropped by GneissWeb"), ("Dropped by GneissWeb", "432 documents")):
        with answers_held_back():
            for _ in range(2):
                page.get_by_role("button", name=button).first.dispatch_event("click")
                page.wait_for_timeout(1000)
        expect(page.get_by_test_id("stException")).to_have_count(0)
        expect(page.get_by_text(outcome, exact=True).first).to_be_visible()


def test_the_setting_that_is_deleted_is_the_one_that_was_named(app, answers_held_back, home):
    workspace = Workspace(home)
    for name in ("First", "Second"):
        workspace.save_setting(PRESETS["dclm"].changed(name=name))
    page = app.open("export?setting=First")
    with answers_held_back():
        app.choose("Setting", "Second")
        app.click("Delete")
        app.click("Yes, delete First")
    assert list(workspace.settings().items) == ["Second"]
    expect(page).to_have_url(re.compile("setting=Second"))
