"""What a setting names is matched, or reported. Nothing becomes null unnoticed."""

import json
import math
import random

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gneiss_core
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.scored_documents import read_files
from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers import added
from gneiss_core.classifiers.choice import open_models
from gneiss_core.corpus.filter_records import Totals
from gneiss_core.documents.columns import table_from_rows
from gneiss_core.documents.conversion import as_categories, normalize_category, parse_numbers
from gneiss_core.documents.fields import find_field
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.ensemble.links import from_parameters, to_parameters
from gneiss_core.ensemble.setting import Setting
from tests import oracles
from tests.corpus.test_filter import run_filter

TEXT = "Rivers carry silt to the sea."


def create_setting(rule="extra", slices=None, **gate):
    return Setting(name="s", added_gates={"extra": gate or {"column": "x"}}, rule=rule, slices=slices)


def write_shards(directory, *shards):
    directory.mkdir(exist_ok=True)
    for index, rows in enumerate(shards):
        (directory / f"{index}.jsonl").write_text("".join(json.dumps({"text": TEXT} | row) + "\n" for row in rows))
    return directory


@given(st.lists(st.text("0123456789.,e+-_%x \t", max_size=6) | st.floats().map(repr), min_size=1))
def test_string_is_the_number_that_python_parses_or_null_or_invalid(texts):
    parsed = parse_numbers(pa.chunked_array([texts]))
    for row, (text, actual) in enumerate(zip(texts, parsed.values.to_pylist(), strict=True)):
        try:
            expected = float(text) if "_" not in text and math.isfinite(float(text)) else None
        except ValueError:
            expected = None
        assert actual == expected
        assert (row in parsed.invalid_rows) == (expected is None and text.strip() not in ("", "nan"))


@given(st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False) | st.booleans())
def test_value_is_one_category_in_every_type_and_spelling(value):
    as_float = value if isinstance(value, bool) else float(value)
    spellings = [value, as_float, str(value), str(as_float), json.dumps(as_float)]
    (category,) = {as_categories(pa.chunked_array([[spelling]]))[0].as_py() for spelling in spellings}
    assert json.loads(category, parse_int=float) == value
    assert normalize_category(category) == category


def test_identifiers_that_resemble_numbers_stay_apart():
    for count in (0, 300):  # Many distinct values take another path.
        values = ["007", "7", "1.10", "1.1", "1e15", "1000000000000000", "12e+5", *map(str, range(count))]
        assert as_categories(pa.chunked_array([[*values, "", None, "7.0"]])).to_pylist() == [*values, None, None, "7"]


def test_path_finds_the_value_that_python_indexing_gives():
    def get_value(value, keys):
        for key in keys:
            value = dict(enumerate(value)) if isinstance(value, list) else value
            value = value.get(key) if isinstance(value, dict) else None
        return value

    for seed in range(60):
        generator = random.Random(seed)
        spans = [[[0, 9, generator.random()]] * generator.randrange(3) for _ in range(5)]
        rows = [{"a": {"b": generator.choice([span, span, None, "odd" if seed % 2 else []])}} for span in spans]
        keys = ["a", "b", generator.randrange(2), generator.randrange(4)]
        actual = find_field(table_from_rows(rows), ".".join(map(str, keys)).upper())
        assert ([None] * 5 if actual is None else actual.to_pylist()) == [get_value(row, keys) for row in rows]


def test_unparsable_value_costs_only_its_row_and_nulls_are_counted(home, tmp_path, starter):
    corpus = write_shards(tmp_path / "in", [{"x": 1}, {"x": "0,95"}, {"x": None}, {}, {"x": "N/A"}, {"x": "0.9"}])
    outcome = run_filter(create_setting(), corpus, tmp_path / "out", starter)
    totals = Totals.of(outcome.receipts)
    assert (totals.kept.documents, totals.dropped.documents, totals.unreadable_rows) == (2, 3, 1)
    assert "line 2: the column 'x' must hold numbers" in str(*outcome.unreadable.problems)
    assert "Documents with no value for 'x' fail its gate at any threshold: 3." in outcome.notes
    assert "'0,95'" in read_files(find_sources([str(corpus)]).sources, ReadOptions(), starter).obstacle(
        create_setting()
    )
    sample = gneiss_core.load_sample("s", corpus, "starter")
    assert retention(sample, [create_setting()])["documents"][0] == 2
    for setting in (create_setting("extra or readability"), create_setting(column="x", on_missing="keep")):
        assert "'0,95'" in sample.obstacle(setting)  # These would keep the row that a filter cannot read.


@pytest.mark.parametrize("part_count", [1, 2])
def test_shard_without_the_column_stays_unfinished_until_on_missing_is_set(tmp_path, starter, part_count):
    corpus, output = write_shards(tmp_path / "in", [{"x": 1}] * 2, [{}], [{"X": 1}]), tmp_path / "out"
    errors = []
    for part in range(part_count):
        try:
            run_filter(create_setting(), corpus, output, starter, (part, part_count))
        except GneissError as error:
            errors.append(str(error))
    assert len(errors) == 1 and f"no column 'x' in {corpus}/1.jsonl" in errors[0]
    assert sorted(path.name for path in output.glob("[kr]*/*")) == ["0.jsonl", "2.jsonl"]
    assert not (output / "report.json").exists()
    with pytest.raises(GneissError, match="another setting"):
        run_filter(create_setting(column="x", on_missing="keep"), corpus, output, starter)
    totals = Totals.of(run_filter(create_setting(column="x", on_missing="drop"), corpus, output, starter).receipts)
    assert (totals.kept.documents, totals.dropped.documents) == (3, 1)


def test_on_missing_survives_a_link_and_is_refused_where_it_has_no_meaning():
    setting = create_setting(column="x", on_missing="keep")
    assert from_parameters(to_parameters(setting), {}) == setting
    with pytest.raises(GneissError, match="both require and negate"):
        setting.changed(rule="(extra and dclm) or (not extra and quality)")
    with pytest.raises(GneissError, match="only to a gate with a column"):
        setting.changed(added_gates={"extra": {"signal": "tokens", "on_missing": "keep"}})


def test_slice_value_that_never_occurs_is_reported(home, tmp_path, starter, open_page):
    corpus = write_shards(tmp_path / "in", [{"x": 1, "year": 2020}], [{"x": 1, "year": "2021.0"}])
    thresholds = {year: {"extra": 2.0} for year in ("2020.0", "2021", "2O22")}
    setting = create_setting(slices={"column": "YEAR", "thresholds": thresholds})
    expected = "The setting names 1 value of 'YEAR' that no document has: '2O22'."
    outcome = run_filter(setting, corpus, tmp_path / "out", starter)
    assert (expected in outcome.notes, Totals.of(outcome.receipts).kept.documents) == (True, 0)
    assert expected in gneiss_core.score(corpus, "starter", setting).attrs["notes"]
    gneiss_core.load_sample("s", corpus, "starter")
    assert any("2O22" in caption.value for caption in open_page("tune", **to_parameters(setting)).caption)


def test_stored_setting_with_two_spellings_of_a_slice_opens_whole_and_is_refused(starter):
    thresholds = {"2020.0": {"extra": 0.1}, "2020": {"extra": 0.2}}
    setting = create_setting(slices={"column": "year", "thresholds": thresholds})
    assert setting.slices.thresholds == thresholds
    with pytest.raises(GneissError, match="which are one slice"):
        gneiss_core.score(pd.DataFrame({"text": [TEXT], "x": [1], "year": [2020]}), "starter", setting)


def test_labels_are_validated_against_the_model(home, tmp_path, demo):
    oracles.train(tmp_path / "kinds.bin", demo["text"].tolist(), labels=["eng_Latn", "fra_Latn", "deu_Latn"])
    added.add(tmp_path / "kinds.bin", "glot")
    demo[:40].to_parquet(corpus := tmp_path / "a.parquet")
    sample = gneiss_core.load_sample("s", corpus, "starter")
    top_labels = gneiss_core.score(corpus, "starter")["gneiss_glot_label"]
    prefixed = create_setting(classifier="glot", labels=[f"__label__{top_labels[0]}"])
    assert retention(sample, [prefixed])["documents"][0] == (top_labels == top_labels[0]).sum()
    by_label = prefixed.changed(slices={"classifier": "glot", "thresholds": {"eng": {"extra": 0.1}}})
    for setting in (create_setting(classifier="glot", labels=["eng"]), by_label):
        assert "no label 'eng'. Its labels are eng_Latn" in sample.obstacle(setting)
        with pytest.raises(GneissError, match="no label 'eng'"):
            run_filter(setting, corpus, tmp_path / "out", open_models("starter"))
