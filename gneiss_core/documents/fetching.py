"""Opens a file so that a failure to get its bytes can never pass for damage to them."""

import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from gneiss_core.base.hub_client import hub_failure
from gneiss_core.base.urls import redact_secrets
from gneiss_core.documents.sources import InputLost, Source

RETRY_SECONDS = (0.2, 1, 4)
BUFFER_BYTES, MAX_KEPT_BYTES = 1 << 20, 16 << 20


@contextmanager
def fetched(source: Source) -> Iterator[IO[bytes]]:
    """Decoders catch errors, or put their own in their place, so the file is asked again at the end."""
    if not source.is_remote:
        try:
            with source.open() as file:
                yield file
        except Exception:
            source.require_unchanged()
            raise
        source.require_unchanged()
        return
    raw = _Retrying(source)
    # Parquet asks for the ranges that it needs, and no more should be fetched.
    with raw if source.is_parquet else io.BufferedReader(raw, BUFFER_BYTES) as stream:
        try:
            yield cast(IO[bytes], stream)
        finally:
            if raw.failure:
                raise raw.failure


class _Retrying(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0
        self._file: IO[bytes] | None = None
        self.failure: InputLost | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += self._with_retries(lambda file: file.seek(0, os.SEEK_END))
        self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        def read(file: IO[bytes]) -> bytes:
            end = file.seek(0, os.SEEK_END)
            file.seek(min(self._position, end))
            data = file.read(len(buffer))
            if len(data) < min(len(buffer), end - self._position):
                raise OSError("the transfer ended early")
            return data

        key, ranges = (self._position, len(buffer)), self._source.fetched_ranges
        data = ranges.get(key) or self._with_retries(read)
        if self._source.is_being_inspected and sum(map(len, ranges.values())) + len(data) <= MAX_KEPT_BYTES:
            ranges[key] = data
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _with_retries[Result](self, use: Callable[[IO[bytes]], Result]) -> Result:
        """The file is opened anew each time, which also takes up new credentials."""
        pauses = iter(RETRY_SECONDS)
        while not self.failure:
            try:
                self._file = self._file or self._source.open()
                return use(self._file)
            except InputLost as change:
                self.failure = change
            except Exception as error:  # each file system has its own
                self._let_go()
                if (pause := next(pauses, None)) is not None:
                    time.sleep(pause)
                else:
                    reason = hub_failure(error) or redact_secrets(str(error)).rstrip(".") or type(error).__name__
                    self.failure = InputLost(f"Cannot fetch {self._source.name}: {reason}.")
        raise self.failure

    def _let_go(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(Exception):
                file.close()

    def close(self) -> None:
        self._let_go()
        super().close()
