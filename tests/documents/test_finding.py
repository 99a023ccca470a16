"""Which files are the corpus, and every way in which they arrive."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import tarfile
import threading
from compression import zstd
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import lz4.frame
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.reader import Reader
from tests.command import GNEISS, gneiss
from tests.documents.test_reader import ROWS, TEXTS, json_lines, parquet, reader_of, texts_of

STARTER = ("--models", "starter")
LINES = json_lines().encode()
COMMIT = "ab" * 20


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def read(location):
    sources, notes = find_sources([str(location)])
    reader = Reader.from_sources(sources)
    texts = texts_of(reader)
    assert not reader.unreadable
    return texts, " ".join(notes)


def tarred(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def long_window(content):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(content) + compressor.flush()


@pytest.mark.parametrize(
    "extras",
    [
        {"_SUCCESS": b"", "_temporary/0/part.parquet": parquet(), "_committed_1": b"{}"},
        {"SHA256SUMS": b"ab  a.parquet\n", "a.parquet.md5": b"ab", "urls.txt": b"https://a.example/1\n"},
        {"metadata.json": b'{"pipeline": "id", "job details": {}}'},
    ],
)
def test_what_tools_leave_beside_shards_is_named_and_not_read(tmp_path, extras):
    texts, notes = read(folder_of(tmp_path, {"a.parquet": parquet(), **extras}))
    assert texts == TEXTS
    assert all(name in notes for name in extras)


@pytest.mark.slow
def test_a_saved_dataset_after_a_map(tmp_path):
    import datasets

    datasets.Dataset.from_list(ROWS).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: {"n": 1})
    assert len(list(tmp_path.glob("*.arrow"))) == 2
    assert read(tmp_path)[0] == TEXTS


def test_a_root_in_the_hugging_face_cache(tmp_path):
    folder_of(tmp_path, {"blobs/1f": parquet(), "refs/main": COMMIT.encode(), f"snapshots/{'cd' * 20}/a.jsonl": LINES})
    folder_of(tmp_path, {f"snapshots/{COMMIT}/README.md": b"About it."})
    (tmp_path / f"snapshots/{COMMIT}/a.parquet").symlink_to(tmp_path / "blobs/1f")
    assert read(tmp_path)[0] == TEXTS


def test_delta_is_refused_by_name(tmp_path):
    with pytest.raises(GneissError, match="Delta table"):
        read(folder_of(tmp_path, {"a.parquet": parquet(), "_delta_log/0.json": b"{}"}))


@pytest.mark.slow
def test_hive_partitions_are_columns_and_stay_partitions(tmp_path, demo):
    frame = demo[["id", "text"]].assign(lang=["en", "a/b"] * 216)
    frame.to_parquet(tmp_path / "in", partition_cols=["lang"], index=False)
    gneiss("score", tmp_path / "in", "-o", tmp_path / "scored.parquet", *STARTER)
    gneiss("filter", tmp_path / "in", "-o", tmp_path / "out", *STARTER)
    scored, kept = pd.read_parquet(tmp_path / "scored.parquet"), pd.read_parquet(tmp_path / "out/kept")
    assert sorted(scored[["id", "lang"]].to_numpy().tolist()) == sorted(frame[["id", "lang"]].to_numpy().tolist())
    assert kept[["id", "lang"]].to_numpy().tolist() == scored.query("gneiss_kept")[["id", "lang"]].to_numpy().tolist()


@pytest.mark.slow
def test_our_own_output_is_not_corpus(tmp_path, demo):
    source = folder_of(tmp_path / "in", {"a.parquet": demo[:40].to_parquet()})
    for name in ("scored.jsonl", "again.jsonl"):
        with (source / name).open("wb") as file:
            subprocess.run([GNEISS, "score", source, *STARTER], stdout=file, check=True, timeout=120)
        assert len((source / name).read_bytes().splitlines()) == 40
    for name in ("out", "out2"):
        messages = gneiss("filter", source, "-o", source / name, *STARTER).stderr
        assert "Read 40 rows" in messages
    assert "Passed over out/, as Gneiss Lab's own output" in messages
    assert read(source / "out")[0] == pd.read_parquet(source / "out/kept")["text"].tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl.xz", lzma.compress(LINES)),
        ("a.jsonl.bz2", bz2.compress(LINES)),
        ("a.jsonl.lz4", lz4.frame.compress(LINES)),
        ("a.jsonl.zst", long_window(LINES)),
        ("a.tar.xz", lzma.compress(tarred({"data/a.jsonl": LINES, "README": b"About it."}))),
        (
            "webdataset.tar",
            tarred({f"{n}.{k}": v for n, t in enumerate(TEXTS) for k, v in (("json", b"{}"), ("txt", t.encode()))}),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrappings(name, content):
    reader = reader_of({name: content})
    assert (texts_of(reader), bool(reader.unreadable)) == (TEXTS, False)


@pytest.mark.parametrize("length", [1024, 1100, 1600])
def test_cut_off_tar_keeps_its_whole_members_and_is_reported(length):
    reader = reader_of({"a.tar": tarred({"a.jsonl": LINES, "b.jsonl": LINES})[:length]})
    assert texts_of(reader)[:5] == TEXTS
    assert "a.tar: the tar archive is damaged or cut off" in map(str, reader.unreadable.problems)


def test_invalid_header_in_a_later_tar_is_reported():
    first, second = (tarred({name: LINES, f"2{name}": LINES}) for name in ("a.jsonl", "b.jsonl"))
    reader = reader_of({"a.tar": first + b"x" + second[1:]})
    assert (texts_of(reader), reader.unreadable.files) == (TEXTS * 3, 1)


def test_concatenated_tars_may_repeat_a_member_name():
    reader = reader_of({"a.tar": tarred({"a.jsonl": LINES}) * 3})
    assert texts_of(reader) == TEXTS * 3
    assert "several members are called a.jsonl" in reader.notes[0]


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress, gzip.compress, zstd.compress, lz4.frame.compress])
def test_corruption_anywhere_in_a_later_stream_is_reported_or_harmless(compress):
    first = compress(LINES)
    for offset in range(12):
        second = bytearray(first)
        second[offset] ^= 0x55
        reader = reader_of({"a.jsonl": first + second})
        texts = texts_of(reader)
        assert texts[:5] == TEXTS
        assert reader.unreadable or texts == TEXTS * 2, offset
    reader = reader_of({"a.jsonl": first + first[:20]})
    assert (texts_of(reader), reader.unreadable.files) == (TEXTS, 1)


@pytest.mark.parametrize(
    "table", [{"corpus.jsonl": LINES}, {"corpus.json": LINES}, {"corpus.parquet": parquet()}, {"corpus.csv.gz": b""}]
)
def test_tar_with_table_beside_its_description_is_not_webdataset(table):
    with pytest.raises(GneissError, match=r"beside corpus\.txt.*Extract"):
        reader_of({"a.tar": tarred({"corpus.txt": b"About this corpus.", **table})})


def test_compressed_list_of_paths_is_skipped_but_a_table_called_license_is_read(tmp_path):
    files = {"a.paths.gz": gzip.compress(b"data/a.jsonl.zstd\n"), "license.jsonl": LINES, "data/a.jsonl": LINES}
    texts, notes = read(folder_of(tmp_path, files))
    assert (texts, notes) == (TEXTS * 2, "Passed over a.paths.gz, as no part of the corpus.")


@pytest.mark.parametrize(
    "other", [b"", b"\n", json_lines([{"text": "word " * 300_000, "gneiss_models": "a"}]).encode()], ids=len
)
def test_scored_shards_are_read_beside_an_empty_or_long_one(tmp_path, other):
    scored = json_lines([row | {"gneiss_models": "starter []"} for row in ROWS]).encode()
    texts, notes = read(folder_of(tmp_path, {"a.jsonl": scored, "b.jsonl": other}))
    assert (texts[:5], len(texts), notes) == (TEXTS, 5 + bool(other.strip()), "")


CARD = b"---\nconfigs:\n- config_name: %s\n  data_files:\n  - split: train\n    path: data/*/*\n"
CARD += b"- config_name: small\n  data_files: sample/*\n---\n# About\n"


def test_dataset_directory_reads_the_default_config_of_its_card(tmp_path):
    folder_of(tmp_path, {"README.md": CARD % b"default", "data/2024/a.jsonl": LINES, "sample/a.jsonl": LINES})
    texts, notes = read(tmp_path)
    assert texts == TEXTS
    assert "Passed over sample/a.jsonl, as outside the dataset's default configuration" in notes
    assert read(tmp_path / "**/*.jsonl")[0] == TEXTS * 2
    folder_of(tmp_path, {"README.md": CARD % b"large"})
    with pytest.raises(GneissError, match=r"no default.*data/\*/\*' and '.*sample/\*'"):
        read(tmp_path)
    (tmp_path / "data/2024/a.jsonl").unlink()  # as after downloading one configuration
    assert read(tmp_path)[0] == TEXTS


@pytest.mark.parametrize("way", ["cat $1 | $0 score -", "cat $1 | $0 score /dev/stdin", "$0 score <(cat $1)"])
@pytest.mark.slow
def test_pipes(tmp_path, way):
    folder_of(tmp_path, {"a": parquet()})
    output = subprocess.check_output(["bash", "-c", f"{way} --models starter", GNEISS, tmp_path / "a"])
    assert [json.loads(line)["text"] for line in output.splitlines()] == TEXTS


def test_a_web_address(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=folder_of(tmp_path, {"a.parquet": parquet()}))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        assert read(f"{site}/a.parquet?signature=1")[0] == TEXTS
        for path, words in (("/b.parquet", "404"), ("/", "a web page")):
            with pytest.raises(GneissError, match=words):
                read(site + path)
        with pytest.raises(GneissError, match="differ only after"):
            find_sources([f"{site}/a.parquet?part=1", f"{site}/a.parquet?part=2"])
        server.shutdown()
    with pytest.raises(GneissError, match="Cannot use"):
        read("https://[host]/a.jsonl")


@pytest.mark.slow
def test_filtered_pipes_are_not_hidden(tmp_path):
    folder_of(tmp_path, {"a": LINES})
    command = "cat a | $0 filter - <(cat a) -o '~no-such-user' --models starter --setting readability"
    subprocess.run(["bash", "-c", command, GNEISS], cwd=tmp_path, check=True)
    assert [path.suffix for path in (tmp_path / "~no-such-user/kept").iterdir()] == [".jsonl"] * 2


@pytest.mark.slow
def test_views_of_strings_can_be_filtered_and_sampled(tmp_path, frame, home):
    pq.write_table(pa.table({"text": pa.array(frame["text"][:30].tolist(), pa.string_view())}), tmp_path / "a.parquet")
    gneiss("filter", tmp_path / "a.parquet", "-o", tmp_path / "out", *STARTER, "--setting", "dclm")
    assert len(pd.read_parquet(tmp_path / "out/kept")) == (frame["gneiss_dclm"][:30] > 0.002).sum()
    assert "20 of 30" in gneiss("sample", tmp_path / "a.parquet", "--name", "a", "--size", 20, *STARTER).stderr
