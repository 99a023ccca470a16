"""Detects a file's compression, format and encoding, from its first bytes and then its name."""

import io
import json
import mimetypes
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Any, cast

import chardet

from gneiss_core.base.names import is_our_column
from gneiss_core.base.wording import listed
from gneiss_core.documents.compressions import SIGNATURE_BYTES, detect_compression, remove_compression_suffixes
from gneiss_core.documents.containers import MAX_NESTING, Allowance, UnpackedTooMuch, open_stream
from gneiss_core.documents.dialect_detection import INSPECTED_SIZE, choose_dialect, plan_delimited
from gneiss_core.documents.formats.chunks import Row
from gneiss_core.documents.formats.decoding import normalize_encoding, open_as_utf8, open_text
from gneiss_core.documents.formats.json_lines import read_line_rows
from gneiss_core.documents.formats.json_values import read_json_values
from gneiss_core.documents.header_detection import NAME, Role
from gneiss_core.documents.layout import FileLayout, Format
from gneiss_core.documents.text_selection import is_named

READABLE = "Parquet, JSON Lines, JSON, CSV, TSV, Arrow, xlsx, WET, .txt and .md, also compressed, or in zip or tar"
HEAD_BYTES, ENCODING_BYTES = 1 << 16, 1 << 20
MAX_HEADER_LINE = 5  # in a file whose name does not say that it is a table
SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow_stream",
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"WARC/1.": "wet",
}
FOREIGN_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"{\\rtf": "an RTF document",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"version https://git-lfs": "a Git LFS pointer, not the data itself",
}
JSON_SUFFIXES, CSV_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv", ".tab")
MARKDOWN_SUFFIXES, TEXT_SUFFIXES = (".md", ".markdown"), (".txt", ".text")
BINARY_SUFFIXES = (".parquet", ".arrow", ".feather", ".xlsx", ".zip", ".tar", ".wet")
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
SPEAKER_KEYS = {"role", "from", "speaker"}


class Unsupported(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"it is {what}. Gneiss Lab reads {READABLE}")


class _Replay(io.RawIOBase):
    """Reads `stream` from its start, through a `cache` that several readers share, so it is decompressed once."""

    def __init__(self, stream: Any, cache: bytearray, errors: list[Exception]) -> None:
        self._stream, self._cache, self._errors, self._position = stream, cache, errors, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._position == len(self._cache):
            if self._errors:
                raise self._errors[0]
            try:
                self._cache += self._stream.read1(HEAD_BYTES)
            except Exception as error:
                self._errors.append(error)
                raise
        data = self._cache[self._position : self._position + len(buffer)]
        memoryview(buffer)[: len(data)], self._position = data, self._position + len(data)
        return len(data)


def _get_suffix(name: str) -> str:
    return PurePosixPath(remove_compression_suffixes(name.strip().lower())).suffix


def has_cell_suffix(name: str) -> bool:
    return _get_suffix(name) in (*CSV_SUFFIXES, ".xlsx")


def detect_layout(
    name: str, raw: IO[bytes], requested: Sequence[str], encoding: str | None, allowance: Allowance
) -> FileLayout:
    """Return all but the text column and the parts. `requested` are text columns, and `encoding` is the user's."""
    compressions: tuple[str, ...] = ()
    raw.seek(0)
    head = raw.read(SIGNATURE_BYTES)
    if head.startswith(b"PAR1"):  # This spares a remote file the download.
        return FileLayout(format="parquet")
    while len(compressions) < MAX_NESTING and (compression := detect_compression(head)):
        with open_stream(raw, compressions := (*compressions, compression), allowance) as stream:
            head = _read_head(stream, SIGNATURE_BYTES)
    with open_stream(raw, compressions, allowance) as stream:
        state: tuple[bytearray, list[Exception]] = (bytearray(), [])
        layout = _detect_content(name, lambda: io.BufferedReader(_Replay(stream, *state)), requested, encoding)
    return layout.model_copy(update={"compressions": compressions}) if compressions else layout


def _read_head(stream: Any, length: int) -> bytes:
    head = b""
    try:
        while data := stream.read1(length - len(head)):
            head += data
    except Exception as error:  # The format's reader meets the same error, after the rows that precede it.
        if not head or isinstance(error, UnpackedTooMuch):
            raise
    return head


def detect_encoding(head: bytes) -> str:
    """An ASCII `head` means UTF-8, unless it is UTF-16 or UTF-32 without a byte-order mark."""
    if head.isascii() and b"\0" not in head:
        return "utf-8"
    options: dict[str, Any] = {"prefer_superset": True, "compat_names": False, "no_match_encoding": None}
    result = chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=ENCODING_BYTES, **options)
    encoding = normalize_encoding(result["encoding"] or "utf-8")
    return "utf-8" if head.isascii() and not encoding.startswith("utf") else encoding


def _detect_content(name: str, reopen: Any, requested: Sequence[str], encoding: str | None) -> FileLayout:
    head = _read_head(reopen(), HEAD_BYTES)
    for signature, file_format in SIGNATURES.items():
        if head.startswith(signature):
            return FileLayout(format=file_format)
    if head[257:263] in (b"ustar\0", b"ustar "):
        return FileLayout(format="tar")
    for signature, description in FOREIGN_SIGNATURES.items():
        if head.startswith(signature):
            raise Unsupported(description)
    suffix = _get_suffix(name)
    json_start = head[:4096].decode(json_encoding := normalize_encoding(json.detect_encoding(head)), "ignore")
    json_start = json_start.removeprefix("\ufeff")
    if suffix in JSON_SUFFIXES or (suffix not in MARKDOWN_SUFFIXES and JSON_START.match(json_start)):
        return _detect_json(name, reopen(), json_start, json_encoding, requested)
    if suffix in BINARY_SUFFIXES:
        raise ValueError(f"it {'does not start as' if head else 'is empty, and so not'} a {suffix} file")
    is_known = suffix in (*CSV_SUFFIXES, *TEXT_SUFFIXES, *MARKDOWN_SUFFIXES)
    if not is_known and suffix in mimetypes.types_map:
        raise Unsupported(f"a {suffix} file")
    encoding = encoding or detect_encoding(_read_head(reopen(), ENCODING_BYTES + 1))
    head = _read_head(open_as_utf8(reopen(), encoding), INSPECTED_SIZE.byte_count)
    if not is_known and b"\0" in head:
        raise Unsupported(f"a {suffix or 'binary'} file")
    is_table = suffix in CSV_SUFFIXES
    # Excel saves tab-separated tables as .txt.
    cells = re.split(r"[,;|\t\r\n]", head[:4096].decode("utf-8-sig", "ignore"))
    may_be_table = (not is_known or (suffix in TEXT_SUFFIXES and b"\t" in head)) and any(
        is_named(cell.strip().strip('"'), requested) for cell in cells
    )
    trial = None
    if is_table or may_be_table:
        trial = choose_dialect(name, lambda: open_as_utf8(reopen(), encoding), head, requested)
    if trial and not is_table and trial.role == Role.NAMED_HEADER and (not is_known or trial.dialect.delimiter == "\t"):
        header = trial.records[trial.record_index]
        is_table = header.line <= MAX_HEADER_LINE and all(map(NAME.fullmatch, header.cells))
    layout = FileLayout(format="csv" if is_table else "text", encoding=encoding)
    return plan_delimited(name, layout, trial) if is_table and trial else layout


def _detect_json(name: str, stream: IO[bytes], start: str, encoding: str, requested: Sequence[str]) -> FileLayout:
    """The JSON standard allows only Unicode, which the first bytes identify, so the encoding is never guessed."""
    is_lines = not re.match(r"\s*(\[|\{\s*\n)", start)
    layout = FileLayout(format="jsonl" if is_lines else "json", encoding=encoding)
    if not start.lstrip().startswith("{") or re.search(r"(?i)\.(jsonl|ndjson)\b", name):
        return layout
    rows = (
        read_line_rows(open_as_utf8(stream, encoding), INSPECTED_SIZE)
        if is_lines
        else read_json_values(open_text(stream, encoding))
    )
    first_rows = []
    with suppress(EOFError):
        first_rows = list(islice(rows, 2))
    if len(first_rows) == 1 and isinstance(first_rows[0], Row):
        return layout.model_copy(update=_detect_orientation(first_rows[0].values, requested))
    return layout


def _detect_orientation(fields: dict[str, Any], requested: Sequence[str]) -> dict[str, str]:
    """A file of one object is one document, unless the object is plainly a table."""
    columns = list(fields.values())
    named = [key for key in fields if is_named(key, requested) or is_named(key, ()) or is_our_column(key)]
    if any(isinstance(fields[key], str | int) for key in named):
        return {}
    keys = [key for key, value in fields.items() if _is_list_of(value, dict) and not _is_conversation(value)]
    if len(keys) > 1:
        raise ValueError(f"it has rows under {listed(list(map(repr, keys)))}. Save those that you want as an array")
    if keys:
        return {"orientation": "key", "rows_key": keys[0]}
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() and column for column in columns):
        if named or all(map(str.isdecimal, columns[0])):
            return {"orientation": "columns"}
        return {"orientation": "index"} if len(columns) > 1 else {}
    if isinstance(fields.get("columns"), list) and isinstance(fields.get("data"), list):
        return {"orientation": "split"}
    are_lists = all(isinstance(c, list) and len(c) == len(columns[0]) and not _is_conversation(c) for c in columns)
    return {"orientation": "list"} if are_lists else {}


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], item_type)


def _is_conversation(items: list[Any]) -> bool:
    return _is_list_of(items, dict) and bool(SPEAKER_KEYS & cast(dict[str, Any], items[0]).keys())
