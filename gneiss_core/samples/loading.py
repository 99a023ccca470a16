"""From what a user names or uploads to a saved sample. The app and the command line both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from gneiss_core.base.access import Access
from gneiss_core.base.errors import GneissError
from gneiss_core.base.progress import Progress, Step, silent
from gneiss_core.base.storage import checked_name
from gneiss_core.base.wording import counted
from gneiss_core.classifiers.choice import absolute_choice
from gneiss_core.documents.finding import find_sources, is_remote
from gneiss_core.documents.planner import plan_input
from gneiss_core.documents.reader import Reader
from gneiss_core.documents.selection import select_parts
from gneiss_core.documents.sources import Source, with_short_names
from gneiss_core.documents.tables import ReadOptions
from gneiss_core.samples.building import DEFAULT_SIZE, build_sample, rescore_sample
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.workspace import Workspace
from gneiss_core.signals.recipe import Recipe
from gneiss_core.signals.scorer import open_scorer


@dataclass(frozen=True)
class SampleRequest:
    inputs: Sequence[str | Source]
    name: str
    recipe: Recipe
    size: int = DEFAULT_SIZE
    seed: int = 0
    workers: int | None = None


def load_sample(request: SampleRequest, workspace: Workspace, progress: Progress = silent) -> Sample:
    name = checked_name(request.name)
    folder = workspace.new_sample_folder(name)
    if (most := workspace.access.sample_documents) and request.size > most:
        raise GneissError(f"A visitor's sample can have up to {most:,} documents.")
    recipe = request.recipe.model_copy(update={"models": absolute_choice(request.recipe.models)})
    scorer = open_scorer(recipe.models, recipe.mapping, request.workers, progress)
    progress(Step("Finding files", 0, 0))
    sources, notes = find_sources(request.inputs, workspace.access)
    sources = with_short_names(sources)
    selection = select_parts(sources, request.size, request.seed, progress)
    plan = plan_input(selection.sources, recipe.read_options(), progress).complete(progress)
    origin = sources[0].name + (f" and {counted(len(sources) - 1, 'other file')}" if len(sources) > 1 else "")
    return build_sample(
        folder,
        name,
        plan,
        scorer,
        origin=origin,
        size=request.size,
        seed=request.seed,
        selection=selection,
        recipe=recipe.pin_text_columns(plan),
        notes=notes,
        progress=progress,
    )


def rescore(name: str, new_name: str, models: str, workspace: Workspace, progress: Progress = silent) -> Sample:
    """A copy of a sample with the same documents and new scores. The original keeps its own."""
    scorer = open_scorer(models, progress=progress)
    return rescore_sample(
        workspace.sample(name),
        workspace.new_sample_folder(new_name),
        new_name,
        scorer,
        absolute_choice(models),
        progress,
    )


def first_rows(item: str | Source, access: Access) -> pa.Table | None:
    """A look at a local input, to see what columns it has. Loading it will report any fault."""
    if isinstance(item, str) and is_remote(item):
        return None
    try:
        return next(
            iter(Reader.from_sources(find_sources([item], access).sources[:1], ReadOptions(text_is_optional=True)))
        ).table.slice(0, 100)
    except GneissError, OSError:
        return None
