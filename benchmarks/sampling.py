"""Drawing a sample from 670 MB of text against DuckDB and Arrow, and then drawing and scoring one from 10 GB.

    python -m benchmarks.sampling CORPUS.parquet

The corpus is repeated to those sizes.
"""

import os
import shutil
import statistics
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import typer

from benchmarks.common import WORK, measure, median_seconds
from gneiss_core.base.storage import scratch_folder
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.planner import plan_input
from gneiss_core.documents.sampling import Draw
from gneiss_core.documents.writers import write_json_lines

COMPARED_BYTES, SAMPLE_SIZES, ROUNDS = 670e6, (100_000, 10_000), 7


def draw_sample(location: str, size: int) -> None:
    with scratch_folder(WORK) as scratch:
        draw = Draw(plan_input(find_sources([location]).sources), size, 0, scratch)
        assert sum(map(len, draw.tables())) == size


def run_peer(location: str, size: int) -> None:
    """DuckDB's parallel CSV reader can fail on multi-line cells, so the peer for CSV is one pass of Arrow's."""
    if location.endswith(".csv"):
        pa.csv.read_csv(location, parse_options=pa.csv.ParseOptions(newlines_in_values=True))
    else:
        query = f"FROM '{location}' USING SAMPLE reservoir({size} ROWS) REPEATABLE (0)"
        relation = duckdb.sql(query)
        assert relation is not None
        relation.to_arrow_table()


def compare_with_peers(corpus: Path) -> None:
    table = pq.read_table(corpus)
    row_count = round(COMPARED_BYTES / pc.mean(pc.binary_length(table["text"])).as_py())
    table = pa.concat_tables([table] * (row_count // len(table) + 1))[:row_count]
    # Distinct texts, or a writer would store each once in a dictionary.
    texts = pc.binary_join_element_wise(table["text"].cast(pa.string()), pa.array(map(str, range(row_count))), " ")
    table = table.set_column(table.column_names.index("text"), "text", texts)
    with scratch_folder(WORK) as directory:
        pq.write_table(table, directory / "one-row-group.parquet")
        pq.write_table(table, directory / "row-groups-of-1000.parquet", row_group_size=1000)
        for index, start in enumerate(range(0, row_count, step := -(-row_count // 10))):
            pq.write_table(table[start : start + step], directory / f"shard-{index}.parquet")
        for name in ("duckdb.parquet", "duckdb.jsonl"):
            duckdb.connect().register("corpus", table).execute(f"COPY corpus TO '{directory / name}'")
        table.to_pandas().to_csv(directory / "pandas.csv", index=False)
        names = ["one-row-group.parquet", "row-groups-of-1000.parquet", "shard-*.parquet"]
        for name in [*names, "duckdb.parquet", "duckdb.jsonl", "pandas.csv"]:
            for size in SAMPLE_SIZES:
                jobs = [partial(job, str(directory / name), size) for job in (draw_sample, run_peer)]
                rounds = [[median_seconds(job, 1) for job in jobs] for _ in range(ROUNDS)]
                actual, peer = map(statistics.median, zip(*rounds, strict=True))
                print(
                    f"{name}, {size:,} rows: {actual:.2f} s, peer {peer:.2f} s, ratio {actual / peer:.2f}", flush=True
                )


def main(corpus: Path, gigabytes: float = 10) -> None:
    compare_with_peers(corpus)
    table = pq.read_table(corpus)
    copies = round(1e9 / pc.sum(pc.binary_length(table["text"])).as_py())
    folder = WORK / "sampling"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    pq.write_table(pa.concat_tables([table] * copies), folder / "0.parquet", row_group_size=len(table) * copies)
    with (folder / "0.jsonl").open("wb") as file:
        write_json_lines([table] * copies, file)
    for suffix in ("parquet", "jsonl"):
        for shard in range(1, round(gigabytes)):
            os.link(folder / f"0.{suffix}", folder / f"{shard}.{suffix}")
        arguments = ["sample", str(folder / f"*.{suffix}"), "--name", suffix, "--models", "starter"]
        print(suffix, measure("from gneiss_core.cli import cli", f"cli({arguments}, standalone_mode=False)", folder))
    shutil.rmtree(folder)


if __name__ == "__main__":
    typer.run(main)
