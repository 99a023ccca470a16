"""Repeated passages, against a plain set of windows and against DPK."""

import json
import math
import random
import unicodedata
from itertools import islice

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import gneiss_core
from gneiss_core.analysis.repetition import repetition
from gneiss_core.base.errors import GneissError
from gneiss_core.cli.corpus import dedup
from gneiss_core.corpus import repeats
from gneiss_core.corpus.byte_tokenizer import GPT2, ByteTokenizer
from gneiss_core.corpus.graphemes import shrink_to_graphemes
from gneiss_core.corpus.passages import PassageCounts, get_passage_key, rank_passages
from gneiss_core.corpus.repeats import RepeatRemover, tokenized
from gneiss_core.documents.sources import Source
from gneiss_core.samples.loading import SampleRequest, load_sample
from gneiss_core.signals.recipe import Recipe
from gneiss_core.starter import STARTER_MODELS
from tests.command import gneiss

STARTER_TOKENS = ("--tokenizer", "starter", "--length", 10)
FOOTER = " All rights reserved. No part of this page may be copied without the written consent of its owners."


@pytest.fixture(scope="module")
def tokenizer():
    return ByteTokenizer.open("starter")


@pytest.fixture(scope="module")
def gpt2():
    try:
        return ByteTokenizer.open(GPT2)
    except GneissError as error:
        pytest.skip(str(error))


def by_a_set(texts, tokenizer, length, segment=math.inf):
    seen, results, size = set(), [], 0
    for text in texts:
        if size >= segment:
            seen, size = set(), 0
        size += len(text.encode())
        ids = tokenizer.compiled.encode(text, add_special_tokens=False).ids
        goes = [False] * len(ids)
        for start in range(len(ids) - length + 1):
            if (window := tuple(ids[start : start + length])) in seen:
                goes[start : start + length] = [True] * length
            seen.add(window)
        bytes_go = iter(
            [gone for token, gone in zip(ids, goes, strict=True) for _ in tokenizer.compiled.id_to_token(token)]
        )
        clusters = regex.findall(r"\X(?:(?=\p{M})\X)*", text) if any(goes) else [text]
        results.append("".join(c for c in clusters if sum(islice(bytes_go, len(c.encode()))) < len(c.encode())))
    return results


def removed(texts, tokenizer, length, batch=3):
    remover, results = RepeatRemover(tokenizer, length), []
    for start in range(0, len(texts), batch):
        some = texts[start : start + batch]
        changed, lost = remover.remove(tokenized(pa.array(some, pa.large_string()), tokenizer))
        results += [changed.get(row, text) for row, text in enumerate(some)]
        assert lost.tolist() == [len(old) - len(new) for old, new in zip(some, results[start:], strict=True)]
    assert remover.after.tokens == sum(map(len, tokenizer.encode(results)))
    return results


phrases = st.one_of(
    st.text(max_size=8),
    st.sampled_from([" the", " a", "中", "丮", "😀", "😁", "é", "\n", "\r", "कि", "🇩", " one two three four"]),
)
periodic = st.tuples(st.lists(phrases, max_size=4).map("".join), st.integers(1, 12)).map(lambda pair: pair[0] * pair[1])
corpora = st.lists(periodic, min_size=1, max_size=6).flatmap(
    lambda parts: st.lists(st.lists(st.sampled_from(parts), max_size=5).map("".join), max_size=8)
)


@settings(max_examples=400)
@given(corpora, st.integers(5, 24), st.sampled_from([200, 10**6]))
def test_any_text(tokenizer, texts, length, segment):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repeats, "SEGMENT_BYTES", segment)
        assert removed(texts, tokenizer, length) == by_a_set(texts, tokenizer, length, segment)


@pytest.mark.parametrize("length", [5, 13, 50])
def test_two_letters_in_any_order(monkeypatch, tokenizer, length):
    """Nearly every anchor recurs, and yet many windows are new."""
    monkeypatch.setattr(repeats, "SEGMENT_BYTES", 200_000)  # so that the table of windows starts small, and grows
    generator = np.random.default_rng(length)
    texts = ["".join(generator.choice([" the", " of"], generator.integers(300), p=[0.85, 0.15])) for _ in range(300)]
    assert removed(texts, tokenizer, length, 40) == by_a_set(texts, tokenizer, length)


@pytest.mark.parametrize("length", [50, 25])
def test_within_two_percent_of_dpk(data, web, gpt2, length):
    theirs = pd.read_parquet(data / "reference/dpk_repeats.parquet").filter(like=str(length)).sum().item()
    ours = gneiss_core.dedup(web[["text"]], length)
    assert ours["repeated_characters"].sum() == pytest.approx(theirs, rel=0.02)
    assert ours["text"][:1500].tolist() == by_a_set(web["text"][:1500], gpt2, length)
    assert ours["text"].str.count("\ufffd").sum() <= web["text"].str.count("\ufffd").sum()


def test_every_format_keeps_its_rows_and_columns(home, tmp_path, demo, tokenizer):
    texts = [*(text + FOOTER for text in demo["text"][:30]), FOOTER, "", None]
    expected = [*by_a_set([text or "" for text in texts], tokenizer, 10)[:-1], None]
    (source := tmp_path / "in").mkdir()
    frame = pd.DataFrame({"n": range(len(texts)), "text": pd.Series(texts, dtype=object)})
    frame.to_parquet(source / "a.parquet")
    frame.astype({"text": "category"}).to_parquet(source / "b.parquet")
    lines = [f'{{"n":  1.50, "page": {json.dumps({"text": text})}}}' for text in texts]
    (source / "c.jsonl").write_text("\n".join([*lines, "broken"]))
    pd.DataFrame({"page": [{"text": text, "n": 1} for text in texts]}).to_parquet(source / "d.parquet")
    (source / "unique.csv").write_text("text\nNothing here repeats.\n")
    assert "c.jsonl, line 34" in gneiss("dedup", source, "-o", tmp_path / "out", *STARTER_TOKENS, status=1).stderr

    out = tmp_path / "out/documents"
    for name in "ab":
        table = pq.read_table(out / f"{name}.parquet")
        assert (table["text"].to_pylist(), table["n"].to_pylist()) == (expected, list(range(33)))
        assert table.schema.field("text") == pq.read_schema(source / f"{name}.parquet").field("text")
    assert pq.read_table(out / "d.parquet")["page"].to_pylist() == [{"text": text, "n": 1} for text in expected]
    written = (out / "c.jsonl").read_text().split("\n")[:-1]
    assert [json.loads(line)["page"]["text"] for line in written] == expected
    assert (written[-1], expected[30]) == (lines[-1][:-1] + ',"repeated_characters":0}', "")
    assert pd.read_parquet(out / "unique.csv.parquet")["repeated_characters"].tolist() == [0]
    in_python = gneiss_core.dedup(frame.set_index(frame.index % 2), 10, "starter")
    assert (in_python["text"].tolist(), frame["text"].tolist()) == (expected, texts)

    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["shards"][0]["after"]["characters"] == sum(map(len, expected[:-1]))
    assert report["before"]["documents"] - report["after"]["documents"] == 4
    assert FOOTER.strip() in report["passages"][0]["start"]
    assert gneiss_core.load_sample("after", tmp_path / "out", "starter").info.documents == 4 * 33 + 1
    assert (
        "another kind of job"
        in gneiss("filter", source, "-o", tmp_path / "out", "--models", "starter", status=1).stderr
    )


def test_a_tokenizer_that_changes_the_text_is_refused(tmp_path):
    model = {"type": "WordLevel", "vocab": {"[UNK]": 0}, "unk_token": "[UNK]"}
    described = json.loads((STARTER_MODELS / "tokenizer.json").read_text()) | {
        "model": model,
        "pre_tokenizer": {"type": "Whitespace"},
    }
    (tmp_path / "words.json").write_text(json.dumps(described))
    with pytest.raises(GneissError, match="byte-level"):
        ByteTokenizer.open(str(tmp_path / "words.json"))


def test_what_a_sample_repeats(workspace, demo, tokenizer):
    texts = [text + FOOTER * 4 for text in demo["text"][:300]]
    file = Source.from_upload("a.parquet", pd.DataFrame({"text": texts}).to_parquet())
    found = repetition(load_sample(SampleRequest([file], "a", Recipe(models="starter")), workspace), "starter")
    left = by_a_set(texts, tokenizer, 50)
    assert found.shares["characters"][1] == pytest.approx(1 - sum(map(len, left)) / sum(map(len, texts)))
    assert all("".join(pieces[::2]) == left[row] for row, pieces in found.examples.items())
    assert "All rights reserved" in found.passages[0].start


@pytest.fixture
def run_dedup(monkeypatch, tmp_path):
    """Runs the command in this process, and returns the directory of its output shards."""
    monkeypatch.setattr("gneiss_core.cli.options.limit_threads", lambda _: None)

    def run(source, tokenizer="starter", text_column=None):
        dedup([str(source)], str(tmp_path / "out"), 10, str(tokenizer), text_column=text_column)
        return tmp_path / "out/documents"

    return run


def write_texts(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


JSON_VALUES = [
    *("12345678901234567890.123456789", "1e400", "-0", "-0.0", "1.50", "1E+2", "1e-400", "9" * 400, "NaN", "-Infinity"),
    *(r'"\u00e9\/\ud83d\ude00"', r'"\\"', r'"\"text\": \"}"', '"é\u2028"', "null", "[ ]", "{}"),
    '[{"text" : "x", "repeated_characters": 5} ,1.0]',
]


def generate_json_object(generator, path, extra_members=()):
    """Return an object with `<TEXT>` at `path`, among members with duplicate keys, odd spacing and escapes."""

    def pad(token):
        return generator.choice(["", " ", "\t "]) + token + generator.choice(["", " ", " \t"])

    def generate_members(keys):
        return [(generator.choice(keys), generator.choice(JSON_VALUES)) for _ in range(generator.randrange(3))]

    other_keys, key = ["a", r"\u0062", r"te\"xt", "}"], generator.choice([path[0], path[0].replace("t", r"\u0074")])
    value = generate_json_object(generator, path[1:]) if path[1:] else "<TEXT>"
    members = [*generate_members([*other_keys, path[0]]), (key, value), *generate_members(other_keys)]
    for member in extra_members:
        members.insert(generator.randrange(len(members) + 1), member)
    return pad("{" + ",".join(pad(f'"{key}"') + ":" + pad(value) for key, value in members) + "}")


@pytest.mark.parametrize("path", [("text",), ("meta", "content", "text")])
def test_json_lines_keep_the_bytes_of_other_fields(run_dedup, tmp_path, tokenizer, path):
    generator = random.Random(len(path))
    texts = [f'{row} é"\\\n' + FOOTER * (row % 3) for row in range(300)]
    input_lines, expected_lines = [], []
    for text, expected_text in zip(texts, by_a_set(texts, tokenizer, 10), strict=True):
        count_keys = generator.choices(["repeated_characters", r"repeated\u005fcharacters"], k=generator.randrange(3))
        template = generate_json_object(generator, path, [(key, "<COUNT>") for key in count_keys])
        template += generator.choice(["\n", "\r\n"])
        is_ascii = generator.random() < 0.5
        input_lines.append(
            template.replace("<COUNT>", "7.0").replace("<TEXT>", json.dumps(text, ensure_ascii=is_ascii))
        )
        if not count_keys:
            template = ',"repeated_characters":<COUNT>}'.join(template.rsplit("}", 1))
        template = template.replace("<COUNT>", str(len(text) - len(expected_text)))
        expected_lines.append(template.replace("<TEXT>", json.dumps(expected_text, ensure_ascii=is_ascii)))
    (tmp_path / "a.jsonl").write_text("".join(input_lines), "utf-8", newline="")
    output_directory = run_dedup(tmp_path / "a.jsonl", text_column=[".".join(path)])
    assert (output_directory / "a.jsonl").read_bytes().decode() == "".join(expected_lines)


def test_bare_json_strings_become_objects(run_dedup, tmp_path):
    (tmp_path / "a.jsonl").write_text(f' "{FOOTER}"\n"{FOOTER}" \n')
    assert read_rows(run_dedup(tmp_path / "a.jsonl") / "a.jsonl") == [
        {"text": FOOTER, "repeated_characters": 0},
        {"text": "", "repeated_characters": len(FOOTER)},
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_list_of_turns_is_refused(run_dedup, tmp_path, suffix):
    source = write_texts(tmp_path / "a.jsonl", [[FOOTER, FOOTER]])
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(read_rows(source)), source := tmp_path / "a.parquet")
    with pytest.raises(GneissError, match="list of turns"):
        run_dedup(source, text_column=["text"])


def test_parquet_and_csv_keep_other_fields(run_dedup, tmp_path):
    def build_tables(texts):
        siblings = {
            "time": pa.array([1, 2**60 + 1, None], pa.timestamp("ns", "UTC")),
            "clock": pa.array([1, 1001, None], pa.time64("ns")),
            "id": pa.array([2**64 - 1, 2**53 + 1, None], pa.uint64()),
            "tags": pa.array([[("a", 1), ("a", 2)], [], None], pa.map_(pa.string(), pa.int8())),
        }
        generator = random.Random(0)
        sources = [generate_json_object(generator, ("text",)).replace("<TEXT>", json.dumps(text)) for text in texts]
        is_null = pa.array([False, False, True])
        pages = {
            "struct": pa.StructArray.from_arrays(
                [*siblings.values(), pa.array(texts)], [*siblings, "text"], mask=is_null
            ),
            "json": pa.array(sources, pa.json_()),
        }
        return {f"{name}.parquet": pa.table({"page": page, **siblings}) for name, page in pages.items()}

    (source := tmp_path / "in").mkdir()
    for name, table in build_tables([FOOTER, FOOTER, "Unique"]).items():
        pq.write_table(table, source / name)
    cells = ["007", "12345678901234567890.123456789", "1e400", " 1.50", "TRUE", "2020-01-02"]
    (source / "a.csv").write_text("value,text\n" + "".join(f"{cell},{FOOTER}\n" for cell in cells))
    output_directory = run_dedup(source, text_column=["page.text", "text"])
    for name, expected in build_tables([FOOTER, "", "Unique"]).items():
        assert pq.read_table(output_directory / name).drop_columns("repeated_characters").equals(expected)
    assert pq.read_table(output_directory / "a.csv.parquet")["value"].to_pylist() == cells


GRAPHEME_PARTS = [
    *"ae \r\n\u0301\u200d\ufe0f\u0600🇩🇪👩🏽\u1100\u1161\u11a8가각कषि\u0e33\u1000\u102c",
    *("\r\n", "🇩🇪🇫🇷", "👨\u200d👩\u200d👧", "क्ष", "स्त्री", "ক্\u200dষ", "1\ufe0f\u20e3"),
]


def test_spans_shrink_to_the_graphemes_of_utf8proc():
    generator = random.Random(0)
    texts = ["".join(generator.choices(GRAPHEME_PARTS, k=12)) for _ in range(1000)]
    # DuckDB segments with utf8proc, but not ASCII text: hence the leading control character, U+0085.
    query = "SELECT [length_grapheme(chr(133) || text[:n]) FOR n IN range(length(text) + 1)] FROM unnest(?) t(text)"
    for text, (cluster_counts,) in zip(texts, duckdb.connect().execute(query, [texts]).fetchall(), strict=True):
        boundaries = [0, len(text)] + [
            index
            for index, character in enumerate(text)
            if cluster_counts[index + 1] > cluster_counts[index] and unicodedata.category(character)[0] != "M"
        ]
        offsets = sorted(generator.sample(range(len(text) + 1), 6))
        spans = list(zip(offsets[::2], offsets[1::2], strict=True))
        inner_boundaries = [{index for index in boundaries if start <= index <= end} for start, end in spans]
        expected = [(min(indices), max(indices)) for indices in inner_boundaries if len(indices) > 1]
        assert list(shrink_to_graphemes(text, spans)) == expected, ascii(text)


def test_cut_keeps_a_letter_with_its_vowel_sign(tokenizer):
    shared = " हमारे साप्ताहिक पत्र से जुड़ें और हर नए पाठ की सूचना पाएं। इसे साझा क"
    assert removed([f"जल{shared}ा", f"काम{shared}ि"], tokenizer, 50)[1] == "कामकि"


def write_tokenizer(path, dropped_pattern=None):
    """Write a tokenizer of single bytes that lacks U+0013, and whose `<mask>` strips the spaces around it."""
    config = json.loads((STARTER_MODELS / "tokenizer.json").read_text())
    characters = [token for token in config["model"]["vocab"] if len(token) == 1 and token != chr(0x100 + 0x13)]
    config["model"] |= {"vocab": {token: index for index, token in enumerate(characters)}, "merges": []}
    flags = {"single_word": False, "lstrip": True, "rstrip": True, "normalized": False, "special": True}
    config["added_tokens"] = [{"id": len(characters), "content": "<mask>", **flags}]
    if dropped_pattern:
        split = {"type": "Split", "pattern": {"String": dropped_pattern}, "behavior": "Removed", "invert": False}
        config["pre_tokenizer"] = {
            "type": "Sequence",
            "pretokenizers": [split, config["pre_tokenizer"]["pretokenizers"][-1]],
        }
    path.write_text(json.dumps(config))
    return path


def test_missing_bytes_and_stripping_tokens_lose_no_row(run_dedup, tmp_path):
    prefixes = ["first", "a \x13 b", "c  <mask>  d", "".join(map(chr, range(256)))]
    source = write_texts(tmp_path / "a.jsonl", [prefix + FOOTER for prefix in prefixes])
    rows = read_rows(run_dedup(source, write_tokenizer(tmp_path / "lossy.json")) / "a.jsonl")
    assert [row["text"] for row in rows] == [prefixes[0] + FOOTER, *prefixes[1:]]


def test_uncovered_text_costs_only_its_row(run_dedup, tmp_path, capsys):
    tokenizer_path, texts = (
        write_tokenizer(tmp_path / "lossy.json", "~"),
        [f"~{FOOTER}", f"a{FOOTER}", "~", f"b{FOOTER}"],
    )
    (source := tmp_path / "in").mkdir()
    write_texts(source / "a.jsonl", texts)
    write_texts(source / "b.jsonl", ["~"])
    with pytest.raises(GneissError, match="3 rows"):
        run_dedup(source, tokenizer_path)
    assert "a.jsonl, line 3: the tokenizer" in capsys.readouterr().err
    assert [row["text"] for row in read_rows(tmp_path / "out/documents/a.jsonl")] == [texts[1], "b"]
    shards = json.loads((tmp_path / "out/report.json").read_text())["shards"]
    assert [(shard["before"]["documents"], shard["unreadable"]["rows"]) for shard in shards] == [(2, 2), (0, 1)]
    with pytest.raises(GneissError, match="row at position 1"):
        gneiss_core.dedup(pd.DataFrame({"text": texts[1:]}), 10, tokenizer_path)


def test_tokenizer_that_rejects_text_is_refused(tmp_path):
    config = json.loads((STARTER_MODELS / "tokenizer.json").read_text())
    config["model"] = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "[UNK]"}
    (tmp_path / "words.json").write_text(json.dumps(config | {"pre_tokenizer": {"type": "Whitespace"}}))
    with pytest.raises(GneissError, match="tokenizer"):
        ByteTokenizer.open(str(tmp_path / "words.json"))


def test_variants_of_a_passage_are_ranked_together(demo):
    generator, passages = random.Random(0), [text[:400] for text in demo["text"][:3]]
    passages.append("".join(chr(generator.randrange(0x4E00, 0x9FA5)) for _ in range(400)))
    counts = PassageCounts()
    for passage, removal_count in zip(passages, (40, 30, 20, 10), strict=True):
        for _ in range(removal_count):
            variant = passage[generator.randrange(20) : generator.randrange(300, 400)]
            variant = variant.replace(" ", generator.choice([" ", "\xa0", "\n "]))
            counts[get_passage_key(f"{variant[:90]}{generator.randrange(100)}{variant[90:]}")] += 1
    assert [passage.times for passage in rank_passages(counts)] == [40, 30, 20, 10]


def test_summary_counts_changed_documents_unless_a_checkpoint_lacks_the_count(run_dedup, tmp_path, capsys):
    (source := tmp_path / "in").mkdir()
    texts = [FOOTER, "One", FOOTER, f"Two{FOOTER}", "Three"]
    write_texts(source / "a.jsonl", texts)
    run_dedup(source)
    assert "Of 5 documents, 2 had text removed and 1 became empty." in capsys.readouterr().err
    [checkpoint_path] = (tmp_path / "out/.gneiss/receipts").iterdir()
    checkpoints = json.loads(checkpoint_path.read_text())
    del checkpoints["shards"][0]["changed_documents"]
    checkpoint_path.write_text(json.dumps(checkpoints))
    write_texts(source / "b.jsonl", texts)
    run_dedup(source)
    assert "Of 10 documents, 2 became empty." in capsys.readouterr().err
    assert [passage["times"] for passage in json.loads((tmp_path / "out/report.json").read_text())["passages"]] == [4]
