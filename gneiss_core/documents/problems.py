"""What could not be read, by file and line."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import counted

MAX_LISTED = 1000


class NothingRead(GneissError):
    """The inputs gave not one document."""


class Problem(BaseModel, frozen=True):
    message: str
    file: str = ""
    line: int | None = None
    # None where the rest of a file is lost, and nobody can tell how many rows it held.
    rows: int | None = 1

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f', line {self.line}'}: {self.message}"


class Unreadable(BaseModel):
    """Counts every problem and lists the first, so that a wholly broken corpus cannot fill the memory."""

    rows: int = 0
    files: int = 0
    problems: list[Problem] = Field(default_factory=list)

    def add(self, problem: Problem) -> None:
        self.rows += problem.rows or 0
        self.files += problem.rows is None
        self._list(problem)

    def extend(self, other: Unreadable) -> None:
        self.rows, self.files = self.rows + other.rows, self.files + other.files
        for problem in other.problems:
            self._list(problem)

    def _list(self, problem: Problem) -> None:
        if len(self.problems) < MAX_LISTED or problem.rows is None:
            self.problems.append(problem)

    def __bool__(self) -> bool:
        return bool(self.problems)

    def __str__(self) -> str:
        rows = [counted(self.rows, "row")] if self.rows else []
        files = [f"all or part of {counted(self.files, 'file')}"] if self.files else []
        return f"Could not read {' and '.join(rows + files)}."


def create_nothing_read_error(file_names: Sequence[str], unreadable: Unreadable) -> NothingRead:
    if not unreadable:
        return NothingRead(f"There are no documents in {file_names[0] if len(file_names) == 1 else 'these files'}.")
    first, *others = unreadable.problems
    return NothingRead(f"Cannot read {first}." + (f" {unreadable}" if others else ""))


def describe_read_error(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "it is cut off, and the rows after the break are missing"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    message = (str(error).strip() or type(error).__name__).splitlines()[0].removesuffix(".")
    is_ours = type(error) is ValueError or type(error).__module__.startswith("gneiss_core.")
    return message if is_ours else f"it is damaged or cut off ({message})"
