"""Plain text, Markdown, and Common Crawl's WET files."""

from itertools import groupby
from typing import IO, Literal

from gneiss_core.documents.formats.chunks import Row, Rows
from gneiss_core.documents.formats.decoding import MARK_ERRORS, read_bounded_lines
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.text_column import MAX_DOCUMENT_BYTES, too_large

Split = Literal["file", "line", "paragraph"]

WET_COLUMNS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}


def read_text(stream: IO[str], name: str, split: Split) -> Rows:
    if split == "file":
        text = stream.read(MAX_DOCUMENT_BYTES + 1)
        yield Row(1, {"text": text, "file": name}, len(text))
        return
    lines = enumerate(read_bounded_lines(stream), 1)
    for is_blank, run in groupby(lines, key=lambda numbered: numbered[1] is not None and numbered[1].isspace()):
        if not is_blank:
            for document in ([line] for line in run) if split == "line" else [run]:
                parts, first, size = [], 0, 0
                for number, line in document:
                    first, size = first or number, size + (len(line) if line else MAX_DOCUMENT_BYTES + 1)
                    if line and size <= MAX_DOCUMENT_BYTES:
                        parts.append(line)
                if size > MAX_DOCUMENT_BYTES:
                    yield Problem(message=too_large(), line=first)
                else:
                    yield Row(first, {"text": "".join(parts).removesuffix("\n"), "file": name, "line": first}, size)


def read_wet(stream: IO[bytes]) -> Rows:
    from warcio.archiveiterator import ArchiveIterator

    for number, record in enumerate(ArchiveIterator(stream, no_record_parse=True), 1):
        if record.rec_type == "response":
            raise ValueError("it is a WARC file of raw web pages; use the crawl's WET files, which hold their text")
        if record.length is None:
            raise ValueError(f"it is cut off in the header of record {number}")
        if record.rec_type == "conversion":
            content = record.raw_stream.read(MAX_DOCUMENT_BYTES + 1)
            if len(content) < min(record.length, MAX_DOCUMENT_BYTES):
                raise ValueError(f"it is cut off in record {number}")
            values = {name: record.rec_headers.get_header(header) for name, header in WET_COLUMNS.items()}
            yield Row(number, {"text": content.decode("utf-8", MARK_ERRORS), **values}, len(content))
