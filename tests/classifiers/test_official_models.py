"""The real download code, against the stand-in hub and small real models under the official names."""

import shutil
import subprocess
import time
from collections import namedtuple
from dataclasses import replace
from pathlib import Path

import fasttext
import numpy as np
import pyarrow as pa
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers import fetching, model_set, official
from gneiss_core.classifiers.choice import chosen_models
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS, TOKENIZER_SOURCES
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.export.report import report_html
from gneiss_core.samples.loading import SampleRequest, load_sample, rescore
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.recipe import Recipe
from gneiss_core.starter import DEMO_DOCUMENTS, STARTER_MODELS
from tests.command import GNEISS, gneiss
from tests.hub import COMMIT
from tests.oracles import library_scores, train
from tests.ui.test_pages import open_tab

pytestmark = pytest.mark.slow  # each runs whole commands

DCLM = OFFICIAL_CLASSIFIERS["dclm"]
OPTIONS = {
    "dclm": {"wordNgrams": 2, "bucket": 800_000},  # larger than two of the client's 10 MB chunks
    "quality": {"wordNgrams": 2},
    "technology": {"wordNgrams": 3, "labels": ("cc", "technology")},
    "science": {"labels": ("science", "cc")},
    "medical": {"loss": "ova"},
    "education": {"wordNgrams": 2, "labels": ("cc", "education")},
}


@pytest.fixture(scope="session")
def originals(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("originals")
    for seed, (name, published) in enumerate(OFFICIAL_CLASSIFIERS.items()):
        train(folder / published.file, demo["text"][seed::3].tolist(), seed=seed, **OPTIONS[name])
    return folder


@pytest.fixture
def published(hub, home, originals):
    hub.files |= {p.repository: {p.file: (originals / p.file).read_bytes()} for p in OFFICIAL_CLASSIFIERS.values()}
    return hub


def assert_installed(names, originals, demo):
    texts = demo["text"][::9].tolist()
    scores = official.open_official().classify(pa.array(texts))
    assert set(scores) == set(names)
    for name in names:
        model = fasttext.load_model(str(originals / OFFICIAL_CLASSIFIERS[name].file))
        positive = next(label for label in model.labels if label != "__label__cc")
        np.testing.assert_allclose(scores[name], library_scores(model, texts, positive), rtol=0, atol=2e-5)


def test_some_then_the_rest_then_fewer(published, home, originals, demo):
    listing = gneiss("models", "get", "quality", "technology").stdout
    assert listing.count("Not installed") == 5
    assert_installed(["quality", "technology"], originals, demo)
    gneiss("models", "get", *OFFICIAL_CLASSIFIERS)
    assert_installed(OFFICIAL_CLASSIFIERS, originals, demo)
    assert len(published.sent) == 6
    assert not list(home.rglob("*.bin"))
    gneiss("models", "remove", "quality", "medical", "--yes")
    assert_installed(["dclm", "technology", "science", "education"], originals, demo)
    assert "official [dclm:" in gneiss("score", DEMO_DOCUMENTS / "world.jsonl", "--setting", "dclm").stdout
    gneiss("models", "remove", "--yes")
    assert "gneiss models get" in gneiss("score", DEMO_DOCUMENTS, status=1).stderr


def test_the_tokenizer_is_taken_from_the_first_source_that_has_starcoders(published, data):
    impostor, refused, gated = TOKENIZER_SOURCES
    published.files[impostor.repository] = {impostor.file: (STARTER_MODELS / "tokenizer.json").read_bytes()}
    published.refusals[refused.repository] = 404
    published.files[gated.repository] = {gated.file: (data / "reference/starcoder_tokenizer.json").read_bytes()}
    published.tokens[gated.repository] = "secret"
    assert "not StarCoder's" in gneiss("models", "get", "tokenizer", status=1).stderr
    assert official.installed() is None
    assert "Not installed" not in gneiss("models", "get", HF_TOKEN="secret").stdout
    assert "432 rows, scored by the official models" in gneiss("score", DEMO_DOCUMENTS).stderr


def test_a_killed_download_continues(published, home, originals, demo):
    published.stall_after = 15_000_000
    process = subprocess.Popen([GNEISS, "models", "get", "dclm"])
    assert published.stalled.wait(60)
    for _ in range(300):
        if any(path.stat().st_size for path in home.rglob(DCLM.file)):
            break
        time.sleep(0.1)
    assert "another command" in gneiss("models", "get", "quality", status=1).stderr
    process.kill()
    process.wait()
    published.stall_after = None
    gneiss("models", "get", "dclm")
    assert published.sent[-1][1] >= 10_000_000
    assert_installed(["dclm"], originals, demo)


def test_a_file_in_the_users_cache_is_used_and_left(published, tmp_path, originals, demo):
    repository = tmp_path / "huggingface/hub" / f"models--{DCLM.repository.replace('/', '--')}"
    for folder in ("refs", f"snapshots/{COMMIT}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    cached = shutil.copy(originals / DCLM.file, repository / "snapshots" / COMMIT / DCLM.file)
    gneiss("models", "get", "dclm", HF_HUB_OFFLINE="1")
    assert (published.sent, cached.exists()) == ([], True)
    assert_installed(["dclm"], originals, demo)


@pytest.mark.parametrize(("status", "words"), [(401, "set HF_TOKEN"), (403, "accept its terms"), (404, "no such")])
def test_a_refusal_is_explained(published, status, words):
    published.refusals[DCLM.repository] = status
    message = gneiss("models", "get", "dclm", status=1).stderr
    assert (f"({status})" in message, words in message, DCLM.repository in message) == (True, True, True)


def test_no_network_is_explained(published):
    published.shutdown()
    published.server_close()
    assert "no connection to http://127.0.0.1" in gneiss("models", "get", status=1).stderr


def test_a_damaged_download_costs_only_itself(published, originals, demo):
    published.corrupt.add(OFFICIAL_CLASSIFIERS["science"].file)
    assert "checksum is wrong" in gneiss("models", "get", "quality", "science", status=1).stderr
    assert_installed(["quality"], originals, demo)
    published.corrupt.clear()
    gneiss("models", "get", "quality", "science")
    assert_installed(["quality", "science"], originals, demo)


def test_disk_space_is_checked_before_any_download(home, monkeypatch):
    planned = fetching.Download(DCLM, home / "absent", 2_400_000_000, url="unused")
    monkeypatch.setattr(fetching, "plan_download", lambda *_: planned)
    monkeypatch.setattr(fetching, "fetch", lambda *_: pytest.fail("it downloaded"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**9))
    with pytest.raises(GneissError, match=r"needs 2\.8 GB of free space .* has 1 GB"):
        official.get(["dclm"])


def test_a_fold_that_differs_from_the_library_is_not_installed(home, originals, monkeypatch):
    real_fold = model_set.fold

    def faulty_fold(model, name):
        folded = real_fold(model, name)
        return replace(folded, ngram_weights=np.roll(folded.ngram_weights, 1))

    monkeypatch.setattr(model_set, "fold", faulty_fold)
    with pytest.raises(GneissError, match="differs from fastText"):
        official.add(originals)
    assert official.installed() is None


def test_starter_models_cannot_pass_for_official_ones(home, tmp_path):
    shutil.copyfile(STARTER_MODELS / "dclm.bin", tmp_path / DCLM.file)
    assert "one of the starter models" in gneiss("models", "add", tmp_path, status=1).stderr


def test_only_published_names_are_official_and_nothing_is_replaced_unasked(home, originals, tmp_path):
    (mine := tmp_path / "mine").mkdir()
    shutil.copyfile(originals / DCLM.file, mine / "quality.bin")
    assert f"--models {mine}" in gneiss("models", "add", mine, status=1).stderr
    assert official.installed() is None

    shutil.copyfile(originals / DCLM.file, mine / DCLM.file)
    for _ in range(2):  # the same file again is no question
        assert "leaves out quality.bin" in gneiss("models", "add", mine).stderr
    before = official.installed().provenance.fingerprints
    assert (list(before), chosen_models()) == (["dclm"], "starter")
    shutil.copyfile(originals / OFFICIAL_CLASSIFIERS["science"].file, mine / DCLM.file)
    assert "differ from the installed dclm" in gneiss("models", "add", mine, status=1).stderr
    assert official.installed().provenance.fingerprints == before
    gneiss("models", "add", mine, "--yes")
    assert official.installed().provenance.fingerprints != before


def test_added_files_stay_and_a_sample_is_rescored_as_a_copy(home, originals, demo):
    workspace = Workspace(home)
    source = Source.from_upload("a.parquet", demo.to_parquet())
    before = load_sample(SampleRequest([source], "mine", Recipe(models="starter"), size=300), workspace)
    gneiss("models", "add", originals)
    assert len(list(originals.iterdir())) == 6
    after = rescore("mine", "mine (official)", "official", workspace)
    assert (workspace.sample("mine").info.models.name, after.info.name) == ("starter", "mine (official)")
    documents = after.documents(range(300))
    assert documents.equals(before.documents(range(300)))
    expected = library_scores(fasttext.load_model(str(originals / DCLM.file)), documents["text"].to_pylist())
    stored = after.query("SELECT gneiss_dclm FROM signals ORDER BY gneiss_row")["gneiss_dclm"]
    np.testing.assert_allclose(stored, expected, rtol=0, atol=2e-5)


def test_tables_that_can_be_neither_moved_nor_deleted_are_no_obstacle(home, originals, demo, tmp_path, monkeypatch):
    """As on Windows, while they are mapped."""

    def install(name):
        (folder := tmp_path / name).mkdir()
        shutil.copy(originals / OFFICIAL_CLASSIFIERS[name].file, folder)
        official.add(folder)

    install("quality")
    monkeypatch.setattr(Path, "rename", lambda *_: pytest.fail("it moved a folder"))
    remove = shutil.rmtree
    monkeypatch.setattr(
        shutil, "rmtree", lambda path, **options: Path(path).name.isdecimal() or remove(path, **options)
    )
    install("science")
    assert_installed(["quality", "science"], originals, demo)
    official.remove()
    assert not official.is_installed()


def test_an_official_set_on_compare_and_in_the_report(open_page, originals, stars, workspace):
    official.add(originals)
    sample = rescore("stars", "again", "official", workspace)
    page = open_page("compare", sample="again", setting="dclm-or-quality")
    for tab in [tab.label for tab in page.tabs]:
        assert not (open_tab(page, "compare", tab).exception or page.error)
    html = report_html(sample, PRESETS["dclm-or-quality"])
    assert ("scored by the official models" in html, "stand-ins" in html) == (True, False)
