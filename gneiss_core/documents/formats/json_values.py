"""JSON arrays, runs of indented objects, and tables inside one object."""

import json
import re
from typing import IO, Any

from gneiss_core.documents.formats.chunks import Row, Rows
from gneiss_core.documents.formats.decoding import MAX_LINE
from gneiss_core.documents.formats.json_lines import create_row
from gneiss_core.documents.layout import FileLayout
from gneiss_core.documents.problems import Problem
from gneiss_core.documents.text_column import too_large

READ_CHARACTERS = 1 << 16
STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
BETWEEN_VALUES = re.compile(r"[\s,\[\]]*")


def extract_rows(table: Row, layout: FileLayout) -> Rows:
    """Yield the rows inside the one object of a file, which has `layout.orientation`."""
    fields, columns = table.values, list(table.values.values())
    records: list[Any]
    match layout.orientation:
        case "key":
            records = fields[layout.rows_key or ""]
        case "columns":
            records = [{key: column[index] for key, column in fields.items()} for index in columns[0]]
        case "index":
            records = columns
        case "split":
            records = [dict(zip(map(str, fields["columns"]), cells, strict=True)) for cells in fields["data"]]
        case _:
            records = [dict(zip(fields, cells, strict=True)) for cells in zip(*columns, strict=True)]
    yield from (create_row(record, number, table.size // len(records)) for number, record in enumerate(records, 1))


def read_json_values(stream: IO[str]) -> Rows:
    """Decodes one value at a time from a sliding window, so that an array need not fit in memory."""
    decode = json.JSONDecoder().raw_decode
    window = _Window(stream)
    opened = closed = False
    while True:
        gap = BETWEEN_VALUES.match(window.text, window.position)
        assert gap is not None
        opened, closed = opened or "[" in gap[0], closed or "]" in gap[0]
        window.advance(gap.end())
        if window.position == len(window.text):
            if window.extend():
                continue
            break
        try:
            value, end = decode(window.text, window.position)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "nested too deeply").removesuffix(" at")
            ran_off = reason.startswith("Unterminated") or len(window.text) - getattr(error, "pos", 0) < 16
            is_deep = isinstance(error, RecursionError)
            following = window.end_of_brackets() if is_deep else None if ran_off else window.next_object()
            if following is None and window.extend():
                continue
            yield Problem(message=f"it is not valid JSON ({reason})", line=window.line)
            if following is None:
                if re.search(r"\}\s*,\s*\{", window.text):
                    raise ValueError(f"no next row could be found after line {window.line}") from None
                closed = window.text.rstrip().endswith("]")
                break
            window.advance(following)
        else:
            yield create_row(value, window.line, end - window.position)
            window.advance(end)
            closed = False
    if opened and not closed:
        raise ValueError("the JSON array is never closed, so the file is cut off")


class _Window:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._column = 0
        self.text, self.position, self.line = "", 0, 1

    def advance(self, position: int) -> None:
        last_break = self.text.rfind("\n", self.position, position)
        self._column = self._column + position - self.position if last_break < 0 else position - last_break - 1
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def extend(self) -> bool:
        """Doubles the unread text, so that a long value is decoded only a few times over."""
        unread = self.text[self.position :]
        if len(unread) > MAX_LINE:
            raise ValueError(f"the value on line {self.line} is broken, or {too_large()}")
        more = self._stream.read(max(READ_CHARACTERS, len(unread)))
        self.text, self.position = unread + more, 0
        return bool(more)

    def end_of_brackets(self) -> int | None:
        """Where a value ends that is too deep to decode."""
        depth = 0
        for token in STRING_OR_BRACKET.finditer(self.text, self.position):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                return token.end()
        return None

    def next_object(self) -> int | None:
        """Where the next line starts that opens an object, indented no further than the current one."""
        pattern = re.compile(rf"\n[ \t]{{0,{min(self._column, 64)}}},?\{{")
        match = pattern.search(self.text, self.position)
        return match.start() if match else None
