"""Starts the app from any folder."""

from pathlib import Path

import gneiss_core


def app_script() -> Path:
    """A checkout has app.py beside the package, and a wheel has it inside."""
    package = Path(gneiss_core.__file__).parent
    packaged = package / "_app" / "app.py"
    return packaged if packaged.exists() else package.parent / "app.py"


def run_app(port: int | None, share: bool) -> None:
    from streamlit.web.cli import main

    options = ([f"--server.port={port}"] if port else []) + (["--server.address=0.0.0.0"] if share else [])
    main(["run", str(app_script()), *options], prog_name="streamlit")
