"""Slices, added classifiers, pairs, filters and repeats, as people use them; and how the pages fit a screen."""

import re

import pytest
from playwright.sync_api import expect

from gneiss_core.documents.sources import Source
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.signals.recipe import Recipe
from tests import oracles
from tests.browser.driving import expect_kept, expect_listed, setting_in_address
from tests.command import gneiss
from tests.made_up import GNEISSWEB


def test_a_budget_within_slices_and_one_slices_slider(app, frame):
    page = app.open("tune")
    app.tab("Budget")
    app.enter("Keep", "20% of documents")
    expect(app.part("hardest")).to_be_visible()
    app.choose("How", "within each kind")
    expect(app.part("solution")).to_contain_text("slices of under 30 documents")
    app.click("Apply")
    solved = setting_in_address(app)
    expect_kept(app, frame, solved)
    app.tab("Sweep")
    expect(page.get_by_role("slider", name=re.compile(r"DCLM, but for \d+ slices"))).to_be_visible()
    app.click("Tuning all documents")
    app.choose("Slice", "reference (31, own thresholds)")
    page.get_by_role("slider", name="DCLM in reference").press("Home")
    expect(app.box("DCLM, exact value")).to_have_value("0.00001")
    app.settle()
    moved = setting_in_address(app)
    assert (moved.thresholds, moved.slices.thresholds["reference"]["dclm"]) == (solved.thresholds, 0.00001)
    app.click("Read kept")
    expect_listed(app, oracles.kept(frame, moved).sum())
    app.go("Tune")
    app.click("Undo")
    page.reload()
    expect_kept(app, frame, solved)


def test_a_language_model_is_tried_added_and_made_a_gate(app, stars, lid):
    page = app.open("models")
    app.enter("fastText file", lid)
    app.click("Read it")
    expect(app.part("trial").locator("td", has_text=re.compile("^en$")).first).to_be_attached()
    app.enter("Name", "language")
    app.click("Add classifier")
    expect(page.get_by_text("The sample 'stars' now has the scores of language")).to_be_visible()
    app.go("Tune")
    app.tab("Rule")
    app.choose("Is one of", "en")
    page.keyboard.press("Escape")
    app.click("Add gate")
    assert setting_in_address(app).added_gates["language_is"].labels == ("en",)
    app.go("Score")
    expect(app.part("labels_language_label")).to_contain_text("en")
    expect(app.part("verdict")).to_contain_text("its language label is en")


def test_two_classifiers_and_two_samples(app, stars, frame):
    page = app.open("compare?sample=stars")
    app.tab("A against B")
    app.choose("Two", "Classifiers")
    expect(app.part("likeness")).to_contain_text(
        f"{frame['gneiss_dclm'].corr(frame['gneiss_quality'], 'spearman'):.2f}"
    )
    app.click("Where DCLM is furthest above")
    expect_listed(app, 30)
    app.go("Compare")
    app.click("Find its strongest words")
    bar = app.part("learnt_1").get_by_label(re.compile("For hq")).and_(page.locator("path")).first
    word = re.search(r"Words: ([^;]+)", bar.get_attribute("aria-label"))[1]
    bar.click()
    expect_listed(app, sum(word in text.split() for text in frame["text"]))
    expect(app.part("reading").locator("mark").first).to_contain_text(word)
    app.go("Compare")
    app.choose("Two", "Samples")
    expect(app.part("overlaid")).to_contain_text("Demo")
    expect(page.get_by_role("button", name="Use these thresholds")).to_be_visible()


def test_filters_are_in_the_address_and_the_list_keeps_its_place(app, frame):
    page = app.open("documents")
    app.part("listing").locator(".dvn-scroller").click(position={"x": 220, "y": 35 + 33 * 14 + 10})
    app.settle()
    last = app.part("reading").inner_text()
    page.keyboard.press("j")
    expect(app.part("reading")).not_to_have_text(last, use_inner_text=True)
    app.settle()
    following = app.part("reading").inner_text()
    app.click("Open in Score")
    app.part("verdict").get_by_role("button", name="Apply").click()
    expect(app.part("verdict")).to_contain_text("Dropped because" if "Kept" in following[:30] else "Kept because")
    app.choose("Setting", "GneissWeb")
    page.go_back()
    app.go("Documents")
    expect(app.part("reading")).to_have_text(following, use_inner_text=True)
    page.keyboard.press("k")
    expect(app.part("reading")).to_have_text(last, use_inner_text=True)

    app.enter("Search", '"water"')
    app.click("Filter")
    app.choose("By", "Column: kind")
    app.choose("Is one of", "reference")
    matching = frame["text"].str.contains(r"(?i)\bwater\b") & (frame["kind"] == "reference")
    page.reload()
    expect_listed(app, matching.sum())
    kept = oracles.kept(frame, GNEISSWEB)
    expect(page.get_by_text(f"{kept[matching].mean():.1%} kept, against {kept.mean():.1%}")).to_be_visible()
    expect(app.part("reading").locator("mark").first).to_have_text(re.compile("^water$", re.IGNORECASE))


def test_repeats_are_struck_out(app, workspace, demo):
    file = Source.from_upload("a.parquet", (demo[["text"]][:40] + f" {demo['text'][99][:600]}").to_parquet())
    load_sample(SampleRequest([file], "footers", Recipe(models="starter")), workspace)
    app.open("samples")
    app.click("Look for repeated passages")
    expect(app.part("repeats").locator("s").first).to_contain_text(demo["text"][99][100:130])
    expect(app.part("repeats")).to_contain_text("gneiss dedup CORPUS -o deduplicated --tokenizer ")


# The lowest contrast of any text with what is behind it, by WCAG's formula.
LINE_COUNTS = """cells => cells.map(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
})"""
FAINTEST = """() => {
    const channels = css => { const [r, g, b, a = 1] = css.match(/[\\d.]+/g).map(Number); return [r, g, b, a] };
    const over = (top, under, alpha) => under.map((c, i) => top[i] * top[3] * alpha + c * (1 - top[3] * alpha));
    const light = c => c.map(v => (v /= 255) <= 0.03928 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
        .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
    const texts = document.querySelectorAll('[data-testid=stCaptionContainer] :is(p, code), svg.marks text');
    const found = [...texts].map(node => {
        let opacity = 1, behind = [255, 255, 255], chain = [];
        for (let n = node; n; n = n.parentElement) chain.unshift(getComputedStyle(n));
        for (const style of chain) behind = over(channels(style.backgroundColor), behind, opacity *= style.opacity);
        const style = chain.at(-1), ink = channels(node.closest('svg') ? style.fill : style.color);
        const [a, b] = [light(over(ink, behind, opacity)), light(behind)];
        return [Math.max(a / b, b / a), node.textContent];
    });
    return found.filter(([, text]) => text).sort((a, b) => a[0] - b[0])[0];
}"""


@pytest.mark.parametrize("device", [{"color_scheme": "light"}, {"color_scheme": "dark"}], ids=["light", "dark"])
def test_a_projector_and_a_phone(app, tmp_path):
    def bottom(key):
        box = app.part(key).bounding_box()
        return box["y"] + box["height"]

    app.page.set_viewport_size({"width": 1280, "height": 720})
    page = app.open()
    for title in ("Tune", "Documents"):
        contrast, text = page.evaluate(FAINTEST)
        assert contrast >= 4.5, text
        app.go(title)
        expect(app.part("sweep") if title == "Tune" else page.get_by_role("button", name="Bad")).to_be_in_viewport(
            ratio=1
        )
    page.set_viewport_size({"width": 390, "height": 800})
    app.open("tune")
    assert bottom("headline") < page.get_by_role("slider").first.bounding_box()["y"]
    app.open("score")
    assert bottom("verdict") < 800
    app.open("compare")
    assert app.part("retention").get_by_label(re.compile("Setting: GneissWeb;")).first.bounding_box()["width"] > 40

    gneiss("report", "Demo", "--models", "starter", "--against", "dclm", "--by", "kind", "-o", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    for width in (360, 412):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        figures = page.locator("td").filter(has_text=re.compile(r"^[\d.,]+( k|%)?$"))
        assert set(figures.evaluate_all(LINE_COUNTS)) == {1}
    page.set_viewport_size({"width": 1280, "height": 720})
    expect(page.locator("header")).to_be_in_viewport(ratio=1)
