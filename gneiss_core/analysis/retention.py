"""How much of a sample each setting keeps, and which documents two settings disagree on."""

from collections.abc import Sequence

import pandas as pd

from gneiss_core.analysis.counting import Subset, count_where, grouped, totals, with_shares
from gneiss_core.ensemble.presets import distinct_titles, setting_title
from gneiss_core.ensemble.rounding import at_step_end, undecidable_ranges
from gneiss_core.ensemble.setting import Setting, Shares
from gneiss_core.ensemble.sql import kept_sql
from gneiss_core.samples.sample import Sample


def retention(sample: Sample, settings: Sequence[Setting]) -> pd.DataFrame:
    """A row a setting: the documents and tokens that it keeps. One scan serves them all."""
    for setting in settings:
        sample.prepare(setting)
    verdicts = {f"kept_{index}": kept_sql(setting) for index, setting in enumerate(settings)}
    groups = grouped(sample, **verdicts)
    names = pd.DataFrame({"setting": distinct_titles(settings), "rule": [setting.rule for setting in settings]})
    return with_shares(names.join(totals(groups, groups[list(verdicts)].T)), sample)


def tied_to(sample: Sample, setting: Setting) -> Setting:
    """The setting with the models that it was tuned on, and the shares that it keeps of this sample."""
    kept = retention(sample, [setting]).iloc[0]
    tokens = round(kept["tokens_share"], 5) if sample.info.tokens else None
    shares = Shares(documents=round(kept["documents_share"], 5), tokens=tokens)
    return setting.changed(tuned_on=sample.info.models, tuned_shares=shares)


def verdict_subset(sample: Sample, setting: Setting, kept: bool) -> Subset:
    sample.prepare(setting)
    title = f"{'Kept' if kept else 'Dropped'} by {setting_title(setting.name)}"
    return Subset(setting, title, f"{'' if kept else 'NOT '}{kept_sql(setting)}")


def agreement(sample: Sample, first: Setting, second: Setting) -> pd.DataFrame:
    """Four rows: kept by both, by each alone, and by neither."""
    sample.prepare(first)
    sample.prepare(second)
    a, b = kept_sql(first), kept_sql(second)
    groups = grouped(sample, a=a, b=b)
    cases = [(True, True), (True, False), (False, True), (False, False)]
    first_title, second_title = (setting_title(setting.name) for setting in (first, second))
    names = {
        "id": ["both", "only_a", "only_b", "neither"],
        "title": ["Kept by both", f"Kept only by {first_title}", f"Kept only by {second_title}", "Kept by neither"],
        "condition": [f"{a} = {by_a} AND {b} = {by_b}" for by_a, by_b in cases],
    }
    counts = totals(groups, [(groups["a"] == by_a) & (groups["b"] == by_b) for by_a, by_b in cases])
    return with_shares(pd.DataFrame(names).join(counts), sample)


def undecided_documents(sample: Sample, setting: Setting) -> int:
    """How many verdicts hang on digits that a file of rounded scores does not have."""
    ranges = undecidable_ranges(setting, sample.info.rounded)
    lowest, highest = (kept_sql(at_step_end(setting, ranges, end)) for end in (0, 1))
    return count_where(sample, f"{lowest} != {highest}")
