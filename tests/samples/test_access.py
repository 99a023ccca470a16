"""What visitors may do, checked in the core."""

import gzip
import io
import os
import resource
import signal
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from functools import partial

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gneiss_core.analysis.scored_documents import read_pasted
from gneiss_core.base.access import HOST, VISITOR
from gneiss_core.base.batching import BATCH_ROWS
from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers import added, official
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.samples.labels import Mark
from gneiss_core.samples.loading import SampleRequest, first_rows, load_sample
from gneiss_core.samples.visitors import IDLE_SECONDS, expire_idle_visitors, visitor_workspace
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.recipe import Recipe
from gneiss_core.training.recipes import QualityRecipe
from gneiss_core.training.train import Training, train
from tests.oracles import train as train_model

UPLOAD = Source.from_upload("a.jsonl", b'{"text": "Some words here."}\n', VISITOR)


def load(workspace, name, item=UPLOAD, **options):
    return load_sample(SampleRequest([item], name, Recipe(models="starter"), **options), workspace)


def test_visitors_see_their_own_work_and_what_the_host_shows(home, tmp_path):
    host, (first, second) = Workspace(home), (visitor_workspace(token, ["shown"]) for token in "ab")
    (tmp_path / "secret-place").mkdir()
    (tmp_path / "secret-place/a.jsonl").write_text('{"text": "Some words."}\nbroken\n')
    shown = load(host, "shown", str(tmp_path / "secret-place"))
    load(host, "hidden")
    host.save_setting(PRESETS["dclm"].changed(name="the host's"))
    load(first, "mine")
    first.save_setting(PRESETS["dclm"].changed(name="mine"))
    first.change_labels(shown, lambda labels: labels.marked(0, Mark(is_good=True, origin="random")))

    assert [list(w.samples().items) for w in (host, first, second)] == [
        ["hidden", "shown"],
        ["mine", "shown"],
        ["shown"],
    ]
    assert [list(w.settings().items) for w in (host, first, second)] == [["the host's"], ["mine"], []]
    assert [len(w.labels(shown).marks) for w in (host, first, second)] == [0, 1, 0]
    assert "secret-place" not in f"{second.sample('shown').info} {second.sample('shown').documents([0]).to_pylist()}"
    for name in ("mine", "hidden", "../../samples/hidden"):
        with pytest.raises(GneissError, match="no sample"):
            second.sample(name)
        second.delete_sample(name)
    with pytest.raises(GneissError, match="cannot delete"):
        second.delete_sample("shown")
    with pytest.raises(GneissError, match="no setting"):
        second.setting(str(next(home.glob("settings/*.json"))))
    assert (host.has_sample("hidden"), first.has_sample("mine")) == (True, True)


def test_visitors_cannot_reach_the_server_or_its_models(home, tmp_path):
    visitor = visitor_workspace("a", [])
    (tmp_path / "a.txt").write_text("private")
    train_model(tmp_path / "a.bin", ["one two"] * 20)
    assert first_rows(str(tmp_path / "a.txt"), VISITOR) is None
    for attempt in (
        lambda: load(visitor, "a", str(tmp_path / "a.txt")),
        lambda: load(visitor, "a", f"file://{tmp_path}/a.txt"),
        lambda: load(visitor, "a", "memory://a.txt"),
        lambda: official.get([], access=VISITOR),
        lambda: official.add(tmp_path, access=VISITOR),
        lambda: official.remove(access=VISITOR),
        lambda: added.add(tmp_path / "a.bin", "mine", VISITOR),
        lambda: added.remove("mine", VISITOR),
        lambda: train(Training(QualityRecipe()), tmp_path / "b.bin", access=VISITOR),
    ):
        with pytest.raises(GneissError, match="visitors cannot"):
            attempt()


def test_a_visitors_work_is_bounded_and_expires(home):
    idle, active = (visitor_workspace(token, []) for token in "ab")
    for visitor in (idle, active):
        load(visitor, "mine")
        os.utime(visitor.root, (0, time.time() - IDLE_SECONDS - 1))
    with pytest.raises(GneissError, match="up to 100,000 documents"):
        load(active, "large", size=100_001)
    for limit, words in (({"disk_bytes": 1000}, "can keep 1 kB"), ({"stored_items": 1}, "1 samples and settings")):
        with pytest.raises(GneissError, match=words):
            load(replace(active, access=replace(VISITOR, **limit)), "more")
    visitor_workspace("b", [])
    expire_idle_visitors()
    assert (idle.root.exists(), active.has_sample("mine")) == (False, True)


def test_messages_for_visitors_hold_no_folders():
    message = "/srv/home/models/a.bin is damaged, as is C:\\data\\b.bin; see hf://datasets/a/b and data/1.csv"
    assert VISITOR.shown(message) == "a.bin is damaged, as is b.bin; see hf://datasets/a/b and data/1.csv"


def test_an_archive_writes_nothing(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in ("../escape.txt", f"{tmp_path}/escape.txt", "a/escape.txt"):
            archive.writestr(name, "Some words here.")
    assert load(Workspace(home), "a", Source.from_upload("a.zip", content.getvalue())).info.documents
    assert not list(tmp_path.parent.rglob("escape.txt"))


def bombs():
    line = b'{"text": "' + b"a" * 10_000_000 + b'"}\n'
    yield "a.jsonl.gz", gzip.compress(line) * 300, "unpack to 1 GB"
    yield "one line.jsonl.gz", gzip.compress(b"a" * 10_000_000) * 300, "unpack to 1 GB"
    yield "one document.txt.gz", gzip.compress(b"a " * 5_000_000) * 300, "limit of 64 MB"
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), pa.array(["a" * 20_000_000]))
    pq.write_table(
        pa.table({"text": repeated}),
        content := io.BytesIO(),
        compression="zstd",
        store_schema=False,
        dictionary_pagesize_limit=10**8,
        write_statistics=False,
    )
    yield "repeated.parquet", content.getvalue(), "unpack to 1 GB"
    yield "large.txt", bytes(200_000_001), "up to 200 MB"


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.slow
def test_each_limit_is_refused_under_a_cap_on_memory_and_time(home, tmp_path):
    script = (
        "import pathlib, sys; from tests.samples.test_access import *\n"
        "path = pathlib.Path(sys.argv[1])\n"
        "load(visitor_workspace('a', []), 'a', Source.from_upload(path.name, path.read_bytes(), VISITOR))"
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2)

    for name, content, words in bombs():
        (tmp_path / name).write_bytes(content)
        result = subprocess.run(
            [sys.executable, "-c", script, tmp_path / name], preexec_fn=cap, timeout=60, capture_output=True, text=True
        )
        assert words in result.stderr.splitlines()[-1], name
    assert not list(home.glob("visitors/*/samples/*"))


def wide_arrow_file():
    table = pa.table({"text": ["Some words."], **dict.fromkeys(map(str, range(200)), pa.array(["a" * 20_000_000]))})
    with pa.ipc.new_file(
        content := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as file:
        file.write_table(table)
    return content.getvalue()


def long_json_row():
    return gzip.compress(b'{"text": "Some words.", "a": [' + b"[]," * 40_000_000 + b"[]]}\n", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("content", [wide_arrow_file, long_json_row])
@pytest.mark.slow
def test_one_row_that_decodes_to_gigabytes_never_reaches_the_server(home, tmp_path, content):
    (tmp_path / "upload").write_bytes(content())
    script = (
        "import pathlib, sys; from tests.samples.test_access import *\n"
        "upload = Source.from_upload('upload', pathlib.Path(sys.argv[1]).read_bytes(), VISITOR)\n"
        "with pytest.raises(GneissError, match='unpack to 1 GB'): list(Reader.from_sources([upload]))\n"
        "print(pathlib.Path('/proc/self/status').read_text().partition('VmHWM:')[2].split()[0])"
    )
    peak_kilobytes = subprocess.check_output([sys.executable, "-c", script, tmp_path / "upload"], timeout=300)
    assert int(peak_kilobytes) * 1024 < VISITOR.unpacked_bytes


@pytest.mark.slow
def test_a_visitors_files_are_read_as_the_hosts_are():
    files = {
        "long.jsonl": b'{"text": "Some words."}\n' * (2 * BATCH_ROWS) + b"{broken\n",
        "old.csv": "text\nA café by the harbour\n".encode("cp1252"),
        "cut.parquet": b"PAR1",
    }

    def read(access):
        reader = Reader.from_sources([Source.from_upload(name, content, access) for name, content in files.items()])
        return [batch.table for batch in reader], reader.notes, reader.unreadable, reader.documents

    tables, notes, unreadable, _ = as_host = read(HOST)
    assert (len(tables) > 2, len(notes), len(unreadable.problems)) == (True, 1, 2)
    assert read(VISITOR) == as_host


@pytest.mark.slow
def test_a_look_at_an_upload_leaves_no_process():
    before = psutil.Process().children()
    upload = Source.from_upload("a.jsonl", b'{"text": "Some words."}\n' * (20 * BATCH_ROWS), VISITOR)
    assert first_rows(upload, VISITOR).column_names == ["text"]
    assert set(psutil.Process().children()) <= set(before)


def test_a_decoder_that_crashes_does_not_take_the_server_with_it():
    upload = replace(Source.from_upload("a.parquet", b"", VISITOR), open=partial(signal.raise_signal, signal.SIGKILL))
    with pytest.raises(GneissError, match="too damaged"):
        list(Reader.from_sources([upload]))


def test_a_paste_over_the_limit(starter):
    with pytest.raises(GneissError, match="up to 10 MB"):
        read_pasted("é" * 5_000_001, starter)
