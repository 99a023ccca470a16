"""Rows with several labels, in each form that a label column can take."""

import io
import json
import random

import numpy as np
import pandas as pd
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import silent
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.training.examples import Examples
from gneiss_core.training.recipes import Gathering, TopicRecipe, labels_in
from tests.ui.test_pages import open_tab

LABELS = ["law", "lawn", "Food & Dining", "sport", "health"]
# The file suffix, the function that encodes a row's labels, and the separator.
FORMS = {
    "parquet-list": ("parquet", list, None),
    "json-list": ("jsonl", list, None),
    "json-list-or-string": ("jsonl", lambda labels: labels[0] if len(labels) == 1 else labels, None),
    "csv-json": ("csv", json.dumps, None),
    "csv-python-list": ("csv", repr, None),
    "csv-numpy-array": ("csv", lambda labels: str(np.array(labels)), None),
    "csv-duckdb-list": ("csv", lambda labels: f"[{', '.join(labels)}]", ","),
    "csv-joined": ("csv", "; ".join, ";"),
}


def write_rows(directory, values, suffix="jsonl", **columns):
    frame = pd.DataFrame({"text": [f"row {index}" for index in range(len(values))], "topics": values, **columns})
    path = str(directory / f"rows.{suffix}")
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    return path


def gather_row_indices(path, positive, **options):
    """Return the indices of the positive rows and of the negative rows."""
    gathering = Gathering(Examples(io.BytesIO(), 0), silent, ReadOptions(("text",)))
    TopicRecipe([path], "topics", positive, **options).gather(gathering)
    read_text = gathering.examples.read
    return [sorted(int(read_text(span).split()[1]) for span in pool.places.values()) for pool in gathering.pools]


@pytest.mark.parametrize("form", FORMS)
def test_row_is_positive_if_any_label_is(tmp_path, form):
    suffix, encode_labels, separator = FORMS[form]
    generator = random.Random(form)
    rows = [generator.choices(LABELS, k=generator.randrange(4)) for _ in range(100)]
    path = write_rows(tmp_path, list(map(encode_labels, rows)), suffix)
    assert sorted(labels_in(path, "topics", silent, separator)) == sorted(LABELS)
    for positive, excluded in [(["law"], None), (generator.sample(LABELS, 2), generator.sample(LABELS, 1))]:
        not_negative = {*positive, *(excluded or ["health"])}
        assert gather_row_indices(path, positive, excluded=excluded, label_separator=separator) == [
            [index for index, labels in enumerate(rows) if set(labels) & set(positive)],
            [index for index, labels in enumerate(rows) if labels and not set(labels) & not_negative],
        ]


@pytest.mark.parametrize(
    ("value", "separator"), [("law;travel", ";"), ("sport | law", "|"), ("sport/law", "/"), ("[sport, law]", ",")]
)
def test_ambiguous_value_needs_separator(tmp_path, value, separator):
    path = write_rows(tmp_path, ["law", value, "food, drink"])
    for positive, excluded in [(["law"], None), (["food, drink"], ["law"])]:
        with pytest.raises(GneissError, match=rf"--label-separator\) to '[{separator}]'"):
            gather_row_indices(path, positive, excluded=excluded)
    assert gather_row_indices(path, ["law"], label_separator=separator) == [[0, 1], [2]]
    assert gather_row_indices(path, ["law"], label_separator="none") == [[0], [1, 2]]
    assert gather_row_indices(path, ["law", value]) == [[0, 1], [2]]


def test_numbers_nulls_and_confidences_in_lists(tmp_path):
    values = [[1.0, 2.5], [2.5, None], None, [1.0], [None]]
    path = write_rows(tmp_path, values, "parquet", p=[1, 1, 1, 0.5, 1], each=[[1.0]] * 5)
    assert gather_row_indices(path, ["1"], confidence_column="p") == [[0], [1]]
    with pytest.raises(GneissError, match="one number a row"):
        gather_row_indices(path, ["1"], confidence_column="each")


def test_spellings_of_one_number_are_one_label(tmp_path):
    path = write_rows(tmp_path, ["2020", "2020.0; law", "[2020.0, 2021]", "2021"], "csv")
    for label in ("2020", "2020.0"):
        assert gather_row_indices(path, [label], label_separator=";") == [[0, 1, 2], [3]]


def test_label_picker_offers_single_labels(open_page, tmp_path):
    app = open_tab(open_page("models"), "models", "Train")
    app.text_input(key="topic_input").set_value(write_rows(tmp_path, ["law;travel", ["law", "sport"]]))
    app.text_input(key="train_separator").set_value(";")
    open_tab(app, "models", "Train").selectbox(key="train_label").set_value("topics")
    assert sorted(open_tab(app, "models", "Train").multiselect(key="train_positive").options) == [
        "law",
        "sport",
        "travel",
    ]
