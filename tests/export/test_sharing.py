"""Links and the report."""

from dataclasses import replace
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gneiss_core.analysis.amounts import Amount
from gneiss_core.analysis.solver import solve_alike
from gneiss_core.base.errors import GneissError
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.links import from_parameters, to_parameters
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.setting import AddedGate, Setting
from gneiss_core.export.report import Contents, clear_cases, report_html
from gneiss_core.samples.labels import ColumnLabels, Labels
from tests import oracles
from tests.command import gneiss
from tests.made_up import FRAME, FRAMES, GNEISSWEB, MADE_UP, rules, sample_of

HOSTILE = "<script>alert(1)</script><img src=//127.0.0.2/a>{{ 7*7 }}"


@given(rules, st.booleans(), st.floats(0, 1), st.floats(allow_nan=False, allow_infinity=False), st.text())
def test_a_link_carries_the_whole_setting(rule, allowances, probability, number, column):
    setting = Setting(
        name="a&b=c", rule=rule, key_topic_allowances=allowances, thresholds={"dclm": probability}, tuned_on=MADE_UP
    )
    setting = with_gate(
        with_gate(setting, "mine", AddedGate(column=column, operator="<="), number),
        "legal",
        AddedGate(key_topic=allowances),
        0.5,
    )
    assert from_parameters(dict(parse_qsl(urlencode(to_parameters(setting)))), PRESETS) == setting


def test_a_presets_link_is_short_and_can_be_edited_by_hand():
    assert to_parameters(PRESETS["dclm-baseline"]) == {"setting": "dclm-baseline"}
    assert from_parameters({"t.quality": "0.5"}, PRESETS) == GNEISSWEB.changed(thresholds={"quality": 0.5})


@given(
    st.dictionaries(
        st.sampled_from(["setting", "rule", "t.dclm", "t.x", "gate.x", "gate.", "tuned_on"]), st.text(), min_size=1
    )
)
def test_any_link_is_a_setting_or_a_clean_error(parameters):
    try:
        assert from_parameters(parameters, PRESETS).gates
    except GneissError as error:
        assert str(error)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("kind", FRAMES)
def test_the_report_holds_the_figures(samples, kind):
    frame, sample = samples[kind]
    page = Page(report_html(sample, GNEISSWEB, Contents(corpus=Amount(1e9, "documents"))))
    assert f"{oracles.kept(frame, GNEISSWEB).sum():,} of {len(frame):,} documents" in page.text
    assert "svg" in page.tags
    assert "Document " not in page.text  # nothing is quoted unless it is asked for
    assert all(
        words in page.text
        for words in ("Fingerprints: dclm 0", GNEISSWEB.rule, "above 0.002", "EFLAW:", "1.0 B documents")
    )


def test_the_report_loads_nothing_and_runs_nothing(tmp_path):
    sample = sample_of(FRAME[:50].assign(text=HOSTILE, url=HOSTILE), tmp_path)
    contents = Contents(HOSTILE, by=["Column: url"], quoted_rows=[0, 1])
    page = Page(report_html(sample, GNEISSWEB.changed(name=HOSTILE), contents))
    assert not {"script", "img", "link", "iframe", "image", "a"} & set(page.tags)
    assert not {"src", "href", "xlink:href"} & page.attributes
    assert page.text.count(HOSTILE) >= 5


def test_the_report_has_the_warnings_of_the_pages(stars):
    labels = Labels(from_column=ColumnLabels(column="stars", good_from=3, bad_up_to=1))
    circular = with_gate(GNEISSWEB, "stars", AddedGate(column="stars"), 2).changed(name="Starred")
    contents = Contents(against=[circular], budget=Amount(0.99, "documents", True), labels=labels)
    text = Page(report_html(stars, GNEISSWEB, contents)).text
    assert "judged against itself" in text
    assert solve_alike(stars, circular, 0.99, "documents").shortfall in text
    assert "Precision and recall" not in report_html(stars, GNEISSWEB, replace(contents, only_random=True))


def test_the_command_writes_the_report_that_was_chosen(stars, workspace, frame, tmp_path):
    labels = Labels(from_column=ColumnLabels(column="stars", good_from=3, bad_up_to=1))
    workspace.change_labels(stars, lambda _: labels)
    options = (
        "--against",
        "dclm-baseline",
        "--by",
        "stars",
        "--note",
        "Agreed.",
        "--examples",
        1,
        "--budget",
        "25% of documents",
    )
    gneiss("report", "stars", *options, "-o", tmp_path / "r.html")
    rows, budget = clear_cases(stars, GNEISSWEB, 1), Amount(0.25, "documents", True)
    contents = Contents("Agreed.", [PRESETS["dclm-baseline"]], budget, ["Column: stars"], rows, labels=labels)
    html = (tmp_path / "r.html").read_text()
    assert html == report_html(stars, GNEISSWEB, contents)
    first_page, kept, good = (
        Page(html.partition("</header>")[0]).text,
        oracles.kept(frame, GNEISSWEB),
        frame.index % 5 >= 3,
    )
    assert all(
        words in first_page for words in ("Agreed.", "DCLM-Baseline gives up", f"{kept[good].mean():.1%} of the pages")
    )
    assert all(frame["text"][row][:30] in Page(html).text for row in rows)
    assert "When each is tuned to keep 25% of documents" in html
