"""One folder with all that another machine needs to run a setting."""

from pathlib import Path

from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, silent
from gneiss_core.base.provenance import COLUMNS, models_behind
from gneiss_core.base.storage import atomic
from gneiss_core.classifiers.bundled import BUNDLE_MARK, copy_models
from gneiss_core.classifiers.choice import open_models
from gneiss_core.ensemble.setting import Setting
from gneiss_core.signals.from_text import signals_of
from gneiss_core.signals.recipe import BundledRecipe, Recipe

SETTING_FILE = "setting.json"


def write_bundle(setting: Setting, recipe: Recipe, folder: Path, progress: Progress = silent) -> None:
    if recipe.models == COLUMNS:
        raise GneissError(
            "Scores from a file's columns need no models, so there is nothing to bundle. Copy the setting."
        )
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise GneissError(f"{folder} exists. Name a new folder.")
    models = open_models(recipe.models, progress).only(models_behind(setting.signals))
    setting.require_usable(models.provenance, signals_of(models))
    with atomic(folder) as draft:
        draft.mkdir()
        copy_models(models, draft)
        setting.changed(tuned_on=models.provenance).write(draft / SETTING_FILE)
        BundledRecipe(text_columns=recipe.text_columns, split=recipe.split, encoding=recipe.encoding).write(
            draft / BUNDLE_MARK
        )
