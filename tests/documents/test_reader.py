import csv
import gzip
import io
import json
import re
import zipfile
from compression import zstd
from dataclasses import replace
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.base.access import HOST
from gneiss_core.base.errors import GneissError
from gneiss_core.documents import text_column
from gneiss_core.documents.columns import python_rows
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.sources import Source
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.documents.text_selection import TextColumnError
from gneiss_core.documents.writers import write_file

TEXTS = [
    "The café’s menu changes with the seasons; it’s “rather good”, people say.\nA second line follows.",
    'She said, "Bring £5 and a résumé", and left | for the\ttrain.',
    "NA",
    "null",
    "007",
]
ROWS = [{"id": f"00{index}", "text": text} for index, text in enumerate(TEXTS)]
PROSE = "These words are long enough to be taken for a document by anyone at all."


def json_lines(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def delimited(delimiter=",", header=("id", "text"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def parquet(rows=ROWS, **options):
    return written(lambda stream: pq.write_table(pa.Table.from_pylist(rows), stream, **options))


def arrow(new_writer):
    table, sink = pa.Table.from_pylist(ROWS), io.BytesIO()
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table, 2)
    return sink.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Empty")
    notes = book.create_sheet("Notes", 0)
    notes.append(["About"])
    notes.append([PROSE])
    return written(book.save)


def zipped(members):
    def write(stream):
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(write)


def wet(texts):
    return b"".join(
        b"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: //a.example\r\nContent-Length: %d\r\n\r\n%s\r\n\r\n"
        % (len(text.encode()), text.encode())
        for text in texts
    )


def reader_of(files, **options):
    sources = [Source.from_upload(n, c if isinstance(c, bytes) else c.encode()) for n, c in files.items()]
    return Reader.from_sources(sources, ReadOptions(**options))


def local_sources(location):
    return find_sources([location]).sources


def texts_of(reader):
    return [text for batch in reader for text in batch.texts.to_pylist()]


SAME_DOCUMENTS = {
    "a.parquet": parquet(),
    "a.parquet.gz": gzip.compress(parquet()),
    "parquet without a suffix": parquet(),
    "a.jsonl": json_lines(),
    "A.JSONL": json_lines(),
    "json without a suffix": json_lines(),
    "part-0.00001": json_lines(),
    "a.json.gz": gzip.compress(json_lines().encode()),
    "a.jsonl.zst": zstd.compress(json_lines().encode()),
    "not really.jsonl.zst": json_lines(),
    "mark.jsonl": json_lines().encode("utf-8-sig"),
    "utf-16.jsonl": json_lines().encode("utf-16"),
    "crlf and blanks.jsonl": json_lines().replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "objects.json": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "strings.json": json.dumps(TEXTS),
    "a.csv": delimited(),
    "A.CSV": delimited(),
    "csv without a suffix": delimited(),
    "a.csv.gz": gzip.compress(delimited().encode()),
    "a.tsv": delimited("\t"),
    "semicolons.csv": delimited(";"),
    "hint.csv": "sep=;\n" + delimited(";"),
    "mark.csv": delimited(header=("text", "id"), rows=[dict(reversed(r.items())) for r in ROWS]).encode("utf-8-sig"),
    "utf-16.csv": delimited().encode("utf-16"),
    "excel unicode.txt": delimited("\t").replace("\n", "\r\n").encode("utf-16"),
    "windows.csv": delimited().replace("\n", "\r\n").encode("cp1252"),
    "title.csv": "Crawl export, spring\n\n" + delimited(),
    "padded title.csv": "Crawl export,\n,\n" + delimited(),
    "blank rows.csv": "\n" + delimited() + "\n,\n\n",
    "typed.csv": re.sub(r"(?m)^(id|00\d),", r"\1, ", delimited()),
    "typed around quotes.csv": re.sub(r'(?m)^(id|00\d),(?!")', r"\1, ", delimited()),
    "spaces.csv": delimited(header=(" id", " Text ")),
    "one column.csv": delimited(header=("text",), rows=[{"text": text} for text in TEXTS]),
    "stream.arrow": arrow(pa.ipc.new_stream),
    "a.feather": arrow(pa.ipc.new_file),
    "a.xlsx": workbook(["Crawl export"], [], ["id", " Text"], *(list(row.values()) for row in ROWS), []),
    "a.warc.wet.gz": b"".join(gzip.compress(wet([text])) for text in TEXTS),
    "a.zip": zipped(
        {
            "data/1.parquet": parquet(ROWS[:2]),
            "data/2.jsonl.gz": gzip.compress(json_lines(ROWS[2:4]).encode()),
            "data/3.zip": zipped({"a.csv": delimited(rows=ROWS[4:])}),
            "README.md": "About",
            "__MACOSX/data/._1.parquet": b"\0\5",
        }
    ),
}


@pytest.mark.parametrize("name", SAME_DOCUMENTS)
def test_every_form_gives_the_same_documents(name):
    reader = reader_of({name: SAME_DOCUMENTS[name]})
    batches = list(reader)
    assert [text for batch in batches for text in batch.texts.to_pylist()] == TEXTS
    assert not reader.unreadable
    if "id" in batches[0].table.column_names and "wet" not in name:
        assert [v for batch in batches for v in batch.table["id"].to_pylist()] == [row["id"] for row in ROWS]


def test_every_real_format_loads_with_no_option(data):
    columns = {"dpk_contents.parquet": "contents", "redpajama_v2.jsonl": "raw_content"}
    files = sorted((data / "formats").iterdir())
    assert len(files) >= 13
    for file in files:
        reader = Reader.from_sources(local_sources(str(file)))
        assert {batch.text_path for batch in reader} == {(columns.get(file.name, "text"),)}, file.name
        assert not reader.unreadable


def test_a_real_csv_export_equals_pandas(data):
    import pandas as pd

    path = data / "formats/fineweb_edu_export.csv"
    rows = [row for batch in Reader.from_sources(local_sources(str(path))) for row in batch.table.to_pylist()]
    assert rows == pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("file", ["One.\nTwo.\n\n \nThree.\n"]),
        ("line", ["One.", "Two.", "Three."]),
        ("paragraph", ["One.\nTwo.", "Three."]),
    ],
)
def test_plain_text(split, expected):
    assert texts_of(reader_of({"a.md": "One.\r\nTwo.\r\n\r\n \r\nThree.\r\n"}, split=split)) == expected


def test_folders_globs_and_odd_paths(tmp_path):
    folder = tmp_path / 'it\'s [my] "data"'
    (folder / "deep").mkdir(parents=True)
    (folder / "a [1].jsonl").write_text(json_lines(ROWS[:2]), encoding="utf-8")
    (folder / "deep/b.parquet").write_bytes(parquet(ROWS[2:]))
    for clutter in ("README.md", "_SUCCESS", ".DS_Store", "deep/state.json", "deep/dataset_info.json"):
        (folder / clutter).write_text("{}")
    (folder / "deep/loop").symlink_to(folder)
    assert texts_of(Reader.from_sources(local_sources(str(folder)))) == TEXTS
    assert texts_of(Reader.from_sources(local_sources(str(folder / "a [1].jsonl")))) == TEXTS[:2]
    assert texts_of(Reader.from_sources(local_sources(str(folder / "*/*.parquet")))) == TEXTS[2:]
    with pytest.raises(GneissError, match="no file or folder"):
        local_sources(str(folder / "*.csv"))


@pytest.mark.parametrize(
    ("row", "path"),
    [
        ({"title": PROSE, "TEXT": "short"}, ("TEXT",)),
        ({"document": "name.html", "Contents": PROSE}, ("Contents",)),
        ({"content": "article", "body": PROSE}, ("body",)),
        ({"id": "1", "page": {"lang": "en", "text": PROSE}}, ("page", "text")),
        ({"content": {"type": "html", "value": PROSE}}, ("content", "value")),
        ({"url": "https://a.example/" + "x" * 300, "story": PROSE}, ("story",)),
        ({"id": "a", "正文": "这是一段没有空格的中文正文。"}, ("正文",)),
        ({"story": PROSE, "gneiss_models": PROSE}, ("story",)),
    ],
)
def test_the_text_column_is_found(row, path):
    for name, content in {"a.jsonl": json_lines([row]), "a.parquet": parquet([row])}.items():
        assert [batch.text_path for batch in reader_of({name: content})] == [path]


def test_an_ambiguous_file_asks_and_takes_the_answer():
    files = {"a.csv": delimited(header=("id", "question", "answer"), rows=[{"id": 1, "q": PROSE, "a": PROSE[::-1]}])}
    with pytest.raises(TextColumnError, match="'question' or 'answer'") as error:
        list(reader_of(files))
    assert error.value.candidates == {"question": PROSE, "answer": PROSE[::-1]}
    assert texts_of(reader_of(files, text_columns=["Answer"])) == [PROSE[::-1]]
    with pytest.raises(TextColumnError, match="no column called 'reply'"):
        list(reader_of(files, text_columns=["reply"]))


@pytest.mark.parametrize(
    "broken",
    [
        b'{"text": "cut',
        b"42",
        rb'{"text": "lone \ud800"}',
        b'{"text": "stray \xff"}',
        b'{"text": [1, 2]}',
        b"{}",
        b'{"id": 1}',
    ],
)
def test_a_broken_json_line_costs_only_itself(broken):
    lines = json_lines().encode().splitlines()
    reader = reader_of({"a.jsonl": b"\n".join([*lines[:2], broken, *lines[2:]])})
    assert texts_of(reader) == TEXTS
    assert [(problem.file, problem.line) for problem in reader.unreadable.problems] == [("a.jsonl", 3)]
    assert reader.unreadable.rows == 1


@pytest.mark.parametrize("broken", ['{"text": oops}', r'{"text": "lone \ud800"}', '{"text": "unclosed}'])
def test_a_broken_array_element_costs_only_itself(broken):
    rows = [json.dumps(row) for row in ROWS]
    reader = reader_of({"a.json": "[\n" + ",\n".join([*rows[:2], broken, *rows[2:]]) + "\n]"})
    assert texts_of(reader) == TEXTS
    assert [problem.line for problem in reader.unreadable.problems] == [4]


def test_a_long_array_is_read_across_windows():
    rows = [{"text": f"{n} {PROSE}" * (n % 50 + 1), "tags": [{"n": n}, {"n": True}]} for n in range(1500)]
    for indent in (None, 0, 2):
        reader = reader_of({"a.json": json.dumps(rows, indent=indent)})
        assert [row for batch in reader for row in python_rows(batch.table)] == rows
        assert not reader.unreadable


@pytest.mark.parametrize("broken", ['9,"a stray quote', "9,one,too many", "only one"])
def test_a_broken_csv_row_costs_only_itself(broken):
    reader = reader_of({"a.csv": f"id,text\n{broken}\n" + delimited().partition("\n")[2]})
    assert texts_of(reader) == TEXTS
    assert [problem.line for problem in reader.unreadable.problems] == [2]


def test_malformed_first_record_of_a_headerless_csv_is_reported():
    reader = reader_of({"a.csv": f'\n0,"a 5" nail\n1,{PROSE * 3}\n2,{PROSE}\n3,{PROSE}\n'})
    assert (texts_of(reader), [p.line for p in reader.unreadable.problems]) == ([PROSE * 3, PROSE, PROSE], [2])


def test_tsv_without_quoting():
    assert texts_of(reader_of({"a.tsv": 'id\ttext\n1\t"Hello" she said\n2\t"unclosed\n3\tplain\n'})) == [
        '"Hello" she said',
        '"unclosed',
        "plain",
    ]


MANY = [{"id": n, "text": f"{n * 7919} {PROSE}"} for n in range(20_000)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl.gz", gzip.compress(json_lines(MANY).encode())),
        ("a.jsonl.zst", zstd.compress(json_lines(MANY).encode())),
        ("a.csv.gz", gzip.compress(delimited(rows=MANY).encode())),
        ("a.json", json.dumps(MANY).encode()),
        ("a.wet", wet(row["text"] for row in MANY)[:-200]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_off_file_keeps_what_came_before(name, content):
    reader = reader_of({name: content[: len(content) // 2], "b.jsonl": json_lines()})
    before = texts_of(reader)
    assert before[-5:] == TEXTS
    assert 8000 < len(before) < 12_000
    assert before[:-5] == [row["text"] for row in MANY[: len(before) - 5]]
    assert reader.unreadable.files == 1
    assert {problem.file for problem in reader.unreadable.problems} == {name}


def test_a_damaged_row_group_and_a_bad_shard_cost_only_themselves():
    content = bytearray(parquet(MANY, row_group_size=5000))
    start = pq.read_metadata(io.BytesIO(content)).row_group(1).column(1).dictionary_page_offset
    content[start : start + 100] = b"\xff" * 100
    reader = reader_of({"bad.parquet": parquet()[:-20], "a.parquet": bytes(content), "c.pdf": b"%PDF-1.7"})
    assert texts_of(reader) == [row["text"] for row in MANY[:5000] + MANY[10_000:]]
    assert (reader.unreadable.rows, reader.unreadable.files) == (5000, 2)
    assert [(p.file, p.line) for p in reader.unreadable.problems] == [
        ("bad.parquet", None),
        ("a.parquet", 5001),
        ("c.pdf", None),
    ]


def test_invalid_utf8_in_parquet_costs_its_row():
    table = pa.table({"text": pa.array([b"good", b"bad \xff", b"fine"]).view(pa.string())})
    reader = reader_of({"a.parquet": written(lambda stream: pq.write_table(table, stream))})
    assert texts_of(reader) == ["good", "fine"]
    assert [problem.line for problem in reader.unreadable.problems] == [2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("paper.pdf", b"%PDF-1.7", "paper.pdf: it is a PDF"),
        ("paper.txt", b"%PDF-1.7", "it is a PDF"),
        ("page.html", b"<html><body>Hello</body></html>", r"it is a \.html file"),
        ("letter.docx", zipped({"[Content_Types].xml": "<a/>"}), "office document"),
        ("blob", bytes(range(256)), "binary file"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("a.jsonl", b"", "no documents in a.jsonl"),
    ],
)
def test_other_files_are_refused_by_name(name, content, message):
    with pytest.raises(GneissError, match=message):
        list(reader_of({name: content}))


def test_what_trips_duckdbs_defaults():
    long = "word " * 8_100_000
    assert texts_of(reader_of({"a.jsonl": json_lines([{"text": "a"}, {"text": long}])})) == ["a", long]
    rows = [{"id": n, "text": "plain"} for n in range(31_000)] + [{"id": 0, "text": 'a, "b"\n' + long[:3_000_000]}]
    assert texts_of(reader_of({"a.csv": delimited(rows=rows)})) == [row["text"] for row in rows]


def test_the_limits(monkeypatch):
    monkeypatch.setattr(text_column, "MAX_DOCUMENT_BYTES", 1000)
    reader = reader_of({"a.jsonl": json_lines([{"text": "é" * 501}, {"text": "é" * 500}])})
    assert texts_of(reader) == ["é" * 500]
    assert str(reader.unreadable.problems[0]) == "a.jsonl, line 1: the document is over the limit of 1 kB"
    tight = replace(HOST, unpacked_bytes=1_000_000)
    bomb = json_lines(MANY).encode()
    for name, content in {"a.gz": gzip.compress(bomb), "a.zip": zipped({"a.jsonl": bomb})}.items():
        with pytest.raises(GneissError, match="unpack to 1 MB"):
            list(Reader.from_sources([Source.from_upload(name, content, tight)]))


def round_trip(files, path):
    write_file((batch.table for batch in reader_of(files)), path)
    return [batch.table for batch in Reader.from_sources(local_sources(str(path)))]


def test_parquet_columns_keep_their_values_and_types(tmp_path):
    table = pa.table(
        {
            "text": ["a", "b"],
            "Score": pa.array([0.1, None], pa.float32()),
            "score": pa.array([2**63 + 1, 0], pa.uint64()),
            "when": pa.array([1, 2], pa.timestamp("ns", "UTC")),
            "raw": [b"\xff", b""],
            "nested": [{"tags": ["x"]}, None],
        }
    )
    (result,) = round_trip({"a.parquet": written(lambda stream: pq.write_table(table, stream))}, tmp_path / "o.parquet")
    assert result.equals(table)
    (result,) = round_trip({"a.parquet": (tmp_path / "o.parquet").read_bytes()}, tmp_path / "o.jsonl")
    assert result["when"][0].as_py() == "1970-01-01T00:00:00.000000001+00:00"


def test_shards_whose_columns_differ(tmp_path):
    files = {
        "1.jsonl": json_lines([{"text": "a", "id": 2**60 + 1, "date": "2013-05-18T05:48:54Z", "meta": {"x": 1}}]),
        "2.jsonl": json_lines([{"text": "b", "id": 0.5, "meta": {"y": "new key"}, "kind": 7}]),
        "3.parquet": parquet([{"content": "c", "kind": "seven", "date": datetime(2020, 1, 2)}]),
    }
    (table,) = round_trip(files, tmp_path / "o.parquet")
    rows = python_rows(table)
    assert [row["id"] for row in rows] == [2**60 + 1, 0.5, None]
    assert [row["kind"] for row in rows] == [None, 7, "seven"]
    assert [row["date"] for row in rows] == ["2013-05-18T05:48:54Z", None, "2020-01-02T00:00:00"]
    assert [row["meta"] for row in rows] == [{"x": 1, "y": None}, {"x": None, "y": "new key"}, None]


json_values = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.text()),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(st.sampled_from("ab"), inner)),
    max_leaves=5,
)


def canonical(value):
    """An absent key is a null one, and true is not 1."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return (isinstance(value, bool), value)


@settings(max_examples=400)
@given(
    st.lists(st.lists(json_values, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from(["parquet", "jsonl"]),
)
def test_any_json_values_travel_unchanged(tmp_path, shards, suffix):
    files = {f"{n}.jsonl": json_lines({"text": "a", "value": v} for v in values) for n, values in enumerate(shards)}
    found = [row["value"] for table in round_trip(files, tmp_path / f"o.{suffix}") for row in python_rows(table)]
    assert canonical(found) == canonical([value for values in shards for value in values])


def test_csv_output_runs_no_formula(tmp_path):
    texts = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1", "-1.5", "plain"]
    write_file([pa.table({"=text": texts})], tmp_path / "o.csv")
    with (tmp_path / "o.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=text", *(f"'{text}" for text in texts[:6]), *texts[6:]]
