"""Messages and progress, on stderr."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.wording import counted

if TYPE_CHECKING:
    from gneiss_core.base.provenance import Provenance
    from gneiss_core.documents.problems import Unreadable


def say(message: str) -> None:
    print(printable_line(message), file=sys.stderr)


def printable_line(text: str) -> str:
    """File names, labels and parser messages can hold terminal escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def progress_bar(hidden: bool = False) -> Iterator[Progress]:
    if hidden or not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

    def show(step: Step) -> None:
        if [task.description for task in bar.tasks] != [step.stage]:
            for finished in bar.task_ids:
                bar.remove_task(finished)
            bar.add_task(step.stage, total=step.total or None, completed=step.done)
        bar.update(bar.task_ids[0], completed=step.done, total=step.total or None)

    with bar:
        yield show


def confirm_overwrite(path: Path) -> None:
    """Asks a person. In a script, -o overwrites as a redirection does."""
    if path.exists() and sys.stdin.isatty():
        typer.confirm(f"{path} exists. Replace it?", abort=True, err=True)


def say_counts(kept: int, dropped: int, unreadable: int, models: Provenance) -> None:
    say(
        f"Read {counted(kept + dropped + unreadable, 'row')}, scored by the {models.title}: "
        f"{kept:,} kept, {dropped:,} dropped, {unreadable:,} unreadable."
    )


def finish(notes: Iterable[str], unreadable: Unreadable) -> None:
    for line in [*notes, *unreadable.problems]:
        say(str(line))
    if unreadable:
        raise GneissError(f"{unreadable} Everything else was written.")
