"""The installed official models. Only their folded form is kept.

Each model is folded and checked into `staged/`, and only then is its download freed. The staged models and
the installed ones are then merged into a new numbered folder, and the highest number is the set. So an
interruption at any point loses nothing, and a reader never meets half a set.
"""

import filecmp
import hashlib
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.provenance import OFFICIAL, TOKENIZER
from gneiss_core.base.storage import SCRATCH_PREFIX, atomic, discard, expanded, home
from gneiss_core.base.wording import listed
from gneiss_core.classifiers import fetching
from gneiss_core.classifiers.folders import model_files
from gneiss_core.classifiers.installing import write_classifier
from gneiss_core.classifiers.model_file import read_model_file
from gneiss_core.classifiers.model_set import (
    MANIFEST,
    TOKENIZER_FILE,
    Manifest,
    ModelSet,
    fingerprint,
    load_tokenizer,
    write_model_set,
)
from gneiss_core.classifiers.published import OFFICIAL_CLASSIFIERS, STARCODER_MERGES, STARCODER_PROBE, TOKENIZER_SOURCES
from gneiss_core.classifiers.usage import usage_of
from gneiss_core.starter import STARTER_MODELS

MODELS = (*CLASSIFIERS, TOKENIZER)


def _root() -> Path:
    return home() / "models" / OFFICIAL


def _generations() -> list[Path]:
    return sorted((path.parent for path in _root().glob(f"[0-9]*/{MANIFEST}")), key=lambda folder: int(folder.name))


def _staged() -> list[Path]:
    return sorted(path.parent for path in _root().glob(f"staged/[!.]*/{MANIFEST}"))


def is_installed() -> bool:
    return bool(_generations())


def is_complete() -> bool:
    manifest = installed()
    return manifest is not None and manifest.provenance.fingerprints.keys() >= set(MODELS)


def installed() -> Manifest | None:
    generations = _generations()
    return Manifest.read(generations[-1] / MANIFEST) if generations else None


def status() -> list[dict[str, str]]:
    """A row a model, for people to read."""
    manifest = installed()
    fingerprints = manifest.provenance.fingerprints if manifest else {}
    sources = {name: published.repository for name, published in OFFICIAL_CLASSIFIERS.items()}
    return [
        {
            "Model": name,
            "Status": "Installed" if name in fingerprints else "Not installed",
            "Fingerprint": fingerprints.get(name, ""),
            "Source": sources.get(name, "StarCoder"),
        }
        for name in MODELS
    ]


def open_official() -> ModelSet:
    if not _generations():
        raise GneissError(
            "The official models are not installed. Download them with `gneiss models get`, "
            "or use the small built-in ones with `--models starter`."
        )
    try:
        return ModelSet.open(_generations()[-1])
    except GneissError as error:
        raise GneissError(f"{error} To start afresh, run `gneiss models remove` and `gneiss models get`.") from error


def get(models: Collection[str] = MODELS, progress: Progress = silent, access: Access = HOST) -> None:
    """Downloads those of these models that are not installed yet."""
    access.require_host("download models")
    _require_known(models)
    with _changing(progress):
        manifests = [installed(), *(Manifest.read(folder / MANIFEST) for folder in _staged())]
        have = {model for manifest in filter(None, manifests) for model in manifest.provenance.fingerprints}
        folder = _root() / "downloads"
        progress(Step("Asking the hub", 0, 0))
        plans = {
            name: fetching.plan_download(OFFICIAL_CLASSIFIERS[name], folder)
            for name in CLASSIFIERS
            if name in models and name not in have
        }
        fetching.require_space(list(plans.values()), _root())
        for number, (name, download) in enumerate(plans.items(), 1):
            title = f"{name} ({number} of {len(plans)})"
            fetching.fetch(download, f"Downloading {title}", progress)
            progress(Step(f"Folding and checking {title}", 0, 0))
            _stage(name, download.path)
            fetching.free(download)
        if TOKENIZER in models and TOKENIZER not in have:
            _get_tokenizer(folder, progress)


class WouldReplace(GneissError):
    """A question for the user: the installed models' originals may be gone, and are a long download."""


def add(folder: Path, progress: Progress = silent, access: Access = HOST, *, replace: bool = False) -> list[str]:
    """Installs the files that have their published names, which stay where they are. Returns notes on the others."""
    access.require_host("add models")
    found = model_files(expanded(folder))
    published = {model: source.file for model, source in OFFICIAL_CLASSIFIERS.items()}
    files = {model: path for model, path in found.items() if path.name.lower() == published.get(model, TOKENIZER_FILE)}
    notes = []
    if others := [path.name for model, path in found.items() if model not in files]:
        notes.append(
            f"Only files with their published names count as official, which leaves out {listed(others)}. "
            f"To score with your own models, use `--models {folder}`, or Your own models on the Models page."
        )
        if files.keys() <= {TOKENIZER}:
            raise GneissError(notes[0])
    with _changing(progress):
        have = manifest.provenance.fingerprints if (manifest := installed()) else {}
        progress(Step("Comparing with the installed models", 0, 0))
        files = {model: path for model, path in files.items() if model not in have or have[model] != fingerprint(path)}
        if not replace and (replaced := [model for model in files if model in have]):
            raise WouldReplace(f"The files in {folder} differ from the installed {listed(replaced)}.")
        for done, (name, path) in enumerate(files.items()):
            progress(Step("Folding and checking", done, len(files), "files"))
            _stage(name, path)
    return notes


def remove(models: Collection[str] = MODELS, access: Access = HOST) -> None:
    access.require_host("remove models")
    _require_known(models)
    with _locked():
        if set(models) == set(MODELS):
            for folder in filter(Path.is_dir, sorted(_root().iterdir())):
                _retire(folder)
        else:
            _merge(leaving_out=models)


def _require_known(models: Collection[str]) -> None:
    for name in models:
        if name not in MODELS:
            raise GneissError(f"There is no official model called {name!r}. They are {', '.join(MODELS)}.")


def _get_tokenizer(folder: Path, progress: Progress) -> None:
    failures = []
    for published in TOKENIZER_SOURCES:
        try:
            download = fetching.plan_download(published, folder)
            fetching.fetch(download, "Downloading the tokenizer", progress)
            try:
                return _stage(TOKENIZER, download.path)
            finally:
                fetching.free(download)
        except GneissError as error:
            failures.append(str(error))
    raise GneissError(f"StarCoder's tokenizer could not be had from any of its sources. {' '.join(failures)}")


def _require_starcoder(path: Path) -> None:
    text, count = STARCODER_PROBE
    found_count = len(load_tokenizer(path).encode(text, add_special_tokens=False, padding=None, truncation=None))
    merges = json.loads(path.read_bytes())["model"].get("merges", [])
    lines = "\n".join(merge if isinstance(merge, str) else " ".join(merge) for merge in merges)
    if (hashlib.sha256(lines.encode()).hexdigest(), found_count) != (STARCODER_MERGES, count):
        raise GneissError(f"{path} is not StarCoder's tokenizer, and GneissWeb's token band holds for no other.")


def _stage(name: str, path: Path) -> None:
    target = _root() / "staged" / name
    if name == TOKENIZER:
        _require_starcoder(path)
        _retire(target)
        with atomic(target) as draft:
            write_model_set(draft, OFFICIAL, {}, path)
    elif filecmp.cmp(path, STARTER_MODELS / f"{name}.bin", shallow=False):
        raise GneissError(f"{path} is one of the starter models, not an official one.")
    else:
        file = read_model_file(path)
        usage, _ = usage_of(file, name, prepare=())  # as DPK runs them
        with atomic(target) as temporary_path:
            write_classifier(file, name, usage, OFFICIAL, temporary_path)
            discard(target)


def _merge(leaving_out: Collection[str] = ()) -> None:
    generations, staged = _generations(), _staged()
    if staged or leaving_out:
        _write_generation(generations[-1:] + staged, leaving_out)
        for folder in generations + staged:
            _retire(folder)


def _write_generation(folders: list[Path], leaving_out: Collection[str]) -> None:
    # A staged model comes later in the list, and so replaces an installed one.
    homes = {name: folder for folder in folders for name in Manifest.read(folder / MANIFEST).provenance.fingerprints}
    homes = {name: homes[name] for name in MODELS if name in homes and name not in leaving_out}
    if homes:
        # Opened one at a time, or all their tables would be in memory during the merge.
        models = {name: ModelSet.open(folder).folded(name) for name, folder in homes.items() if name != TOKENIZER}
        number = 1 + max((int(folder.name) for folder in _root().glob("[0-9]*")), default=0)
        with atomic(_root() / str(number)) as draft:
            write_model_set(draft, OFFICIAL, models, homes[TOKENIZER] / TOKENIZER_FILE if TOKENIZER in homes else None)


def _retire(folder: Path) -> None:
    """Windows can neither move nor delete tables that are mapped. Without its manifest, the folder is just litter."""
    (folder / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked() -> Iterator[None]:
    _root().mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(_root() / "lock", timeout=0):
            for leftover in list(_root().glob(f"**/{SCRATCH_PREFIX}*")):
                shutil.rmtree(leftover, ignore_errors=True)
            for litter in set(_root().glob("[0-9]*")) - set(_generations()):
                _retire(litter)
            yield
    except Timeout as error:
        raise GneissError("The official models are being changed by another command or tab. Wait for it.") from error


@contextmanager
def _changing(progress: Progress) -> Iterator[None]:
    """Whatever was staged gets installed, even if a later model fails or the user cancels."""
    with _locked():
        try:
            yield
            progress(Step("Merging the models", 0, 0))
        finally:
            _merge()
