"""Tables that other libraries saved are read back with the same texts, or refused only where they are ambiguous."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
from compression import zstd
from contextlib import contextmanager

import chardet
import duckdb
import lz4.frame
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.text_selection import TextColumnError
from gneiss_core.documents.writers import write_file
from tests.documents.test_finding import tarred
from tests.documents.test_reader import reader_of, texts_of, zipped

WORDS = "the river carries silt to a wide delta where café owners sell bread, tea; and 中文 maps | charts".split()  # noqa: SIM905
FRAGMENTS = [
    *("\n", "\n\n", "\t", '"', '""', '"quoted"', "\\", '\\"', ",", ";", "|", "'", "=1+1", "{", "5,000"),
    *("\ntext\n", "\n\nid,text\n", "\n\napples, pears, plums\n", "\ncontent;body\n", "\nid\ttext\n", '\n1,"a"\n'),
]
PLAIN_NAMES = ["text", "Body", "snippet", "passage", "review text", "正文", "doc.txt", "a,b", 'say "it"', "x|y"]
ODD_NAMES = ["2019", "0", "What did you think of the visit, and would you come again?", "Tell us more.", "two\nlines"]


def generate_text(generator, min_words):
    pieces = [generator.choice(WORDS) for _ in range(min_words + generator.randrange(60))]
    for _ in range(generator.choice([0, 0, 1, 3, 8])):
        pieces.insert(generator.randrange(len(pieces) + 1), generator.choice(FRAGMENTS))
    return " ".join(pieces).strip(" ") + generator.choice(["", "."])


def generate_table(generator, name, min_words=12):
    """A column of prose called `name`, at any position among up to three others."""
    row_count = generator.choice([1, 2, 3, 8, 30])
    others = {
        "row": list(range(row_count)),
        "kind": [generator.choice(["text", "video", "body", "a,b"]) for _ in range(row_count)],
        "score": [round(generator.random(), 3) for _ in range(row_count)],
        "url": [f"https://a.example/{index}?a=1,2;b" for index in range(row_count)],
    }
    columns = generator.sample(list(others.items()), generator.randrange(4))
    texts = [generate_text(generator, min_words) for _ in range(row_count)]
    columns.insert(generator.randrange(len(columns) + 1), (name, texts))
    return pd.DataFrame(dict(columns))


def save_with_duckdb(frame, path, options):
    duckdb.connect().register("frame", frame).execute(f"COPY frame TO '{path}' ({options})")


def save_with_csv_module(frame, path, header, delimiter, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [frame.columns] * header + list(frame.itertuples(index=False))
        csv.writer(file, delimiter=delimiter, **options).writerows(rows)


CSV_WRITERS = {
    "pandas": lambda f, path, header, d: f.to_csv(path, index=False, header=header, sep=d),
    "pandas with index": lambda f, path, header, d: f.to_csv(path, header=header, sep=d),
    "pandas in UTF-16": lambda f, path, header, d: f.to_csv(path, index=False, header=header, sep=d, encoding="utf-16"),
    "duckdb": lambda f, path, header, d: save_with_duckdb(f, path, f"FORMAT csv, HEADER {header}, DELIMITER '{d}'"),
    "polars": lambda f, path, header, d: pl.from_pandas(f).write_csv(path, include_header=header, separator=d),
    "arrow": lambda f, path, header, d: pa.csv.write_csv(
        pa.table(f), path, pa.csv.WriteOptions(include_header=header, delimiter=d)
    ),
    "csv": save_with_csv_module,
    "csv quoting all": lambda *arguments: save_with_csv_module(*arguments, quoting=csv.QUOTE_ALL),
}
OTHER_WRITERS = {
    "pandas.parquet": lambda frame, path: frame.to_parquet(path),
    "pandas.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "pandas.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "pandas.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "duckdb.parquet": lambda frame, path: save_with_duckdb(frame, path, "FORMAT parquet"),
    "duckdb.jsonl": lambda frame, path: save_with_duckdb(frame, path, "FORMAT json"),
    "duckdb.json": lambda frame, path: save_with_duckdb(frame, path, "FORMAT json, ARRAY true"),
    "polars.parquet": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
    "polars.ndjson": lambda frame, path: pl.from_pandas(frame).write_ndjson(path),
    "polars.json": lambda frame, path: pl.from_pandas(frame).write_json(path),
    "polars.arrow": lambda frame, path: pl.from_pandas(frame).write_ipc_stream(path),
    "arrow.parquet": lambda frame, path: pq.write_table(pa.table(frame), path, row_group_size=2),
    "arrow.feather": lambda frame, path: pa.feather.write_feather(frame, path),
}


def compress_in_two_streams(compress, padding=b""):
    return lambda _, data: compress(data[: len(data) // 2]) + padding + compress(data[len(data) // 2 :]) + padding


CONTAINERS = {
    "": lambda _, data: data,
    ".gz": compress_in_two_streams(gzip.compress, bytes(4)),
    ".zst": compress_in_two_streams(zstd.compress),
    ".xz": compress_in_two_streams(lambda data: lzma.compress(data, preset=0), bytes(8)),
    ".bz2": compress_in_two_streams(bz2.compress, bytes(3)),
    ".lz4": compress_in_two_streams(lz4.frame.compress),
    ".zip": lambda name, data: zipped({f"data/{name}": data}),
    ".tar": lambda name, data: tarred({"README": b"About it."}) + tarred({name: data}),
    ".tar.gz": lambda name, data: gzip.compress(tarred({name: data})),
}


def wrap_in_container(generator, path):
    suffix = generator.choice(list(CONTAINERS))
    return {path.name + suffix: CONTAINERS[suffix](path.name, path.read_bytes())}


def read_without_problems(files, **options):
    reader = reader_of(files, **options)
    texts = texts_of(reader)
    assert not reader.unreadable
    return texts


@contextmanager
def allow_delimiter_tie(path):
    """Accept that refusal if the `csv` module also parses the file into equal rows with several delimiters."""
    try:
        yield
    except GneissError as error:
        text = path.read_text(chardet.detect(path.read_bytes())["encoding"])
        widths = [set(map(len, csv.reader(io.StringIO(text), delimiter=delimiter))) for delimiter in ",\t;|"]
        if "could be delimited" not in str(error) or sum(len(w) == 1 and w != {1} for w in widths) < 2:
            raise


def iter_saved_tables(tmp_path, writer, names, has_header, count, min_words=12):
    for seed in range(count):
        generator = random.Random(f"{writer} {seed}")
        frame = generate_table(generator, name := generator.choice(names), min_words)
        CSV_WRITERS[writer](frame, tmp_path / "a.csv", has_header, generator.choice(",,,\t;|"))
        yield seed, frame, name, wrap_in_container(generator, tmp_path / "a.csv")


@pytest.mark.parametrize("writer", CSV_WRITERS)
def test_csv_with_header_is_read_without_options(tmp_path, writer, case_count):
    for seed, frame, name, files in iter_saved_tables(tmp_path, writer, PLAIN_NAMES, True, case_count):
        assert read_without_problems(files) == frame[name].tolist(), seed


@pytest.mark.parametrize("writer", CSV_WRITERS)
def test_csv_without_header_is_read_without_options_if_no_name_is_that_long(tmp_path, writer, case_count):
    for seed, frame, name, files in iter_saved_tables(tmp_path, writer, ["text"], False, case_count, min_words=70):
        with allow_delimiter_tie(tmp_path / "a.csv"):
            assert read_without_problems(files) == frame[name].tolist(), seed


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("writer", CSV_WRITERS)
def test_csv_whose_first_record_could_be_either_is_read_or_offers_the_right_answer(
    tmp_path, writer, has_header, case_count
):
    for seed, frame, name, files in iter_saved_tables(tmp_path, writer, ODD_NAMES, has_header, case_count):
        with allow_delimiter_tie(tmp_path / "a.csv"):
            try:
                texts = read_without_problems(files)
            except TextColumnError as error:
                answer = name if has_header else f"column_{frame.columns.get_loc(name) + 1 + ('index' in writer)}"
                assert answer in error.candidates, seed
                texts = read_without_problems(files, text_columns=[answer])
            assert texts == frame[name].tolist(), seed


@pytest.mark.parametrize("writer", OTHER_WRITERS)
def test_other_formats_are_read_without_options(tmp_path, writer, case_count):
    for seed in range(case_count // 2):
        generator = random.Random(f"{writer} {seed}")
        is_sheet = writer.endswith("xlsx")
        frame = generate_table(generator, name := generator.choice(PLAIN_NAMES + ODD_NAMES * (not is_sheet)))
        if is_sheet:
            frame[name] = frame[name].str.lstrip("=")  # pandas would save it as a formula
        OTHER_WRITERS[writer](frame, tmp_path / writer)
        assert read_without_problems(wrap_in_container(generator, tmp_path / writer)) == frame[name].tolist(), seed


@pytest.mark.parametrize("writer", ["pandas", "duckdb", "polars", "arrow", "csv"])
@pytest.mark.parametrize(
    ("columns", "has_header"),
    [(["snippet"], True), (["row", "passage"], True), (["passage"], False), (["row", "passage"], False)],
)
def test_windows_of_web_documents(tmp_path, web, writer, columns, has_header, case_count):
    for start in random.Random(writer).sample(range(len(web) - 25), case_count // 2):
        texts = web["text"][start : start + 25].tolist()
        frame = pd.DataFrame({"row": range(25), columns[-1]: texts})[columns]
        CSV_WRITERS[writer](frame, tmp_path / "a.csv", has_header, ",")
        files = {"a.csv": (tmp_path / "a.csv").read_bytes()}
        try:
            actual = read_without_problems(files)
        except TextColumnError:
            assert not has_header and len(texts[0].strip()) <= 200, start  # It could be a survey's question.
            actual = read_without_problems(files, text_columns=[f"column_{len(columns)}"])
        assert actual == [text.replace("\r\n", "\n").replace("\r", "\n") for text in texts], start


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".json", ".csv", ".jsonl.zst", ".csv.gz", ".csv.xz"])
def test_our_output_is_read_back(tmp_path, suffix, case_count):
    for seed in range(case_count // 2):
        generator = random.Random(seed)
        frame = generate_table(generator, name := generator.choice(PLAIN_NAMES + ODD_NAMES))
        frame = frame.assign(links=[[{"a": 1}]] * len(frame), gneiss_models="starter []")
        frame[name] = [generator.choice(["", "=", "' -", "\r\n", " "]) + text for text in frame[name]]
        write_file([pa.table(frame)], path := tmp_path / f"out{suffix}")
        assert read_without_problems({path.name: path.read_bytes()}) == frame[name].tolist(), seed


def format_record(cells):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue()


CORRUPTIONS = {
    "missing cell": lambda cells: format_record(cells[:-1]),
    "extra cell": lambda cells: format_record([*cells, "extra"]),
    "unclosed quote": lambda cells: f'{cells[0]},"{cells[1].replace('"', '""')},{cells[2]}\n',
    "bare quote": lambda cells: f'{cells[0]},"a 5" nail {cells[1].replace('"', '""')}",{cells[2]}\n',
    "bare quotes": lambda cells: f'{cells[0]},"say "no" to {cells[1].replace('"', '""')}",{cells[2]}\n',
    "stray byte": lambda cells: format_record([cells[0], f"{cells[1]}\udcff", cells[2]]),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("source", ["generated", "web"])
def test_malformed_csv_record_costs_only_itself(request, corruption, source, case_count):
    web_texts = source == "web" and request.getfixturevalue("web")["text"].str.replace("\r", "").tolist()
    for seed in range(case_count):
        generator = random.Random(seed)
        texts = [generator.choice(web_texts) if web_texts else generate_text(generator, 12) for _ in range(12)]
        broken = generator.randrange(12)
        records = [
            (CORRUPTIONS[corruption] if index == broken else format_record)([index, text, "tag"])
            for index, text in enumerate(texts)
        ]
        content = "".join(["id,passage,tag\n", *records]).encode(errors="surrogateescape")
        reader = reader_of({"a.csv": content}, encoding="utf-8")
        assert texts_of(reader) == texts[:broken] + texts[broken + 1 :], seed
        assert [p.line for p in reader.unreadable.problems] == [2 + "".join(records[:broken]).count("\n")], seed


def test_malformed_json_line_costs_only_itself(case_count):
    for seed in range(case_count):
        generator = random.Random(seed)
        texts = [generate_text(generator, 12) for _ in range(8)]
        lines = [json.dumps({"id": index, "passage": text}) for index, text in enumerate(texts)]
        broken = generator.randrange(8)
        lines[broken] = lines[broken][: generator.randrange(2, len(lines[broken]))]
        reader = reader_of({"a.jsonl": "\n".join(lines)})
        assert (texts_of(reader), reader.unreadable.rows) == (texts[:broken] + texts[broken + 1 :], 1), seed
