"""What someone may do, and how much. The core is handed one of these and checks it, whatever the pages show."""

import re
from dataclasses import dataclass

from gneiss_core.base.errors import GneissError

FOLDERS = re.compile(r"(?<![\w:/.~])(?:[A-Za-z]:|~)?[/\\](?:[^\s/\\]+[/\\])+")


@dataclass(frozen=True)
class Access:
    is_shared: bool
    upload_bytes: int
    unpacked_bytes: int
    # None where there is no limit.
    sample_documents: int | None = None
    disk_bytes: int | None = None
    stored_items: int | None = None

    def require_host(self, action: str) -> None:
        if self.is_shared:
            raise GneissError(f"This app is shared, so visitors cannot {action}.")

    def shown(self, message: str) -> str:
        """A message as this person may see it: a visitor gets files' names, but not where they are."""
        return FOLDERS.sub("", message) if self.is_shared else message


HOST = Access(is_shared=False, upload_bytes=1_000_000_000, unpacked_bytes=8_000_000_000)
VISITOR = Access(
    is_shared=True,
    upload_bytes=200_000_000,
    unpacked_bytes=1_000_000_000,
    sample_documents=100_000,
    disk_bytes=1_000_000_000,
    stored_items=100,
)
