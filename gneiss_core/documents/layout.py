"""How one file is read. The planner decides these values, and the format readers only apply them."""

from typing import Literal

from pydantic import BaseModel, Field

from gneiss_core.base.wording import counted

type Format = Literal[
    "parquet", "arrow", "arrow_stream", "zip", "tar", "xlsx", "sheet", "wet", "jsonl", "json", "csv", "text"
]
# A quote inside a quoted cell is "" in RFC 4180 and \" in Spark. Plain TSV has no quoted cells.
type Quoting = Literal["double", "backslash", "none"]
# Where the rows are in a JSON file of one object: under `rows_key`, or in one of pandas' orientations.
type JsonOrientation = Literal["key", "columns", "index", "split", "list"]
# A column and then, if the value is nested, the fields that lead to it.
FieldPath = tuple[str, ...]

FORMAT_TITLES: dict[Format, str] = {
    "parquet": "Parquet",
    "arrow": "Arrow",
    "arrow_stream": "Arrow",
    "zip": "zip",
    "tar": "tar",
    "xlsx": "Excel",
    "sheet": "Excel",
    "wet": "WET",
    "jsonl": "JSON Lines",
    "json": "JSON",
    "csv": "CSV",
    "text": "Plain text",
}
DELIMITER_TITLES = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}


class Dialect(BaseModel, frozen=True, extra="forbid"):
    delimiter: str | None  # None for one column, where an unquoted comma belongs to the text
    quotings: tuple[Quoting, ...] = ("double",)  # a record is parsed with the first under which it is valid
    skips_initial_space: bool = False
    is_gneiss_output: bool = False  # Formula guards are removed, and line endings in cells are preserved.


class FileLayout(BaseModel, frozen=True, extra="forbid"):
    format: Format
    compressions: tuple[str, ...] = ()  # suffixes, the outermost first
    encoding: str = "utf-8"
    text_path: FieldPath | None = None
    # CSV and Excel
    dialect: Dialect | None = None
    columns: tuple[str, ...] = ()
    has_header: bool = False
    first_line: int = 1  # of the header, or else of the first row
    title_line_count: int = 0
    first_offset: int = 0  # of `first_line`, in bytes of UTF-8
    # JSON
    orientation: JsonOrientation | None = None
    rows_key: str | None = None
    # A workbook's sheets or an archive's members, by name
    parts: dict[str, FileLayout] = Field(default_factory=dict)
    skipped_sheets: tuple[str, ...] = ()


def describe_layout(layout: FileLayout) -> str:
    details = [FORMAT_TITLES[layout.format]]
    if layout.format in ("csv", "text"):
        details.append(f"encoded in {layout.encoding}")
    if layout.dialect:
        delimiter = layout.dialect.delimiter
        details.append(f"delimited by {DELIMITER_TITLES[delimiter]}" if delimiter else "one column")
    if layout.columns:
        details.append(f"header on line {layout.first_line}" if layout.has_header else "no header")
    return ", ".join(details)


def list_layout_notes(file_name: str, layout: FileLayout) -> list[str]:
    """Return the decisions in `layout` that a user would not assume."""
    notes = [f"the sheet {title!r} has no text column, and was left out" for title in layout.skipped_sheets]
    if layout.encoding != "utf-8":
        notes.append(f"the text was decoded as {layout.encoding}")
    if count := layout.title_line_count:
        notes.append(f"{counted(count, 'line')} above the header {'was' if count == 1 else 'were'} passed over")
    if layout.columns and not layout.has_header:
        notes.append("there is no header, so the first row was read as data")
    if layout.dialect and layout.dialect.quotings[0] == "backslash":
        notes.append("a backslash before a quote was read as an escape, as Spark writes it")
    if layout.rows_key is not None:
        notes.append(f"the rows under {layout.rows_key!r} were read")
    return [f"In {file_name}, {note}." for note in notes]
