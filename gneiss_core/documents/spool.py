"""Parks tables on disk until all have been seen, since a Parquet file needs its schema before its first row."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from gneiss_core.base.batching import batched
from gneiss_core.documents.columns import JSON, MAX_WIDTH, Misfit, common_schema, conformed, gathered


class Spool:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = self._first_width = 0
        self._schemas: set[pa.Schema] = set()
        self._schema = pa.schema([])

    def append(self, table: pa.Table) -> None:
        table = table.replace_schema_metadata()
        if self._count and len(self._schema) > self._first_width + MAX_WIDTH and table.schema not in self._schemas:
            known = set(self._schema.names)
            table = gathered(table, [name for name in table.column_names if name not in known])
        self._first_width = self._first_width or table.num_columns
        if table.schema not in self._schemas:
            self._schemas.add(table.schema)
            self._schema = common_schema(self._schema, table.schema)
        with pa.OSFile(str(self._path), "ab") as file, pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
        self._count += 1

    def tables(self) -> Iterator[pa.Table]:
        """The tables in order, all with the same columns and types."""
        schema = self._schema if len(self._schemas) == 1 else self._schema_that_fits()
        return (conformed(table, schema) for table in self._stored())

    def _schema_that_fits(self) -> pa.Schema:
        schema = self._schema
        for table in self._stored():
            while True:
                try:
                    conformed(table, schema)
                    break
                except Misfit as misfit:
                    schema = schema.set(schema.get_field_index(misfit.column), pa.field(misfit.column, JSON))
        return schema

    def _stored(self) -> Iterator[pa.Table]:
        if self._count:
            with pa.OSFile(str(self._path)) as file:
                for _ in range(self._count):
                    yield pa.ipc.open_stream(file).read_all()


def coalesced(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables of one schema."""
    return (pa.concat_tables(run).combine_chunks() for run in batched(tables, lambda table: (table.nbytes, len(table))))
