"""Which documents of a sample are good and which are bad."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field

from gneiss_core.base.storage import Record

# How a document came to be marked. Only a random draw gives figures that hold for the whole sample.
Origin = Literal["random", "near", "browsing"]


class Mark(BaseModel, frozen=True, extra="forbid"):
    is_good: bool
    origin: Origin


class ColumnLabels(BaseModel, frozen=True, extra="forbid"):
    """Either two cut-offs on a numeric column, or the values that are good; any other value is then bad."""

    column: str
    good_from: float | None = None
    bad_up_to: float | None = None
    good_values: tuple[str, ...] = ()


class Labels(Record):
    kind = "file of labels"

    marks: dict[int, Mark] = Field(default_factory=dict)  # by row, in the order made; they overrule the column
    from_column: ColumnLabels | None = None

    def __hash__(self) -> int:
        return hash((*self.marks.items(), self.from_column))

    def marked(self, row: int, mark: Mark | None) -> Labels:
        marks = {other: old for other, old in self.marks.items() if other != row}
        if mark is not None:
            # A change of mind does not change how the document was drawn.
            marks[row] = Mark(is_good=mark.is_good, origin=self.marks.get(row, mark).origin)
        return self.model_copy(update={"marks": marks})


def read_labels(path: Path) -> Labels:
    return Labels.read(path) if path.exists() else Labels()


def change_labels(path: Path, change: Callable[[Labels], Labels]) -> None:
    """Under a lock, so that two tabs never lose each other's marks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / "lock"):
        change(read_labels(path)).write(path)
