"""A model set in a folder that can be copied to another machine, and used there read-only."""

import shutil
from pathlib import Path

from gneiss_core.base.checksums import seal
from gneiss_core.classifiers.model_set import MANIFEST, ModelSet

BUNDLE_MARK = "recipe.json"


def is_bundle(folder: Path) -> bool:
    return (folder / BUNDLE_MARK).is_file() and (folder / "models").is_dir()


def copy_models(models: ModelSet, bundle: Path) -> None:
    for target, one in [("models", models), *((f"added-{n}", other) for n, other in enumerate(models.added))]:
        (bundle / target).mkdir()
        for name in (MANIFEST, *one.manifest.files):
            shutil.copyfile(one.folder / name, bundle / target / name)
        seal(bundle / target, one.manifest.files)


def open_bundled(bundle: Path) -> ModelSet:
    added = sorted(bundle.glob("added-*"), key=lambda folder: (len(folder.name), folder.name))
    return ModelSet.open(bundle / "models", tuple(map(ModelSet.open, added)))
