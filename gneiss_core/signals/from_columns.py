"""Takes the signals from scores that a file already has: ours, IBM's, DPK's, or columns that the user maps.

DPK stores the confidence of whichever label won, floored to three decimals for all but DCLM. IBM's own
files store P(hq). Their names do not tell which, so the values have to.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import QUALITY_CLASSIFIERS, column, digest
from gneiss_core.base.provenance import (
    COLUMNS,
    OFFICIAL,
    TOKENIZER,
    Provenance,
    require_same_models,
)
from gneiss_core.documents.conversion import describe_invalid_numbers, parse_numbers
from gneiss_core.documents.fields import find_field, flattened
from gneiss_core.signals.catalogue import (
    BUILT_IN,
    STANDARD,
    Signal,
    score_of,
    signals_of_classifier,
)
from gneiss_core.signals.dpk_columns import DPK_COLUMNS, ROUNDING_STEPS, label_column
from gneiss_core.signals.from_text import signal_table
from gneiss_core.signals.readability import measure_texts

FEW_FAULTS = 10
# fastText adds 1e-5 to its probabilities, so these files hold values just outside 0 to 1.
SLACK = 1e-4

# DCLM's own files have P(hq), and no label.
DCLMS_OWN = re.compile(
    r"(?:metadata\.)?fasttext_(?:oh_eli5|openhermes_reddit_eli5)_vs_rw_v2_(?:bigram_200k_train_)?prob"
)
OTHER_SPELLINGS = {
    "dclm": DCLMS_OWN.pattern,
    "quality": "cosmo_10k_edu_fasttext_score",
    "technology": "technology_score",
}
# DuckDB appends _1 to a name that differs from another only in case.
KNOWN_NAMES = {
    BUILT_IN[name]: re.compile(rf"(?:{dpks}|{OTHER_SPELLINGS.get(name, dpks)})(?:_\d+)?", re.IGNORECASE)
    for name, dpks in DPK_COLUMNS.items()
}

Values = NDArray[np.float64]


class _Found(NamedTuple):
    values: Values
    is_rounded: bool
    fingerprint: str | None  # None for our own columns, which gneiss_models accounts for


def score_columns_in(names: Collection[str]) -> dict[Signal, list[str]]:
    """For each signal that these columns carry, its columns. Our own rule out the others, which may be older."""
    if column("models") in names:
        return {signal: [signal.column] for signal in BUILT_IN.values() if signal.column in names}
    found = {signal: [name for name in names if known.fullmatch(name)] for signal, known in KNOWN_NAMES.items()}
    return {signal: matches for signal, matches in found.items() if matches}


def _label_beside(score: str, names: Collection[str]) -> str | None:
    wanted = label_column(score)
    return next(
        (name for same in (str, str.lower) for name in names if same(name) == same(wanted) != same(score)), None
    )


def _is_ibms(names: Collection[str]) -> bool:
    """Anyone may call a column science_score. DPK's and IBM's files have a quality score with its label, too."""
    return any(
        KNOWN_NAMES[score_of(classifier)].fullmatch(name) and _label_beside(name, names)
        for classifier in QUALITY_CLASSIFIERS
        for name in names
    )


def _columns_by_signal(table: pa.Table, mapping: Mapping[str, str]) -> dict[Signal, list[str]]:
    columns = score_columns_in(table.column_names) | {BUILT_IN[signal]: [name] for signal, name in mapping.items()}
    if not columns:
        raise GneissError(
            f"None of these columns is a score that Gneiss Lab knows: {', '.join(table.column_names[:30])}. "
            "Map them to signals, or score the text with models."
        )
    classifiers = (name for origin in _stated_origins(table) for name in origin.fingerprints if name != TOKENIZER)
    stated = (signal for name in classifiers for signal in signals_of_classifier(name))
    return columns | {s: [s.column] for s in stated if s.column in table.column_names and s not in columns}


def _flatten_table(table: pa.Table, mapping: Mapping[str, str]) -> pa.Table:
    mapped = {name: values for name in mapping.values() if (values := find_field(table, name)) is not None}
    return pa.table(flattened(table) | mapped)


def score_faults(mapping: Mapping[str, str], table: pa.Table, texts: pa.Array | None) -> dict[int, str]:
    """The rows whose scores cannot be used. If many of a column's cannot, it is the wrong column, and this raises."""
    table = _flatten_table(table, mapping)
    faults: dict[int, str] = {}
    has_scores = np.zeros(len(table), bool)
    for signal, names in _columns_by_signal(table, mapping).items():
        for name in names if signal.kind != "category" else ():
            values, wrong = _numbers(table, name, signal)
            if len(wrong) > max(len(table) / 4, FEW_FAULTS):
                raise GneissError(next(iter(wrong.values())))
            faults |= wrong
            has_scores |= ~np.isnan(values)
    if texts is not None:
        is_empty = measure_texts(texts).is_blank
    else:
        reasons = table[column("reason")] if column("reason") in table.column_names else pa.nulls(len(table))
        is_empty = np.asarray(pc.equal(reasons.cast(pa.string()), "empty").fill_null(False))
    return dict.fromkeys(np.flatnonzero(~has_scores & ~is_empty).tolist(), "it has no scores") | faults


class ColumnScorer:
    """What it knows about the models grows as it sees rows."""

    notes: tuple[str, ...] = ()

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self._mapping = dict(mapping or {})
        for signal in self._mapping:
            if signal not in BUILT_IN:
                raise GneissError(f"There is no signal called {signal!r}. The signals are {', '.join(BUILT_IN)}.")
        self._hold_hq: set[str] = set()
        self._origins: set[Provenance] = set()
        self.signals: tuple[Signal, ...] = STANDARD
        self.rounded: tuple[str, ...] = ()

    @property
    def provenance(self) -> Provenance:
        shared = set.intersection(*({*origin.fingerprints.items()} for origin in self._origins or [_NO_MODELS]))
        first = min(self._origins or [_NO_MODELS], key=str)
        return Provenance(
            name=first.name, fingerprints={m: f for m, f in first.fingerprints.items() if (m, f) in shared}
        )

    def score(self, table: pa.Table, texts: pa.Array | None) -> pa.Table:
        table = _flatten_table(table, self._mapping)
        columns = _columns_by_signal(table, self._mapping)
        added = [signal for signal in columns if signal not in STANDARD]
        is_empty = np.zeros(len(table), bool) if texts is None else measure_texts(texts).is_blank
        labels = {s: table[s.column].cast(pa.string()).combine_chunks() for s in columns if s.kind == "category"}
        found = {s: self._best(table, s, names) for s, names in columns.items() if s not in labels}
        found = {
            signal: best
            for signal, best in found.items()
            if signal in added or not np.isnan(best.values[~is_empty]).all()
        }
        if found and not is_empty.all():
            so_far = self.signals if self._origins else (*STANDARD, *added)
            self.signals = tuple(signal for signal in so_far if signal in found or signal in labels)
            self.rounded = tuple(dict.fromkeys([*self.rounded, *(s.name for s in found if found[s].is_rounded)]))
            self._note_origin(table, found)
        values = {s: pa.array(best.values, mask=is_empty | np.isnan(best.values)) for s, best in found.items()} | labels
        return signal_table({signal: values[signal] for signal in columns if signal in values}, len(table))

    def _best(self, table: pa.Table, signal: Signal, names: list[str]) -> _Found:
        """Each row's value from an unrounded column, if it has one."""
        first, *others = sorted((self._read(table, signal, name) for name in names), key=lambda f: f.is_rounded)
        for other in others:
            fills = np.isnan(first.values) & ~np.isnan(other.values)
            is_rounded = first.is_rounded or (other.is_rounded and bool(fills.any()))
            first = _Found(np.where(fills, other.values, first.values), is_rounded, first.fingerprint)
        return first

    def _read(self, table: pa.Table, signal: Signal, name: str) -> _Found:
        values, faults = _numbers(table, name, signal)
        for fault in faults.values():
            raise GneissError(f"{fault[0].upper()}{fault[1:]}.")
        is_mapped = signal.name in self._mapping
        if name == signal.column and column("models") in table.column_names:
            return _Found(values, False, None)
        label = _label_beside(name, table.column_names) if signal.is_probability else None
        is_official = not is_mapped and _is_ibms(table.column_names) and (bool(label) or not signal.is_probability)
        fingerprint = OFFICIAL if is_official else digest(name)
        if not signal.is_probability:
            return _Found(values, False, fingerprint)
        labels = pa.nulls(len(table), pa.string()) if label is None else table[label].cast(pa.string())
        is_cc = pc.match_substring_regex(labels, "^(__label__)?cc$", ignore_case=True).fill_null(False).to_numpy(False)
        if (values[is_cc if label else ...] < 0.5).any() or (not label and (is_mapped or DCLMS_OWN.fullmatch(name))):
            self._hold_hq.add(name)
        if name in self._hold_hq or np.isnan(values).all():
            return _Found(values.clip(0, 1), False, fingerprint)
        if label is None:
            raise GneissError(
                f"{name} is never below 0.5 and has no label column beside it, so it may be the confidence of "
                f"either label. If it is P(hq), map it to {signal.name} yourself."
            )
        steps = values[~np.isnan(values)] * ROUNDING_STEPS
        is_rounded = bool((np.abs(steps - steps.round()) < 1e-4).all())
        # The middle of the floored step is on the right side of every threshold that three decimals can express.
        confidence = values + is_rounded * 0.5 / ROUNDING_STEPS
        return _Found(np.where(is_cc, 1 - confidence, confidence).clip(0, 1), is_rounded, fingerprint)

    def _note_origin(self, table: pa.Table, found: Mapping[Signal, _Found]) -> None:
        given = {s.model: f.fingerprint for s, f in found.items() if s.model and f.fingerprint}
        is_official = set(given.values()) == {OFFICIAL}
        for base in _stated_origins(table) or [Provenance(name=OFFICIAL if is_official else COLUMNS, fingerprints={})]:
            name = COLUMNS if self._mapping else base.name
            self._origins.add(Provenance(name=name, fingerprints=base.fingerprints | given))
        require_same_models(self._origins, self.signals)


_NO_MODELS = Provenance(name=COLUMNS, fingerprints={})


def _stated_origins(table: pa.Table) -> list[Provenance]:
    if column("models") not in table.column_names:
        return []
    texts = pc.unique(table[column("models")].cast(pa.string())).to_pylist()
    return [Provenance.parse(text or "") or _NO_MODELS for text in texts]


def _numbers(table: pa.Table, name: str, signal: Signal) -> tuple[Values, dict[int, str]]:
    """NaN where a row has no value; and for each row whose value is no score, why."""
    if name not in table.column_names:
        raise GneissError(f"There is no column called {name!r} to take {signal.name} from.")
    parsed = parse_numbers(table[name])
    values, faults = parsed.values.to_numpy(), describe_invalid_numbers(name, table[name], parsed.invalid_rows)
    highest = signal.highest
    for row in np.flatnonzero((values < -SLACK) | (values > highest + SLACK)).tolist():
        faults[row] = f"the column {name!r} holds {values[row]:g}, but {signal.name} lies from 0 to {highest:g}"
    return np.asarray(values.round() if signal.decimals == 0 else values), faults
