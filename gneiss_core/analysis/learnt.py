"""What a classifier has learnt: the words and pairs that move its scores most over a whole sample.

A sample has tens of millions of different pairs, too many to add up. So a part of it puts up some thousands of
candidates, and their contributions are then added up exactly, over every document.
"""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gneiss_core.base.errors import GneissError
from gneiss_core.base.kernels import read_only
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.provenance import TOKENIZER
from gneiss_core.classifiers.explanation import END_OF_TEXT, extremes, strongest_by_length
from gneiss_core.classifiers.folded_tables import empty_vocabulary
from gneiss_core.classifiers.kernel import Sums, insert_words, tally_terms
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.classifiers.usage import PUNCTUATION, Usage
from gneiss_core.documents.writers import write_file
from gneiss_core.samples.sample import Sample
from gneiss_core.signals.catalogue import score_of

CANDIDATES = 2000  # of each length and each sign
CANDIDATE_BYTES = 12_000_000
SHOWN = 50
WORD_EDGE = r"[ \t-\r\x00]"


def stored_terms(sample: Sample, classifier: str) -> pd.DataFrame | None:
    with suppress(OSError, pa.ArrowException):
        return pd.read_parquet(_file(sample, classifier), page_checksum_verification=True)
    return None


def learnt_terms(sample: Sample, models: ModelSet, classifier: str, progress: Progress = silent) -> pd.DataFrame:
    """A row a term, with its number of `words`, its `times`, and what it adds to the average document's log-odds."""
    if classifier not in sample.info.models.fingerprints or classifier == TOKENIZER or not sample.info.has_text:
        raise GneissError(f"The sample {sample.info.name!r} has no text that {classifier!r} has scored.")
    if (stored := stored_terms(sample, classifier)) is not None:
        return stored
    if sample.info.models.differences(models.provenance, [score_of(classifier)]):
        raise GneissError(
            f"That needs the {classifier} model that scored this sample, from the {sample.info.models.title}."
        )
    progress(Step("Choosing candidates", 0, 0))
    some = pa.concat_arrays(
        list(sample.map_texts(lambda texts: texts, "", silent, sample.spread_groups(CANDIDATE_BYTES)))
    )
    terms = pd.concat(islice(strongest_by_length(models.terms(some, classifier), CANDIDATES), 2), ignore_index=True)
    table, reach = empty_vocabulary(16 * len(terms) + 2, 4)
    numbers = read_only(np.arange(len(terms), dtype=np.float32)[:, None])
    insert_words(table, reach, terms["identity"].to_numpy(copy=True), numbers, 0)

    def tally(texts: pa.Array) -> Sums:
        found = models.terms(texts, classifier)
        return tally_terms(found.keys, found.values, table, reach, len(terms))

    sums, times = np.asarray(sum(sample.map_texts(tally, "Adding up", progress))).T
    terms = terms.assign(contribution=sums / sample.info.documents, times=times.astype(int))
    terms = terms[~terms["term"].str.endswith(END_OF_TEXT)][["term", "words", "times", "contribution"]]
    terms = pd.concat([extremes(terms[terms["words"] == length], SHOWN) for length in (1, 2)], ignore_index=True)
    if sample.folder.exists():
        write_file([pa.Table.from_pandas(terms)], _file(sample, classifier))
    return terms


def term_pattern(term: str, usage: Usage) -> str:
    """A regular expression for the documents in which fastText reads these words."""
    is_split = "split-punctuation" in usage.prepare
    edge = f"[ \\t-\\r\\x00{re.escape(PUNCTUATION)}]" if is_split else WORD_EDGE
    between = r"[ \t\v\f\r\x00]" if "newline-word" in usage.prepare else WORD_EDGE
    pattern, is_joinable = "(?i)" if "lowercase" in usage.prepare else "", None
    for word in term.split(" "):
        is_break = word == "<newline>" and "newline-word" in usage.prepare
        stands_alone = is_break or (is_split and word in PUNCTUATION)
        if is_joinable is None:
            pattern += "" if stands_alone else f"(?:^|{edge})"
        else:
            pattern += between + ("*" if stands_alone or is_joinable else "+")
        pattern, is_joinable = pattern + (r"\n" if is_break else re.escape(word)), stands_alone
    return pattern if is_joinable else f"{pattern}(?:$|{edge})"


def _file(sample: Sample, classifier: str) -> Path:
    return sample.folder / f"learnt-{classifier}-{sample.info.models.fingerprints[classifier]}.parquet"
