"""From a recipe to a .bin file with its model card."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

from gneiss_core.base.access import HOST, Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.storage import atomic, home
from gneiss_core.classifiers.folded_tables import FoldedTables
from gneiss_core.classifiers.folding import fold
from gneiss_core.classifiers.model_file import read_model_file
from gneiss_core.classifiers.model_set import fingerprint
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.samples.labels import Labels
from gneiss_core.samples.sample import Sample
from gneiss_core.training.card import Card, SourceUse
from gneiss_core.training.defaults import DIMENSION
from gneiss_core.training.evaluation import Evaluation
from gneiss_core.training.examples import CC, HQ, Examples, balanced
from gneiss_core.training.fitting import fit
from gneiss_core.training.recipes import Gathering, QualityRecipe, TopicRecipe

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 10_000  # of each class
# fastText's five epochs leave a small training set far from learnt.
FEWEST_EPOCHS, MOST_EPOCHS, FEWEST_UPDATES = 5, 100, 100_000
LEARNING_RATE = 0.5
CARD_SUFFIX = ".card.json"


@dataclass(frozen=True)
class Training:
    recipe: QualityRecipe | TopicRecipe
    marks: Sequence[tuple[Sample, Labels]] = ()
    read_options: ReadOptions = field(default_factory=ReadOptions)
    seed: int = 0
    dimension: int = DIMENSION
    epochs: int | None = None
    workers: int = 1  # on more, fastText's threads race, and no seed makes the result repeatable


def trained_folder() -> Path:
    """Where the app puts what it trains."""
    return home() / "models" / "trained"


def files_of(model: Path) -> tuple[Path, Path, Path]:
    return model, model.with_suffix(".md"), model.with_suffix(CARD_SUFFIX)


def train(training: Training, output: Path, progress: Progress = silent, access: Access = HOST) -> Card:
    access.require_host("train models")
    if output.suffix != ".bin":
        raise GneissError(f"The name of a fastText model ends in .bin, and {output.name!r} does not.")
    for path in files_of(output):
        if path.exists():
            raise GneissError(f"{path} exists. Choose another name, or delete it first.")
    with atomic(output) as draft:
        lines = draft.with_name("examples.txt")
        with draft.with_name("candidates").open("w+b") as store:
            gathering = Gathering(Examples(store, training.seed), progress, training.read_options)
            for sample, labels in training.marks:
                gathering.take_marks(sample, labels)
            training.recipe.gather(gathering)
            count, held_out, is_positive = _split(gathering, lines, progress)
        draft.with_name("candidates").unlink()

        epochs = training.epochs or min(max(FEWEST_UPDATES // count, FEWEST_EPOCHS), MOST_EPOCHS)
        options = {"wordNgrams": 2, "dim": training.dimension, "minCount": 2, "epoch": epochs, "lr": LEARNING_RATE}
        options |= {"seed": training.seed, "thread": training.workers}
        fit(lines, draft, options, progress)

        progress(Step("Testing", 0, 0))
        scores = FoldedTables.merge([fold(read_model_file(draft), "hq")]).probabilities(held_out)[:, 0]
        card = Card(
            name=output.stem,
            trained=date.today(),
            fingerprint=fingerprint(draft),
            options=options,
            sources=[
                SourceUse(title=p.title, is_positive=p.is_positive, found=p.offered, used=p.used)
                for p in gathering.pools
            ],
            held_out=len(held_out),
            evaluation=Evaluation.of(is_positive, scores),
            notes=gathering.notes,
            unreadable=gathering.unreadable,
        )
    _, markdown, record = files_of(output)
    with atomic(markdown) as draft:
        draft.write_text(card.markdown(), encoding="utf-8")
    card.write(record)
    return card


def _split(gathering: Gathering, lines: Path, progress: Progress) -> tuple[int, pa.Array, np.ndarray]:
    """Writes the training lines. Returns their number, and the held-out texts with their classes."""
    positives, negatives = balanced(gathering.pools)
    for pool in gathering.pools:
        if pool.used < pool.wanted:
            reason = "there are no more" if pool.used == len(pool.places) else "the classes are balanced"
            gathering.notes.append(
                f"Used {pool.used:,} from {pool.title}, and not the full {pool.wanted:,}, since {reason}."
            )
    held = min(round(len(positives) * HELD_OUT_SHARE), MOST_HELD_OUT)
    random = np.random.default_rng(min(positives))
    test, rest = [], []
    for label, places in ((HQ, positives), (CC, negatives)):
        keys = sorted(places)
        shuffled = [places[keys[index]] for index in random.permutation(len(keys))]
        test += [gathering.examples.read(place) for place in shuffled[:held]]
        rest += [(label, place) for place in shuffled[held:]]
    with lines.open("wb") as file:
        for done, index in enumerate(random.permutation(len(rest))):
            label, place = rest[index]
            file.write(label + gathering.examples.read(place) + b"\n")
            if done % 5000 == 0:
                progress(Step("Shuffling", done, len(rest), "documents"))
    return len(rest), pa.array(test, pa.large_string()), np.arange(2 * held) < held
