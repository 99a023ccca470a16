"""`gneiss export` and `gneiss bundle`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gneiss_core.cli import options
from gneiss_core.cli.terminal import progress_bar, say


class Target(StrEnum):
    sql = "sql"
    dpk = "dpk"
    datatrove = "datatrove"
    spark = "spark"


def export(
    setting: Annotated[str, typer.Argument(metavar="SETTING", help="A preset, a saved setting or a setting file.")],
    to: Annotated[
        Target, typer.Option(help="DuckDB SQL, a Data Prep Kit filter, a datatrove pipeline or a Spark job.")
    ],
    models: Annotated[
        str | None,
        typer.Option(metavar="SET", help="For datatrove. By default, official, or starter if it was tuned on that."),
    ] = None,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
) -> None:
    """Print a setting in the terms of another tool."""
    from gneiss_core.base.storage import home
    from gneiss_core.export import pipelines
    from gneiss_core.samples.workspace import Workspace

    chosen = Workspace(home()).setting(setting)
    if to == Target.sql:
        print(pipelines.duckdb_sql(chosen), end="")
    elif to == Target.dpk:
        print(pipelines.dpk_configuration(chosen, text_column or ()), end="")
    elif to == Target.spark:
        print(pipelines.spark_job(chosen, text_column or ()), end="")
    else:
        recipe = options.recipe(pipelines.models_for(chosen, models), text_column, split, encoding, None)
        print(pipelines.datatrove_pipeline(chosen, recipe), end="")


def bundle(
    setting: Annotated[str, typer.Argument(metavar="SETTING", help="A preset, a saved setting or a setting file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    models: Annotated[
        str | None, typer.Option(metavar="SET", help="By default, official, or starter if it was tuned on that.")
    ] = None,
    text_column: options.TextColumn = None,
    split: options.SplitOption = None,
    encoding: options.Encoding = None,
) -> None:
    """Pack a setting for another machine. The folder has its models, and how the input is read."""
    from gneiss_core.base.storage import home
    from gneiss_core.export.bundle import SETTING_FILE, write_bundle
    from gneiss_core.export.pipelines import models_for
    from gneiss_core.samples.workspace import Workspace

    chosen = Workspace(home()).setting(setting)
    with progress_bar() as progress:
        write_bundle(
            chosen, options.recipe(models_for(chosen, models), text_column, split, encoding, None), output, progress
        )
    say(f"Use it with --models {output} --setting {output / SETTING_FILE}.")
