"""What the runner writes down: what it was asked, and a receipt for each shard."""

import json
from typing import Any, Self

from pydantic import BaseModel

from gneiss_core.base.names import digest
from gneiss_core.base.storage import Record
from gneiss_core.documents.problems import Unreadable


class Order(Record):
    """Everything but the inputs that decides the output. A folder only ever holds the output of one."""

    def get_identity(self) -> dict[str, Any]:
        """Return, as JSON values, all that changes the output. Each key says in words what its value is."""
        return {"choice of options": self.model_dump(mode="json", exclude={"format"})}

    @property
    def fingerprint(self) -> str:
        return digest(json.dumps(self.get_identity(), sort_keys=True))

    def differences(self, other: Self) -> list[str]:
        other_identity = other.get_identity()
        return [name for name, value in self.get_identity().items() if value != other_identity[name]]


class Receipt(BaseModel):
    name: str
    input: str
    version: str
    files: dict[str, int]  # the size of each output, by its path in the folder
    unreadable: Unreadable
    notes: list[str]
    scored: dict[str, str] = {}  # as the reader has it
    error: str | None = None  # why the shard was left unfinished, with no files

    def is_published(self, listing: dict[str, int]) -> bool:
        return all(listing.get(name) == size for name, size in self.files.items())


class Receipts[Finished: Receipt](Record):
    kind = "list of finished shards"

    job_fingerprint: str | None = None  # None in 0.2.0 and earlier
    shards: list[Finished]
