"""A set of classifiers and a tokenizer, folded once and kept in a folder that opens at once."""

import hashlib
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import pyarrow as pa
from filelock import FileLock
from numpy.typing import NDArray
from pydantic import Field
from tokenizers import CompiledTokenizer, Tokenizer

from gneiss_core.base.checksums import seal, verify
from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS, digest
from gneiss_core.base.provenance import FINGERPRINT_LENGTH, TOKENIZER, WITH_OWN, Provenance
from gneiss_core.base.storage import Record, put_in_place, scratch_folder
from gneiss_core.base.wording import listed
from gneiss_core.classifiers.explanation import Explanation, explanation_of
from gneiss_core.classifiers.folded_tables import FoldedTables, Terms
from gneiss_core.classifiers.folding import FoldedModel, fits_a_lane, fold
from gneiss_core.classifiers.general_model import Description, GeneralModel, table_files
from gneiss_core.classifiers.kernel import LANES
from gneiss_core.classifiers.model_file import ModelFile, read_model_file
from gneiss_core.classifiers.usage import Usage, plain_positives

MANIFEST = "models.json"
TOKENIZER_FILE = "tokenizer.json"


class Manifest(Record):
    kind = "list of folded models"

    format: int = 2
    provenance: Provenance
    lanes: tuple[str, ...] = Field(max_length=LANES)
    general: dict[str, Description] = Field(default_factory=dict)
    usages: dict[str, Usage] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unfolded: dict[str, Path] = Field(default_factory=dict)  # the files that format 1 left to the library

    @property
    def files(self) -> list[str]:
        lanes = [f"{table.name}.npy" for table in fields(FoldedTables)] if self.lanes else []
        tokenizer = [TOKENIZER_FILE] if TOKENIZER in self.provenance.fingerprints else []
        return [*lanes, *chain.from_iterable(map(table_files, self.general)), *tokenizer]


@dataclass(frozen=True)
class ModelSet:
    folder: Path
    manifest: Manifest
    tables: FoldedTables | None
    general: Mapping[str, GeneralModel]
    tokenizer: CompiledTokenizer | None
    added: tuple[ModelSet, ...] = ()

    @classmethod
    def open(cls, folder: Path, added: tuple[ModelSet, ...] = ()) -> Self:
        manifest = Manifest.read(folder / MANIFEST)
        verify(folder, manifest.files)
        if manifest.unfolded:
            manifest = _fold_what_format_1_left(folder)
        return cls(
            folder,
            manifest,
            FoldedTables.open(folder) if manifest.lanes else None,
            {
                n: GeneralModel.open(folder, n, about, manifest.usages.get(n, Usage()))
                for n, about in manifest.general.items()
            },
            load_tokenizer(folder / TOKENIZER_FILE) if TOKENIZER in manifest.provenance.fingerprints else None,
            added,
        )

    @property
    def provenance(self) -> Provenance:
        own = self.manifest.provenance
        added = {name: digest for other in self.added for name, digest in other.provenance.fingerprints.items()}
        replaced = [name for name in added if name in CLASSIFIERS]
        name = f"{own.name}{WITH_OWN}{listed(replaced)}" if replaced else own.name
        return Provenance(name=name, fingerprints=own.fingerprints | added)

    @cached_property
    def _homes(self) -> dict[str, int]:
        """Which of (self, *added) scores each classifier."""
        sets = enumerate((self, *self.added))
        return {name: place for place, models in sets for name in (*models.manifest.lanes, *models.general)}

    @property
    def classifiers(self) -> list[str]:
        return list(self._homes)

    def home_of(self, classifier: str) -> ModelSet:
        return (self, *self.added)[self._homes[classifier]]

    def general_model(self, classifier: str) -> GeneralModel | None:
        return self.home_of(classifier).general.get(classifier)

    def only(self, wanted: Collection[str]) -> ModelSet:
        """Without the added classifiers that a job has no use for."""
        return replace(self, added=tuple(m for m in self.added if m.provenance.fingerprints.keys() & wanted))

    def terms(self, texts: pa.Array, classifier: str) -> Terms:
        if model := self.general_model(classifier):
            return model.terms(texts)
        home = self.home_of(classifier)
        return cast(FoldedTables, home.tables).terms(texts, home.manifest.lanes.index(classifier))

    def usage(self, classifier: str) -> Usage:
        return self.home_of(classifier).manifest.usages.get(classifier, Usage())

    def explain(self, text: str, classifier: str) -> Explanation:
        return explanation_of(text, self.terms(pa.array([text]), classifier), self.usage(classifier))

    def classify(
        self, texts: pa.Array, workers: int | None = None, wanted: Collection[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """The signals of these classifiers, by name. Others may come along where they cost nothing."""
        found: dict[str, NDArray[Any]] = {}
        for place, models in enumerate((self, *self.added)):
            needed = {
                name for name, home in self._homes.items() if home == place and (wanted is None or name in wanted)
            }
            if models.tables is not None and needed & set(models.manifest.lanes):
                found.update(zip(models.manifest.lanes, models.tables.probabilities(texts, workers).T, strict=False))
            for name in needed & models.general.keys():
                found |= models.general[name].classify(texts, name, workers)
        return found

    def folded(self, classifier: str) -> Folded:
        """One model by itself, so that a set can gain or lose a model without the original files."""
        home = self.home_of(classifier)
        model = home.general.get(classifier) or cast(FoldedTables, home.tables).unmerge(
            home.manifest.lanes.index(classifier)
        )
        return Folded(model, self.usage(classifier), self.provenance.fingerprints[classifier])


class Folded(NamedTuple):
    model: FoldedModel | GeneralModel
    usage: Usage
    fingerprint: str

    @classmethod
    def of(cls, file: ModelFile, name: str, usage: Usage) -> Folded:
        """The fingerprint is the file's own where the file alone says how it is used."""
        model = fold(file, next(iter(usage.positive))) if fits_a_lane(file, usage) else GeneralModel.fold(file, usage)
        stamp = fingerprint(file.path)
        is_plain = usage == Usage(positive=plain_positives(file, name))
        return cls(model, usage, stamp if is_plain else digest(stamp + usage.model_dump_json()))


def write_model_set(
    folder: Path, set_name: str, models: Mapping[str, Folded], tokenizer: Path | None, notes: Sequence[str] = ()
) -> None:
    folder.mkdir()
    lanes = {name: one.model for name, one in models.items() if isinstance(one.model, FoldedModel)}
    general = {name: one.model for name, one in models.items() if isinstance(one.model, GeneralModel)}
    fingerprints = {name: one.fingerprint for name, one in models.items()}
    if lanes:
        FoldedTables.merge(list(lanes.values())).save(folder)
    for name, model in general.items():
        model.save(folder, name)
    if tokenizer:
        fingerprints[TOKENIZER] = fingerprint(shutil.copyfile(tokenizer, folder / TOKENIZER_FILE))
    manifest = Manifest(
        provenance=Provenance(name=set_name, fingerprints=fingerprints),
        lanes=tuple(lanes),
        general={name: model.description for name, model in general.items()},
        usages={name: one.usage for name, one in models.items()},
        notes=tuple(notes),
    )
    manifest.write(folder / MANIFEST)
    seal(folder, manifest.files)


def _fold_what_format_1_left(folder: Path) -> Manifest:
    """The originals go last, so that an interruption loses nothing."""
    with FileLock(folder / "lock"), scratch_folder(folder) as scratch:
        old = Manifest.read(folder / MANIFEST)
        general, usages = dict(old.general), dict(old.usages)
        for name, path in old.unfolded.items():
            file = read_model_file(folder / path)
            model = GeneralModel.fold(file, Usage(positive=plain_positives(file, name)))
            model.save(scratch, name)
            general[name], usages[name] = model.description, model.usage
            for table in table_files(name):
                put_in_place(scratch / table, folder / table)
        manifest = Manifest(provenance=old.provenance, lanes=old.lanes, general=general, usages=usages)
        seal(folder, manifest.files)
        manifest.write(folder / MANIFEST)
        for path in old.unfolded.values():
            (folder / path.name).unlink(missing_ok=True)
    return manifest


def load_tokenizer(path: Path) -> CompiledTokenizer:
    try:
        return Tokenizer.from_file(path).compile()
    except (OSError, ValueError) as error:
        raise GneissError(f"{path} is not a tokenizer that can be loaded: {error}") from error


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:FINGERPRINT_LENGTH]
