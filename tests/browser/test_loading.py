import re
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS
from gneiss_core.starter import DEMO_DOCUMENTS
from tests.oracles import train
from tests.signals.test_score_columns import as_dpk_writes

FINEWEB = "datasets/HuggingFaceFW/fineweb"


def load_path(app, path):
    app.page.get_by_role("radio", name="Path").click()
    app.settle()
    app.enter("File, folder, glob or hf:// path", path)
    app.click("Score sample")


def test_the_app_asks_for_the_text_column_and_shows_what_it_could_not_read(app, tmp_path):
    row = '{"question": "Why do the leaves of most trees turn red or yellow in autumn?", "answer": "%s"}\n'
    (tmp_path / "qa.jsonl").write_text(
        row % "Because the green chlorophyll in them breaks down first, every year." + "{\n"
    )
    page = app.open("samples")
    app.upload(tmp_path / "qa.jsonl")
    app.click("Score sample")
    expect(page.get_by_test_id("stRadio").get_by_text("Because the green chlorophyll")).to_be_visible()
    page.get_by_test_id("stRadio").get_by_text("answer", exact=True).click()
    expect(page.get_by_text("Could not read 1 row")).to_be_visible()
    expect(page.locator("td", has_text="qa.jsonl")).to_be_attached()


def test_fineweb_in_one_click_survives_a_refresh_and_can_be_cancelled(hub, app, demo):
    hub.files[FINEWEB] = {"sample/10BT/000_00000.parquet": demo.to_parquet(row_group_size=50)}
    page = app.open("samples")
    app.click("Sample FineWeb")
    expect(page.get_by_role("heading", name="FineWeb", exact=True)).to_be_visible()
    expect(page.get_by_text("hf://datasets/HuggingFaceFW".replace(":", ":\u2060"))).to_be_visible()

    hub.stall_after = 10
    app.click("Sample FineWeb")
    app.go("Tune")
    app.open("samples")
    expect(page.get_by_test_id("stProgress")).to_contain_text("FineWeb 2")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_test_id("stProgress")).to_contain_text("Cancelling")
    hub.stall_after = None
    hub.release.set()
    expect(page.get_by_test_id("stProgress")).to_have_count(0)
    expect(page.get_by_role("heading", name="FineWeb 2")).to_have_count(0)
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def test_a_new_sample_clears_old_errors_and_enters_the_address(app, tmp_path):
    page = app.open("samples?sample=Demo")
    load_path(app, tmp_path / "absent.jsonl")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("no file or folder")
    load_path(app, DEMO_DOCUMENTS / "world.jsonl")
    expect(page).to_have_url(re.compile("sample=world"))
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def test_a_new_sample_is_listed_only_once_it_is_in_use(app, tmp_path):
    lingering = (  # the job goes on after it has saved the sample, until a file appears
        "import os, time; from gneiss_core.samples import loading; from gneiss_core.ui.server.launch import run_app\n"
        "def linger(sample):\n"
        "    open('saved', 'w').close()\n"
        "    while not os.path.exists('go on'): time.sleep(0.05)\n"
        "    return sample\n"
        "load = loading.load_sample; loading.load_sample = lambda *arguments: linger(load(*arguments))\n"
        "run_app(None, False)"
    )
    app.start([sys.executable, "-c", lingering])
    page = app.open("samples")
    load_path(app, DEMO_DOCUMENTS / "world.jsonl")
    while not (tmp_path / "saved").exists():
        expect(page.get_by_test_id("stProgress")).to_be_visible()
    app.open("samples?sample=Demo")
    expect(page.get_by_role("heading", level=3)).to_have_text(["Demo"])
    (tmp_path / "go on").touch()
    expect(page.get_by_role("heading", level=3)).to_have_text(["world", "Demo"])
    app.go("Tune")
    expect(page.get_by_role("combobox", name="Sample")).to_have_value("world")


def test_a_files_own_scores_are_offered(app, tmp_path):
    as_dpk_writes(np.array([0.01, 0.0305, 0.2])).to_parquet(tmp_path / "dpk.parquet")
    page = app.open("samples")
    app.upload(tmp_path / "dpk.parquet")
    expect(page.get_by_text("This file already has scores: Quality")).to_be_visible()
    app.click("Score sample")
    expect(page.get_by_role("heading", name="dpk")).to_be_visible()
    app.go("Tune")
    expect(page.get_by_text("GneissWeb cannot be used here")).to_be_visible()
    app.click("Use it without DCLM")
    expect(page.get_by_text("Keep if quality.", exact=True)).to_be_visible()
    app.click("Undo")
    app.click("Use Quality alone")
    expect(app.part("headline")).to_contain_text("2 of 3 documents")
    app.enter("Quality, exact value", 0.0302)
    expect(page.get_by_text("The verdict of 1 document depends on it")).to_be_visible()


def test_official_models_in_one_click_and_rescoring_in_another(hub, app, tmp_path, demo):
    dclm = OFFICIAL_CLASSIFIERS["dclm"]
    train(tmp_path / "model.bin", demo["text"].tolist(), wordNgrams=2)
    hub.files[dclm.repository] = {dclm.file: (tmp_path / "model.bin").read_bytes()}
    page = app.open("samples")
    load_path(app, DEMO_DOCUMENTS / "world.jsonl")
    expect(page.get_by_role("heading", name="world")).to_be_visible()

    app.go("Models")
    app.click("Download models")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("set HF_TOKEN")
    for name in pd.Index([*OFFICIAL_CLASSIFIERS, "tokenizer"]).drop("dclm"):
        app.click(name)
    app.click("Download models")
    expect(page.locator("td", has_text=re.compile("^Installed"))).to_be_attached()

    app.go("Samples")
    app.click("Rescore with the official models")
    expect(page.get_by_role("heading", name="world (official)")).to_be_visible()
    expect(page.get_by_role("heading", name="world", exact=True)).to_be_visible()


@pytest.mark.parametrize("title", ["Samples", "Score"])
def test_each_file_is_asked_about_and_the_answers_are_shown(app, tmp_path, demo, title):
    for name in "ab":
        pd.DataFrame({f"{name}1": demo["text"][:3], f"{name}2": demo["text"][:3]}).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    page = app.open(title.lower())
    page.get_by_role("radio", name="Upload").click()
    app.settle()
    app.upload(tmp_path / "a.parquet", tmp_path / "b.parquet")
    if title == "Samples":
        app.click("Score sample")
    for answer in ("a2", "b1"):
        page.get_by_test_id("stRadio").get_by_text(answer, exact=True).click()
    expect(page.get_by_text("the column 'a2' (as in a.parquet) and the column 'b1' (as in b.parquet)")).to_be_visible()


@pytest.mark.parametrize("title", ["Samples", "Score"])
def test_question_shows_the_plan_and_first_rows_and_encoding_can_be_chosen(app, tmp_path, title):
    text = "Реки несут ил к морю, и дельты растут там, где течение замедляется."
    (tmp_path / "a.csv").write_bytes(f"a;{text}\nb;{text}\nc;{text}\n".encode("koi8-r"))
    page = app.open(title.lower())
    page.get_by_role("radio", name="Upload").click()
    app.settle()
    app.upload(tmp_path / "a.csv")
    if title == "Samples":
        page.get_by_text("Options", exact=True).click()
        app.settle()
    page.get_by_role("combobox", name="Encoding").click()
    page.get_by_role("combobox", name="Encoding").fill("KOI8")
    page.get_by_role("option", name="Cyrillic (KOI8-R)").click()
    app.settle()
    if title == "Samples":
        app.click("Score sample")
    expect(page.get_by_text("line 1 may or may not be the header")).to_be_visible()
    expect(page.get_by_text("read as: CSV, encoded in koi8-r, delimited by semicolons")).to_be_visible()
    expect(page.locator("td", has_text=text)).to_have_count(3)
    page.get_by_test_id("stRadio").get_by_text("column_2", exact=True).click()
    expect(page.get_by_text("there is no header, so the first row was read as data")).to_be_visible()
    expect(page.get_by_text("the text was decoded as koi8-r")).to_be_visible()
