"""What a stranger does first, in a real browser."""

import os
import re
import subprocess
import sys
from pathlib import Path

import fasttext
import pandas as pd
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.signals.from_text import score_texts
from gneiss_core.starter import STARTER_MODELS
from tests import oracles

ROOT = Path(__file__).parents[2]
PASTED = "Why is the sky blue?\nAir scatters short wavelengths more than long ones, so you see blue all over the sky."


@pytest.fixture
def fineweb(tmp_path, demo):
    """A real FineWeb file where there is one, and demo documents in its columns where there is not."""
    if os.environ.get("GNEISS_TEST_DATA"):
        return Path(os.environ["GNEISS_TEST_DATA"], "formats/fineweb.parquet")
    demo[::5][["text", "id", "url", "language"]].assign(token_count=1).to_parquet(tmp_path / "fineweb.parquet")
    return tmp_path / "fineweb.parquet"


def test_the_strangers_walk(app, fineweb, starter):
    page = app.open()
    app.go("Score")
    page.get_by_label("Document", exact=True).fill(PASTED)
    app.click("Score")
    shown = app.part("classifiers").locator("svg text")
    hq, cc = (
        [float(t.split()[1]) for t in shown.filter(has_text=re.compile(f"^{label} ")).all_text_contents()]
        for label in ("hq", "cc")
    )
    library = [
        oracles.library_scores(fasttext.load_model(str(STARTER_MODELS / f"{n}.bin")), [PASTED])[0] for n in CLASSIFIERS
    ]
    assert hq == pytest.approx(library, abs=6e-4)
    assert cc == pytest.approx([1 - score for score in library], abs=6e-4)
    expect(app.part("verdict")).to_contain_text("Kept because")

    app.go("Samples")
    app.upload(fineweb)
    app.click("Score sample")
    expect(page.get_by_role("heading", name="fineweb")).to_be_visible()

    signals = score_texts(pa.array(pd.read_parquet(fineweb)["text"].tolist()), starter).to_pandas()

    def expect_count(setting):
        expect(app.part("headline")).to_contain_text(
            f"{oracles.kept(signals, setting).sum()} of {len(signals)} documents"
        )

    app.go("Tune")
    expect_count(PRESETS["gneissweb"])
    page.get_by_role("slider", name="Quality").press("End")
    expect(page.get_by_role("spinbutton", name="Quality, exact value")).to_have_value("0.99999")
    expect(app.part("sweep")).to_contain_text("Threshold on Quality")
    app.enter("DCLM, exact value", 0.0123456789)
    tuned = PRESETS["gneissweb"].with_thresholds(quality=0.99999, dclm=0.0123456789)
    assert oracles.kept(signals, tuned).sum() != oracles.kept(signals, PRESETS["gneissweb"]).sum()
    expect_count(tuned)
    expect(app.part("distribution")).to_contain_text("0.0123456789")
    app.click("Save")
    app.enter("Name", "Strict")
    expect(page.get_by_role("dialog")).to_have_count(0)

    app.start()  # the sample and the setting outlive the server
    app.open("compare")
    for title, setting in {"Strict": tuned, "DCLM-Baseline": PRESETS["dclm-baseline"]}.items():
        count = oracles.kept(signals, setting).sum()
        bar = re.compile(f"Setting: {title};.*Documents.*\\({count}\\)")
        expect(app.part("retention").get_by_label(bar).first).to_be_attached()

    app.go("Samples")
    app.click("Delete")
    app.click("Delete sample")
    expect(page.get_by_role("heading", name="fineweb")).to_have_count(0)
    app.go("Tune")
    expect(app.part("headline")).to_contain_text("of 432 documents")


@pytest.mark.parametrize("path", sorted(page.stem for page in (ROOT / "pages").glob("*.py") if page.stem != "overview"))
def test_a_deep_link_on_a_cold_server(app, path):
    app.start([sys.executable, "-m", "streamlit", "run", ROOT / "app.py"])
    page = app.open(path)
    expect(page.get_by_role("heading", level=1)).to_have_text(path.capitalize())
    expect(page.get_by_test_id("stTopNavLink").first).to_be_visible()
    expect(page.get_by_text("Starter models").first).to_be_visible()
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)


def test_uploaded_documents_give_a_table_to_pick_from(app, tmp_path):
    hostile = "![a](http://127.0.0.2/a.png) <img src=//127.0.0.2/b> :red[c] :material/bolt: **d**"
    pd.DataFrame({"text": [PASTED, hostile]}).to_csv(tmp_path / "two.csv")
    page = app.open("score")
    page.get_by_role("radio", name="Upload").click()
    app.settle()
    app.upload(tmp_path / "two.csv")
    expect(page.get_by_test_id("stHtml")).to_contain_text("Why is the sky blue?")
    page.locator(".dvn-scroller").click(position={"x": 16, "y": 85})
    expect(page.get_by_test_id("stHtml")).to_have_text(hostile)


def test_a_wheel_runs_from_another_folder(app, tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, ROOT], check=True)
    launch = f"import gneiss_core.cli as c; assert c.__file__.startswith({str(site)!r}); c.main()"
    app.start([sys.executable, "-c", launch, "app"], PYTHONPATH=str(site))
    page = app.open("tune")
    expect(app.part("headline")).to_contain_text("of 432 documents")
    expect(page.get_by_test_id("stApp")).to_have_css("background-color", "rgb(252, 251, 249)")
