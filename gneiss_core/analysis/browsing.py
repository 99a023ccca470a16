"""Finding documents of a sample: by filter, order and search, or near a threshold."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gneiss_core.analysis.counting import TOKEN_COUNT, Unit
from gneiss_core.analysis.scored_documents import ScoredDocuments, read_rows
from gneiss_core.analysis.sweep import possible_verdicts
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Job, Progress
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import kept_sql, number_sql
from gneiss_core.samples.sample import ROW, Sample
from gneiss_core.signals.catalogue import TOKEN_RATE, TOKENS, Signal

PAGE_SIZE = 15
# Steps of the golden ratio. Neighbours in a file are often alike, and this puts them on different pages.
SPREAD = f"(({ROW} + 1) * 2654435769) & 4294967295"
NO_LETTER, MARK = r"[^\pL\pN_]", "\ufdd0"
WORD_START, WORD_END, IGNORE_CASE = f"(?:^|{NO_LETTER})", f"(?:$|{NO_LETTER})", "(?i)"


def search_pattern(typed: str) -> str:
    """Return RE2 for plain text, for "whole words", or for /a regular expression/, which only /i makes ignore case."""
    if match := re.fullmatch(r"/(.+)/(i?)", typed, re.DOTALL):
        try:
            pc.match_substring_regex([""], match[1])
        except pa.ArrowInvalid as error:
            raise GneissError(f"{str(error).rstrip('.')}.") from error
        # RE2's \b knows only ASCII letters.
        words = re.fullmatch(r"\\b(\w(?:[\w ]*\w)?)\\b", match[1])
        return IGNORE_CASE * bool(match[2]) + (f"{WORD_START}{words[1]}{WORD_END}" if words else match[1])
    if (inner := typed[1:-1]).strip() and typed[0] in '"“' and typed[-1] in '"”':
        return IGNORE_CASE + WORD_START + r"\s+".join(map(re.escape, inner.split())) + WORD_END
    return IGNORE_CASE + re.escape(typed)


def get_search_hint(pattern: str) -> str | None:
    if re.search(r"(?<!\\)(\\\\)*\\[bBwW]", pattern):
        return r'Here \b and \w know only ASCII letters. For others, use \pL, or search for "whole words".'
    return None


def pieces_around_matches(text: str, pattern: str, max_characters: int) -> list[str]:
    """Return text and matches in turn, up to about `max_characters` after the start of the first match.

    The search's own engine finds one match in linear time, but all of them in up to quadratic time.
    """
    data = text.replace(MARK, "").encode()
    if (offset := pc.find_substring_regex([data.decode()], pattern)[0].as_py()) < 0:
        return [text]
    before, window = data[:offset].decode(), data[offset:].decode()[:max_characters]
    context = before[-1:]  # for ^ and \b
    marked = pc.replace_substring_regex([context + window], pattern, rf"{MARK}\0{MARK}")[0].as_py()
    if pattern.removeprefix(IGNORE_CASE).startswith(WORD_START):  # Whole words are found by what stands around them.
        marked = re.sub(rf"{MARK}([^\w{MARK}]?)([^{MARK}]*?)([^\w{MARK}]?){MARK}", rf"\1{MARK}\2{MARK}\3", marked)
    first, *others = marked.split(MARK) if MARK in marked else (context, window, "")  # The match outruns the window.
    return [before[:-1] + first, *others]


class Scan:
    """Looks for a regular expression in the background. What is found so far can be shown at once."""

    def __init__(self, sample: Sample, pattern: str) -> None:
        self.sample, self.pattern = sample, pattern
        self._found: list[np.ndarray] = [np.zeros(0, np.int64)]
        self.job = Job("Search", self._run)

    @property
    def rows(self) -> pa.Table:
        if self.job.error:
            raise self.job.error
        return pa.table({ROW: np.concatenate(list(self._found))})

    def _run(self, progress: Progress) -> None:
        def matches(texts: pa.Array) -> pa.Array:
            return pc.match_substring_regex(texts, self.pattern)

        done = 0
        for found in self.sample.map_texts(matches, "Searching", progress):
            self._found.append(done + pc.indices_nonzero(found).to_numpy().astype(np.int64))
            done += len(found)


@dataclass(frozen=True)
class Search:
    conditions: tuple[str, ...] = ()
    scan: Scan | None = None
    order_by: Signal | None = None
    descending: bool = True

    def count(self, sample: Sample) -> int:
        return int(self._query(sample, "count(*) AS n")["n"][0])

    def kept_share(self, sample: Sample, setting: Setting, unit: Unit) -> float:
        weight = TOKEN_COUNT if unit == "tokens" else 1
        share = self._query(sample, f"sum({weight} * {kept_sql(setting)}::INT) / sum({weight}) AS share")["share"]
        return float(share.astype(float)[0])

    def page(self, sample: Sample, number: int) -> list[int]:
        """The rows on a page, counted from 1."""
        order = f"{self.order_by.column} {'DESC' if self.descending else 'ASC'} NULLS LAST, " if self.order_by else ""
        in_file_order = order or self.scan  # so that later matches do not push earlier ones aside
        tail = f"ORDER BY {order}{ROW if in_file_order else SPREAD} LIMIT {PAGE_SIZE} OFFSET {PAGE_SIZE * (number - 1)}"
        return self._query(sample, ROW, tail)[ROW].tolist()

    def _query(self, sample: Sample, selection: str, tail: str = "") -> pd.DataFrame:
        conditions, tables = ["true", *self.conditions], {}
        if self.scan:
            conditions.append(f"{ROW} IN (FROM matches)")
            tables["matches"] = self.scan.rows
        return sample.query(f"SELECT {selection} FROM signals WHERE ({') AND ('.join(conditions)}) {tail}", **tables)


def page_count(documents: int) -> int:
    return max(-(-documents // PAGE_SIZE), 1)


def range_conditions(signal: Signal, low: float | None, high: float | None) -> list[str]:
    bounds = {">=": low, "<=": high}
    return [
        f"{signal.column} {operator} {number_sql(bound)}" for operator, bound in bounds.items() if bound is not None
    ]


def nearest_rows(sample: Sample, setting: Setting, threshold: str, count: int) -> tuple[list[int], list[int]]:
    """The rows just above a threshold and those just below it, nearest first, of those whose verdict it decides."""
    sample.prepare(setting)
    definition = setting.definitions[threshold]
    signal, decides = definition.signal.column, " != ".join(possible_verdicts(setting, [threshold]).values())
    above = f"{signal} {definition.above} {number_sql(setting.thresholds[threshold])}"
    higher, lower = (
        sample.query(
            f"SELECT {ROW} FROM signals WHERE {decides} AND {side} ORDER BY {signal} {order}, {ROW} LIMIT {count}"
        )
        for side, order in ((above, "ASC"), (f"NOT ({above})", "DESC"))
    )
    return higher[ROW].tolist(), lower[ROW].tolist()


def examples(sample: Sample, setting: Setting, condition: str, count: int, descending: bool) -> ScoredDocuments:
    """Clear cases of a readable length: those that the rule's first two signals rank highest, or lowest."""
    sample.prepare(setting)
    first = {d.signal: d for d in list(setting.used_thresholds.values())[:2]}
    ranks = " + ".join(
        f"rank() OVER (ORDER BY {signal.column} "
        f"{'DESC' if d.operator.startswith('>') == descending else 'ASC'} NULLS LAST)"
        for signal, d in first.items()
    )
    # Ordinary prose, since a table or another language tells a newcomer little.
    ordinary = f"{TOKENS.column} BETWEEN 150 AND 700 AND {TOKEN_RATE.column} < 0.31"
    candidates = f"SELECT * FROM signals WHERE {condition} ORDER BY {ROW} LIMIT 2000"
    order = f"coalesce({ordinary}, false) DESC, {ranks}, {ROW}"
    return read_rows(
        sample, sample.query(f"SELECT {ROW} FROM ({candidates}) ORDER BY {order} LIMIT {count}")[ROW].tolist()
    )
