"""The documents of a sample that have one value of a category. Any analysis takes it in place of the sample."""

import duckdb
import pandas as pd
import pyarrow as pa

from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import text_sql
from gneiss_core.samples.sample import Sample, per_sample
from gneiss_core.signals.catalogue import TOKENS, Signal


class SampleSlice(Sample):
    """It shares the sample's database, and only narrows each query."""

    def __init__(self, whole: Sample, category: Signal, value: str) -> None:
        super().__init__(whole.folder, whole.info)
        self.whole, self.of, self.value = whole, category, value
        self._lock, self._attached = whole._lock, whole._attached
        self.condition = f"coalesce({whole.column_of(category)} = {text_sql(value)}, false)"
        documents, tokens = self.query(f"SELECT count(*), coalesce(sum({TOKENS.column}), 0) FROM signals").iloc[0]
        self.info = whole.info.model_copy(update={"documents": int(documents), "tokens": int(tokens)})

    @property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return self.whole._database

    @property
    def preview(self) -> dict[str, pa.ChunkedArray]:
        return self.whole.preview

    def obstacle(self, setting: Setting) -> str | None:
        return self.whole.obstacle(setting)

    def query(self, sql: str, **tables: pa.Table | pd.DataFrame) -> pd.DataFrame:
        return super().query(
            f"WITH signals AS NOT MATERIALIZED (FROM main.signals WHERE {self.condition}) {sql}", **tables
        )


@per_sample(8)
def slice_of(sample: Sample, category: Signal, value: str) -> SampleSlice:
    return SampleSlice(sample, category, value)


def whole_of(sample: Sample) -> Sample:
    return sample.whole if isinstance(sample, SampleSlice) else sample
