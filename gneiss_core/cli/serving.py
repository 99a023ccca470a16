"""`gneiss app`."""

import os
from typing import Annotated

import typer

from gneiss_core.cli.terminal import progress_bar


def app(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="By default, the first free one from 8501.")
    ] = None,
    models: Annotated[str | None, typer.Option(metavar="SET", help="official, starter, or a folder of models.")] = None,
    share: Annotated[
        bool, typer.Option("--share", help="Let others in, as visitors, and print the owner's link.")
    ] = False,
    show: Annotated[
        list[str] | None, typer.Option(metavar="SAMPLE", help="A sample of yours that visitors may read.")
    ] = None,
    show_setting: Annotated[
        list[str] | None, typer.Option(metavar="SETTING", help="A saved setting of yours that visitors may use.")
    ] = None,
) -> None:
    """Open the app in a browser."""
    from gneiss_core.ui.server.launch import run_app
    from gneiss_core.ui.server.owners_link import fixed_token

    if models:
        from gneiss_core.classifiers.choice import open_models

        with progress_bar() as progress:
            open_models(models, progress)
        os.environ["GNEISS_MODELS"] = models
    fixed_token()
    if show or show_setting:
        from gneiss_core.base.storage import home
        from gneiss_core.samples.workspace import Workspace

        workspace = Workspace(home())
        if show:
            os.environ["GNEISS_SHOW"] = "\n".join(workspace.sample(name).info.name for name in show)
        if show_setting:
            os.environ["GNEISS_SHOW_SETTINGS"] = "\n".join(workspace.setting(name).name for name in show_setting)
    run_app(port, share)
