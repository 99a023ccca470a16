"""A sample's documents and the charts' data as files."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.analysis import gate_effects
from gneiss_core.analysis.accuracy import Truth, accuracy_sweep
from gneiss_core.analysis.counting import Unit, for_people
from gneiss_core.analysis.retention import retention
from gneiss_core.analysis.scored_documents import stored_signals
from gneiss_core.analysis.slices import dimensions, slices
from gneiss_core.analysis.sweep import heat_map, sweep
from gneiss_core.base.names import column
from gneiss_core.base.storage import scratch_folder, writable_home
from gneiss_core.documents.sampling import TEXT_PATH
from gneiss_core.documents.spool import coalesced
from gneiss_core.documents.writers import write_file
from gneiss_core.ensemble.deciding import with_verdicts
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample

MOST_BYTES = 300_000_000  # Streamlit holds a download in memory
FORMATS = {"Parquet": ".parquet", "JSON Lines": ".jsonl", "CSV": ".csv"}


def is_too_large(sample: Sample, documents: int) -> bool:
    return sample.unpacked_bytes * documents > MOST_BYTES * sample.info.documents


def documents_file(sample: Sample, setting: Setting, kept: bool | None, suffix: str) -> bytes:
    """The kept documents, the dropped ones, or with None all, as `gneiss score` writes them."""
    sample.prepare(setting)

    def tables() -> Iterator[pa.Table]:
        first = 0
        for table in coalesced(sample.tables()):
            signals = stored_signals(sample, range(first, first + len(table)))
            (scored,) = with_verdicts([table.drop_columns(TEXT_PATH)], signals, setting, sample.info.models)
            yield scored if kept is None else scored.filter(pc.equal(scored[column("kept")], kept))
            first += len(table)

    return _as_bytes(tables(), suffix)


def chart_data(
    sample: Sample, setting: Setting, compared: list[Setting], truth: Truth, pair: tuple[str, ...], unit: Unit
) -> dict[str, Callable[[], pd.DataFrame]]:
    """What each chart is drawn from, by title. `pair` holds the heat map's thresholds."""
    used = setting.used_thresholds
    sources: dict[str, Callable[[], pd.DataFrame]] = {
        "Settings compared": partial(retention, sample, compared),
        "The way through the gates": partial(gate_effects.flow, sample, setting),
        "Without each gate": partial(gate_effects.without_each_gate, sample, setting),
        "Why documents are dropped": partial(gate_effects.reasons, sample, setting),
        "Which gates pass together": partial(gate_effects.combinations, sample, setting),
    }
    if len(pair) == 2:
        names = dict(zip(("across", "down"), pair, strict=True))
        sources[f"Heat map: {used[pair[0]].title} and {used[pair[1]].title}"] = lambda: heat_map(
            sample, setting, *pair
        ).rename(columns=names)
    for name, threshold in used.items():
        sources[f"Sweep: {threshold.title}"] = partial(lambda name: sweep(sample, setting, name).curve, name)
        sources[f"Distribution: {threshold.title}"] = partial(lambda name: sweep(sample, setting, name).histogram, name)
        if truth:
            sources[f"Precision and recall: {threshold.title}"] = partial(accuracy_sweep, truth, setting, name)
    return sources | {f"The mix: {name}": partial(slices, sample, setting, name, unit) for name in dimensions(sample)}


def chart_file(sample: Sample, data: pd.DataFrame) -> bytes:
    figures = for_people(data).assign(**{column("models"): str(sample.info.models)})
    return _as_bytes(iter([pa.Table.from_pandas(figures, preserve_index=False)]), ".csv")


def _as_bytes(tables: Iterator[pa.Table], suffix: str) -> bytes:
    with scratch_folder(writable_home()) as folder:
        write_file(tables, folder / f"download{suffix}")
        return (folder / f"download{suffix}").read_bytes()
