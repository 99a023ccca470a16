"""Which models made a set of scores."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field

from gneiss_core.base.errors import GneissError
from gneiss_core.base.names import CLASSIFIERS

STARTER, OFFICIAL, COLUMNS = "starter", "official", "columns"
TOKENIZER = "tokenizer"
WITH_OWN = " with own "  # a set with a replaced classifier is no longer that set, and its name says so
FINGERPRINT_LENGTH = 12


class Modelled(Protocol):
    @property
    def model(self) -> str | None: ...


def models_behind(signals: Iterable[Modelled]) -> list[str]:
    return list(dict.fromkeys(signal.model for signal in signals if signal.model))


class Provenance(BaseModel):
    """A model set's name, and for each of its files the start of the file's SHA-256."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    fingerprints: dict[Annotated[str, Field(pattern="^[a-z][a-z0-9_]*$")], Annotated[str, Field(pattern="^[a-z0-9]+$")]]

    @property
    def added(self) -> tuple[str, ...]:
        """The classifiers beyond the six."""
        return tuple(model for model in self.fingerprints if model not in (*CLASSIFIERS, TOKENIZER))

    @property
    def title(self) -> str:
        if self.name == COLUMNS:
            return "file's own columns"
        base = (
            f"{self.base} models"
            if self.base in (STARTER, OFFICIAL)
            else f"models in “{self.base.removeprefix('folder ')}”"
        )
        return base + self.name.removeprefix(self.base)

    @property
    def full_title(self) -> str:
        return " + ".join([self.title, *self.added])

    @property
    def is_from_a_file(self) -> bool:
        return self.name == COLUMNS or OFFICIAL in self.fingerprints.values()

    @property
    def base(self) -> str:
        return self.name.partition(WITH_OWN)[0]

    def differences(self, other: Self, signals: Iterable[Modelled]) -> list[str]:
        """The models behind these signals that are not the same in both sets."""
        models = models_behind(signals)
        return [model for model in models if not self._has_same(model, other) and not other._has_same(model, self)]

    def _has_same(self, model: str, other: Self) -> bool:
        # IBM's and DPK's columns carry no digests, so their fingerprint is just the word "official".
        mine, theirs = self.fingerprints.get(model), other.fingerprints.get(model)
        return mine == theirs or (mine == OFFICIAL and other.name == OFFICIAL and theirs is not None)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        """The value of the gneiss_models column."""
        return f"{self.name} [{' '.join(f'{model}:{digest}' for model, digest in self.fingerprints.items())}]"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = re.fullmatch(r"(.+) \[((?:[a-z][a-z0-9_]*:[a-z0-9]+(?: |(?=\])))*)\]", text, re.DOTALL)
        return cls(name=match[1], fingerprints=dict(re.findall(r"(\w+):(\w+)", match[2]))) if match else None


def require_same_models(origins: Iterable[Provenance], signals: Collection[Modelled]) -> None:
    ordered = sorted(origins, key=str)
    for other in ordered[1:]:
        if other.differences(ordered[0], signals):
            raise GneissError(
                f"The rows were scored by different models, which cannot be mixed: {ordered[0]} and {other}."
            )
