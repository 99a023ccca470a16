"""The `gneiss` command. Heavy libraries are imported inside the commands, so that --help answers at once."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from gneiss_core.base.errors import GneissError, as_user_error
from gneiss_core.cli import corpus, exporting, models, scoring, serving, training, tuning
from gneiss_core.cli.terminal import say

cli = typer.Typer(
    help="Tune the GneissWeb quality filter, and filter a corpus with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@cli.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        from importlib import metadata

        print(metadata.version("gneiss-lab"))
        raise typer.Exit


for command in (serving.app, scoring.score, scoring.sample, tuning.solve, tuning.report):
    cli.command()(command)
cli.command("filter")(corpus.filter_corpus)
for job in (corpus.dedup, exporting.export, exporting.bundle, training.judge):
    cli.command()(job)
cli.add_typer(training.cli, name="train")
cli.add_typer(models.cli, name="models")


def main() -> None:
    # Loading the libraries makes many objects that never become garbage. Searching them is wasted time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        cli(corpus.with_ray_address(sys.argv[1:]))
    except (GneissError, OSError) as error:
        say(f"Error: {as_user_error(error)}")
        sys.exit(1)
