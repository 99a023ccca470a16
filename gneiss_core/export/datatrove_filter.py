"""datatrove blocks that read as the app does, make the same decision, and report why they drop a document."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pydantic_core
from datatrove.data import Document
from datatrove.io import get_datafolder
from datatrove.pipeline.base import PipelineStep
from datatrove.pipeline.filters.base_filter import BaseFilter
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.logging import logger
from datatrove.utils.stats import MetricStats

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import all_cores
from gneiss_core.base.names import column, digest
from gneiss_core.base.storage import Record
from gneiss_core.base.wording import listed
from gneiss_core.corpus.filter_records import FilterOrder
from gneiss_core.corpus.filtering import Filtering
from gneiss_core.corpus.shards import ELSEWHERE
from gneiss_core.documents.columns import python_rows, table_from_rows
from gneiss_core.documents.fields import may_hold_field
from gneiss_core.documents.finding import find_sources
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.planner import plan_input
from gneiss_core.documents.reader import Batch, Reader, what_was_scored
from gneiss_core.documents.sources import with_short_names
from gneiss_core.ensemble.column_audit import ColumnAudit, audit_batches
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export.batches import score_table
from gneiss_core.signals.own_columns import find_number_errors
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import open_scorer

JOB_FILE = "gneiss.json"
TEXT = "the document's text"
VERDICT_COLUMNS = [column("kept"), column("reason")]


def share_cores(location: str) -> tuple[int, int]:
    """How many tasks to run, which is at most one a file, and how many cores each gets."""
    tasks = min(all_cores(), len(find_sources([location]).sources))
    return tasks, all_cores() // tasks


class GneissReader(PipelineStep):  # type: ignore[misc]
    """Any input that `gneiss filter` takes. A row's other columns become the document's metadata.

    With a `setting`, the columns of its gates are checked as `gneiss filter` checks them.
    """

    name, type = "Gneiss Lab", "READER"

    def __init__(
        self,
        location: str,
        text_columns: Sequence[str] = (),
        split: Split = "file",
        encoding: str | None = None,
        setting: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.location, self.text_columns, self.split, self.encoding = location, list(text_columns), split, encoding
        self.setting = setting or {"name": ""}

    def build_recipe(self, models: str) -> Recipe:
        return Recipe(models=models, text_columns=tuple(self.text_columns), split=self.split, encoding=self.encoding)

    def run(self, data: Any = None, rank: int = 0, world_size: int = 1) -> Iterator[Any]:
        yield from data or ()
        setting, (sources, notes) = Setting.model_validate(self.setting), find_sources([self.location])
        # Every task plans the whole input, and so chooses the same text column.
        plan = plan_input(with_short_names(sources), self.build_recipe("").read_options(setting.gate_columns))
        reader = Reader(plan.select(plan.sources[rank::world_size]).complete())
        batches = ((batch, None) for batch in (reader if reader.plan.sources else ()))
        for batch, _ in audit_batches(setting, batches, {}):
            yield from self._create_documents(batch)
        for note in [*notes, *reader.notes, *what_was_scored(reader.scored), *reader.unreadable.problems]:
            logger.warning("{}", note)
        self.stat_update("unreadable", value=reader.unreadable.rows + reader.unreadable.files)

    def _create_documents(self, batch: Batch) -> Iterator[Any]:
        rows = python_rows(batch.table)
        if any("decimal" in str(data_type) for data_type in batch.table.schema.types):  # datatrove cannot write those.
            rows = pydantic_core.to_jsonable_python(rows, bytes_mode="base64")
        for row, text, line in zip(rows, batch.texts.to_pylist(), batch.lines.tolist(), strict=True):
            if batch.text_path and len(batch.text_path) == 1:
                row.pop(batch.text_path[0], None)
            identity = row.pop("id", None)
            document = Document(text or "", f"{batch.file}/{line}" if identity is None else identity, metadata=row)
            self.update_doc_stats(document)
            yield document


class GneissFilter(BaseFilter):  # type: ignore[misc]
    name = "Gneiss Lab"

    def __init__(
        self,
        setting: dict[str, Any],
        models: str = "official",
        exclusion_writer: Any = None,
        batch_size: int = 1000,
        workers: int = 1,
    ) -> None:
        super().__init__(exclusion_writer, batch_size)
        self.setting, self.models, self.workers = setting, models, workers
        self._audit: ColumnAudit | None = None

    def run(self, data: Any, rank: int = 0, world_size: int = 1) -> Iterator[Any]:
        self._audit = None
        yield from super().run(data, rank, world_size)
        if self._audit:
            self._audit.require_columns(Setting.model_validate(self.setting), f"the documents of task {rank}")

    def filter(self, doc: Any) -> bool | tuple[bool, str]:
        return self.filter_batch([doc])[0]

    def filter_batch(self, batch: list[Any]) -> list[bool | tuple[bool, str]]:
        setting = Setting.model_validate(self.setting)
        self._audit, paths = self._audit or ColumnAudit.start(setting), setting.own_columns
        # datatrove's own readers lift the fields of a `metadata` column up beside the other columns.
        rows = [{"id": doc.id, "metadata": doc.metadata} | doc.metadata for doc in batch]
        rows = [_select_fields(row, paths) for row in rows]
        # A batch can span files that spell a column differently, so each set of keys is scored apart.
        keys = [_describe_keys(row) for row in rows]
        verdicts: dict[int, bool | tuple[bool, str]] = {}
        for _, group in groupby(sorted(range(len(rows)), key=keys.__getitem__), keys.__getitem__):
            indices = list(group)
            table = table_from_rows([{TEXT: batch[index].text} | rows[index] for index in indices])
            self._audit.update(setting, table)
            for row, error in find_number_errors(setting.gate_columns, table).items():
                raise GneissError(f"Cannot score the document {batch[indices[row]].id!r}: {error}.")
            scored = score_table(table, self.models, setting, TEXT, self.workers).select(VERDICT_COLUMNS)
            for index, is_kept, reason in zip(indices, *scored.to_pydict().values(), strict=True):
                verdicts[index] = is_kept or (False, reason)
        return [verdicts[index] for index in range(len(batch))]


def _select_fields(row: dict[str, Any], paths: Sequence[str], prefix: str = "") -> dict[str, Any]:
    return {
        key: _select_fields(value, paths, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in row.items()
        if any(may_hold_field(f"{prefix}{key}", path) for path in paths)
    }


def _describe_keys(row: dict[str, Any]) -> str:
    return repr([(key, isinstance(value, dict) and _describe_keys(value)) for key, value in row.items()])


class GneissWriter(JsonlWriter):  # type: ignore[misc]
    """In JsonlWriter's file names, a column called `rank` replaces the task's, so tasks overwrite each other."""

    default_output_filename = "${gneiss_task}.jsonl"

    def write(self, document: Any, rank: int = 0, **tags: Any) -> None:
        super().write(document, rank, **tags, gneiss_task=f"{rank:05}")


class DatatroveJob(Record):
    kind = "record of a datatrove job"

    order: FilterOrder
    input_fingerprint: str
    task_count: int


def claim_logging_directory(location: str, reader: GneissReader, decider: GneissFilter, task_count: int) -> int:
    """Return the number of tasks, which a relaunch must not change. Raise if `location` belongs to another job.

    datatrove skips each task whose number is marked there as complete, whatever that task read or did.
    """
    setting, sources = Setting.model_validate(decider.setting), find_sources([reader.location]).sources
    job = DatatroveJob(
        order=Filtering.of(setting, reader.build_recipe(decider.models), open_scorer(decider.models)).order,
        input_fingerprint=digest(repr([(source.address, source.stamp) for source in sources])),
        task_count=task_count,
    )
    if not (directory := get_datafolder(location)).exists(JOB_FILE):
        if directory.exists("completions"):
            raise GneissError(f"{location} holds the logs of an unknown job. {ELSEWHERE}")
        with directory.open(JOB_FILE, "wb") as file:
            file.write(job.as_json().encode())
    stored = DatatroveJob.parse(directory.cat_file(JOB_FILE).decode(errors="replace"), f"{location}/{JOB_FILE}")
    differences = job.order.differences(stored.order)
    if differences := differences + ["list of inputs"] * (job.input_fingerprint != stored.input_fingerprint):
        raise GneissError(f"{location} holds the logs of another {listed(differences)}. {ELSEWHERE}")
    return stored.task_count


def count_unreadable(logging_directory: str) -> int:
    """Return the rows and files that the reader reported, in this launch and in earlier ones."""
    directory = get_datafolder(logging_directory)
    readers = (json.loads(directory.cat_file(name))[0] for name in directory.list_files("stats"))
    return sum(int(MetricStats.from_dict(reader["stats"]["unreadable"]).total) for reader in readers)
