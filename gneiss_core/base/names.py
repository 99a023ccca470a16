"""The names of the classifiers and of the columns that scoring adds."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from gneiss_core.base.errors import GneissError

QUALITY_CLASSIFIERS = ("dclm", "quality")
TOPICS = ("technology", "science", "medical", "education")
CLASSIFIERS = QUALITY_CLASSIFIERS + TOPICS
# The recipe's own signals and gates, the rule's words, and our other columns.
RESERVED = {*CLASSIFIERS, "eflaw", "tokens", "tokens_per_char", "readability", "tokenization", "key_topic", "tokenizer"}
RESERVED |= {"and", "or", "not", "kept", "empty", "reason", "models", "row", "file", "line"}


def column(name: str) -> str:
    """The column that holds a signal or a verdict."""
    return f"gneiss_{name}"


def label_name(classifier: str) -> str:
    return f"{classifier}_label"


def confidence_name(classifier: str) -> str:
    return f"{classifier}_confidence"


def is_our_column(name: str) -> bool:
    return name.startswith(column(""))


# Not one of the gneiss_ columns, so that it counts as the input's own and can serve as a gate or as labels.
JUDGE_COLUMN = "judge_score"


def count_common_prefix(sequences: Iterable[Sequence[Any]]) -> int:
    """Return the length of the longest prefix that all `sequences` share."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def digest(text: str) -> str:
    """Names something after a user's text, so that the text itself never enters a query."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def check_added_name(name: str) -> None:
    """Added gates and classifiers get names that are safe in a rule, a column name and an address."""
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 40:
        raise GneissError(
            f"{name!r} will not do as a name. "
            "Use up to 40 lower-case letters, digits and single underscores, and start with a letter."
        )
    if name in RESERVED or name.startswith(("readability_", "tokenization_", "text_path")):
        raise GneissError(f"The name {name!r} is taken by Gneiss Lab. Choose another.")
