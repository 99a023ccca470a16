"""Records each load while it runs, so that one that a restart cut off can be reported."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gneiss_core.base.storage import list_abandoned_scratch, scratch_folder

LOADS_DIRECTORY, NAME_FILE = "loads", "name.txt"


@contextmanager
def record_load(workspace_root: Path, sample_name: str) -> Iterator[None]:
    """This also forgets the loads that were interrupted earlier."""
    with scratch_folder(workspace_root / LOADS_DIRECTORY) as directory:
        (directory / NAME_FILE).write_text(sample_name, encoding="utf-8")
        yield


def list_interrupted_loads(workspace_root: Path) -> list[str]:
    names = []
    for directory in list_abandoned_scratch(workspace_root / LOADS_DIRECTORY):
        with suppress(OSError):
            names.append((directory / NAME_FILE).read_text(encoding="utf-8"))
    return names


def forget_interrupted_loads(workspace_root: Path) -> None:
    for directory in list_abandoned_scratch(workspace_root / LOADS_DIRECTORY):
        shutil.rmtree(directory, ignore_errors=True)
