"""Every page and tab, without a browser."""

import ast
import shlex
import subprocess
import threading
from pathlib import Path

import pandas as pd
import pytest

from gneiss_core.classifiers import added
from gneiss_core.export import sample_files
from gneiss_core.samples.building import extend_sample, signals_to_gain
from gneiss_core.samples.labels import Mark
from gneiss_core.starter import STARTER_MODELS
from gneiss_core.ui.server.gatekeeper import THE_HOST
from gneiss_core.ui.session.state import Session
from gneiss_core.ui.widgets import new_signals
from tests import oracles
from tests.command import GNEISS
from tests.made_up import GNEISSWEB

ROOT = Path(__file__).parents[2]
PAGES = sorted(page.stem for page in (ROOT / "pages").glob("*.py"))
TAB_IDS = {"A against B": "pairs", "The mix": "mix", "Data Prep Kit": "dpk"}


def get_view(app):
    return app.session_state["states"][Session, ""].view


def open_tab(app, page, tab):
    """Do what a click on the tab does, which AppTest has no method for."""
    get_view(app).tabs[page] = TAB_IDS.get(tab, tab.lower().replace(" ", "_"))
    return app.run()


@pytest.mark.parametrize("identity", [THE_HOST, "a visitor"])
@pytest.mark.parametrize("page", PAGES)
def test_every_tab_of_every_page_runs(open_page, frame, page, identity):
    app = open_page(page, identity)
    assert app.title[0].value == ("Gneiss Lab" if page == "overview" else page.capitalize())
    for tab in [None, *(tab.label for tab in app.tabs)]:
        if tab:
            (shown,) = (other for other in open_tab(app, page, tab).tabs if other.children)
            assert shown.label == tab
        assert not app.exception
        assert not app.error
    if page in ("overview", "tune", "compare", "export"):
        assert f"{oracles.kept(frame, GNEISSWEB).mean():.1%}" in app.header[0].value


def test_the_random_draw_is_chosen_for_one_sample_and_named_wherever_it_counts(open_page, workspace, stars, starter):
    for sample in (stars, workspace.sample_or_demo("Demo", lambda: starter)):
        for row, origin in enumerate(("random", "browsing")):
            mark = Mark(is_good=True, origin=origin)
            workspace.change_labels(sample, lambda labels, row=row, mark=mark: labels.marked(row, mark))
    app = open_tab(open_page("documents"), "documents", "Label")
    app.toggle[0].set_value(True)
    open_tab(app, "documents", "Label").switch_page("pages/compare.py").run()
    assert "Only the 1 mark of the random draw" in app.warning[0].value
    app.selectbox[0].select("Demo").run()
    assert app.warning[0].value.startswith("2 good and 0 bad")


def test_buttons_are_made_in_one_place():
    """Anywhere else, one could act on the values from before the typing."""
    for path in [*ROOT.glob("pages/*.py"), *ROOT.glob("gneiss_core/ui/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if called.endswith((".button", ".download_button", ".form_submit_button")):
                assert path.name == "actions.py" or called.startswith("actions."), (path, node.lineno)


def test_a_download_that_is_too_large_becomes_a_command(open_page, stars, frame, monkeypatch, tmp_path):
    monkeypatch.setattr(sample_files, "MOST_BYTES", 100_000)
    command = open_page("export").code[0].value
    GNEISSWEB.write(tmp_path / "gneissweb.json")
    subprocess.run([GNEISS, *shlex.split(command)[1:]], cwd=tmp_path, check=True)
    assert len(pd.read_parquet(tmp_path / "filtered/kept")) == oracles.kept(frame, GNEISSWEB).sum()


@pytest.mark.parametrize("page", ["samples", "compare"])
def test_page_reruns_if_a_job_ends_after_the_run_read_the_sample(open_page, stars, monkeypatch, page):
    added.add(STARTER_MODELS / "medical.bin", "legal")
    may_start, threads = threading.Event(), []

    def extend_when_allowed(*arguments):
        threads.append(threading.current_thread())
        may_start.wait()
        return extend_sample(*arguments)

    def finish_job_then_list_signals(*arguments):
        for thread in threads:
            may_start.set()
            thread.join()
        return signals_to_gain(*arguments)

    monkeypatch.setattr(new_signals, "extend_sample", extend_when_allowed)
    monkeypatch.setattr(new_signals, "signals_to_gain", finish_job_then_list_signals)
    app = open_page(page)
    next(button for button in app.button if button.label == "Add legal to this sample").click().run()
    badges = [text.value for text in app.markdown if "Starter models" in text.value and "-badge[" in text.value]
    assert badges and all("+ legal" in badge.replace("\\", "") for badge in badges)
