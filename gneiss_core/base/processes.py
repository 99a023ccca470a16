"""Running one of this package's modules in a process of its own."""

import os
import sys
from pathlib import Path
from typing import Any


def module_process(module: str, *arguments: str) -> dict[str, Any]:
    """Arguments for subprocess. The package need not be installed, and nothing is imported from the working folder."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "args": [sys.executable, "-P", "-m", module, *arguments],
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
    }
