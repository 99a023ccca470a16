"""The kernels that decode CSV, JSON Lines and Parquet agree with the `csv` and `json` modules and with Arrow."""

import csv
import io
import json
import random

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.documents import tables
from gneiss_core.documents.formats import byte_window, json_lines, parquet_pages
from gneiss_core.documents.formats.chunks import Block, BlockSize, Chunk
from gneiss_core.documents.formats.delimited import read_delimited
from gneiss_core.documents.layout import Dialect, FileLayout
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.sources import Source


def decode_all(items):
    results = [chunk for item in items for chunk in (item.decode(None) if isinstance(item, Block) else [item])]
    chunks = [result for result in results if isinstance(result, Chunk)]
    rows = [row for chunk in chunks for row in chunk.table.to_pylist()]
    lines = [line for chunk in chunks for line in chunk.lines.tolist()]
    return rows, lines, sorted(result.line for result in results if isinstance(result, Problem))


def read_csv(content, block_bytes, quoting="double"):
    layout = FileLayout(format="csv", dialect=Dialect(delimiter=",", quotings=(quoting,)), columns=("id", "text"))
    return decode_all(read_delimited(io.BytesIO(content), layout, BlockSize(block_bytes, 3)))


@settings(max_examples=300)
@given(
    st.lists(st.text('ab ,"\\\n\ré\0', max_size=70), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 200),
    st.booleans(),
)
def test_csv_equals_csv_module_at_any_block_size(texts, terminator, block_bytes, is_spark):
    options = {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL} if is_spark else {}
    csv.writer(file := io.StringIO(), lineterminator=terminator, **options).writerows(enumerate(texts))
    reader = csv.reader(io.StringIO(file.getvalue(), newline=None), **options)
    expected = [(dict(zip(("id", "text"), cells, strict=True)), reader.line_num) for cells in reader]
    rows, lines, problems = read_csv(file.getvalue().encode(), block_bytes, "backslash" if is_spark else "double")
    assert (rows, problems) == ([row for row, _ in expected], [])
    assert lines == [1, *(end + 1 for _, end in expected)][:-1]


@settings(max_examples=300)
@given(st.text('a,"\n\r \\', max_size=80), st.integers(1, 40))
def test_malformed_csv_gives_the_same_result_at_any_block_size(content, block_bytes):
    assert read_csv(content.encode(), block_bytes) == read_csv(content.encode(), 1000)


def test_record_over_the_limit_costs_only_itself(monkeypatch):
    monkeypatch.setattr(byte_window, "MAX_LINE", 100)
    rows, _, problems = read_csv(b"1,a\n2," + b"x" * 1000 + b'\n3,"stray\n' + b"4,b\n" * 100, 16)
    assert ([row["text"] for row in rows], problems) == (["a"] + ["b"] * 100, [2, 3])
    content = io.BytesIO(b'"a"\n"' + b"x" * 1000 + b'"\n"b"')
    result = decode_all(json_lines.read_json_lines(content, None, False, BlockSize(16, 3)))
    assert result == ([{"text": "a"}, {"text": "b"}], [1, 3], [2])


json_text = st.text(st.one_of(st.sampled_from('"\\/\n\t{}[]:, \0'), st.characters(exclude_categories=["Cs"])))
json_rows = st.fixed_dictionaries(
    {}, optional={"meta": st.fixed_dictionaries({"text": json_text}), "kind": st.sampled_from(["text", '"text":'])}
).flatmap(lambda others: json_text.map(lambda text: others | {"text": text, "n": 1}))


@settings(max_examples=200)
@given(st.lists(json_rows, min_size=1, max_size=4), st.booleans(), st.sampled_from([(",", ":"), (" , ", " : ")]))
def test_split_json_texts_equal_json_module(rows, is_ascii, separators):
    lines = [json.dumps(row, ensure_ascii=is_ascii, separators=separators).encode() + b"\n" for row in rows]
    ((data, records),) = json_lines._scan_lines(io.BytesIO(b"".join(lines)), BlockSize())
    table = json_lines._decode_with_split_texts(data, records, "text")
    assert [{k: v for k, v in row.items() if v is not None} for row in table.to_pylist()] == rows


def test_corrupted_json_gives_the_same_result_with_and_without_the_kernel(monkeypatch, case_count):
    generator = random.Random(0)
    line = rb'{"a": [{"text": "x"}], "text": "caf\u00e9 \ud83d\ude00\n\"' + 'é"}\n'.encode()
    pieces = [b"", b'"', b"\\", b"\t", b"\xff", b"}", b"{", b",", b"\n", b'"text": "b",', b"d", b"]"]
    for _ in range(20 * case_count):
        start = generator.randrange(len(line) * 2)
        content = (line * 2)[:start] + generator.choice(pieces) + (line * 3)[start + generator.randrange(3) :]
        results = []
        for min_bytes in (0, 1 << 30):
            monkeypatch.setattr(json_lines, "MIN_SPLIT_BYTES", min_bytes)
            results.append(decode_all(json_lines.read_json_lines(io.BytesIO(content), ("text",), False, BlockSize())))
        assert results[0] == results[1], content


def write_with_arrow(**options):
    return lambda table, path: pq.write_table(table, path, data_page_size=2000, write_batch_size=16, **options)


PARQUET_WRITERS = {
    "dictionary": write_with_arrow(),
    "dictionary, then plain": write_with_arrow(dictionary_pagesize_limit=3000, row_group_size=300, compression="gzip"),
    "version 2": write_with_arrow(data_page_version="2.0", use_dictionary=False, write_page_checksum=True),
    "version 2 dictionary": write_with_arrow(data_page_version="2.0", compression="zstd"),
    "uncompressed": write_with_arrow(use_dictionary=False, compression="none"),
    "delta": write_with_arrow(use_dictionary=False, column_encoding={"text": "DELTA_BYTE_ARRAY"}),
    "duckdb": lambda table, path: duckdb.connect().from_arrow(table).write_parquet(str(path)),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, data_page_size=2000),
}


def read_selected(path, mask):
    reader, results, start = Reader.from_sources([Source.from_path(path)]), [], 0
    for block in reader.read_blocks():
        results += block.read(mask[start : (start := start + block.row_count)])
    batches = [result[1] for result in results if not isinstance(result, Problem)]
    return [row for batch in batches for row in batch.table.to_pylist()], len(results) - len(batches)


@pytest.fixture
def paged_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(parquet_pages, "MIN_COLUMN_BYTES", 0)
    monkeypatch.setattr(parquet_pages, "MIN_THREADED_BYTES", 30_000)
    monkeypatch.setattr(tables, "MIN_REOPENED_BYTES", 0)
    read_header = parquet_pages._read_page_header
    monkeypatch.setattr(parquet_pages, "_read_page_header", lambda *a: calls.append(a) or read_header(*a))
    return calls


@pytest.mark.parametrize("writer", PARQUET_WRITERS)
def test_selected_parquet_rows_equal_arrow(tmp_path, paged_calls, writer, case_count):
    for seed in range(case_count // 2):
        generator = np.random.default_rng(seed)
        is_null = generator.random(700) < generator.choice([0, 0, 0.1, 0.7])
        numbers = generator.integers(0, generator.choice([40, 10**6]), 700)
        columns = {
            "n": np.arange(700) % 2 == 0,
            "text": pa.array([f"é {n} " * (n % 90) for n in numbers], mask=is_null),
        }
        table = pa.table(columns).select([["n", "text"], ["text", "n"], ["text"]][seed % 3])
        table = table.cast(pa.schema([field.with_nullable(is_null.any()) for field in table.schema]))
        PARQUET_WRITERS[writer](table, tmp_path / "a.parquet")
        mask = generator.random(700) < generator.choice([0.01, 0.3, 0.95])
        assert read_selected(tmp_path / "a.parquet", mask) == (table.filter(mask).to_pylist(), 0), seed
    assert bool(paged_calls) == (writer != "delta")


@pytest.mark.parametrize("writer", ["version 2", "uncompressed", "dictionary"])
def test_damaged_parquet_page_is_reported_or_keeps_the_row_count(tmp_path, paged_calls, writer, case_count):
    table, path = pa.table({"text": [f"Text {n} " * 9 for n in range(300)]}), tmp_path / "a.parquet"
    PARQUET_WRITERS[writer](table, path)
    content, generator, mask = path.read_bytes(), random.Random(0), np.arange(300) % 3 == 0
    reader = Reader.from_sources([Source.from_path(path)])
    (block,) = reader.read_blocks()
    for _ in range(10 * case_count):
        start = generator.randrange(4, pq.read_metadata(path).row_group(0).column(0).total_compressed_size - 4)
        path.write_bytes(content[:start] + generator.randbytes(4) + content[start + 4 :])
        results = list(block.read(mask))
        if not any(isinstance(result, Problem) for result in results):
            texts = [text for _, batch in results for text in batch.texts.to_pylist()]
            assert len(texts) == 100
            assert writer != "version 2" or texts == table["text"].filter(mask).to_pylist()  # It has checksums.
