"""Opens the model set that a user names, and remembers which one the app uses."""

import os
import re
from pathlib import Path

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.progress import Progress, silent
from gneiss_core.base.provenance import COLUMNS, OFFICIAL, STARTER, WITH_OWN, Provenance
from gneiss_core.base.storage import Record, expanded, home
from gneiss_core.classifiers import added, official
from gneiss_core.classifiers.bundled import BUNDLE_MARK, is_bundle, open_bundled
from gneiss_core.classifiers.folders import model_files, open_folder
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.starter import STARTER_MODELS

NOTHING_ADDED = "none"


class _Choice(Record):
    kind = "choice of models"

    models: str


def _choice_file() -> Path:
    return home() / "models" / "choice.json"


def chosen_models() -> str:
    """What `gneiss app --models` named, or else was last chosen in the app. An incomplete set is never a default."""
    choice = os.environ.get("GNEISS_MODELS") or (_choice_file().exists() and _Choice.read(_choice_file()).models)
    if not choice:
        return OFFICIAL if official.is_complete() else STARTER
    return STARTER if choice == OFFICIAL and not official.is_installed() else choice


def choose_models(choice: str, access: Access = HOST) -> None:
    access.require_host("change the models")
    open_models(choice)
    _Choice(models=absolute_choice(choice)).write(_choice_file())
    os.environ.pop("GNEISS_MODELS", None)


def open_models(choice: str, progress: Progress = silent) -> ModelSet:
    """`official`, `starter` or a folder, with all that the user has added; or as `starter+legal`, with only those.

    A bundle has just its own.
    """
    base, wanted = choice_parts(choice)
    if base == OFFICIAL:
        return added.with_added(official.open_official(), wanted)
    if base == STARTER:
        return added.with_added(open_folder(STARTER_MODELS, STARTER, progress), wanted)
    if is_bundle(bundle := expanded(base).absolute()):
        return open_bundled(bundle)
    return added.with_added(open_folder(Path(base), progress=progress), wanted)


def choice_parts(choice: str) -> tuple[str, list[str] | None]:
    found = re.fullmatch(r"(.+?)((?:\+[a-z][a-z0-9_]*)+)", choice)
    if not found or expanded(choice).exists():
        return choice, None
    return found[1], [name for name in found[2].split("+")[1:] if name != NOTHING_ADDED]


def absolute_choice(choice: str) -> str:
    """The same from any working folder."""
    return choice if choice_parts(choice)[0] in (OFFICIAL, STARTER, COLUMNS) else str(expanded(choice).absolute())


def choice_for(choice: str, models: Provenance) -> str:
    """What names these models now. The set that `choice` named then may have gained a replacement since."""
    base, have = choice_parts(choice)[0], added.fingerprints()
    replaced = [name for name in CLASSIFIERS if name in re.split(r"\W+", models.name.partition(WITH_OWN)[2])]
    if base == COLUMNS or {name for name in have if name in CLASSIFIERS} == set(replaced):
        return base
    return "+".join([base, *([*replaced, *(name for name in models.added if name in have)] or [NOTHING_ADDED])])


def installed_state(choice: str) -> str:
    """Changes whenever `open_models` would give other models, so that an open set can be kept until then."""
    base = choice_parts(choice)[0]
    if base not in (OFFICIAL, STARTER) and is_bundle(bundle := expanded(base)):
        return str((bundle / BUNDLE_MARK).stat().st_ctime_ns)
    files = {} if base in (OFFICIAL, STARTER) else model_files(expanded(base))
    return f"{official.installed()} {added.fingerprints()} {[path.stat().st_ctime_ns for path in files.values()]}"
