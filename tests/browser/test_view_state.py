"""The view, keys, errors and uploads, as a browser shows them."""

import os
import random
import re
import sys
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

from gneiss_core.analysis.browsing import Search
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.starter import DEMO_DOCUMENTS
from gneiss_core.ui.session.view import decode_view
from tests.browser.driving import expect_kept, fill_topic_training_form

TABS = {"Overview": [], "Tune": ["Sweep", "Heat map", "Budget", "Gates"], "Compare": ["Settings", "The mix"]}
LAYERS = "[data-testid=stVegaLiteChart] g.role-mark:has(> *)"
FAILING_HEADLINE = (
    "from gneiss_core.ui.widgets import headline; from gneiss_core.ui.server.launch import run_app\n"
    "headline.headline = lambda *_, **__: 1 / 0\n"
    "run_app(None, False)"
)


def get_url_view(app):
    view, errors = decode_view(dict(parse_qsl(urlsplit(app.page.url).query)), PRESETS)
    assert not errors
    return view


def click_mark(app, mark):
    mark.evaluate("mark => mark.scrollIntoView({block: 'center'})")
    if box := mark.bounding_box():
        app.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    app.settle()


def test_random_walk_keeps_the_page_equal_to_its_url(app, frame):
    """Raise GNEISS_TEST_CASES to walk further."""
    generator, page = random.Random(int(os.environ.get("GNEISS_TEST_CASES", 0))), app.open()
    destinations = [(title, tab) for title, tabs in TABS.items() for tab in tabs or [None]]

    def check_page():
        expect(page.get_by_test_id("stException").or_(page.get_by_test_id("stAlertContentError"))).to_have_count(0)
        if page.get_by_role("heading", level=1).inner_text() != "Documents":
            expect_kept(app, frame, get_url_view(app).setting)

    def get_summary():
        selected_tabs = page.get_by_role("tab", selected=True).all_inner_texts()
        return selected_tabs, page.locator("strong", has_text=re.compile(r"^\d+ documents?$")).all_inner_texts()

    for title, tab in generator.sample(destinations, len(destinations)) * (
        1 + int(os.environ.get("GNEISS_TEST_CASES", 0))
    ):
        app.link(title).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(title.replace("Overview", "Gneiss Lab"))
        app.tab(tab) if tab else app.settle()
        expect(page.locator(LAYERS).first).to_be_attached()
        # A chart has a few layers, and one mark of each kind stands for the others.
        for _ in range(2):
            if layer_count := (layers := page.locator(LAYERS)).count():
                marks = layers.nth(generator.randrange(layer_count)).locator("> *")
                click_mark(app, marks.nth(generator.randrange(marks.count())))
                check_page()
        if generator.random() < 0.5:
            expected = get_summary(), get_url_view(app)
            page.reload()
            expect(page.get_by_role("heading", level=1)).to_be_visible()
            app.settle()
            check_page()
            assert (get_summary(), get_url_view(app)) == expected


def test_heat_map_marker_does_nothing_and_a_restart_keeps_the_view(app, frame):
    page = app.open("tune?tab.tune=heat_map")
    expect(app.part("heat_map").locator("g.mark-symbol.role-mark > path").first).to_be_attached()
    click_mark(app, app.part("heat_map").locator("g.mark-symbol.role-mark > path").first)
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    assert get_url_view(app).setting == PRESETS["gneissweb"]

    app.click("Tuning all documents")
    app.choose("Thresholds by", "kind")
    page.get_by_role("combobox", name="Slice", exact=True).click()
    page.get_by_role("option", name=re.compile("^spam")).click()
    app.settle()
    app.tab("Gates")
    app.part("reasons").get_by_label(re.compile("Fails DCLM and Quality;")).first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Documents")
    app.choose("Sort", "EFLAW, highest first")
    count, first = page.locator("strong", has_text="documents").inner_text(), app.part("reading").inner_text()
    app.start(port=app.port)
    page.reload()
    expect(page.locator("strong", has_text="documents")).to_have_text(count)
    expect(app.part("reading")).to_have_text(first, use_inner_text=True)
    app.go("Tune")
    expect(page.get_by_role("button", name="Tuning kind: spam")).to_be_visible()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Gates")


def test_second_upload_is_a_sample_by_itself_and_a_bad_report_has_no_file(app, workspace):
    page = app.open("samples")
    for name in ("world", "commerce", "learning"):
        app.upload(DEMO_DOCUMENTS / f"{name}.jsonl")
        page.get_by_role("button", name="Score sample").click()
        if name != "commerce":  # That one ends while another page is open.
            expect(page.get_by_role("heading", name=name)).to_be_visible()
        app.go("Tune")
        app.go("Samples")
        expect(page.get_by_role("heading", name=name)).to_be_visible()
        expect(app.part("held_files").or_(page.get_by_test_id("stFileChip"))).to_have_count(0)
        assert workspace.sample(name).info.documents == 72

    app.go("Tune")
    app.click("Report")
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    for budget in ("30%", "thirty", "40%"):
        app.box("Also at one budget").fill(budget)
        if budget == "thirty":
            page.get_by_role("button", name="Download the report").click()
            expect(page.get_by_role("dialog").get_by_test_id("stAlertContentError")).to_be_visible()
            continue
        app.box("Also at one budget").press("Enter")
        with page.expect_download():
            page.get_by_role("button", name="Download the report").click()
        app.settle()
    assert ["keep 40%" in download.path().read_text() for download in downloads] == [False, True]


def test_key_pressed_soon_after_a_document_appears_counts(app, stars, workspace):
    page = app.open("documents")
    for key, panel in (("j", app.part("reading")), ("b", page)):
        text = panel.get_by_test_id("stText")
        for _ in range(8):
            previous = text.text_content()
            page.wait_for_timeout(100)
            page.keyboard.press(key)
            page.wait_for_function(
                "old => [...document.querySelectorAll('[data-testid=stText]')].some(e => e.textContent != old)",
                arg=previous,
            )
        app.settle()
        if key == "j":
            for _ in range(5):  # before the previous one's document has appeared
                page.keyboard.press(key)
                page.wait_for_timeout(150)
            app.settle()
            expected = stars.documents(Search().page(stars, 1)[13:14])["text"][0].as_py()
            expect(text).to_contain_text(expected[:30])
            app.tab("Label")
    assert len(workspace.labels(stars).marks) == 8


def test_errors_and_progress_are_on_screen_beside_their_buttons(app, tmp_path):
    def click_and_expect(button, element):
        page.get_by_role("button", name=button).click()
        expect(element.last).to_be_in_viewport()
        app.settle()

    app.page.set_viewport_size({"width": 1280, "height": 800})
    app.start([sys.executable, "-c", FAILING_HEADLINE])
    page = app.open("models")
    error = page.get_by_test_id("stAlertContentError")
    app.enter("fastText file", tmp_path / "absent.bin")
    click_and_expect("Read it", error)
    fill_topic_training_form(app)
    app.enter("Name", "spam")
    click_and_expect("Start training", page.get_by_test_id("stProgress"))
    page.get_by_role("button", name="Cancel").click()

    page.set_viewport_size({"width": 390, "height": 700})
    app.open("samples")
    page.get_by_role("radio", name="Path").click()
    app.enter("File, folder, glob or hf:// path", tmp_path / "absent.jsonl")
    click_and_expect("Score sample", error)

    app.open("tune")
    expect(error).to_contain_text("An unexpected error")
    expect(page.get_by_text("Manage app")).to_have_count(0)
    assert "ZeroDivisionError" in app.log.read_text()
    app.log.write_text("")
