"""The options that several commands share."""

import atexit
import shutil
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gneiss_core.base.errors import GneissError

if TYPE_CHECKING:
    from gneiss_core.documents.sources import Source
    from gneiss_core.signals.recipe import Recipe


class Split(StrEnum):
    file = "file"
    line = "line"
    paragraph = "paragraph"


Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...", help="Files, folders, globs, - for stdin, or addresses such as hf://... and s3://...."
    ),
]
Models = Annotated[
    str,
    typer.Option(
        metavar="SET", help="official, starter, columns (the input's own scores), a folder of models, or a bundle."
    ),
]
Mapping = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="SIGNAL=COLUMN", help="With --models columns, take a signal from this column."),
]
SettingChoice = Annotated[str, typer.Option(metavar="NAME|FILE", help="A preset, a saved setting or a setting file.")]
TextColumn = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="The column of text; a.b for a nested field. Repeat it for files that differ."),
]
SplitOption = Annotated[
    Split | None, typer.Option(help="What makes one document in .txt and .md files. By default, the file.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of CSV and plain text, such as cp1251. By default, it is detected.")
]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use. By default, all.")]


def recipe(
    models: str, text_columns: list[str] | None, split: Split | None, encoding: str | None, pairs: list[str] | None
) -> Recipe:
    from gneiss_core.signals.recipe import Recipe

    for pair in pairs or []:
        if "=" not in pair:
            raise GneissError(f"--map takes SIGNAL=COLUMN, such as quality=my_score, not {pair!r}.")
    mapping = dict(pair.split("=", 1) for pair in pairs or [])
    given = Recipe(models=models, text_columns=tuple(text_columns or ()), encoding=encoding, mapping=mapping)
    given = given.with_bundled_options()
    return given.model_copy(update={"split": split.value}) if split else given


def with_pipes_saved(inputs: list[str]) -> list[str | Source]:
    """Most formats must be read more than once or out of order, so a pipe is copied to disk until the command ends."""
    from gneiss_core.base.storage import scratch_folder, writable_home
    from gneiss_core.documents.sources import Source

    def saved(location: str) -> Source:
        scratch = ExitStack()
        atexit.register(scratch.close)
        name = "stdin" if location in ("-", "/dev/stdin") else Path(location).name
        copy = scratch.enter_context(scratch_folder(writable_home())) / name
        with open(0 if location == "-" else location, "rb", closefd=location != "-") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        return replace(Source.from_path(copy), name=name, path=None)

    return [
        saved(item) if item == "-" or Path(item).is_fifo() or Path(item).is_char_device() else item for item in inputs
    ]


def limit_threads(workers: int | None) -> None:
    """The tokenizer's limit is for the whole process, so it is set here. Where batches run in parallel, it is 1."""
    import tokenizers

    tokenizers.set_max_threads(workers)
