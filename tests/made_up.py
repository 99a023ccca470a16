"""Made-up signals, rich in ties and in values that lie exactly on thresholds, and samples that hold them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import strategies as st

from gneiss_core.base.names import CLASSIFIERS
from gneiss_core.base.provenance import Provenance
from gneiss_core.documents.planner import plan_input
from gneiss_core.documents.sources import Source
from gneiss_core.ensemble.presets import PRESETS
from gneiss_core.ensemble.recipe_gates import GATES
from gneiss_core.samples.building import build_sample
from gneiss_core.signals.catalogue import STANDARD
from gneiss_core.signals.from_text import signal_table
from tests import oracles

MADE_UP = Provenance(name="made-up", fingerprints=dict.fromkeys([*CLASSIFIERS, "tokenizer"], "0"))

rules = st.recursive(
    st.sampled_from(GATES),
    lambda part: st.one_of(
        part.map("not {}".format),
        part.map("({})".format),
        st.tuples(part, st.sampled_from(["and", "or"]), part).map(" ".join),
    ),
    max_leaves=7,
)


def random_signals(rows, seed=0):
    random = np.random.default_rng(seed)

    def mixed(smooth, edges):
        near = [np.nextafter(edge, towards) for edge in edges for towards in (0, edge, 1000) if 0 < edge != 1]
        return np.where(random.random(rows) < 0.3, random.choice([*edges, *near], rows), smooth)

    frame = pd.DataFrame(
        {
            **{n: mixed(1 / (1 + np.exp(random.normal(3, 4, rows))), [0, 0.002, 0.03, 0.5, 1]) for n in CLASSIFIERS},
            "eflaw": mixed(random.lognormal(3.3, 0.6, rows).round(1), [0, 30, 70]),
            "tokens": random.lognormal(6, 1.3, rows).round() + 1,
            "tokens_per_char": mixed(random.lognormal(-1.35, 0.4, rows), [0.1, 0.22, 0.28, 0.5]),
        }
    ).add_prefix("gneiss_")
    frame[(random.random(rows) < 0.02) & (rows > 10)] = np.nan
    return frame


def as_table(frame):
    return signal_table({signal: pa.Array.from_pandas(frame[signal.column]) for signal in STANDARD}, len(frame))


@dataclass
class Given:
    """A scorer that hands back the signals of a frame."""

    frame: pd.DataFrame
    provenance = MADE_UP
    signals = STANDARD
    rounded = notes = ()

    def score(self, table, texts):
        return as_table(self.frame.iloc[table["number"].to_numpy()])


def sample_of(frame, folder):
    own = frame[[name for name in frame if not name.startswith("gneiss_")]].assign(number=range(len(frame)))
    if "text" not in own:
        own["text"] = [f"document {number}" for number in range(len(frame))]
    plan = plan_input([Source.from_upload("made-up.parquet", own.to_parquet())])
    return build_sample(folder / "sample", "made-up", plan, Given(frame), origin="", size=len(frame))


def counts(frame, mask):
    return [mask.sum(), frame["gneiss_tokens"][mask].sum()]


def _with_own_columns(frame):
    random, rows = np.random.default_rng(1), len(frame)
    return frame.assign(
        url=[
            f"https://{host}/page/{n}"
            for n, host in enumerate(random.choice(["www.A.example", "a.example:80", "b.example"], rows))
        ],
        text=[f"Document {n} {word}" for n, word in enumerate(random.choice(["Été", "50%_(a)", "plain"], rows))],
        kind=random.choice(["news", 'it\'s "odd"', None], rows),
        **{'edu "score"': np.where(random.random(rows) < 0.2, np.nan, random.integers(0, 6, rows))},
    )


GNEISSWEB = PRESETS["gneissweb"]
FRAME = _with_own_columns(random_signals(1500))
KEPT = oracles.kept(FRAME, GNEISSWEB)
FRAMES = {
    "mixed": FRAME,
    "one document": FRAME[KEPT][:1],
    "all kept": FRAME[KEPT][:50],
    "none kept": FRAME[~KEPT][:50],
    "all tied": pd.concat([FRAME[KEPT][:1]] * 20),
    "all empty": FRAME[FRAME["gneiss_eflaw"].isna()],
}
