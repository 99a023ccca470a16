"""Independent answers: the fastText library, and the recipe written out in pandas."""

import fasttext
import numpy as np
import pandas as pd

TOPICS = ["technology", "science", "medical", "education"]


def train(path, texts, labels=("hq", "cc"), seed=0, **options):
    """A small real model. The first label is the most frequent, and so comes first in the file."""
    random = np.random.default_rng(seed)
    drawn = random.choice([labels[0], *labels], len(texts))
    lines = path.with_suffix(".txt")
    prefix = options.get("label", "__label__")
    lines.write_text(
        "".join(f"{prefix}{label} {' '.join(text.split())}\n" for label, text in zip(drawn, texts, strict=True)),
        encoding="utf-8",
    )
    options = {"dim": 8, "bucket": 5003, "epoch": 1, "thread": 1, "verbose": 0, "seed": seed} | options
    model = fasttext.train_supervised(str(lines), **options)
    lines.unlink()
    # Large random weights, so that one wrong row moves a score by far more than the tolerance.
    model.set_matrices(*(random.normal(size=m.shape) for m in (model.get_input_matrix(), model.get_output_matrix())))
    model.save_model(str(path))
    return fasttext.load_model(str(path))


def library_scores(model, texts, label="__label__hq"):
    predictions = (dict(zip(*model.predict(text.replace("\n", " "), k=-1), strict=True)) for text in texts)
    return np.array([prediction.get(label, 0.0) for prediction in predictions])


def gates(frame, setting, flipped=None):
    """Each gate's result for the rows that have signals."""
    t = setting.thresholds
    passes = {name: frame[f"gneiss_{name}"] > t[name] for name in ["dclm", "quality", *TOPICS]}
    for name, gate in setting.added_gates.items():
        passes[name] = eval(
            f"values {gate.operator} bound", {"values": frame[gate.column or f"gneiss_{name}"], "bound": t[name]}
        )
    if flipped in passes:
        passes[flipped], flipped = ~passes[flipped], None
    passes["key_topic"] = pd.concat(
        [passes[topic] for topic in [*TOPICS, *(n for n, gate in setting.added_gates.items() if gate.key_topic)]],
        axis=1,
    ).any(axis=1)
    allowed = passes["key_topic"] & setting.key_topic_allowances
    eflaw, rate = frame["gneiss_eflaw"], frame["gneiss_tokens_per_char"]
    passes["readability"] = (eflaw < t["readability_key_topic"]).where(allowed, eflaw < t["readability"])
    passes["tokenization"] = rate.between(t["tokenization_key_topic_min"], t["tokenization_key_topic_max"]).where(
        allowed, rate.between(t["tokenization_min"], t["tokenization_max"])
    )
    return passes | ({flipped: ~passes[flipped]} if flipped else {})


def kept(frame, setting, flipped=None):
    """Python's own operators have the rule language's precedence."""
    if slices := setting.slices:
        values = frame[slices.column or f"gneiss_{slices.classifier}_label"]
        verdicts = kept(frame, overall := setting.changed(slices=None), flipped)
        for value, own in slices.thresholds.items():
            verdicts = verdicts.mask(values == value, kept(frame, overall.with_thresholds(**own), flipped))
        return verdicts
    expression = setting.rule.replace("not ", "~").replace(" and ", " & ").replace(" or ", " | ")
    return eval(expression, {}, gates(frame, setting, flipped)) & frame["gneiss_eflaw"].notna()
