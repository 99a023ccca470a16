"""The reader scores the right column of the right rows, or asks."""

import csv
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.documents.columns import python_rows
from gneiss_core.documents.conversion import as_numbers
from gneiss_core.documents.fields import flattened
from gneiss_core.documents.formats.chunks import BlockSize
from gneiss_core.documents.problems import Problem, Unreadable
from gneiss_core.documents.reader import what_was_scored
from gneiss_core.documents.text_selection import TextColumnError
from gneiss_core.documents.writers import write_file
from tests.documents.test_reader import PROSE, canonical, delimited, json_lines, parquet, reader_of, texts_of

PAGES = [f"Page {number} begins. {PROSE} {PROSE} {PROSE}" for number in range(3)]
FRAME = pd.DataFrame({"id": ["a", "b", "c"], "text": PAGES})
SHORT_FRAME = FRAME.assign(text=[page[:90] for page in PAGES])


def rows(**columns):
    return pd.DataFrame(columns).to_dict("records")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("under-a-key.json", json.dumps({"version": "1.0", "data": FRAME.to_dict("records")})),
        *((f"{way}.json", FRAME.to_json(orient=way)) for way in ("columns", "index", "split", "table")),
        ("columns-as-lists.json", json.dumps(FRAME.to_dict("list"))),
        ("nested-namesake.jsonl", json_lines(rows(selftext=PAGES, media=[{"content": "<iframe>"}] * 3))),
        ("no-header.tsv", FRAME.to_csv(sep="\t", header=False, index=False)),
        ("far-down.csv", ",\n" * 40 + FRAME.to_csv(index=False)),
        ("bytes.parquet", parquet(rows(text=[page.encode() for page in PAGES]))),
    ],
)
def test_layouts_with_one_right_reading(name, content):
    assert texts_of(reader_of({name: content})) == PAGES


def test_a_sheet_whose_table_starts_far_down_is_read():
    with pd.ExcelWriter(file := io.BytesIO()) as workbook:
        FRAME[:1].to_excel(workbook, sheet_name="Near", index=False)
        FRAME[1:].to_excel(workbook, sheet_name="Far", index=False, startrow=40)
    assert texts_of(reader_of({"a.xlsx": file.getvalue()})) == PAGES


def test_a_file_of_one_conversation_is_one_document():
    turns = [{"role": "user", "content": page} for page in PAGES]
    assert texts_of(reader_of({"a.json": json.dumps({"messages": turns})})) == ["\n".join(PAGES)]


def test_the_problems_of_many_shards_are_all_counted_and_the_first_listed():
    total, shard = Unreadable(), Unreadable(rows=600, problems=[Problem(message="broken")] * 600)
    for _ in range(3):
        total.extend(shard)
    assert (total.rows, len(total.problems)) == (1800, 1000)


@pytest.mark.parametrize("write", [json_lines, parquet])
def test_turns_and_paragraphs_are_joined(write):
    turns = [{"role": "user", "content": page} for page in PAGES]
    for row, column in (
        ({"id": "a", "messages": turns}, "messages.content"),
        ({"url": "a.b", "parts": PAGES}, "parts"),
    ):
        reader = reader_of({"a.jsonl" if write is json_lines else "a.parquet": write([row])})
        assert texts_of(reader) == ["\n".join(PAGES)]
        assert what_was_scored(reader.scored) == [f"Took the text from the column {column!r}."]


@pytest.mark.parametrize(
    ("name", "content", "words", "answer"),
    [
        ("a.jsonl", json_lines(rows(text=["Read more"] * 3, body=PAGES)), "could be in 'text' or 'body'", "body"),
        ("a.tsv", SHORT_FRAME.to_csv(sep="\t", header=False, index=False), "may or may not be", "column_2"),
        ("a.csv", FRAME.assign(text="", document=PAGES).to_csv(), "could be in 'text' or 'document'", "document"),
    ],
)
def test_a_doubt_is_a_question(name, content, words, answer):
    with pytest.raises(TextColumnError, match=words) as question:
        list(reader_of({name: content}))
    assert answer in question.value.candidates
    expected = SHORT_FRAME["text"].tolist() if name == "a.tsv" else PAGES
    assert texts_of(reader_of({name: content}, text_columns=[answer])) == expected


def test_names_and_addresses_are_never_taken_for_prose():
    with pytest.raises(TextColumnError, match="no column of prose"):
        list(reader_of({"a.jsonl": json_lines(rows(url=["https://a.example/" + "x" * 300] * 3, n=[1, 2, 3]))}))


def test_each_file_can_need_a_column_of_its_own():
    files = {f"{name}.jsonl": json_lines(rows(**{name: PAGES, f"other_{name}": PAGES[::-1]})) for name in "ab"}
    with pytest.raises(TextColumnError, match=r"In b\.jsonl"):
        list(reader_of(files, text_columns=["a", "*"]))
    assert texts_of(reader_of(files, text_columns=["a", "b"])) == PAGES * 2


def test_a_row_without_the_column_is_not_empty():
    reader = reader_of({"a.jsonl": json_lines([{"text": PROSE}, {"body": PROSE}, {"text": None}, {"text": ""}])})
    assert texts_of(reader) == [PROSE, None, ""]
    assert list(map(str, reader.unreadable.problems)) == ["a.jsonl, line 2: it has no 'text'"]


def test_a_title_is_passed_over_aloud_but_a_row_is_no_header():
    reader = reader_of({"a.csv": "My export\n\n" + FRAME.to_csv(index=False)})
    assert (texts_of(reader), reader.notes) == (PAGES, ["In a.csv, 1 line above the header was passed over."])
    kinds = pd.DataFrame({"kind": ["video", "text", "image"], "article": PAGES})
    assert texts_of(reader_of({"a.csv": kinds.to_csv(index=False)})) == PAGES


def test_any_row_of_a_real_export_can_lose_its_last_cell(data):
    header, *records = csv.reader((data / "formats/fineweb_edu_export.csv").open(encoding="utf-8-sig", newline=""))
    whole = texts_of(reader_of({"a.csv": delimited(",", header, [dict(enumerate(r)) for r in records])}))
    assert len(whole) == 150
    for broken in range(150):
        cut = [dict(enumerate(record[:-1] if n == broken else record)) for n, record in enumerate(records)]
        reader = reader_of({"a.csv": delimited(",", header, cut)})
        assert (texts_of(reader), reader.unreadable.rows) == (whole[:broken] + whole[broken + 1 :], 1)


@pytest.mark.parametrize(
    "broken",
    ['2,"One, two\nthree, four, five\nsix"', '2,"He said "no"\nand, left, us.",x', '2,"Never closed,x', '2,"a\nb",x,y'],
)
def test_a_broken_row_of_many_lines_leaves_no_scraps(broken):
    reader = reader_of({"a.csv": f'id,text,tag\n1,"{PROSE}\nMore.",x\n{broken}\n3,Plain.,x\n4,"{PROSE}",x\n'})
    assert (texts_of(reader), reader.unreadable.rows) == ([f"{PROSE}\nMore.", "Plain.", PROSE], 1)


def test_sparks_escapes():
    assert texts_of(reader_of({"a.csv": 'id,text\n1,"She said \\"no\\", twice."\n'})) == ['She said "no", twice.']


@pytest.mark.parametrize(("before", "encoding"), [(1, "utf-8"), (20_000, None)])
def test_stray_byte_costs_its_row_if_utf8_is_given_or_the_prefix_is_ascii(before, encoding):
    lines = ["text", *[PROSE] * before, "Un café, déjà vu.", "A stray \udcff byte.", "Été."]
    reader = reader_of({"a.csv": "\n".join(lines).encode(errors="surrogateescape")}, encoding=encoding)
    assert (texts_of(reader)[before:], reader.unreadable.rows) == (["Un café, déjà vu.", "Été."], 1)


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".csv"])
@pytest.mark.parametrize("depth", [70, 600, 5000])
def test_deep_nesting_costs_at_most_its_row(tmp_path, depth, suffix):
    lines = [f'{{"text": "{page}", "x": {"[" * n}1{"]" * n}}}' for page, n in zip(PAGES, (0, depth, 0), strict=True)]
    for name, content in (("a.jsonl", "\n".join(lines)), ("a.json", f"[{','.join(lines)}]")):
        reader = reader_of({name: content})
        write_file((batch.table for batch in reader), tmp_path / f"out{suffix}")
        texts = texts_of(reader_of({f"out{suffix}": (tmp_path / f"out{suffix}").read_bytes()}))
        assert (texts, reader.unreadable.rows) == ((PAGES, 0) if depth == 70 else (PAGES[::2], 1))


@settings(max_examples=60)
@given(st.lists(st.text("=+-@' \t\r\na1,\"", min_size=1), min_size=1, max_size=5))
def test_our_own_csv_gives_back_what_was_scored(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "scored.csv"
    write_file([pa.table({"text": texts, "gneiss_models": ["starter []"] * len(texts)})], path)
    assert texts_of(reader_of({path.name: path.read_bytes()})) == texts


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("files", [1, 700])
@pytest.mark.slow
def test_rare_keys_share_a_column_and_lose_nothing(tmp_path, is_nested, files):
    given = [{"text": PROSE, **({"m": {f"k{n}": n}} if is_nested else {f"k{n}": n})} for n in range(700)]
    reader = reader_of({f"{n}.jsonl": json_lines(given[n::files]) for n in range(files)})
    write_file((batch.table for batch in reader), tmp_path / "out.parquet")
    table, name = pq.read_table(tmp_path / "out.parquet"), "m.k650" if is_nested else "k650"
    assert pq.read_metadata(tmp_path / "out.parquet").num_columns < 510
    assert as_numbers(flattened(table, [name])[name]).drop_null().to_pylist() == [650]
    assert list(map(canonical, python_rows(table))) == list(map(canonical, given))


@pytest.mark.parametrize("batch_bytes", [20_000, 8 << 20])
def test_a_batch_carries_only_its_own_part_of_a_large_dictionary(monkeypatch, batch_bytes):
    monkeypatch.setattr("gneiss_core.documents.reader.BlockSize", lambda: BlockSize(batch_bytes))
    frame = pd.DataFrame({"text": PROSE, "site": pd.Categorical([f"{n:05}" for n in range(9000)][::-1], ordered=True)})
    tables = [batch.table for batch in reader_of({"a.parquet": frame.to_parquet()})]
    assert sum(len(chunk.dictionary) for table in tables for chunk in table["site"].chunks) == 9000
    assert pa.concat_tables(tables)["site"].to_pylist() == frame["site"].tolist()
    assert tables[0].schema.field("site").type.ordered
