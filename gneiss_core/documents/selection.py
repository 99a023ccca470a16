"""The few parts of a remote corpus that a sample needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gneiss_core.base.progress import Progress, Step
from gneiss_core.documents.fetching import fetched
from gneiss_core.documents.sources import WEB, ParquetPart, Source

# A footer can be megabytes, and a corpus tens of thousands of files.
MAX_FOOTERS = 32
CLUSTER_WARNING = "Neighbouring documents can be alike, so the intervals are wider than for a uniform sample."

# Documents that were drawn together: each file's, split at these rows if it is listed.
Clusters = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Selection:
    """What to read for a sample, and what that leaves out."""

    sources: Sequence[Source]
    corpus_documents: int | None = None  # if known before reading
    is_estimate: bool = False
    note: str | None = None
    enough: int | None = None  # open no more files after this many documents
    clusters: Clusters | None = None


def select_parts(sources: Sequence[Source], size: int, seed: int, progress: Progress) -> Selection:
    """Random row groups of remote Parquet files, or else random remote files. Local files are read whole."""
    if not all(source.is_remote for source in sources):
        return Selection(sources)
    random = np.random.default_rng(seed)
    shuffled = [sources[index] for index in random.permutation(len(sources))]
    if not all(source.is_parquet and not source.name.startswith(WEB) for source in sources):
        return Selection(shuffled, enough=size)

    shuffled = [replace(source, open=source.open_ranges or source.open) for source in shuffled]
    footers: list[tuple[Source, pq.FileMetaData]] = []
    damaged, rows = [], 0
    for source in shuffled:
        if len(footers) >= MAX_FOOTERS and rows >= size:
            break
        progress(Step("Finding row groups", len(footers), min(len(sources), MAX_FOOTERS), "files"))
        if footer := _read_footer(source):
            footers.append((source, footer))
            rows += footer.num_rows
        else:
            damaged.append(source)  # the reader will say what is wrong with it

    groups = [(file, group) for file, (_, footer) in enumerate(footers) for group in range(footer.num_row_groups)]
    groups = [groups[index] for index in random.permutation(len(groups))]
    running_rows = np.cumsum([footers[file][1].row_group(group).num_rows for file, group in groups])
    chosen = sorted(groups[: np.searchsorted(running_rows, size) + 1])
    parts = [
        _part(source, footer, mine)
        for file, (source, footer) in enumerate(footers)
        if (mine := tuple(group for owner, group in chosen if owner == file))
    ]
    unseen = len(sources) - len(footers) - len(damaged)
    if not unseen and len(chosen) == len(groups):
        return Selection(parts + damaged)
    scale = sum(s.size for s in shuffled if s not in damaged) / sum(source.size for source, _ in footers)
    note = (
        f"Only {len(chosen):,} of {'about ' if unseen else ''}{round(len(groups) * scale):,} row groups were read, "
        f"chosen at random from {len(footers):,} of {len(sources):,} files. {CLUSTER_WARNING}"
    )
    # Where files were drawn first, the row groups of one file came together.
    clusters = {} if unseen else {source.name: source.part.first_rows for source in parts if source.part}
    return Selection(parts + damaged, round(rows * scale), bool(unseen), note, clusters=clusters)


def _read_footer(source: Source) -> pq.FileMetaData | None:
    with fetched(source) as file:
        try:
            return pq.read_metadata(file)
        except pa.ArrowException, OSError:
            return None


def _part(source: Source, footer: pq.FileMetaData, groups: tuple[int, ...]) -> Source:
    chunks = (footer.row_group(group).column(column) for group in groups for column in range(footer.num_columns))
    return replace(source, size=sum(chunk.total_compressed_size for chunk in chunks), part=ParquetPart(footer, groups))
