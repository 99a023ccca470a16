"""A setting in words that need no glossary."""

from gneiss_core.analysis.inspection import RELATIONS
from gneiss_core.base.wording import counted, exact, listed
from gneiss_core.ensemble.editing import parts
from gneiss_core.ensemble.recipe_gates import KEY_TOPIC, THRESHOLDS
from gneiss_core.ensemble.rule import Gate, Join, Not, Rule
from gneiss_core.ensemble.setting import Setting

MUST = {
    "dclm": "look like a helpful explanation to the DCLM classifier",
    "quality": "look educational to the Quality classifier",
    "readability": "have sentences short enough to read easily",
    "tokenization": "split into tokens like ordinary prose",
    "technology": "be about technology",
    "science": "be about science",
    "medical": "be about medicine",
    "education": "be about education",
    KEY_TOPIC: "be about a key topic, such as science",
}
CHANGES_NAMED = 3


def requirements(setting: Setting) -> list[str]:
    """Each completes "A page must"."""
    return [_in_words(part, setting) for part in parts(setting.tree, "and")]


def _in_words(rule: Rule, setting: Setting, is_nested: bool = False) -> str:
    match rule:
        case Gate(name):
            threshold = None if name in MUST else setting.definitions[name]
            if threshold and threshold.labels:
                return f"have the {threshold.signals[1].title} {listed(threshold.labels, 'or')}"
            if threshold:
                subject = f"a {threshold.signal.title} score" if threshold.signal.is_score else threshold.signal.title
                return f"have {subject} {RELATIONS[threshold.operator]} {exact(setting.thresholds[name])}"
            return MUST[name]
        case Not(operand):
            return f"not {_in_words(operand, setting, True)}"
        case Join(operator, operands):
            joined = f", {operator} ".join(_in_words(operand, setting, True) for operand in operands)
            return f"({joined})" if is_nested else joined


def departures(setting: Setting) -> str:
    """How its thresholds differ from the recipe's."""
    changes = [
        f"{threshold.title} from {exact(threshold.default)} to {exact(setting.thresholds[name])}"
        for name, threshold in setting.used_thresholds.items()
        if name in THRESHOLDS and setting.thresholds[name] != threshold.default
    ]
    named = (
        changes
        if len(changes) <= CHANGES_NAMED
        else [*changes[:CHANGES_NAMED], counted(len(changes) - CHANGES_NAMED, "other")]
    )
    sentences = [f"From the pass marks of IBM's GneissWeb recipe, it moves {listed(named)}."] if changes else []
    if slices := setting.slices:
        sentences.append(
            f"It has separate pass marks for {counted(len(slices.thresholds), 'value')} of {slices.category.title}."
        )
    return " ".join(sentences)
