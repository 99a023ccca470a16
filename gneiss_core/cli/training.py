"""`gneiss train` and `gneiss judge`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import counted
from gneiss_core.cli import options
from gneiss_core.cli.terminal import confirm_overwrite, finish, progress_bar, say
from gneiss_core.training import defaults

if TYPE_CHECKING:
    from gneiss_core.documents.tables import ReadOptions
    from gneiss_core.samples.labels import Labels
    from gneiss_core.samples.sample import Sample
    from gneiss_core.training.train import Training

cli = typer.Typer(
    help="Train a classifier the way GneissWeb's were trained.", no_args_is_help=True, rich_markup_mode=None
)

Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE.bin", help="Its model card is written beside it.")
]
Marks = Annotated[list[str] | None, typer.Option(metavar="SAMPLE", help="Also learn from the marks on this sample.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N")]
Dimension = Annotated[int, typer.Option(min=1, metavar="N", help="fastText's dim.")]
Epochs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="By default 5, and more for a small training set.")
]
Workers = Annotated[int, typer.Option(min=1, metavar="N", help="More than one is faster, but not exactly repeatable.")]


@cli.command()
def topic(
    inputs: options.Inputs,
    label_column: Annotated[str, typer.Option(metavar="NAME", help="The column that holds each document's topic.")],
    positive: Annotated[
        list[str], typer.Option(metavar="LABEL", help="A label that is in the topic. May be repeated.")
    ],
    output: Output,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Not a negative either. By default, the four key topics' labels."),
    ] = None,
    label_separator: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Splits a value such as law;travel into labels. With none, nothing is split."
        ),
    ] = None,
    confidence_column: Annotated[str | None, typer.Option(metavar="NAME", help="How sure each label is.")] = None,
    min_confidence: Annotated[float, typer.Option(metavar="P")] = defaults.MIN_CONFIDENCE,
    count: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most documents of each class.")
    ] = defaults.TOPIC_COUNT,
    marks: Marks = None,
    text_column: options.TextColumn = None,
    encoding: options.Encoding = None,
    seed: Seed = 0,
    dimension: Dimension = defaults.DIMENSION,
    epochs: Epochs = None,
    workers: Workers = 1,
) -> None:
    """Train a topic classifier from a column of labels."""
    from gneiss_core.training.recipes import TopicRecipe
    from gneiss_core.training.train import Training

    recipe = TopicRecipe(
        options.with_pipes_saved(inputs),
        label_column,
        positive,
        exclude,
        confidence_column,
        min_confidence,
        count,
        label_separator,
    )
    _train(
        Training(recipe, _marked(marks), _build_read_options(text_column, encoding), seed, dimension, epochs, workers),
        output,
    )


@cli.command()
def quality(
    output: Output,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="Documents with a score from 1 to 5.")
    ] = None,
    positives: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT[=N]",
            help=f"A corpus that is all positive. Those without N share {defaults.WHOLE_POSITIVES:,}.",
        ),
    ] = None,
    score_column: Annotated[str, typer.Option(metavar="NAME")] = defaults.SCORE_COLUMN,
    good_from: Annotated[float, typer.Option(metavar="SCORE")] = defaults.GOOD_FROM,
    bad_up_to: Annotated[float, typer.Option(metavar="SCORE")] = defaults.BAD_UP_TO,
    scored_positives: Annotated[int, typer.Option(min=0, metavar="N")] = defaults.SCORED_POSITIVES,
    negatives: Annotated[int, typer.Option(min=0, metavar="N")] = defaults.QUALITY_NEGATIVES,
    marks: Marks = None,
    text_column: options.TextColumn = None,
    encoding: options.Encoding = None,
    seed: Seed = 0,
    dimension: Dimension = defaults.DIMENSION,
    epochs: Epochs = None,
    workers: Workers = 1,
) -> None:
    """Train a quality classifier. It learns from scored documents, corpora of good ones, and your marks."""
    from gneiss_core.training.recipes import QualityRecipe, counted_corpora
    from gneiss_core.training.train import Training

    recipe = QualityRecipe(
        options.with_pipes_saved(inputs or []),
        counted_corpora(positives or []),
        score_column,
        good_from,
        bad_up_to,
        scored_positives,
        negatives,
    )
    _train(
        Training(recipe, _marked(marks), _build_read_options(text_column, encoding), seed, dimension, epochs, workers),
        output,
    )


def _build_read_options(
    text_columns: list[str] | None, encoding: str | None, split: options.Split | None = None
) -> ReadOptions:
    from gneiss_core.documents.tables import ReadOptions

    return ReadOptions(tuple(text_columns or ()), (split or options.Split.file).value, encoding)


def _marked(names: list[str] | None) -> list[tuple[Sample, Labels]]:
    from gneiss_core.base.storage import home
    from gneiss_core.classifiers.choice import open_models
    from gneiss_core.samples.workspace import Workspace

    return Workspace(home()).labelled_samples(names or [], lambda: open_models("starter"))


def _train(training: Training, output: Path) -> None:
    from gneiss_core.training.train import files_of, train

    with progress_bar() as progress:
        card = train(training, output, progress)
    say(f"{card.summary} The precision-recall curve and the score distributions are in {files_of(output)[1]}.")
    finish(card.notes, card.unreadable)


def judge(
    inputs: options.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help=".parquet, .jsonl or .csv.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The language model to ask.")],
    base_url: Annotated[
        str,
        typer.Option(metavar="URL", envvar="OPENAI_BASE_URL", help="The endpoint."),
    ],
    api_key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variable that holds the key. For OpenAI, it is OPENAI_API_KEY."),
    ] = None,
    prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own prompt. It holds {text}, and asks for 'Score: N'.")
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=512, metavar="N", help="Requests at once.")] = 8,
    max_characters: Annotated[int, typer.Option(min=1, metavar="N", help="How much of a document is sent.")] = 6000,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
) -> None:
    """Have a language model rate each document. It gives an educational value from 1 to 5."""
    from gneiss_core.documents.finding import find_sources
    from gneiss_core.documents.reader import Reader, what_was_scored
    from gneiss_core.documents.writers import require_writable, write_file
    from gneiss_core.training.judge import PROMPT, Judge

    if not re.match("https?://.", base_url):
        raise GneissError("--base-url is an address such as http://localhost:8000/v1.")
    sources, notes = find_sources(options.with_pipes_saved(inputs))
    reading = _build_read_options(text_column, encoding, split)
    require_writable(output, sources)
    confirm_overwrite(output)
    wording = prompt.read_text(encoding="utf-8-sig", errors="replace") if prompt else PROMPT
    rater = Judge(base_url, model, wording, max_characters, concurrency, api_key_env)
    with progress_bar() as progress:
        # Reading twice costs nothing beside the requests, and finds a bad input before any is paid for.
        total = sum(map(len, first_pass := Reader.from_sources(sources, reading, progress)))
        reader = Reader(first_pass.plan)
        write_file(rater.annotate(reader, total, progress), output)
    say(
        f"Model-labelled {rater.scored:,} of {counted(total, 'document')}, with {counted(rater.asked, 'new request')}. "
        f"For {rater.invalid:,}, the reply held no valid score, so it is missing."
    )
    if rater.failures:
        say(f"{counted(len(rater.failures), 'request')} failed, the last with: {rater.failures[-1]}")
    finish([*notes, *reader.notes, *what_was_scored(reader.scored)], reader.unreadable)
    if rater.failures:
        raise GneissError("Some scores are missing. Run the same command again to ask only for those.")
