"""`gneiss score` and `gneiss sample`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gneiss_core.base.wording import counted
from gneiss_core.cli import options
from gneiss_core.cli.terminal import confirm_overwrite, finish, progress_bar, say, say_counts


def score(
    inputs: options.Inputs,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".parquet, .jsonl or .csv. By default, JSON Lines on stdout."
        ),
    ] = None,
    models: options.Models = "official",
    setting: options.SettingChoice = "gneissweb",
    mapping: options.Mapping = None,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
) -> None:
    """Add the scores and the verdict to every row, in order."""
    import pyarrow as pa

    from gneiss_core.base.kernels import all_cores
    from gneiss_core.base.storage import home
    from gneiss_core.documents.finding import find_sources
    from gneiss_core.documents.writers import require_writable, write_file, write_json_lines
    from gneiss_core.ensemble.deciding import ScoringRun
    from gneiss_core.samples.workspace import Workspace
    from gneiss_core.signals.scorer import open_scorer

    options.limit_threads(1)
    chosen, recipe = Workspace(home()).setting(setting), options.recipe(models, text_column, split, encoding, mapping)
    found = find_sources(options.with_pipes_saved(inputs))
    if output:
        require_writable(output, found.sources)
        confirm_overwrite(output)
    kept = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal kept
        for table in run:
            kept += sum(chunk.true_count for chunk in table["gneiss_kept"].chunks)
            yield table

    with progress_bar(hidden=not output and sys.stdout.isatty()) as progress:
        scorer = open_scorer(models, recipe.mapping, progress=progress)
        run = ScoringRun(found, recipe, scorer, chosen, workers or all_cores(), progress)
        if output:
            write_file(tables(), output)
        else:
            write_json_lines(tables(), sys.stdout.buffer)
            sys.stdout.flush()
    say_counts(kept, run.reader.documents - kept, run.reader.unreadable.rows, scorer.provenance)
    finish(run.notes, run.reader.unreadable)


def sample(
    inputs: options.Inputs,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="What the app will call it.")],
    size: Annotated[int, typer.Option(min=1, metavar="N", help="How many documents to draw.")] = 100_000,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same sample.")] = 0,
    models: options.Models = "official",
    mapping: options.Mapping = None,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
) -> None:
    """Draw a uniform sample, score it, and keep it for the app."""
    from gneiss_core.base.storage import home
    from gneiss_core.samples.loading import SampleRequest, load_sample
    from gneiss_core.samples.workspace import Workspace

    options.limit_threads(workers)
    recipe = options.recipe(models, text_column, split, encoding, mapping)
    request = SampleRequest(options.with_pipes_saved(inputs), name, recipe, size, seed, workers)
    with progress_bar() as progress:
        info = load_sample(request, Workspace(home()), progress).info
    say(
        f"Saved the sample {info.name!r}: {info.documents:,} of {'about ' if info.corpus_is_estimated else ''}"
        f"{counted(info.corpus_documents, 'document')}, scored by the {info.models.title}."
    )
    finish(info.notes, info.unreadable)
