"""Draws a sample from files, scores it, and writes it as one folder that appears whole or not at all."""

import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from gneiss_core.base.checksums import seal
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.provenance import COLUMNS, Provenance, models_behind
from gneiss_core.base.storage import atomic
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.documents.planner import InputPlan
from gneiss_core.documents.reader import what_was_scored
from gneiss_core.documents.sampling import Draw, text_runs
from gneiss_core.documents.selection import CLUSTER_WARNING, Selection
from gneiss_core.documents.spool import coalesced
from gneiss_core.documents.writers import TableWriter, write_file
from gneiss_core.samples.sample import DOCUMENTS_FILE, INFO_FILE, ROW, SIGNALS_FILE, Sample, SampleInfo
from gneiss_core.signals.catalogue import STANDARD, TOKENS, Signal
from gneiss_core.signals.from_text import score_texts, signals_of
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import Scorer

DEFAULT_SIZE = 100_000
# Showing a document means reading its row group, so these are small.
DOCUMENTS_PER_GROUP = 256


def build_sample(
    folder: Path,
    name: str,
    plan: InputPlan,
    scorer: Scorer,
    *,
    origin: str,
    size: int = DEFAULT_SIZE,
    seed: int = 0,
    selection: Selection | None = None,
    recipe: Recipe | None = None,
    notes: Sequence[str] = (),
    documents_id: str | None = None,
    progress: Progress = silent,
) -> Sample:
    with atomic(folder) as draft:
        draft.mkdir()
        selection = selection or Selection(plan.sources)
        draw = Draw(plan, size, seed, draft.parent, progress, selection.enough)
        facts = _score_and_write(draft, draw.tables(), draw.size, scorer, progress)
        facts |= _corpus_facts(draw, selection, [*notes, *scorer.notes])
        facts["documents_id"] = documents_id or uuid.uuid4().hex
        facts |= {"input_plan": plan.to_record(), "unreadable": draw.reader.unreadable}
        SampleInfo(name=name, origin=origin, seed=seed, recipe=recipe, **facts).write(draft / INFO_FILE)
    return Sample.open(folder)


def rescore_sample(
    sample: Sample, folder: Path, name: str, scorer: Scorer, models: str, progress: Progress = silent
) -> Sample:
    if not sample.info.has_text:
        raise GneissError(f"The sample {sample.info.name!r} holds scores but no text, so it cannot be scored again.")
    with atomic(folder) as draft:
        draft.mkdir()
        facts = _score_and_write(draft, coalesced(sample.tables()), sample.info.documents, scorer, progress)
        recipe = sample.info.recipe and sample.info.recipe.model_copy(update={"models": models, "mapping": {}})
        sample.info.model_copy(update={"name": name, "recipe": recipe, **facts}).write(draft / INFO_FILE)
    return Sample.open(folder)


def signals_to_gain(info: SampleInfo, models: ModelSet) -> list[Signal]:
    """Those that the sample lacks or has from a replaced classifier, and that contradict none of its other scores."""
    if not info.has_text or info.models.is_from_a_file or (info.recipe and info.recipe.models == COLUMNS):
        return []
    have, offered = info.models.fingerprints, models.provenance
    usable = {None, *offered.added, *(name for name in have if have[name] == offered.fingerprints.get(name))}
    replaced = list_replaced_classifiers(info, offered)
    current = [signal for signal in (*info.signals, *STANDARD) if signal.model not in replaced]
    return [signal for signal in signals_of(models) if signal not in current and signal.model in usable]


def list_replaced_classifiers(info: SampleInfo, models: Provenance) -> list[str]:
    """Return the added classifiers that scored the sample, and whose names now belong to others in `models`."""
    stored = info.models.fingerprints
    return [name for name in models.added if stored.get(name) not in (None, models.fingerprints[name])]


def extend_sample(sample: Sample, models: ModelSet, progress: Progress = silent) -> Sample:
    """Adds those signals in a file of their own. The sample changes only when its description names that file."""
    with FileLock(sample.folder / "lock"):
        info = (sample := Sample.open(sample.folder)).info
        if gained := signals_to_gain(info, models):
            sample.verify()
            files = (*info.later_files, f"signals-{len(info.later_files) + 2}.parquet")
            columns = [signal.column for signal in gained]
            scored = sample.map_texts(
                lambda texts: score_texts(texts, models, 1, gained).select(columns), "Scoring", progress
            )
            write_file(scored, sample.folder / files[-1])
            seal(sample.folder, [SIGNALS_FILE, *files])
            fingerprints = {name: models.provenance.fingerprints[name] for name in models_behind(gained)}
            provenance = Provenance(name=info.models.name, fingerprints=info.models.fingerprints | fingerprints)
            replaced = list_replaced_classifiers(info, models.provenance)
            signals = (*(signal for signal in info.signals if signal.model not in replaced), *gained)
            changes = {"format": SampleInfo.model_fields["format"].default, "models": provenance, "signals": signals}
            info.model_copy(update=changes | {"later_files": files}).write(sample.folder / INFO_FILE)
    return Sample.open(sample.folder)


def _corpus_facts(draw: Draw, selection: Selection, on_inputs: Sequence[str]) -> dict[str, Any]:
    reader = draw.reader
    documents, is_estimate, note = selection.corpus_documents or reader.documents, selection.is_estimate, selection.note
    clusters = selection.clusters
    if reader.files_read < len(reader.plan.sources):
        clusters = {}
        sizes = [source.size for source in reader.plan.sources]
        sizes = sizes if all(sizes[: reader.files_read]) else [1] * len(sizes)  # a web server need not tell them
        documents, is_estimate = round(documents * sum(sizes) / sum(sizes[: reader.files_read])), True
        note = f"Only {reader.files_read:,} of {len(sizes):,} files were read, chosen at random. {CLUSTER_WARNING}"
    notes = (*filter(None, [note]), *what_was_scored(reader.scored), *on_inputs, *reader.notes)
    if draw.has_undecoded_rows:
        notes += ("Only the rows that were drawn were decoded, so others may be malformed.",)
    return {"corpus_documents": documents, "corpus_is_estimated": is_estimate, "notes": notes, "clusters": clusters}


def _score_and_write(
    folder: Path, tables: Iterable[pa.Table], total: int, scorer: Scorer, progress: Progress
) -> dict[str, Any]:
    """Returns the fields of SampleInfo that scoring decides."""
    documents = tokens = 0
    has_text = False

    progress(Step("Scoring", 0, total, "documents"))
    with (
        TableWriter(folder / SIGNALS_FILE, has_one_schema=True) as signals_file,
        TableWriter(folder / DOCUMENTS_FILE, has_one_schema=True, rows_per_group=DOCUMENTS_PER_GROUP) as documents_file,
    ):
        for table in tables:
            # Rows from a file with no text column are not empty, so they are scored apart.
            runs = list(text_runs(table))
            signals = pa.concat_tables(scorer.score(rows, texts) for rows, texts in runs)
            signals_file.write(signals.append_column(ROW, pa.array(np.arange(len(table)) + documents)))
            documents_file.write(table)
            has_text |= any(texts is not None for _, texts in runs)
            documents += len(table)
            tokens += pc.sum(signals[TOKENS.column]).as_py() or 0
            progress(Step("Scoring", documents, total, "documents"))
    seal(folder, [SIGNALS_FILE])
    return {
        "created": datetime.now(UTC),
        "documents": documents,
        "tokens": tokens,
        "has_text": has_text,
        "models": scorer.provenance,
        "signals": scorer.signals,
        "rounded": scorer.rounded,
        "later_files": (),
    }
