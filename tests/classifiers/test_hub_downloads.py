"""Checksums and revisions of hub downloads, in process against the stand-in hub."""

import errno
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from huggingface_hub import constants

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import silent
from gneiss_core.classifiers import added, fetching, installing, official
from gneiss_core.classifiers.model_set import fingerprint
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS, Published
from tests.oracles import train


@pytest.fixture
def hub(hub, home, monkeypatch):
    """huggingface_hub reads its environment variables on import."""
    endpoint = hub.environment["HF_ENDPOINT"]
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", hub.environment["HF_HUB_CACHE"])
    monkeypatch.setattr(installing, "check_against_library", lambda *_: None)
    return hub


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    train(path := tmp_path_factory.mktemp("hub") / "model.bin", ["one two three"] * 20)
    return path


def download_file(uri, directory):
    download = fetching.plan_download(Published.parse_uri(uri), directory)
    fetching.fetch(download, "", silent)
    return download.path.read_bytes()


@pytest.mark.parametrize(("is_mirror", "is_in_lfs"), list(product([False, True], repeat=2)))
def test_download_is_verified_at_its_revision(hub, tmp_path, is_mirror, is_in_lfs):
    generator = random.Random(0)
    revisions = {"": None, "@v1.0": "v1.0", "@refs/pr/3": "refs/pr/3", "@release%2F2": "release/2"}
    paths = ["model.bin", "a/b c/m@1.bin"]
    hub.revisions = {name: {path: generator.randbytes(99) for path in paths} for name in revisions.values()}
    hub.files["lab/m"] = {f"{index}.txt": b"fills the first page" for index in range(4)} | hub.revisions.pop(None)
    hub.is_a_mirror, hub.git_files = is_mirror, set() if is_in_lfs else set(paths)
    for index, (suffix, revision) in enumerate(revisions.items()):
        uri = f"hf://lab/m{suffix}/{(path := paths[index % 2])}"
        hub.corrupt = {path}
        with pytest.raises(GneissError, match="checksum is wrong"):
            download_file(uri, tmp_path)
        hub.corrupt = set()
        assert download_file(uri, tmp_path) == hub.revisions.get(revision, hub.files["lab/m"])[path]


@pytest.mark.parametrize(("has_listings", "message"), [(True, "checksum is wrong"), (False, "gives no checksum")])
def test_corrupt_model_from_mirror_is_not_installed(hub, model_path, has_listings, message):
    published = OFFICIAL_CLASSIFIERS["dclm"]
    hub.files[published.repository] = {published.file: model_path.read_bytes()}
    hub.is_a_mirror, hub.has_listings, hub.corrupt = True, has_listings, {published.file}
    with pytest.raises(GneissError, match=message):
        added.add(f"hf://{published}", "mine")
    with pytest.raises(GneissError, match=message):
        official.get(["dclm"])
    assert (added.names(), official.installed(), bool(hub.sent)) == ([], None, has_listings)


def test_linked_etag_suffices_and_unknown_revision_is_refused(hub, tmp_path):
    hub.files["lab/m"], hub.revisions, hub.has_listings = {"m.bin": b"new"}, {"v1": {"m.bin": b"old"}}, False
    assert download_file("hf://lab/m@v1/m.bin", tmp_path) == b"old"
    with pytest.raises(GneissError, match=r"lab/m@v2/m\.bin.*404"):
        download_file("hf://lab/m@v2/m.bin", tmp_path)


def test_cached_file_is_used_only_for_its_revision(hub, tmp_path):
    hub.files["lab/m"], hub.revisions = {"m.bin": b"new"}, {"v1": {"m.bin": b"old"}}
    for path, content in {"refs/main": "abc", "snapshots/abc/m.bin": "cached"}.items():
        (cached_path := tmp_path / "huggingface/hub/models--lab--m" / path).parent.mkdir(parents=True)
        cached_path.write_text(content)
    assert [download_file(f"hf://lab/m{suffix}/m.bin", tmp_path) for suffix in ("", "@v1")] == [b"cached", b"old"]


def test_concurrent_adds_of_one_hub_file_both_succeed(hub, model_path):
    hub.files["lab/m"] = {"m.bin": model_path.read_bytes()}
    with ThreadPoolExecutor() as executor:
        list(executor.map(added.add, ["hf://lab/m/m.bin"] * 2, "ab"))
    assert added.fingerprints() == dict.fromkeys("ab", fingerprint(model_path))


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_leftover_lock_file_does_not_block_without_flock(hub, home, model_path, monkeypatch):
    def reject_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", reject_flock)
    (home / "models/downloads").mkdir(parents=True)
    (home / "models/downloads/lock").write_text("1\nanother-host\n")
    hub.files["lab/m"] = {"m.bin": model_path.read_bytes()}
    added.add("hf://lab/m/m.bin", "mine")
    assert added.names() == ["mine"]


@pytest.mark.parametrize("suffix", ["", "@v2", "@refs/pr/3"])
def test_suggested_name_ignores_revision(suffix):
    assert added.suggested_name(f"hf://lab/pre-select{suffix}/model.bin") == "pre_select"


@pytest.mark.parametrize("path", ["", "lab", "lab/m", "lab/m@v1", "lab/m@/m.bin", "lab/m/../x", "datasets/lab/m/m.bin"])
def test_malformed_uri_is_refused(path):
    with pytest.raises(GneissError, match="repository@revision"):
        Published.parse_uri(f"hf://{path}")
