"""Filters Parquet in Spark, with the files, partitions and columns that `gneiss filter` would read."""

import glob
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import tokenizers

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import column
from gneiss_core.documents.corpus_files import corpus_files
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.sources import Source, parse_partitions
from gneiss_core.ensemble.column_audit import require_valid_table
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export.batches import score_table

SCHEMA_THREADS = 16  # Each file's schema is one small Spark job.


def filter_parquet(spark: Any, location: str, bundle: str, setting: dict[str, Any], text_columns: Sequence[str]) -> Any:
    """Return a DataFrame of the kept rows. Without `text_columns`, it takes the bundle's."""
    spark.conf.set("spark.sql.caseSensitive", True)
    paths = _list_files(spark, location)
    with ThreadPoolExecutor(SCHEMA_THREADS) as pool:
        schemas = list(pool.map(lambda path: _read_files(spark, [path]).schema, paths))
    # Merged schemas would hide which file lacks a column, so each schema is read apart.
    groups: dict[tuple[Any, tuple[str, ...]], list[str]] = {}
    for path, schema in zip(paths, schemas, strict=True):
        partitions = tuple(name for name in parse_partitions(path) if name not in schema.names)
        groups.setdefault((schema, partitions), []).append(path)
    frames = []
    for (schema, partitions), group in groups.items():
        documents = _read_files(spark, group, schema).select("*", "_metadata.file_path")
        # mapInArrow takes a dot in a column's name for a path.
        documents = documents.toDF(*(f"column_{index}" for index in range(len(documents.columns))))
        output_schema = reduce(lambda fields, name: fields.add(name, "string"), partitions, schema[:])
        keep = partial(_keep_rows, str(Path(bundle).absolute()), setting, text_columns, schema.names, partitions)
        frames.append(documents.mapInArrow(keep, output_schema))
    return reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), frames)


def _list_files(spark: Any, location: str) -> list[str]:
    local = location.removeprefix("file://")
    if not (Path(local).exists() or glob.glob(local, recursive=True)):  # noqa: PTH207 - the pattern may be absolute
        uris = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(location).inputFiles()
        files = {name: Source(name, 1, io.BytesIO) for name in sorted(map(unquote, uris))}
        return [source.name for source in corpus_files(files, [])]
    sources = [source for source in find_sources([local]).sources if source.size]
    for source in sources:
        if source.start(4) != b"PAR1":
            raise GneissError(f"The Spark job reads only Parquet, and {source.name} is not. Pass a glob without it.")
        if Path(source.name).name.startswith(("_", ".")):
            raise GneissError(f"Spark would skip {source.name} because of its first character. Rename it.")
    return [f"file://{source.address}" for source in sources]


def _read_files(spark: Any, paths: Sequence[str], schema: Any = None) -> Any:
    """The option turns off partition discovery, which would read shard=007 as 7."""
    reader = spark.read.option("recursiveFileLookup", True)
    patterns = (re.sub(r"[][{}*?\\]", r"\\\g<0>", path) for path in paths)
    return (reader.schema(schema) if schema else reader).parquet(*patterns)


def _keep_rows(
    bundle: str,
    setting_fields: dict[str, Any],
    text_columns: Sequence[str],
    column_names: list[str],
    partitions: Sequence[str],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    tokenizers.set_max_threads(1)  # Spark runs a task on each core.
    setting = Setting.model_validate(setting_fields)
    for batch in batches:
        files = pc.run_end_encode(batch.columns[-1])
        for (start, end), uri in zip(pairwise([0, *files.run_ends.to_pylist()]), files.values.to_pylist(), strict=True):
            rows = pa.record_batch(batch[start:end].columns[:-1], names=column_names)
            values = parse_partitions(path := unquote(uri))
            for name in partitions:
                rows = rows.append_column(name, pa.repeat(pa.scalar(values[name], pa.string()), len(rows)))
            require_valid_table(setting, table := pa.table(rows), f"a batch from {path}")
            yield from table.filter(score_table(table, bundle, setting, text_columns, 1)[column("kept")]).to_batches()
