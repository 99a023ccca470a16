"""A URL restores the whole view, and a list holds the documents of the figure that it was opened from."""

import re
import subprocess
import sys
from urllib.parse import parse_qsl, urlencode

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gneiss_core
from gneiss_core.analysis import gate_effects
from gneiss_core.analysis.browsing import pieces_around_matches, search_pattern
from gneiss_core.analysis.classifier_pairs import DISAGREEMENTS
from gneiss_core.analysis.counting import count_where
from gneiss_core.analysis.filters import FieldFilter, Filters
from gneiss_core.analysis.retention import agreement
from gneiss_core.analysis.slices import TOPIC, category_columns, dimensions, get_dimension_id, mix, slices
from gneiss_core.analysis.subsets import SliceId, SubsetQuery, resolve_subset
from gneiss_core.charts.mix import mix_chart
from gneiss_core.classifiers import added
from gneiss_core.ensemble.links import to_parameters
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.interrupted_loads import record_load
from gneiss_core.samples.sample_slice import slice_of
from gneiss_core.signals.catalogue import own_category
from gneiss_core.ui.session.view import SortOrder, View, decode_view, encode_view
from tests import oracles
from tests.made_up import FRAMES, GNEISSWEB, sample_of
from tests.ui.test_pages import get_view

SPAM = {"slice": "column.kind", "slice.value": "spam"}
texts = st.text(min_size=1, max_size=6)
settings = st.sampled_from([*PRESETS.values(), GNEISSWEB.with_thresholds(dclm=0.25)])
slice_ids = st.none() | st.builds(SliceId, texts, texts)


def pass_through_url(view):
    decoded, errors = decode_view(dict(parse_qsl(urlencode(encode_view(view)))), PRESETS)
    assert not errors
    return decoded


def click(app, label):
    return next(button for button in app.button if button.label == label).click().run()


def get_text(elements):
    return " ".join(element.value for element in elements).replace("\\", "")


@given(
    st.builds(
        View,
        sample=texts,
        setting=settings,
        unit=st.sampled_from(["documents", "tokens"]),
        corpus=st.sampled_from(["", "2 T tokens"]),
        slice=slice_ids,
        tabs=st.dictionaries(st.sampled_from(["tune", "export"]), texts),
        subset=st.none()
        | st.builds(SubsetQuery, st.just("slice"), texts, texts, st.none() | settings, st.none() | settings, slice_ids),
        filters=st.builds(Filters, search=texts, reason=texts, fields=st.tuples(st.builds(FieldFilter, field=texts))),
        sort=st.none() | st.builds(SortOrder, st.just("dclm"), st.booleans()),
    )
)
def test_view_survives_its_url(view):
    assert pass_through_url(view) == view


@pytest.mark.parametrize("scope", [None, SliceId("column.kind", "spam")])
def test_every_figure_opens_its_own_documents_through_a_url(workspace, starter, scope):
    sample, other = workspace.sample_or_demo("Demo", lambda: starter), PRESETS["every-gate"]
    setting = GNEISSWEB.with_slices(own_category("kind"), {"spam": {"dclm": 0.0}})
    part, flat = (
        (slice_of(sample, own_category("kind"), "spam"), setting.for_slice("spam")) if scope else (sample, setting)
    )
    changes = gate_effects.without_each_gate(part, flat)
    change_counts = changes[["gained_documents", "lost_documents"]].to_numpy().ravel()
    tables = [
        ("flow", "", gate_effects.flow(part, flat)),
        ("reason", "", gate_effects.reasons(part, flat)),
        ("combination", "", gate_effects.combinations(part, flat)),
        ("gate", "", gate_effects.list_gate_changes(changes).assign(documents=change_counts).query("documents > 0")),
        ("agreement", "", agreement(part, flat, other)),
    ]
    for dimension in [] if scope else dimensions(sample):
        rows = slices(sample, setting, dimension, "tokens")
        tables.append(
            ("slice", f"{get_dimension_id(sample, dimension)} tokens", rows.assign(documents=rows["documents_in"]))
        )
    if not scope:
        tables.append(
            ("rank_gap", "dclm quality", pd.DataFrame({"id": ["dclm", "quality"], "documents": DISAGREEMENTS}))
        )
    for kind, by, rows in tables:
        for row_id, expected in zip(rows["id"], rows["documents"], strict=True):
            view = pass_through_url(View("Demo", setting, subset=SubsetQuery(kind, row_id, by, None, other, scope)))
            assert count_where(sample, resolve_subset(sample, view.setting, view.subset).condition) == expected


def test_url_with_titles_still_opens(open_page, frame):
    where = '[{"field":"Column: kind","values":["spam"]},{"field":"Your marks","values":["Unmarked"]}]'
    app = open_page("documents", verdict="Dropped", reason="Fails DCLM and Quality", where=where)
    reasons = gneiss_core.score(frame[["text"]], "starter")["gneiss_reason"]
    assert f"**{((frame['kind'] == 'spam') & (reasons == 'dclm+quality')).sum()} documents**" in get_text(app.markdown)
    assert encode_view(get_view(app))["reason"] == "dclm+quality"


@pytest.mark.parametrize("parameters", [{"list": "1=1"}, {"list": "reason", "list.id": "') OR ('"}, {"list": "slice"}])
def test_unknown_list_is_an_error_and_no_query(open_page, parameters):
    app = open_page("documents", **parameters)
    assert not app.exception
    assert app.error or get_view(app).subset is None


def test_kept_share_of_a_search_is_within_the_open_slice(open_page, frame):
    subset = {"list": "slice", "list.by": "column.kind documents", "list.id": "value.reference"}
    is_match = (frame["kind"] == "reference") & frame["text"].str.contains("water", case=False)
    text = get_text(open_page("documents", search="water", **subset).markdown)
    assert f"**{is_match.sum()} documents**" in text
    assert f"[{oracles.kept(frame, GNEISSWEB)[is_match].mean():.1%} kept]" in text


def test_budget_in_a_slice_moves_only_that_slice(open_page, frame):
    app = open_page("tune", **{"slice": "column.kind", "slice.value": "reference", "tab.tune": "budget"})
    app.text_input("budget").set_value("40% of documents")
    kept, is_in_slice = oracles.kept(frame, get_view(click(app, "Apply")).setting), frame["kind"] == "reference"
    assert kept[is_in_slice].sum() == round(0.4 * is_in_slice.sum())
    assert kept[~is_in_slice].equals(oracles.kept(frame, GNEISSWEB)[~is_in_slice])


def test_heat_map_under_thresholds_by_slice_asks_for_a_slice(open_page, frame):
    setting = GNEISSWEB.with_slices(
        own_category("kind"), {kind: {"dclm": 0.1, "quality": 0.1} for kind in frame["kind"]}
    )
    parameters = to_parameters(setting.marked_as_changed()) | {"tab.tune": "heat_map"}
    whole, part = open_page("tune", **parameters), open_page("tune", **parameters, **SPAM)
    assert "Choose a slice" in get_text(whole.info) and not whole.get("vega_lite_chart")
    assert not part.info and part.get("vega_lite_chart")


def test_mix_by_topic_adds_up_beside_other_topic_thresholds(samples):
    rows = mix(samples["mixed"][1], [GNEISSWEB, GNEISSWEB.with_thresholds(technology=0.9)], TOPIC, "documents")
    first, second = (group.set_index("slice") for _, group in rows.groupby("setting", sort=False))
    assert (second["documents"] + second["documents_lost"]).equals(first["documents_in"])


def test_mix_chart_leaves_out_the_other_slices(samples):
    rows = mix(samples["mixed"][1], [GNEISSWEB], "Column: url", "documents", 1)
    assert " other" in rows["slice"].sum() and " other" not in mix_chart(rows, "documents").to_json()


def test_save_shows_the_mistake_in_a_typed_rule(open_page):
    app = open_page("tune", **{"tab.tune": "rule"})
    app.segmented_control("rule_way").set_value("As text").run()
    next(box for box in app.text_input if box.label == "Rule").set_value("dclm adn quality")
    assert "Nothing was saved" in get_text(click(app, "Save").error)
    assert "Name" not in [box.label for box in app.text_input]


def test_export_can_load_and_delete_a_setting_that_the_sample_cannot_use(open_page, workspace):
    workspace.save_setting(GNEISSWEB.changed(name="Absent", added_gates={"x": {"column": "x"}}, rule="x"))
    app = open_page("export", setting="Absent")
    assert app.warning and app.get("file_uploader")
    click(app, "Yes, delete Absent")
    assert not workspace.settings().items


def test_report_note_belongs_to_one_sample(open_page, stars):
    app = click(open_page("tune"), "Report")
    app.text_area[0].set_value("About stars").run()
    app.selectbox[0].select("Demo").run()
    assert click(app, "Report").text_area[0].value == ""
    app.selectbox[0].select("stars").run()
    assert click(app, "Report").text_area[0].value == "About stars"


def test_interrupted_load_is_reported_until_dismissed(open_page, home):
    script = "import os, sys, pathlib; from gneiss_core.samples.interrupted_loads import record_load\n"
    script += "with record_load(pathlib.Path(sys.argv[1]), 'crawl'): os._exit(0)"
    with record_load(home, "running"):
        subprocess.run([sys.executable, "-c", script, home], check=True)
        app = open_page("samples")
        assert "loading 'crawl'. Start" in get_text(app.warning)
        assert not click(app, "Dismiss").warning


def test_headline_says_whose_models_made_the_number(open_page):
    assert open_page("overview").header[0].value.startswith("The GneissWeb rule with the starter models keeps")


def test_column_of_1500_values_is_a_category(tmp_path):
    frame = pd.concat([FRAMES["mixed"]] * 30, ignore_index=True)[:6000]
    assert "kind" in category_columns(sample_of(frame.assign(kind=(frame.index % 1500).astype(str)), tmp_path))


@pytest.mark.parametrize("file_name", ["2024-hs.ftz", "not.bin", "模型.bin", "readability_v2.bin", "9" * 50 + ".bin"])
def test_suggested_classifier_name_is_accepted(home, file_name):
    added.require_free_name(name := added.suggested_name(file_name))
    assert name.startswith("model")


@given(st.text("ab é\n", max_size=40), st.sampled_from(["a+", "b a", "^a", "é$", ".*é|a", "(?i)A"]), st.integers(1, 50))
def test_highlighting_starts_at_the_first_match_and_is_bounded(text, pattern, max_characters):
    pieces, match = pieces_around_matches(text, pattern, max_characters), re.search(pattern.replace("$", r"\Z"), text)
    assert "".join(pieces) == (text[: match.start() + max_characters] if match else text)
    assert len(pieces[0]) == (match.start() if match else len(text))


def test_ascii_word_boundary_gets_a_hint(open_page):
    assert "only ASCII letters" in get_text(open_page("documents", search=r"/\bcaf[eé]\b/").caption)
    assert search_pattern(r"/\bcafé\b/i") == search_pattern('"café"')
