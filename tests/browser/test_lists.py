"""A list of documents says which setting made it, and hides nothing that shapes it."""

import re

from playwright.sync_api import expect

from gneiss_core.ensemble.presets import PRESETS
from tests import oracles
from tests.browser.driving import expect_listed


def verdicts_shown(app):
    expect(app.part("listing").locator("td").first).to_be_attached()
    return set(app.part("listing").locator("td").filter(has_text=re.compile("^(Kept|Dropped)$")).all_text_contents())


def test_a_list_shows_the_verdicts_of_the_setting_that_made_it(app):
    page = app.open("compare?setting=every-gate")
    page.get_by_text("Solve all to one budget").click()
    app.enter("Budget", "25% of documents")
    page.get_by_text("Each gate alone").click()
    app.part("retention").get_by_label(re.compile("Setting: Readability alone;.*Documents")).first.click()
    expect(
        page.get_by_text("Verdicts here are those of Readability alone, solved for 25% of documents")
    ).to_be_visible()
    assert verdicts_shown(app) == {"Kept"}

    app.go("Compare")
    app.tab("A against B")
    app.part("only_B").get_by_role("button", name="Open in Score").click()
    expect(app.part("verdict")).to_contain_text("Kept because")
    expect(page.get_by_text("Verdicts here are those of DCLM-Baseline")).to_be_visible()
    app.choose("Setting", "GneissWeb")
    expect(page.get_by_text("Verdicts here")).to_have_count(0)

    app.go("Compare")
    app.tab("The mix")
    app.part("slices").get_by_label(re.compile("Slice: No key topic;")).first.click()
    assert verdicts_shown(app) == {"Kept"}


def test_a_heading_sorts_the_whole_list_and_a_range_stays_in_view(app, frame):
    page = app.open("documents")
    for pick in (frame["gneiss_dclm"].idxmax(), frame["gneiss_dclm"].idxmin()):
        app.part("listing").locator(".dvn-scroller").click(position={"x": 378, "y": 17})
        expect(app.part("reading")).to_contain_text(frame["text"][pick][:30])
        app.settle()
    app.click("Filter")
    app.enter("At least", 0.5)
    page.keyboard.press("Escape")
    expect_listed(app, (frame["gneiss_dclm"] >= 0.5).sum())
    app.click("DCLM at least 0.5")
    expect_listed(app, len(frame))
    app.choose("Verdict", "Kept")
    expect_listed(app, oracles.kept(frame, PRESETS["gneissweb"]).sum())
