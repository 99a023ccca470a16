"""All the signals of a batch of texts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer

from gneiss_core.base.provenance import models_behind
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.signals.catalogue import BUILT_IN, STANDARD, Signal, signals_of_classifier
from gneiss_core.signals.readability import TextShape, measure_texts


class Texts:
    """What signals are measured from. Each part is worked out once, and only if a signal asks for it."""

    def __init__(self, texts: pa.Array, models: ModelSet, workers: int | None) -> None:
        self.shape: Callable[[], TextShape] = cache(lambda: measure_texts(texts, workers))
        self.tokens: Callable[[], NDArray[np.int64]] = cache(
            lambda: count_tokens(texts, cast(CompiledTokenizer, models.tokenizer))
        )


def signals_of(models: ModelSet) -> tuple[Signal, ...]:
    have = models.provenance.fingerprints
    built_in = [signal for signal in BUILT_IN.values() if signal.model is None or signal.model in have]
    added = []
    for name in models.classifiers:
        given = model.signal_names(name) if (model := models.general_model(name)) else [name]
        added += [
            replace(signal, labels=model.description.labels) if model and signal.kind == "category" else signal
            for signal in signals_of_classifier(name)
            if signal.name in given
        ]
    return tuple({signal.name: signal for signal in (*built_in, *added)}.values())


def score_texts(
    texts: pa.Array, models: ModelSet, workers: int | None = None, wanted: Sequence[Signal] | None = None
) -> pa.Table:
    """One column a signal, by default for all that the models give. It is null for a blank text."""
    wanted, measured = signals_of(models) if wanted is None else wanted, Texts(texts, models, workers)
    classified = models.classify(texts, workers, models_behind(wanted))
    values = {signal: signal.measure(measured) if signal.measure else classified[signal.name] for signal in wanted}
    return signal_table(
        {s: pa.array(found, s.arrow_type, mask=measured.shape().is_blank) for s, found in values.items()}, len(texts)
    )


def signal_table(signals: Mapping[Signal, pa.Array], rows: int) -> pa.Table:
    """The standard signals, and then the others."""
    columns = {**dict.fromkeys(STANDARD, pa.nulls(rows)), **signals}
    return pa.table({signal.column: values.cast(signal.arrow_type) for signal, values in columns.items()})


def count_tokens(texts: pa.Array, tokenizer: CompiledTokenizer) -> NDArray[np.int64]:
    # A tokenizer.json may ask for padding or truncation, and either would falsify the count.
    encodings = tokenizer.encode_batch(
        texts.fill_null("").to_pylist(), add_special_tokens=False, padding=None, truncation=None
    )
    return np.fromiter(map(len, encodings), np.int64, len(encodings))
