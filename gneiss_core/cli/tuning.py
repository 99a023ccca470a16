"""The commands that work on a saved sample."""

from pathlib import Path
from typing import Annotated

import typer

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import compact, exact, percent
from gneiss_core.cli import options
from gneiss_core.cli.terminal import confirm_overwrite, printable_line, say

SampleName = Annotated[str, typer.Argument(metavar="SAMPLE", help="A saved sample, or Demo.")]
Corpus = Annotated[
    str | None, typer.Option(metavar="SIZE", help='The size of the whole corpus, such as "15 T tokens".')
]


def solve(
    sample: SampleName,
    budget: Annotated[str, typer.Argument(metavar="BUDGET", help='Such as "40% of tokens" or "2 T tokens".')],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="SETTING.json", help="Its name becomes the setting's.")
    ],
    setting: options.SettingChoice = "gneissweb",
    move: Annotated[
        list[str] | None, typer.Option(metavar="THRESHOLD", help="Repeatable. By default, dclm and quality.")
    ] = None,
    within: Annotated[str | None, typer.Option(metavar="COLUMN", help="Keep the budget of each of its values.")] = None,
    at_least: Annotated[
        str | None, typer.Option(metavar="SHARE", help="With --within: meet the total, and keep this much of each.")
    ] = None,
    corpus: Corpus = None,
    models: options.Models = "official",
) -> None:
    """Find the thresholds that keep a budget. Writes them as a setting."""
    from gneiss_core import api
    from gneiss_core.analysis.amounts import parse_amount
    from gneiss_core.analysis.slices import dimension_called, slices
    from gneiss_core.ensemble.setting import MOST_SLICES

    confirm_overwrite(output)
    opened, unit = api.load_sample(sample, models=models), parse_amount(budget).unit
    solution = api.solve(opened, budget, setting, move, corpus, within, at_least)
    solution.setting.changed(name=output.stem).write(output)
    values = ", ".join(f"{name} {exact(solution.setting.thresholds[name])}" for name in solution.moved)
    print(f"Keeps {solution.setting.tuned_shares}, with {'the overall thresholds ' if within else ''}{values}.")
    if within:
        for row in slices(opened, solution.setting, dimension_called(opened, within), unit, MOST_SLICES).to_dict(
            "records"
        ):
            print(
                printable_line(
                    f"{percent(row[f'{unit}_share']):>7} of {compact(row['size']):>8} {unit}  {row['title']}"
                )
            )
    for note in solution.notes:
        say(note)
    if solution.shortfall:
        raise GneissError(f"The budget is out of reach. {solution.shortfall} The closest setting was written.")


def report(
    sample: SampleName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html")],
    setting: options.SettingChoice = "gneissweb",
    against: Annotated[list[str] | None, typer.Option(metavar="SETTING", help="To compare with. Repeatable.")] = None,
    budget: Annotated[
        str | None, typer.Option(help='Also compare them when each keeps this, such as "30% of tokens".')
    ] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="To show the mix by. Repeatable.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Your own words, which come first.")] = "",
    examples: Annotated[
        int, typer.Option(min=0, max=50, metavar="N", help="Quote N kept and N dropped documents.")
    ] = 0,
    corpus: Corpus = None,
    models: options.Models = "official",
) -> None:
    """Write one HTML file about a setting. It needs no cover note."""
    from gneiss_core import api
    from gneiss_core.analysis.amounts import parse_amount, parse_corpus_size
    from gneiss_core.analysis.slices import dimension_called
    from gneiss_core.base.storage import atomic, home
    from gneiss_core.export.report import Contents, clear_cases, report_html
    from gneiss_core.samples.workspace import Workspace

    confirm_overwrite(output)
    opened, chosen = api.load_sample(sample, models=models), api.load_setting(setting)
    contents = Contents(
        note=note,
        against=[api.load_setting(other) for other in against or ()],
        budget=parse_amount(budget) if budget else None,
        by=[dimension_called(opened, name) for name in by or ()],
        quoted_rows=clear_cases(opened, chosen, examples),
        corpus=parse_corpus_size(corpus) if corpus else None,
        labels=Workspace(home()).labels(opened),
    )
    with atomic(output) as draft:
        draft.write_text(report_html(opened, chosen, contents), encoding="utf-8")
    say(f"Wrote {output}. It opens in any browser.")
