"""Imports point only towards the base."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LEVELS = [
    {"base", "starter"},
    {"documents", "classifiers"},
    {"signals"},
    {"ensemble"},
    {"samples", "corpus"},
    {"analysis"},
    {"charts"},
    {"export", "training"},
    {"ui", "api"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}
UI_LEVELS = ["server", "session", "widgets", "parts", "page_runner"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", sorted(p.stem for p in (ROOT / "gneiss_core").glob("[a-z]*")))
def test_direction(layer):
    for path in [*ROOT.glob(f"gneiss_core/{layer}/**/*.py"), *ROOT.glob(f"gneiss_core/{layer}.py")]:
        for package, *modules in imports(path):
            assert package != "streamlit" or layer == "ui", path
            if package == "gneiss_core" and modules and modules[0] != layer:
                assert LEVEL.get(modules[0], LEVEL["api"]) < LEVEL[layer], (path, modules)


@pytest.mark.parametrize("package", UI_LEVELS)
def test_ui_subpackage_imports_only_lower_ones(package):
    directory = ROOT / "gneiss_core/ui"
    assert {path.stem for path in directory.glob("[a-z]*") if path.suffix != ".svg"} == set(UI_LEVELS)
    for path in [*directory.glob(f"{package}/*.py"), *directory.glob(f"{package}.py")]:
        for modules in imports(path):
            if modules[:2] == ["gneiss_core", "ui"]:
                assert UI_LEVELS.index(modules[2]) <= UI_LEVELS.index(package), (path, modules)
            assert modules[:2] != ["streamlit", "proto"] or path.name == "request_queue.py", path
