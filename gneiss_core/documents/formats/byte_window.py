"""A sliding buffer over a stream, for the formats whose records are found before they are decoded."""

from typing import IO, Any, cast

import numpy as np

from gneiss_core.base.kernels import Bytes, read_only
from gneiss_core.documents.formats.byte_search import allocate_bytes
from gneiss_core.documents.formats.decoding import MAX_LINE


class ByteWindow:
    """Each refill makes a new `data`, so blocks that refer to an earlier one stay valid."""

    def __init__(self, stream: IO[bytes], block_bytes: int) -> None:
        self._stream, self._block_bytes = cast(Any, stream), block_bytes
        self._error: Exception | None = None
        self.data: Bytes = np.empty(0, np.uint8)
        self.position = 0  # of the first unread byte in `data`
        self.offset = 0  # of `data` in the stream
        self.is_final = False
        self.refill()

    @property
    def block_end(self) -> int:
        return min(self.position + self._block_bytes, len(self.data))

    @property
    def is_exhausted(self) -> bool:
        return self.is_final and self.position == len(self.data)

    @property
    def is_full(self) -> bool:
        """Whether the unread bytes exceed the longest record."""
        return len(self.data) - self.position > MAX_LINE

    def refill(self) -> None:
        """Append to the unread bytes. A read error is raised by the next call, after the records that precede it."""
        if self._error:
            raise self._error
        unread = self.data[self.position :]
        # Doubling bounds how often a long record is scanned again.
        buffer = allocate_bytes(len(unread) + max(self._block_bytes, min(len(unread), MAX_LINE + 1 - len(unread))))
        buffer[: (length := len(unread))] = unread
        try:
            while length < len(buffer) and not self.is_final:
                count = self._stream.readinto1(buffer[length:])
                length, self.is_final = length + count, not count
        except Exception as error:
            self._error = error
        self.data, self.offset, self.position = read_only(buffer[:length]), self.offset + self.position, 0

    def skip_line(self) -> None:
        while not len(line_feeds := np.flatnonzero(self.data[self.position :] == ord("\n"))):
            self.position = len(self.data)
            if self.is_final:
                return
            self.refill()
        self.position += int(line_feeds[0]) + 1
