"""Decompression of a file, to the end of its last stream."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from compression import zstd
from functools import partial
from typing import IO, Any

import lz4.frame

COMPRESSED_READ_BYTES = 1 << 16
# Each suffix that names a compression, with the one that the layout uses.
COMPRESSION_SUFFIXES = {".gzip": ".gz", ".zstd": ".zst"} | {s: s for s in (".gz", ".zst", ".xz", ".bz2", ".lz4")}
SIGNATURE_BYTES = 10
SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".zst": rb"\x28\xb5\x2f\xfd|P\*M\x18",  # The second starts a skippable frame, which pzstd writes first.
    ".xz": rb"\xfd7zXZ\x00",
    ".bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    ".lz4": rb"\x04\x22\x4d\x18",
}


class _MultiStreamReader(io.BufferedIOBase):
    """`lzma.open` and `bz2.open` take padding, or an early error in a later stream, for the end of the file."""

    def __init__(self, create_decompressor: Callable[[], Any], stream: IO[bytes]) -> None:
        self._create_decompressor, self._stream = create_decompressor, stream
        self._decompressor = create_decompressor()

    def read1(self, size: int = -1) -> bytes:
        while True:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data
                while not (compressed := compressed.lstrip(b"\0")):
                    if not (compressed := self._stream.read(COMPRESSED_READ_BYTES)):
                        return b""
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (compressed := self._stream.read(COMPRESSED_READ_BYTES)):
                raise EOFError
            if data := self._decompressor.decompress(compressed, size):
                return bytes(data)


DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    # The window is what `zstd --long=31` needs.
    ".zst": partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}),
    ".xz": partial(_MultiStreamReader, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
    ".bz2": partial(_MultiStreamReader, bz2.BZ2Decompressor),
    ".lz4": lz4.frame.open,
}


def detect_compression(head: bytes) -> str | None:
    """By content, since names are often wrong."""
    return next((suffix for suffix, signature in SIGNATURES.items() if re.match(signature, head)), None)


def remove_compression_suffixes(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return remove_compression_suffixes(stem) if dot + suffix.lower() in COMPRESSION_SUFFIXES else name
