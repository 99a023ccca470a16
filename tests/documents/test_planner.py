"""One plan decides how a whole input is read, and every route follows and stores it."""

import json
import os
import random
import re
from compression import zstd

import pandas as pd
import pyarrow as pa
import pytest

import gneiss_core
from gneiss_core.base.errors import GneissError
from gneiss_core.corpus.filtering import Filtering
from gneiss_core.corpus.output_folder import OutputFolder
from gneiss_core.corpus.runner import run_corpus
from gneiss_core.documents import planner
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.planner import StoredPlan
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.text_selection import TextColumnError
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.export import pipelines
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import ModelScorer
from tests.command import gneiss
from tests.documents.test_finding import LINES, STARTER, folder_of, read
from tests.documents.test_reader import PROSE, ROWS, TEXTS, json_lines, parquet, reader_of, texts_of

ARTICLES = [{"title": "Rivers", "passage": f"{n}. {PROSE}"} for n in range(6)] + [{"title": PROSE, "passage": "Click"}]
PASSAGES = [row["passage"] for row in ARTICLES]
LEGACY_TEXTS = {
    "cp1251": "Реки несут ил к морю, и дельты растут там, где течение замедляется у самого берега.",
    "gb18030": "河流把泥沙带到大海，水流变慢的地方就会慢慢形成三角洲，人们在那里种植水稻。",
    "cp932": "川は土砂を海へ運び、流れがゆるやかになる場所には三角州ができていきます。",
    "cp1252": "Les rivières portent le limon à la mer, et c’est là que les deltas s’étendent près des côtes.",
}


def test_text_column_does_not_depend_on_sharding(case_count):
    for seed in range(case_count):
        generator = random.Random(seed)
        rows = generator.sample(ARTICLES, len(ARTICLES))
        cuts = [0, *sorted(generator.sample(range(1, 7), 3)), 7]
        shards = {f"{n}.jsonl": json_lines(rows[cuts[n] : cuts[n + 1]]) for n in range(3)}
        reader = reader_of(shards | {"3.parquet": parquet(rows[cuts[3] :])})
        assert texts_of(reader) == [row["passage"] for row in rows]


def test_files_that_would_choose_different_shared_columns_raise():
    files = {"a.jsonl": json_lines(ARTICLES[:6]), "b.jsonl": json_lines([ARTICLES[6] | {"n": 1}])}
    with pytest.raises(TextColumnError, match="could be in"):
        reader_of(files)
    assert texts_of(reader_of(files, text_columns=["passage"])) == PASSAGES


def test_file_beyond_the_inspection_limit_takes_the_planned_or_a_usual_column(monkeypatch):
    monkeypatch.setattr(planner, "MAX_LOCAL_FILES", 1)
    rows = [ARTICLES[:6], ARTICLES[6:], [{"body": PROSE}], [{"other": PROSE}]]
    reader = reader_of({f"{n}.jsonl": json_lines(shard) for n, shard in enumerate(rows)})
    assert texts_of(reader) == [*PASSAGES, PROSE]
    assert re.match(r"3.jsonl: no text column.*--text-column", str(*reader.unreadable.problems))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,other\n1,Rivers carry silt.\n", "no column called 'passage'"),
        (f"{PROSE[:120]}.\n{PROSE}\n", "may or may not"),
    ],
)
def test_late_csv_in_doubt_is_refused_before_any_shard_is_written(tmp_path, monkeypatch, starter, content, message):
    monkeypatch.setattr(planner, "MAX_LOCAL_FILES", 1)
    files = {"0.csv": pd.DataFrame(ARTICLES[:6]).to_csv(index=False), "1.csv": content}
    directory = folder_of(tmp_path, {name: text.encode() for name, text in files.items()})
    inputs = find_sources([str(directory)])
    job = Filtering.of(PRESETS["readability"], Recipe(models="starter"), ModelScorer(starter))
    with pytest.raises(TextColumnError, match=message):
        run_corpus(job, inputs, OutputFolder(str(tmp_path / "out")))
    assert not (tmp_path / "out/kept").exists()
    with pytest.raises(TextColumnError, match=message):
        Reader.from_sources(inputs.sources)


def test_score_batch_never_chooses_a_column_by_its_values():
    table = pa.Table.from_pylist(ARTICLES)
    with pytest.raises(GneissError, match=r"no column called 'text'.*text_column"):
        gneiss_core.score_batch(table, "starter")
    for names, column in ((["title", "passage"], "passage"), (["title", "Body"], None)):
        renamed = table.rename_columns(names)
        whole, last = (gneiss_core.score_batch(rows, "starter", text_column=column) for rows in (renamed, renamed[6:]))
        assert whole[6:].to_pylist() == last.to_pylist()


def test_header_like_line_inside_a_cell_is_text():
    texts = [f"Market report\n\napples, pears, text\n{PROSE}", PROSE]
    assert texts_of(reader_of({"a.csv": pd.DataFrame({"id": [0, 1], "article": texts}).to_csv(index=False)})) == texts


@pytest.mark.parametrize("title", ["Crawl export\n\n", "Crawl export, spring\n", '"Big" export\n', "Export\nBy,me\n\n"])
@pytest.mark.parametrize("name", ["text", "passage"])
@pytest.mark.parametrize("delimiter", ",;")
def test_title_above_the_header_is_skipped(title, name, delimiter):
    frame = pd.DataFrame({"id": range(6), name: [f'{text}\n"More", too.' for text in PASSAGES[:6]], "n": 1})
    reader = reader_of({"a.csv": title + frame.to_csv(index=False, sep=delimiter)})
    assert (texts_of(reader), reader.unreadable.rows) == (frame[name].tolist(), 0)


@pytest.mark.parametrize("encoding", LEGACY_TEXTS)
@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_legacy_encoding_is_detected_and_named(encoding, name):
    text = LEGACY_TEXTS[encoding]
    reader = reader_of({name: ("text\n" * (name == "a.csv") + f"{text}\n" * 3).encode(encoding)}, split="line")
    assert (texts_of(reader), reader.notes) == ([text] * 3, [f"In {name}, the text was decoded as {encoding}."])


def test_encoding_option_overrides_detection_but_not_for_json():
    text = LEGACY_TEXTS["cp1251"]
    files = {"a.csv": f"text\n{text}\n".encode("cp866"), "b.jsonl": json_lines([{"text": text}])}
    assert texts_of(reader_of(files, encoding="IBM866")) == [text, text]
    for name in ("no-such", "base64"):
        with pytest.raises(GneissError, match=f"Unknown encoding '{name}'"):
            reader_of(files, encoding=name)


@pytest.mark.parametrize(
    ("documents", "companions"),
    [
        (["documents/a/0.json", "documents/b/1.json"], ["attributes/q/0.json"]),
        (["out.jsonl"], ["out_stats.jsonl"]),
        (["x [1]/part-1.jsonl", "x [1]/part-22.jsonl"], ["x [1]/part-1.signals.jsonl"]),
    ],
)
def test_files_without_text_are_named_with_a_glob_for_the_others(tmp_path, documents, companions):
    folder_of(tmp_path, dict.fromkeys(documents, LINES) | dict.fromkeys(companions, b'{"id": "a", "p": 1}\n' * 2))
    with pytest.raises(GneissError, match=re.escape(companions[0])) as error:
        read(tmp_path)
    assert read(re.search(r"pass '(.*)' as the input", str(error.value))[1])[0] == TEXTS * len(documents)


def test_directory_of_an_unsupported_format_names_it(tmp_path):
    folder_of(tmp_path, {"index.json": b'{"shards": [{"format": "mds"}]}', "shard.00000.mds": bytes(range(99))})
    with pytest.raises(GneissError, match=r"it is a \.mds file") as error:
        read(tmp_path)
    assert "--text-column" not in str(error.value)


@pytest.mark.slow
def test_every_route_follows_and_stores_the_plan(home, tmp_path):
    texts = [f"{LEGACY_TEXTS['cp1251']} {n}" for n in range(4)]
    pd.DataFrame({"id": range(4), "passage": texts}).to_csv(path := tmp_path / "a.csv", encoding="cp866", index=False)
    assert gneiss_core.score(path, "starter", encoding="cp866")["passage"].tolist() == texts
    sample = gneiss_core.load_sample("a", path, "starter", encoding="cp866")
    ((layout, files),) = ((group.layout, group.files) for group in sample.info.input_plan.layouts)
    assert (layout.encoding, layout.first_line, layout.text_path, files) == ("cp866", 1, ("passage",), ("a.csv",))
    command = pipelines.bundle_command("readability", pipelines.recipe_of(sample)).split()[1:]
    assert command[-4:] == ["--text-column", "passage", "--encoding", "cp866"]
    gneiss(*(tmp_path / "bundle" if part == "bundle" and n else part for n, part in enumerate(command)))
    options = ("--models", tmp_path / "bundle", "--setting", "readability", "--dropped")
    assert "decoded as cp866" in gneiss("filter", path, "-o", tmp_path / "out", *options).stderr
    assert sorted(read(tmp_path / "out/[kd]*/*")[0]) == texts
    assert StoredPlan.read(tmp_path / "out/.gneiss/plan.json").layouts[0].layout == layout
    refusal = gneiss("filter", path, "-o", tmp_path / "out", *options, "--encoding", "cp1251", status=1)
    assert "another choice of options" in refusal.stderr
    gneiss("dedup", path, "-o", tmp_path / "dedup", "--tokenizer", "starter", "--length", 999, "--encoding", "cp866")
    assert read(tmp_path / "dedup")[0] == texts


@pytest.mark.slow
def test_continued_job_keeps_its_text_column(tmp_path):
    source = folder_of(tmp_path / "in", {"a.jsonl": json_lines(ARTICLES[:2]).encode()})
    gneiss("filter", source, "-o", tmp_path / "out", *STARTER)
    folder_of(source, {"b.jsonl": json_lines(ARTICLES[6:] * 50).encode()})
    assert "from the column 'passage'." in gneiss("filter", source, "-o", tmp_path / "out", *STARTER).stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", [("filter", *STARTER), ("dedup", "--tokenizer", "starter")])
def test_job_that_reads_no_row_fails(tmp_path, command):
    folder_of(tmp_path / "in", {"a.jsonl": b"", "b.csv": b"text\n"})
    assert "no documents" in gneiss(*command, tmp_path / "in", "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out/report.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("scores", [(), ("--scores",)])
def test_filter_output_reads_back_whole(tmp_path, demo, scores):
    lines = demo[["text"]][:40].to_json(orient="records", lines=True).encode()
    files = {
        "empty.jsonl": b'{"text": ""}\n',
        "long.jsonl": json_lines([{"text": "A short one. " * 100_000}]).encode(),
        "scored.jsonl": json_lines([row | {"gneiss_models": "starter []"} for row in ROWS]).encode(),
        "a.jsonl.zstd": zstd.compress(lines),
        **dict.fromkeys(["state.json", ".hidden.jsonl", ".cache/a.jsonl"], lines),
    }
    inputs = [folder_of(tmp_path / "in", files) / name for name in files]
    gneiss("filter", *inputs, "-o", tmp_path / "out", *STARTER, "--setting", "readability", "--dropped", *scores)
    totals = json.loads((tmp_path / "out/report.json").read_text())["totals"]
    assert totals["read"]["documents"] == 167
    for location, total in (("out", "kept"), ("out/kept", "kept"), ("out/dropped", "dropped")):
        assert len(read(tmp_path / location)[0]) == totals[total]["documents"] > 0
    assert "a.jsonl.zstd" in os.listdir(tmp_path / "out/kept")  # noqa: PTH208


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("header-inside-cell/articles.csv", 6),
        ("legacy-encoding", 3),
        ("multi-stream/padded.jsonl.xz", 6),
        ("multi-stream/concatenated.tar", 6),
        ("multi-stream/corrupt.jsonl.bz2", 3),
        ("batch-guesses-column/shards", 4),
        ("paths-gz-scored/nemo", 4),
        ("empty-text-column", "'text' or 'document'"),
        ("tar-with-description", "Extract the archive"),
        ("companion-shards/dolma", r"dolma/documents/\*'"),
        ("companion-shards/rp", r"rp/documents/.*\*'"),
        ("companion-shards/dj", r"dj/\*out.jsonl'"),
        ("mds-folder/mds", r"\.mds file"),
    ],
)
def test_reported_cases(data, location, expected):
    sources = find_sources([str(data / "cases" / location)]).sources
    if isinstance(expected, str):
        with pytest.raises(GneissError, match=expected):
            Reader.from_sources(sources)
    else:
        reader = Reader.from_sources(sources)
        assert (len(texts_of(reader)), bool(reader.unreadable)) == (expected, "corrupt" in location)
