"""The built-in sample of model-written documents. It is scored afresh for each model set."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from gneiss_core.base.errors import GneissError
from gneiss_core.base.storage import writable_home
from gneiss_core.classifiers.model_set import ModelSet
from gneiss_core.documents.planner import plan_input
from gneiss_core.documents.sources import Source
from gneiss_core.samples.building import build_sample
from gneiss_core.samples.sample import Sample, SampleInfo
from gneiss_core.signals.catalogue import BUILT_IN
from gneiss_core.signals.scorer import ModelScorer
from gneiss_core.starter import DEMO_DOCUMENTS

DEMO = "Demo"


def demo_sources() -> list[Source]:
    return [Source.from_upload(path.name, path.read_bytes()) for path in sorted(DEMO_DOCUMENTS.glob("*.jsonl"))]


def _intact(folder: Path) -> Sample:
    sample = Sample.open(folder)
    sample.verify()
    return sample


def demo_sample(models: ModelSet) -> Sample:
    files = sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in DEMO_DOCUMENTS.iterdir())
    stamp = repr((SampleInfo.model_fields["format"].default, str(models.provenance), list(BUILT_IN), files))
    folder = writable_home() / "demo" / hashlib.sha256(stamp.encode()).hexdigest()[:16]
    with suppress(GneissError):
        return _intact(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        with suppress(GneissError):  # another tab built it while this one waited
            return _intact(folder)
        shutil.rmtree(folder, ignore_errors=True)
        origin = "Model-written pages, made for this demo"
        content = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(DEMO_DOCUMENTS.iterdir())))
        plan, identity = plan_input(demo_sources()), f"demo-{content.hexdigest()[:16]}"
        return build_sample(folder, DEMO, plan, ModelScorer(models), origin=origin, documents_id=identity)
