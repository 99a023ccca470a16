"""A folder of fastText files as a model set. It is folded on first use, and again when a file changes."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.provenance import TOKENIZER
from gneiss_core.base.storage import atomic, expanded, file_stem, home, writable_home
from gneiss_core.classifiers.model_file import read_model_file
from gneiss_core.classifiers.model_set import (
    TOKENIZER_FILE,
    Folded,
    Manifest,
    ModelSet,
    load_tokenizer,
    write_model_set,
)
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS
from gneiss_core.classifiers.usage import usage_of


def model_files(folder: Path) -> dict[str, Path]:
    """The classifiers and the tokenizer that a folder holds, by our names or the official ones."""
    if not folder.is_dir():
        raise GneissError(f"There is no folder of models at {folder}.")
    present = {path.name.lower(): path for path in folder.iterdir()}
    accepted = {name: (f"{name}.bin", f"{name}.ftz", OFFICIAL_CLASSIFIERS[name].file) for name in CLASSIFIERS}
    files = {}
    for model, names in {**accepted, TOKENIZER: (TOKENIZER_FILE,)}.items():
        matches = [present[name] for name in names if name in present]
        if len(matches) > 1:
            raise GneissError(f"{folder} holds both {matches[0].name} and {matches[1].name}. Keep one of them.")
        if matches:
            files[model] = matches[0]
    if not files:
        expected = ", ".join(f"{name}.bin" for name in CLASSIFIERS)
        raise GneissError(f"{folder} holds no models. Expected any of {expected} and {TOKENIZER_FILE}.")
    return files


def open_folder(folder: Path, name: str | None = None, progress: Progress = silent) -> ModelSet:
    folder = expanded(folder).resolve()
    name = name or f"folder {folder.name}"
    files = model_files(folder)
    states = [(path.name, (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in files.values()]
    stamp = repr((Manifest.model_fields["format"].default, name, states))
    place = Path(
        "models", "folded", file_stem(f"{folder.name} {name} {folder}"), hashlib.sha256(stamp.encode()).hexdigest()[:16]
    )
    with suppress(GneissError):
        return ModelSet.open(home() / place)
    cache = (target := writable_home() / place).parent
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):
        with suppress(GneissError):  # absent or damaged: the originals are at hand, so fold them
            return ModelSet.open(target)
        for outdated in cache.iterdir():
            shutil.rmtree(outdated, ignore_errors=True)
        with atomic(target) as draft:
            _fold_files(files, name, draft, progress)
        return ModelSet.open(target)


def _fold_files(files: dict[str, Path], name: str, target: Path, progress: Progress) -> None:
    # Check every file before the slow work on any of them.
    models = {model: read_model_file(path) for model, path in files.items() if model != TOKENIZER}
    usages = {model: usage_of(file, model) for model, file in models.items()}
    if TOKENIZER in files:
        load_tokenizer(files[TOKENIZER])
    folded = {}
    done, total = 0, sum(path.stat().st_size for path in files.values())
    for model, file in models.items():
        progress(Step("Folding models", done, total))
        folded[model] = Folded.of(file, model, usages[model][0])
        done += file.path.stat().st_size
    write_model_set(
        target, name, folded, files.get(TOKENIZER), [note for _, notes in usages.values() for note in notes]
    )
