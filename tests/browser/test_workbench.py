"""Each page's main action, on the demo."""

import re
import subprocess

import duckdb
import pandas as pd
from playwright.sync_api import expect

from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.starter import DEMO_DOCUMENTS
from tests import oracles
from tests.browser.driving import expect_kept, expect_listed, setting_in_address
from tests.command import GNEISS, gneiss

GNEISSWEB = PRESETS["gneissweb"]


def test_overview_leads_to_the_documents_and_the_report(app, frame):
    page = app.open()
    expect_kept(app, frame, GNEISSWEB)
    app.part("headline").get_by_text("Scale to a corpus", exact=True).first.click()
    app.enter("Size of the corpus", "15 T tokens")
    page.keyboard.press("Escape")
    expect(app.part("headline")).to_contain_text(re.compile(r"Would keep \d+\.\d+ T ± [\d.]+ T tokens"))
    app.click("Report")
    with page.expect_download() as download:
        app.click("Download the report")
    app.click("Close")
    download.value.save_as(app.folder / "report.html")
    report = app.context.new_page()
    report.goto((app.folder / "report.html").as_uri())
    expect(report.get_by_role("heading", level=1)).to_contain_text(f"{oracles.kept(frame, GNEISSWEB).mean():.1%}")
    expect(report.locator("svg").first).to_be_visible()

    app.part("flow").get_by_text("Rescued by Quality").click()
    passes = oracles.gates(frame, GNEISSWEB)
    expect_listed(app, (passes["quality"] & ~passes["dclm"]).sum())


def test_score_colours_words_and_shows_the_unread(app):
    page = app.open("score")
    page.get_by_label("Document", exact=True).fill("The vaccine protects patients <b>well</b> </s> from disease")
    app.click("Score")
    app.part("words").get_by_role("radio", name="Medical").click()
    expect(app.part("words").locator("span[title^='+']", has_text="patients")).to_be_visible()
    expect(app.part("words").locator("s")).to_have_text("from disease")
    expect(app.part("words")).to_contain_text("<b>well</b>")
    expect(app.part("verdict")).to_contain_text(re.compile("To (keep|drop) it, "))


def test_tune_by_click_budget_and_undo_and_share_the_link(app, frame, browser):
    page = app.open("tune")
    curve = app.part("sweep").locator("svg.marks")
    curve.hover(position={"x": 450, "y": 120})
    curve.hover(position={"x": 452, "y": 120})
    hovered = re.search(
        r"Threshold\s+([\d.]+).*\((\d+)\)",
        page.locator("#vg-tooltip-element").inner_text().replace("\n", " ").split("Tokens")[0],
    )
    clicked = GNEISSWEB.with_thresholds(dclm=float(hovered[1]))
    assert int(hovered[2]) == oracles.kept(frame, clicked).sum() != oracles.kept(frame, GNEISSWEB).sum()
    for _ in range(2):  # the same click works again after an undo
        curve.click(position={"x": 452, "y": 120})
        expect_kept(app, frame, clicked)
        app.click("Undo")
        expect_kept(app, frame, GNEISSWEB)

    app.tab("Heat map")
    app.part("heat_map").locator("svg.marks").click(position={"x": 400, "y": 200})
    expect(page.get_by_role("spinbutton", name="Quality, exact value")).not_to_have_value("0.03")
    expect_kept(app, frame, setting_in_address(app))
    app.click("Reset")
    expect_kept(app, frame, GNEISSWEB)

    app.tab("Budget")
    app.enter("Keep", "99% of documents")
    expect(app.part("solution")).to_contain_text("The limit is set by Readability and Tokenization")
    app.enter("Keep", "25% of documents")
    app.click("Apply")
    solved = oracles.kept(frame, setting_in_address(app)).sum()
    assert abs(solved - 108) <= 1  # a step of both thresholds can pass two documents
    expect(app.part("headline")).to_contain_text(f"{solved} of 432 documents")
    app.tab("Borderline")
    expect(app.part("above_0")).to_contain_text("Kept")
    expect(app.part("below_0")).to_contain_text("Dropped")

    app.click("Read kept")
    expect_listed(app, solved)
    expect(page.get_by_text("Kept by GneissWeb (changed)").first).to_be_visible()

    app.go("Compare")
    with browser.new_context() as elsewhere:
        other = elsewhere.new_page()
        other.goto(page.url)
        expect(other.locator(".st-key-headline")).to_contain_text(f"{solved} of 432 documents")
    page.reload()
    expect(app.part("headline")).to_contain_text(f"{solved} of 432 documents")


def test_editing_the_rule_and_adding_a_gate(app, frame, tmp_path):
    frame = frame.assign(stars=frame.index % 5)
    frame[["text", "stars"]].to_csv(tmp_path / "stars.csv", index=False)
    gneiss("sample", tmp_path / "stars.csv", "--name", "stars", "--models", "starter")
    page = app.open("tune?t.dclm=nonsense")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("must be a number")
    app.tab("Rule")
    app.choose("and at least one of", "Science")
    expect_kept(app, frame, GNEISSWEB.changed(rule="(dclm or quality) and (readability or tokenization or science)"))
    page.keyboard.press("Escape")
    page.get_by_role("radio", name="As text").click()
    app.enter("Rule", "dclm and not qualty")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("Did you mean 'quality'?")
    assert page.get_by_test_id("stCode").inner_text().splitlines()[1].index("^") == len("dclm and not ")
    app.enter("Rule", "dclm and not quality")
    app.click("Add gate")
    app.enter("stars, exact value", 3)
    passes = oracles.gates(frame, GNEISSWEB)
    expect(app.part("headline")).to_contain_text(
        f"{(passes['dclm'] & ~passes['quality'] & (frame['stars'] >= 3)).sum()} of 432"
    )
    app.enter("stars, exact value", 0)
    app.tab("Gates")
    expect(page.get_by_text("stars does nothing on this sample")).to_be_visible()


def test_compare_at_one_budget_and_open_the_disagreements(app, frame):
    page = app.open("compare")
    page.get_by_text("Solve all to one budget").click()
    app.enter("Budget", "25% of documents")
    page.get_by_text("Each gate alone").click()
    expect(
        app.part("retention").get_by_label(re.compile(r"Setting: DCLM alone;.*Documents.*\(108\)")).first
    ).to_be_attached()
    app.tab("The mix")
    app.choose("Slice by", "Column: kind")
    app.part("slices").get_by_label(re.compile("Slice: spam;")).first.click(force=True)  # on its interval's line
    expect_listed(app, ((frame["kind"] == "spam") & oracles.kept(frame, GNEISSWEB)).sum())
    app.go("Compare")
    expect(app.part("slices")).to_contain_text("spam")  # the tab and its choice are remembered
    app.tab("A against B")
    app.part("case_1").get_by_role("button", name="Read them").click()
    expect_listed(app, (oracles.kept(frame, GNEISSWEB) & ~oracles.kept(frame, PRESETS["dclm-baseline"])).sum())


def test_documents_search_open_and_label(app, frame):
    page = app.open("documents")
    app.enter("Search", "WATER")
    app.choose("Verdict", "Kept")
    matching = frame[frame["text"].str.lower().str.contains("water") & oracles.kept(frame, GNEISSWEB)]
    expect_listed(app, len(matching))
    app.choose("Sort", "Quality, highest first")
    best = matching.loc[matching["gneiss_quality"].idxmax()]
    expect(app.part("reading")).to_contain_text(best["url"])
    steps = page.evaluate("history.length")
    app.click("Open in Score")
    expect(app.part("words")).to_contain_text(best["text"][:30])
    assert page.evaluate("history.length") == steps + 1

    page.go_back()
    expect_listed(app, len(matching))  # the filters are as they were left
    app.go("Tune")
    app.tab("Labels")
    app.click("Mark documents")
    expect(app.part("accuracy")).to_contain_text("0 good and 0 bad")
    app.settle()
    for key, tally in (
        ("g", "1 good and 0 bad"),
        ("b", "1 good and 1 bad"),
        ("g", "2 good and 1 bad"),
        ("u", "1 good and 1 bad"),
    ):
        page.keyboard.press(key)
        expect(app.part("accuracy")).to_contain_text(tally)
        app.settle()
    expect(app.part("accuracy")).to_contain_text("too few")

    app.start()
    app.open("documents")
    app.tab("Label")
    expect(app.part("accuracy")).to_contain_text("1 good and 1 bad")
    app.choose("Column", "kind")
    app.choose("Good values", "q&a")
    page.keyboard.press("Escape")
    app.click("Use as labels")
    app.go("Tune")
    app.tab("Labels")
    expect(app.part("accuracy")).to_contain_text("Precision")
    app.click("Apply")
    assert setting_in_address(app).thresholds != GNEISSWEB.thresholds


def test_export_downloads_and_a_setting_file_loads_again(app, frame):
    tuned = GNEISSWEB.with_thresholds(dclm=0.05)
    page = app.open("tune")
    app.enter("DCLM, exact value", 0.05)
    app.go("Export")

    def download(label):
        with page.expect_download() as started:
            app.click(label)
        started.value.save_as(app.folder / started.value.suggested_filename)
        return app.folder / started.value.suggested_filename

    kept = oracles.kept(frame, tuned)
    assert pd.read_parquet(download(f"Download {kept.sum()} documents"))["id"].tolist() == frame["id"][kept].tolist()
    figures = pd.read_csv(download("Download its data"))
    assert (figures["documents"][0], figures["gneiss_models"][0][:7]) == (kept.sum(), "starter")
    file = download("Download the setting")
    command = (
        page.get_by_test_id("stCode")
        .inner_text()
        .replace("CORPUS", str(DEMO_DOCUMENTS))
        .replace("gneiss ", f"{GNEISS} ", 1)
    )
    assert (
        f"{kept.sum()} kept"
        in subprocess.run(command, shell=True, cwd=app.folder, capture_output=True, text=True).stderr
    )
    app.tab("SQL")
    command = page.locator("code", has_text="gneiss score").inner_text().replace("CORPUS", str(DEMO_DOCUMENTS))
    subprocess.run(command.replace("gneiss ", f"{GNEISS} ", 1), shell=True, cwd=app.folder, check=True)
    query = page.get_by_test_id("stCode").inner_text().replace("scored.parquet", str(app.folder / "scored.parquet"))
    assert duckdb.connect().sql(query).df()["id"].tolist() == frame["id"][kept].tolist()
    app.tab("Data Prep Kit")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("tuned on the starter models")

    app.open("export?setting=gneissweb")
    expect_kept(app, frame, GNEISSWEB)
    app.upload(file)
    expect_kept(app, frame, tuned)
