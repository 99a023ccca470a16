"""`gneiss models`."""

from pathlib import Path
from typing import Annotated

import typer

from gneiss_core.base.errors import GneissError
from gneiss_core.cli.terminal import printable_line, progress_bar, say

cli = typer.Typer(
    help="Install the official models, and add classifiers of your own.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME]...",
        help="dclm, quality, technology, science, medical, education or tokenizer; by default, all of these. "
        "`remove` also takes an added classifier.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


@cli.command()
def get(names: Names = None) -> None:
    """Download, fold and check the official models. Run it again to continue."""
    from gneiss_core.classifiers import official

    with progress_bar() as progress:
        official.get(names or official.MODELS, progress)
    show()


@cli.command()
def add(
    location: Annotated[
        str,
        typer.Argument(
            metavar="FILE|FOLDER",
            help="A fastText classifier, hf://owner/repo[@revision]/model.bin, or a folder of official files.",
        ),
    ],
    name: Annotated[str | None, typer.Option(help="What to call your classifier. By default, its file's name.")] = None,
    positive: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL[=WEIGHT]", help="A label that counts for the score, with a weight up to 1. Repeatable."
        ),
    ] = None,
    prepare: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="lowercase, split-punctuation, newline-word, or none. Repeatable."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Add any fastText classifier, or official files that you have. The files stay where they are."""
    from gneiss_core.base.storage import expanded
    from gneiss_core.classifiers import added, official

    def install(replace: bool) -> None:
        with progress_bar() as progress:
            notes = official.add(Path(location), progress, replace=replace)
        for note in notes:
            say(note)

    if not expanded(location).is_dir():
        with progress_bar() as progress:
            name = name or added.suggested_name(location)
            notes = added.add(location, name, positive=positive or (), prepare=prepare, progress=progress)
        for note in notes:
            say(note)
    elif name or positive or prepare:
        raise GneissError("--name, --positive and --prepare are for one classifier, and this is a folder.")
    else:
        try:
            install(yes)
        except official.WouldReplace as question:
            typer.confirm(f"{question} Replace what is installed?", abort=True, err=True)
            install(True)
    show()


@cli.command("list")
def show() -> None:
    """Show the official models, and the classifiers that you added."""
    from gneiss_core.classifiers import added, official

    for row in official.status():
        print(f"{row['Model']:<11} {row['Status']:<24} {row['Fingerprint']:<13} {row['Source']}")
    usages = added.usages()
    for name, fingerprint in added.fingerprints().items():
        print(f"{name:<11} {'Added':<24} {fingerprint:<13} {printable_line(str(usages.get(name, '')))}")


@cli.command()
def remove(names: Names = None, yes: Yes = False) -> None:
    """Remove installed official models or added classifiers. Samples keep their scores."""
    from gneiss_core.classifiers import added, official

    which = ", ".join(names) if names else "all the official models"
    if not yes:
        typer.confirm(f"Remove {which}?", abort=True, err=True)
    own = [name for name in names or [] if name in added.names()]
    if others := [name for name in names or official.MODELS if name not in own]:
        official.remove(others)
    for name in own:
        added.remove(name)
    say(f"Removed {which}.")
