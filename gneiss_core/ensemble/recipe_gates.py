"""The gates of the GneissWeb recipe and their thresholds."""

from typing import Literal, NamedTuple

from gneiss_core.base.names import CLASSIFIERS, QUALITY_CLASSIFIERS, TOPICS
from gneiss_core.signals.catalogue import EFLAW, TOKEN_RATE, Signal, label_of, score_of

KEY_TOPIC = "key_topic"
GATES = (*QUALITY_CLASSIFIERS, "readability", "tokenization", *TOPICS, KEY_TOPIC)
GNEISSWEB_RULE = "(dclm or quality) and (readability or tokenization)"

TOPIC_HELP = "A document is in a key topic when any of the four topic classifiers scores it above its threshold."

GATE_HELP = {
    "dclm": "A classifier from the DataComp-LM project that favours explanatory, question-and-answer writing. "
    "Passes above the threshold.",
    "quality": "A classifier that favours educational writing. Passes above the threshold.",
    "readability": "McAlpine-EFLAW: words, plus words of up to three letters, per sentence. Long, wordy "
    "sentences score high. Passes under the limit.",
    "tokenization": "The token rate is tokens per character. Ordinary English has about one token in four "
    "characters; tables, lists and other languages have more. Passes from the lowest to the highest rate.",
    **dict.fromkeys(("technology", "science", "medical", "education", "key_topic"), TOPIC_HELP),
}


Operator = Literal[">", "<", ">=", "<="]


class Threshold(NamedTuple):
    """A gate passes when `signal operator value` holds for each of its thresholds that applies."""

    gate: str
    signal: Signal
    operator: Operator
    default: float
    title: str
    # An allowance replaces the gate's ordinary thresholds for documents in a key topic.
    is_allowance: bool = False
    labels: tuple[str, ...] = ()  # if there are any, the classifier's top label must be one of them too

    @property
    def signals(self) -> tuple[Signal, ...]:
        return (self.signal, label_of(self.signal.model or "")) if self.labels else (self.signal,)

    @property
    def above(self) -> Operator:
        """The test for lying above the threshold that puts a tie on the same side as the gate does."""
        return ">" if self.operator in (">", "<=") else ">="


THRESHOLDS = {
    "dclm": Threshold("dclm", score_of("dclm"), ">", 0.002, "DCLM"),
    "quality": Threshold("quality", score_of("quality"), ">", 0.03, "Quality"),
    "readability": Threshold("readability", EFLAW, "<", 30, "EFLAW limit"),
    "readability_key_topic": Threshold("readability", EFLAW, "<", 70, "EFLAW limit in key topics", True),
    "tokenization_min": Threshold("tokenization", TOKEN_RATE, ">=", 0.22, "Lowest token rate"),
    "tokenization_max": Threshold("tokenization", TOKEN_RATE, "<=", 0.28, "Highest token rate"),
    "tokenization_key_topic_min": Threshold(
        "tokenization", TOKEN_RATE, ">=", 0.10, "Lowest token rate in key topics", True
    ),
    "tokenization_key_topic_max": Threshold(
        "tokenization", TOKEN_RATE, "<=", 0.50, "Highest token rate in key topics", True
    ),
    **{topic: Threshold(topic, score_of(topic), ">", 0.5, score_of(topic).title) for topic in TOPICS},
}


def gate_title(gate: str) -> str:
    return gate.replace("_", " ").capitalize() if gate in GATES and gate not in CLASSIFIERS else score_of(gate).title
