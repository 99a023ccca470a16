"""Compares a model's scores with the fastText library's before the model is trusted.

The library loads the whole file, so it runs in a process of its own, which gives the memory back.
"""

import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa

from gneiss_core.base.errors import GneissError
from gneiss_core.classifiers.folded_tables import FoldedTables
from gneiss_core.classifiers.folding import FoldedModel
from gneiss_core.classifiers.general_model import GeneralModel
from gneiss_core.classifiers.losses import LIBRARY_OFFSET
from gneiss_core.classifiers.model_file import ModelFile
from gneiss_core.classifiers.usage import Usage
from gneiss_core.starter import DEMO_DOCUMENTS

TOLERANCE = 2e-5
DOCUMENTS_PER_FILE = 4
# A one-vs-all logit within rounding of a step in the library's table can land on the other side of it.
TABLE_STEP, SHARE_ON_A_STEP = 1 / 128, 0.01
IN_THE_LIBRARY = """
import fasttext, json, sys
model = fasttext.load_model(sys.argv[1])
predictions = (model.predict(text, k=-1) for text in json.load(sys.stdin))
print(json.dumps([dict(zip(labels, map(float, chances))) for labels, chances in predictions]))
"""


def check_against_library(file: ModelFile, folded: FoldedModel | GeneralModel, usage: Usage) -> None:
    texts = [*example_texts(DOCUMENTS_PER_FILE), "the\0end __label__x of é </s> unread"]
    lines = json.dumps([usage.prepared(text).replace("\n", " ") for text in texts])
    command = [sys.executable, "-P", "-c", IN_THE_LIBRARY, str(file.path)]
    result = subprocess.run(command, input=lines, capture_output=True, text=True)
    if result.returncode:
        cause = re.sub(r"^[\w.]+: ", "", result.stderr.strip().rpartition("\n")[2])
        raise GneissError(
            f"fastText cannot run {file.path}: {cause or 'it was stopped, most likely for lack of memory'}"
        )
    theirs = np.array([[row.get(label, 0) for label in file.labels] for row in json.loads(result.stdout)])
    if isinstance(folded, GeneralModel):
        ours = folded.probabilities(pa.array(texts))
    else:
        ours = FoldedTables.merge([folded]).probabilities(pa.array(texts))[:, :1]
        theirs = theirs[:, [name in usage.positive for name in file.label_names]]
    differences = np.abs(ours - (theirs - LIBRARY_OFFSET).clip(0, 1))[theirs.any(axis=1)]
    allowed = max(SHARE_ON_A_STEP * differences.size, 1) if file.loss in ("ova", "ns") else 0
    if np.sum(~(differences <= TOLERANCE)) > allowed or np.any(differences > TABLE_STEP + TOLERANCE):
        raise GneissError(
            f"The folded model differs from fastText by {differences.max():.1e}, over the limit of {TOLERANCE:.0e}, "
            f"so it was not installed. This is a fault in Gneiss Lab. The file is at {file.path}."
        )


def example_texts(per_file: int) -> list[str]:
    files = sorted(DEMO_DOCUMENTS.glob("*.jsonl"))
    return [json.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()[:per_file]]
