"""One HTML file that can be sent without a cover note. It opens offline, fits a phone, and holds no script."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import jinja2

from gneiss_core.analysis.accuracy import accuracy, truth_of
from gneiss_core.analysis.amounts import Amount, project, share_of_corpus
from gneiss_core.analysis.browsing import examples
from gneiss_core.analysis.counting import usual_unit
from gneiss_core.analysis.gate_effects import reasons
from gneiss_core.analysis.inspection import RELATIONS
from gneiss_core.analysis.retention import retention, verdict_subset
from gneiss_core.analysis.scored_documents import read_rows
from gneiss_core.analysis.slices import COLUMN_PREFIX, hardest_hit, mix
from gneiss_core.analysis.solver import Solution, solve_alike
from gneiss_core.base import wording
from gneiss_core.base.names import TOPICS
from gneiss_core.base.provenance import STARTER
from gneiss_core.base.storage import readable_stem
from gneiss_core.charts import style
from gneiss_core.ensemble.presets import format_subject, setting_title
from gneiss_core.ensemble.recipe_gates import GATE_HELP, gate_title
from gneiss_core.ensemble.setting import Setting
from gneiss_core.export import plain_words
from gneiss_core.samples.labels import Labels
from gneiss_core.samples.sample import Sample

EXAMPLE_CHARACTERS = 700
REASONS, SLICES = 5, 12


@dataclass(frozen=True)
class Contents:
    """What the user chooses to put in."""

    note: str = ""
    against: Sequence[Setting] = ()
    budget: Amount | None = None  # to compare them at, as well
    by: Sequence[str] = ()  # dimensions
    quoted_rows: Sequence[int] = ()
    corpus: Amount | None = None
    labels: Labels = field(default_factory=Labels)
    only_random: bool = False  # of the labels


def report_name(sample: Sample, setting: Setting) -> str:
    return f"{readable_stem(setting_title(setting.name))}-on-{readable_stem(sample.info.name)}.html"


def clear_cases(sample: Sample, setting: Setting, count: int) -> list[int]:
    """So many kept documents, and so many dropped ones."""
    sides = (True, False) if count and sample.info.has_text else ()
    return [
        row
        for kept in sides
        for row in examples(sample, setting, verdict_subset(sample, setting, kept).condition, count, kept).rows
    ]


def solved_to_budget(sample: Sample, setting: Setting, contents: Contents) -> list[Solution]:
    if not (budget := contents.budget):
        return []
    share = share_of_corpus(budget, sample, contents.corpus)
    return [solve_alike(sample, one, share, budget.unit) for one in (setting, *contents.against)]


def report_html(sample: Sample, setting: Setting, contents: Contents | None = None) -> str:
    contents, unit = contents or Contents(), usual_unit(sample)
    settings = [setting, *contents.against]
    kept, solutions = retention(sample, settings), solved_to_budget(sample, setting, contents)
    solved = [solution.setting for solution in solutions]
    levelled = retention(sample, solved).assign(setting=kept["setting"]) if solved else None
    if truth := truth_of(sample, contents.labels, contents.only_random):
        kept = kept.join(accuracy(truth, settings).drop(columns="setting"))
        levelled = None if levelled is None else levelled.join(accuracy(truth, solved).drop(columns="setting"))
    quoted = read_rows(sample, contents.quoted_rows) if contents.quoted_rows else None

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"compact": wording.compact, "percent": wording.percent, "exact": wording.exact}
    return environment.get_template("report.html").render(
        title=kept["setting"][0],
        subject=format_subject(setting.name, sample.info.models),
        setting=setting,
        contents=contents,
        info=sample.info,
        unit=unit,
        requirements=plain_words.requirements(setting),
        departures=plain_words.departures(setting),
        kept=kept.to_dict("records"),
        levelled=levelled is not None and levelled.to_dict("records"),
        projection=project(sample, kept.iloc[0], unit, contents.corpus),
        hardest=hardest_hit(sample, setting, unit, contents.by).to_dict("records"),
        reasons=reasons(sample, setting).nlargest(REASONS, unit).to_dict("records"),
        mixes={
            name.removeprefix(COLUMN_PREFIX): mix(sample, [setting], name, unit, SLICES).to_dict("records")
            for name in contents.by
        },
        truth=truth,
        caveats=truth.caveats_for(settings),
        shortfalls=[(name, s.shortfall) for name, s in zip(kept["setting"], solutions, strict=False) if s.shortfall],
        documents=[(quoted.inspect(i, setting), quoted.places[i], quoted.text(i)) for i in range(len(quoted))]
        if quoted
        else [],
        example_characters=EXAMPLE_CHARACTERS,
        terms={gate_title(gate): GATE_HELP[gate] for gate in setting.gates if gate in GATE_HELP and gate not in TOPICS},
        relations=RELATIONS,
        is_starter=sample.info.models.base == STARTER,
        style=style,
        today=date.today(),
    )
