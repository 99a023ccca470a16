"""The commands that run over a whole corpus."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import compact, counted, percent
from gneiss_core.cli import options
from gneiss_core.cli.terminal import finish, progress_bar, say, say_counts

if TYPE_CHECKING:
    from gneiss_core.corpus.receipts import Receipt
    from gneiss_core.corpus.runner import Outcome
    from gneiss_core.corpus.shards import Work

Folder = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="A new folder, or one to continue in.")]
Ray = Annotated[str | None, typer.Option(metavar="[ADDRESS]", help="Run on Ray; without an address, a local one.")]
PartOption = Annotated[str | None, typer.Option(metavar="I/N", help="Do one of N shares of the work. I counts from 0.")]
RAY_ADDRESS = re.compile(r"auto|local|ray://.+|[\w.\[\]:-]+:\d+")


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --ray is given one."""
    following = [*arguments[1:], ""]
    return [
        "--ray=local" if argument == "--ray" and not RAY_ADDRESS.fullmatch(after) else argument
        for argument, after in zip(arguments, following, strict=False)
    ]


def filter_corpus(
    inputs: options.Inputs,
    output: Folder,
    models: options.Models = "official",
    setting: options.SettingChoice = "gneissweb",
    dropped: Annotated[bool, typer.Option("--dropped", help="Also write DIR/dropped/, with the reasons.")] = False,
    scores: Annotated[bool, typer.Option("--scores", help="Add the columns that `gneiss score` adds.")] = False,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Add the mix by this column to report.json.")] = None,
    ray: Ray = None,
    part: PartOption = None,
    mapping: options.Mapping = None,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
) -> None:
    """Write the kept documents to DIR/kept/, a shard for a shard. Run it again to continue."""
    from gneiss_core.base.storage import home
    from gneiss_core.corpus.filter_records import Totals
    from gneiss_core.corpus.filtering import Filtering
    from gneiss_core.ensemble.setting import Shares
    from gneiss_core.samples.workspace import Workspace
    from gneiss_core.signals.scorer import open_scorer

    chosen, recipe = Workspace(home()).setting(setting), options.recipe(models, text_column, split, encoding, mapping)
    with progress_bar() as progress:
        scorer = open_scorer(models, recipe.mapping, progress=progress)
    work = Filtering.of(chosen, recipe, scorer, dropped, scores, by)
    outcome = _run(work, inputs, output, part, workers, ray)
    totals, origin = Totals.of(outcome.receipts), work.models_of(outcome.receipts) or scorer.provenance
    say_counts(totals.kept.documents, totals.dropped.documents, totals.unreadable_rows, origin)
    if totals.read.tokens:
        say(f"Kept {compact(totals.kept.tokens)} of {compact(totals.read.tokens)} tokens.")
    if chosen.tuned_shares and (read := totals.kept + totals.dropped).documents:
        shares = Shares.model_validate(totals.kept.shares_of(read))
        say(f"That is {shares}. When it was tuned, the setting kept {chosen.tuned_shares}.")
    finish(outcome.notes, outcome.unreadable)


def dedup(
    inputs: options.Inputs,
    output: Folder,
    length: Annotated[int, typer.Option(metavar="N", help="The tokens in a window.")] = 50,
    tokenizer: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="On the hub, a file, or starter, which needs no network.")
    ] = "openai-community/gpt2",
    ray: Ray = None,
    part: PartOption = None,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
    workers: options.Workers = None,
) -> None:
    """Cut repeated passages out of each shard, into DIR/documents/. Run it again to continue."""
    from gneiss_core.corpus.byte_tokenizer import ByteTokenizer
    from gneiss_core.corpus.deduplicating import Deduplicating, DedupOrder
    from gneiss_core.corpus.repeats import require_length

    require_length(length)
    opened = ByteTokenizer.open(tokenizer)
    order = DedupOrder(
        length=length,
        tokenizer=opened.fingerprint,
        text_column=tuple(text_column or ()),
        split=(split or options.Split.file).value,
        encoding=encoding,
    )
    outcome = _run(work := Deduplicating(order, opened), inputs, output, part, workers, ray)
    report = work.report(outcome.receipts, [])
    before, after = report.before, report.after
    lost = before.characters - after.characters
    say(
        f"Removed {lost:,} of {counted(before.characters, 'character')} ({percent(lost / max(before.characters, 1))}), "
        f"leaving {compact(after.tokens)} of {compact(before.tokens)} tokens."
    )
    changed = "" if report.changed_documents is None else f"{report.changed_documents:,} had text removed and "
    emptied_count = before.documents - after.documents
    say(f"Of {counted(before.documents, 'document')}, {changed}{emptied_count:,} became empty.")
    finish(outcome.notes, outcome.unreadable)


def _run[Finished: Receipt](
    work: Work[Finished], inputs: list[str], output: str, part: str | None, workers: int | None, ray: str | None
) -> Outcome[Finished]:
    from gneiss_core.corpus.output_folder import OutputFolder, Part
    from gneiss_core.corpus.runner import run_corpus
    from gneiss_core.documents.finding import find_sources

    numbers = re.fullmatch(r"(\d{1,6})/(\d{1,6})", part or "0/1")
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise GneissError(f"--part takes I/N with I from 0 to N - 1, such as 0/8, and not {part!r}.")
    options.limit_threads(1)
    found = find_sources(options.with_pipes_saved(inputs), output=output)
    with progress_bar() as progress:
        outcome = run_corpus(
            work, found, OutputFolder(output, Part(*map(int, numbers.groups()))), workers, ray, progress
        )
    if outcome.shards_left:
        say(f"Part {part} is done. The other parts have {counted(outcome.shards_left, 'shard')} left.")
    elif part:
        say("All the parts are done, and these figures are for all of them.")
    return outcome
