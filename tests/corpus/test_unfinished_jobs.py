"""No job ends well that did not."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import pandas as pd
import pytest

import gneiss_core
from gneiss_core.base import checksums
from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import scratch_folder
from gneiss_core.classifiers import added
from gneiss_core.classifiers.choice import open_models
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.sources import InputLost
from gneiss_core.ensemble.editing import with_gate
from gneiss_core.ensemble.setting import AddedGate
from gneiss_core.samples.sample import Sample
from gneiss_core.starter import STARTER_MODELS
from tests import oracles
from tests.command import gneiss
from tests.made_up import GNEISSWEB

STARTER = ("--models", "starter")
EXPIRED = b"<Error><Code>ExpiredToken</Code><Message>The provided token has expired.</Message></Error>"


class Expiring(BaseHTTPRequestHandler):
    """Passes reads on to the bucket, but refuses the server's number of those that begin within a file."""

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        if self.server.refusals and not self.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
            self.server.refusals -= 1
            status, headers, body = 400, {"Content-Length": len(EXPIRED)}, EXPIRED
        else:
            with urlopen(Request(self.server.bucket + self.path, None, dict(self.headers), method=self.command)) as got:
                status, headers, body = got.status, got.headers, got.read()
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET


def test_a_failure_to_fetch_is_never_damage(bucket, tmp_path, demo):
    lines = demo[["id", "text"]].to_json(orient="records", lines=True).encode()
    bucket.pipe("bucket/in/a.jsonl", lines * 150)  # more than one block of the client's
    with ThreadingHTTPServer(("127.0.0.1", 0), Expiring) as server:
        server.bucket, server.refusals = os.environ["AWS_ENDPOINT_URL"], 1000
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        command = ("filter", "s3://bucket/in/a.jsonl", "-o", tmp_path, *STARTER)
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        assert "Cannot fetch" in gneiss(*command, status=1, **endpoint).stderr
        assert not [*tmp_path.glob("kept/*"), *tmp_path.glob("report.json")]
        server.refusals = 2
        assert "Read 64,800 rows" in gneiss(*command, **endpoint).stderr
        assert server.refusals == 0
        server.shutdown()


def test_the_folder_markers_of_an_object_store(bucket, demo):
    bucket.pipe("bucket/in/a.parquet", demo[:9].to_parquet())
    for marker in ("in/", "in/sub/", "out/"):
        bucket.call_s3("put_object", Bucket="bucket", Key=marker)
    assert "Read 9 rows" in gneiss("filter", "s3://bucket/in", "-o", "s3://bucket/out", *STARTER).stderr


def test_an_input_that_shrinks(tmp_path, demo):
    lines = demo.to_json(orient="records", lines=True).encode()
    (tmp_path / "a.jsonl").write_bytes(lines * 30)
    batches = iter(Reader.from_sources(find_sources([str(tmp_path)]).sources))
    next(batches)
    os.truncate(tmp_path / "a.jsonl", 20 * len(lines))
    with pytest.raises(InputLost, match="changed while it was being read"):
        list(batches)


def with_zeros(path):
    """As a failing disk would leave it: the same size and the same time."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 3)
        file.write(bytes(64))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_damage_to_stored_files_is_found(home, stars, monkeypatch):
    monkeypatch.setattr(checksums, "SETTLED_SECONDS", 0)
    added.add(STARTER_MODELS / "dclm.bin", "mine")
    open_models("starter")
    stars.verify()
    with monkeypatch.context() as unchanged:
        unchanged.setattr(checksums, "_crc32", None)  # a second start reads nothing
        open_models("starter")
    with_zeros(home / "models/added/mine/vocabulary.npy")
    with pytest.raises(GneissError, match=r"vocabulary\.npy is damaged"):
        open_models("starter")
    with_zeros(stars.folder / "signals.parquet")
    with pytest.raises(GneissError, match="load it again"):
        gneiss_core.compare(Sample(stars.folder, stars.info))
    with_zeros(stars.folder / "documents.parquet")
    with pytest.raises(GneissError, match="damaged"):
        list(stars.tables())


def test_the_scratch_of_a_killed_run_is_cleared_but_not_that_of_a_live_one(tmp_path):
    script = (
        "import sys, pathlib; from gneiss_core.base.storage import scratch_folder\n"
        "with scratch_folder(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        with scratch_folder(tmp_path):
            assert len(list(tmp_path.iterdir())) == 2
        other.kill()
    with scratch_folder(tmp_path) as mine:
        assert list(tmp_path.iterdir()) == [mine]


def test_a_filter_continues_with_more_inputs_and_an_unused_classifier(home, tmp_path, frame):
    for name, rows in (("a", frame[:200]), ("b", frame[200:])):
        (tmp_path / name).mkdir()
        rows[["id", "text"]].to_parquet(tmp_path / name / "part.parquet")
    gneiss("filter", tmp_path / "a", "-o", tmp_path / "out", *STARTER)
    added.add(STARTER_MODELS / "dclm.bin", "mine")
    gneiss("filter", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out", *STARTER)
    assert sorted(pd.read_parquet(tmp_path / "out/kept")["id"]) == sorted(frame["id"][oracles.kept(frame, GNEISSWEB)])


def test_shard_without_a_gates_column_fails_the_filter_unless_on_missing_is_set(home, tmp_path, demo):
    (source := tmp_path / "in").mkdir()
    demo[:200].assign(stars=demo.index[:200] % 5).to_parquet(source / "a.parquet")
    demo[200:].to_parquet(source / "b.parquet")
    command = ("filter", source, "-o", tmp_path / "out", *STARTER, "--setting", tmp_path / "s.json")
    for on_missing, status in ((None, 1), ("drop", 0)):
        setting = with_gate(GNEISSWEB, "stars", AddedGate(column="stars", on_missing=on_missing), 2)
        setting.write(tmp_path / "s.json")
        assert "no column 'stars' in" in gneiss(*command, status=status).stderr
    shown = gneiss_core.compare(gneiss_core.load_sample("both", source, "starter"), [setting]).table["documents"][0]
    assert json.loads((tmp_path / "out/report.json").read_text())["totals"]["kept"]["documents"] == shown > 0


@pytest.mark.parametrize("bad", [-1, "inf", "N/A", None])
def test_one_bad_score_costs_its_row(tmp_path, bad):
    rows = [{"text": "Some words.", "metadata": {"p": score}} for score in (0.9, bad, 0.001, 0.5)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ("--models", "columns", "--map", "dclm=metadata.p", "--setting", "dclm-baseline")
    messages = gneiss("score", tmp_path / "a.jsonl", *options, status=1).stderr
    assert "2 kept, 1 dropped, 1 unreadable" in messages
    assert "a.jsonl, line 2" in messages
