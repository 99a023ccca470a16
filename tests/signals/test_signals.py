import json

import numpy as np
import pandas as pd
import pyarrow as pa
import textstat
from hypothesis import given, settings
from hypothesis import strategies as st

from gneiss_core.classifiers.model_set import load_tokenizer
from gneiss_core.signals.from_text import count_tokens, score_texts
from gneiss_core.signals.readability import measure_texts
from gneiss_core.starter import STARTER_MODELS


def assert_like_textstat(texts):
    shape = measure_texts(pa.array(texts, pa.string()))
    assert shape.eflaw.tolist() == [textstat.mcalpine_eflaw(text) for text in texts]
    assert shape.characters.tolist() == [len(text) for text in texts]
    assert shape.is_blank.tolist() == [not text.strip() for text in texts]


def test_eflaw_on_every_real_document(web):
    assert_like_textstat(web["text"].tolist())


def test_eflaw_on_the_demo(demo):
    assert_like_textstat(demo["text"].tolist())


def test_eflaw_classes_every_code_point_as_python_does():
    points = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    blocks = [points[start : start + 4] for start in range(0, len(points), 4)]
    assert_like_textstat([" ".join(f"a{point}bc" for point in block) for block in blocks])


@settings(max_examples=500)
@given(
    st.lists(
        st.text(st.one_of(st.sampled_from("aab  ..!?'-_1\n\0\x1c\u00a0é。"), st.characters(codec="utf-8")), max_size=80)
    )
)
def test_eflaw_on_any_text(texts):
    assert_like_textstat(texts)


def test_eflaw_equals_ibms_own(data):
    official = pd.read_parquet(data / "reference/official_scores.parquet").query("text != ''")
    eflaw = measure_texts(pa.array(official["text"].tolist())).eflaw
    assert eflaw.tolist() == official["mcalpine_eflaw_textstat"].tolist()


def test_token_counts_equal_the_official_ones(data, tmp_path):
    from gneiss_core.classifiers.folders import open_folder

    official = pd.read_parquet(data / "reference/official_token_counts.parquet")
    (tmp_path / "tokenizer.json").symlink_to(data / "reference/starcoder_tokenizer.json")
    signals = score_texts(pa.array(official["text"].tolist()), open_folder(tmp_path)).to_pandas()
    assert signals["gneiss_tokens"].tolist() == official["doc_num_tokens"].tolist()
    np.testing.assert_allclose(signals["gneiss_tokens_per_char"], official["tokens_per_doc_num_chars"], rtol=1e-12)
    assert signals["gneiss_dclm"].isna().all()


def test_a_tokenizers_own_truncation_and_padding_are_ignored(tmp_path, starter):
    specification = json.loads((STARTER_MODELS / "tokenizer.json").read_text(encoding="utf-8"))
    specification["truncation"] = {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}
    specification["padding"] = {
        "strategy": "BatchLongest",
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "!",
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(specification))
    counts = count_tokens(pa.array(["1", "1234567890"]), load_tokenizer(tmp_path / "tokenizer.json"))
    assert counts.tolist() == [1, 10]


def test_empty_texts_have_null_signals(starter):
    signals = score_texts(pa.array(["", None, " \n\u00a0", "?"]), starter).to_pandas()
    assert signals.isna().all(axis=1).tolist() == [True, True, True, False]
    assert signals.iloc[3].notna().all()
