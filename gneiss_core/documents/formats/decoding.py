"""Bytes to text."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any, cast

from gneiss_core.base.errors import GneissError
from gneiss_core.documents.text_column import MAX_DOCUMENT_BYTES

# Room for a document of the largest size with its JSON escapes and the other fields of its row.
MAX_LINE = 3 * MAX_DOCUMENT_BYTES
TRANSCODED_CHARACTERS = 1 << 16
UNDECODABLE = "it holds a byte or a lone surrogate that is no character"

# An undecodable byte becomes a lone surrogate, which later costs its row and no other.
MARK_ERRORS = "gneiss-mark"
codecs.register_error(MARK_ERRORS, lambda error: ("\udcff", error.end))


def normalize_encoding(name: str) -> str:
    """Return Python's name for the text encoding `name`. A byte-order mark does not make another encoding."""
    try:
        io.TextIOWrapper(io.BytesIO(b"\0\0\0\0"), name, MARK_ERRORS)
    except LookupError, ValueError:
        raise GneissError(f"Unknown encoding {name!r}: expected a name such as utf-8, cp1252 or gb18030.") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def open_text(stream: IO[bytes], encoding: str, newline: str | None = None) -> IO[str]:
    r"""By default every line ending becomes \n, so that a file saved on Windows gives the same token counts."""
    return io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, MARK_ERRORS, newline)


def open_as_utf8(stream: IO[bytes], encoding: str) -> IO[bytes]:
    return stream if encoding == "utf-8" else cast(IO[bytes], io.BufferedReader(_Transcoder(stream, encoding)))


class _Transcoder(io.RawIOBase):
    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text, self._pending = open_text(stream, encoding, ""), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._pending.readinto(buffer):
            return count
        self._pending = io.BytesIO(self._text.read(TRANSCODED_CHARACTERS).encode(errors="surrogatepass"))
        return self._pending.readinto(buffer)


def read_bounded_lines(stream: IO[str]) -> Iterator[str | None]:
    """Yield the lines of `stream`, with None in place of one that is longer than MAX_LINE."""
    while line := stream.readline(MAX_LINE):
        if len(line) < MAX_LINE:
            yield line
            continue
        while line and not line.endswith("\n"):
            line = stream.readline(1 << 20)
        yield None
