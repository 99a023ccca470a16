"""A signal that is only defined is a gate on every route."""

import duckdb
import pandas as pd
import pytest

import gneiss_core
from gneiss_core.ensemble.links import from_parameters, to_parameters
from gneiss_core.export.pipelines import duckdb_sql
from gneiss_core.signals.catalogue import CHARACTERS, TOKENS
from tests import oracles
from tests.command import gneiss
from tests.made_up import GNEISSWEB
from tests.ui.test_pages import get_view, open_tab


@pytest.mark.parametrize(("signal", "least"), [(TOKENS, 300), (CHARACTERS, 1200)])
@pytest.mark.slow
def test_length_as_a_gate(open_page, frame, demo, tmp_path, monkeypatch, signal, least):
    lengths = frame["text"].str.len() if signal == CHARACTERS else frame["gneiss_tokens"]
    kept = frame["id"][oracles.kept(frame, GNEISSWEB) & (lengths >= least)].tolist()
    page = open_tab(open_page("tune"), "tune", "Rule")
    next(box for box in page.selectbox if box.label == "Column or classifier").set_value(signal)
    open_tab(page, "tune", "Rule")
    next(box for box in page.number_input if box.label == "Threshold").set_value(least)
    page.button("add_gate").click()
    setting = get_view(open_tab(page, "tune", "Rule")).setting
    assert f"{len(kept)} of 432 documents" in "".join(caption.value for caption in page.caption)
    assert from_parameters(to_parameters(setting), {}) == setting

    monkeypatch.chdir(tmp_path)
    demo.to_parquet("a.parquet")
    setting.write(tmp_path / "s.json")
    gneiss("filter", "a.parquet", "-o", "out", "--models", "starter", "--setting", "s.json")
    assert pd.read_parquet("out/kept")["id"].tolist() == kept
    gneiss_core.score(demo, "starter", setting).to_parquet("scored.parquet")
    assert duckdb.sql(duckdb_sql(setting)).df()["id"].tolist() == kept
    assert CHARACTERS.column not in gneiss_core.score(demo, "starter")
