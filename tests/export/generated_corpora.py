"""Corpora with generated column names, types and directory layouts, each with a setting and the rows that it keeps."""

import random
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gneiss_core.ensemble.setting import Setting

FILE_COUNT, ROW_COUNT = 3, 12
NUMBER_TYPES = {
    "float64": lambda values: pa.array(values, pa.float64()),
    "float32": lambda values: pa.array(values, pa.float32()),
    "decimal": lambda values: pa.array([None if v is None else Decimal(str(v)) for v in values], pa.decimal128(6, 2)),
    "string": lambda values: pa.array(["NA" if v is None else f" {v:.1E}" for v in values]),
}
# By the gate's path, the columns that hold `values`.
NUMBER_COLUMNS = {
    "weight": lambda values: {"WEIGHT": values, "weight_2": values[::-1]},
    "score": lambda values: {"Score": pc.if_else(values.is_valid(), 9.0, None), "score": values},
    "meta.source": lambda values: {"meta.source": values},
    "meta.Quality": lambda values: {"Meta": pa.StructArray.from_arrays([values], ["quality"])},
    "prob.1": lambda values: {"prob": pa.array([[v, v] if v.is_valid else [] for v in values], pa.list_(values.type))},
    'it\'s (a) "score"?': lambda values: {'it\'s (a) "score"?': values},
}
# Three slices as a setting names them, and then as files store them.
CATEGORIES = {
    "float": (["2020", "1e+15", "0.00001"], [2020.0, 1e15, 1e-5]),
    "integer": (["2020.0", "1000000000000000", "7"], [2020, 10**15, 7]),
    "string": (["2020", "1000000000000000000000", "true"], ["2020.0", "1e+21", "True"]),
    "partition": (["007", "7", "a b+c"], ["007", "7", "a%20b+c"]),
}
DIRECTORIES = [["", "", ""], ["", "a", "a/b [1]"], ["CC-MAIN-2024-10", "CC-MAIN-2024-10", "CC-MAIN-2024-18"]]


class GeneratedCorpus(NamedTuple):
    directory: Path
    setting: Setting
    expected_ids: list[str]


def generate_corpus(seed, directory):
    generator = random.Random(seed)
    path, category_kind = list(NUMBER_COLUMNS)[seed % 6], list(CATEGORIES)[seed % 4]
    names, stored = CATEGORIES[category_kind]
    convert = NUMBER_TYPES[generator.choice(list(NUMBER_TYPES))]
    on_missing, is_negated = [None, "keep", "drop"][seed // 2 % 3], generator.random() < 0.4
    thresholds, expected_ids = [0.1, 0.7, 0.5], []  # The third slice has the overall one.
    for file_index, subdirectory in enumerate(DIRECTORIES[seed % 3]):
        ids = [f"{file_index}-{row}" for row in range(ROW_COUNT)]
        texts = [" " if row == 5 else "Rivers carry silt to the sea." for row in range(ROW_COUNT)]
        columns = {"id": ids, "text": texts, "rank": [1] * ROW_COUNT}
        numbers = [0.7, *(generator.choice([None, 0, 0.1, 0.5, 0.7, 1]) for _ in ids[1:])]
        if on_missing and file_index == 1:
            numbers = [None] * ROW_COUNT
        else:
            columns |= NUMBER_COLUMNS[path](convert(numbers))
        slice_indices = [file_index if category_kind == "partition" else generator.randrange(3) for _ in ids]
        if category_kind == "partition":
            subdirectory = Path(subdirectory, f"shard={stored[file_index]}")
        else:
            columns["Shard"] = [stored[index] for index in slice_indices]
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), directory / subdirectory / f"{file_index}.parquet")
        for identifier, text, number, index in zip(ids, texts, numbers, slice_indices, strict=True):
            is_kept = on_missing == "keep" if number is None else (number >= thresholds[index]) != is_negated
            expected_ids += [identifier] * (is_kept and text != " ")
    (directory / "README.md").write_text("About this corpus.")
    setting = Setting(
        name=f"Generated {seed}",
        added_gates={"extra": {"column": path, "operator": ">=", "on_missing": on_missing}},
        rule="not extra" if is_negated else "extra",
        thresholds={"extra": thresholds[2]},
        slices={"column": "shard", "thresholds": {names[i]: {"extra": thresholds[i]} for i in range(2)}},
    )
    return GeneratedCorpus(directory, setting, sorted(expected_ids))
