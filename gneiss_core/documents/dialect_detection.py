"""Chooses the dialect of a CSV file: the one under which its first records parse most consistently."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile
from typing import IO, Any, NamedTuple

from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import listed
from gneiss_core.documents.containers import UnpackedTooMuch
from gneiss_core.documents.formats.chunks import BlockSize
from gneiss_core.documents.formats.delimited import decode_cells, scan_records
from gneiss_core.documents.formats.formulas import unguarded
from gneiss_core.documents.formats.record_kernels import CELL_COUNT, END, EXTENT, LINE, START
from gneiss_core.documents.header_detection import NAME, VALUE, Record, Role, locate_table, plan_columns
from gneiss_core.documents.layout import DELIMITER_TITLES, Dialect, FileLayout

INSPECTED_SIZE = BlockSize(1 << 18, 100)
MIN_INSPECTED_RECORDS, MAX_INSPECTED_COLUMNS = 5, 100_000
GNEISS_HEADER = re.compile(rb'\xef\xbb\xbf(?:"[^"]*"|[^"\n])*,(gneiss_models|judge_source)\b')
ESCAPED_TSV_CELL = re.compile(rb'(?m)(^|\t)"[^"\t]*(""|\n[^"\t]*"(\t|\r?$))')
MALFORMED_CELL = "Its quotes are malformed."

type OpenStream = Callable[[], IO[bytes]]  # gives the file in UTF-8, from its start


class DialectTrial(NamedTuple):
    """The first records of a file under one dialect."""

    dialect: Dialect
    records: list[Record]
    record_index: int  # of the table's first record
    role: Role
    column_count: int
    rank: tuple[float, ...]  # The highest wins.


def plan_delimited(file_name: str, layout: FileLayout, trial: DialectTrial) -> FileLayout:
    offset = trial.records[trial.record_index].offset
    layout = layout.model_copy(update={"dialect": trial.dialect, "first_offset": offset})
    layout = plan_columns(file_name, layout, trial.records, trial.record_index, trial.role, trial.column_count)
    columns = tuple(map(unguarded, layout.columns))
    return layout.model_copy(update={"columns": columns}) if trial.dialect.is_gneiss_output else layout


def choose_dialect(
    file_name: str, open_stream: OpenStream, head: bytes, requested: Sequence[str]
) -> DialectTrial | None:
    """Return the best trial, or None if the file has no record. `head` is the start of the stream."""
    trials = []
    for dialect in _list_dialects(head):
        if trial := _try_dialect(open_stream, dialect, requested):
            trials.append(trial)
            if all(trial.rank[:4]):
                break
    best = max(trials, key=lambda trial: trial.rank, default=None)
    tied = dict.fromkeys(trial.dialect.delimiter or "" for trial in trials if best and trial.rank == best.rank)
    if len(tied) > 1:
        raise GneissError(
            f"In {file_name}, the cells could be delimited by {listed([DELIMITER_TITLES[d] for d in tied], 'or')}. "
            "Give the file a header, and name its text column with --text-column."
        )
    return best


def _list_dialects(head: bytes) -> Iterator[Dialect]:
    """Yield the dialects that `head` allows, in order of preference."""
    if GNEISS_HEADER.match(head):
        yield Dialect(delimiter=",", is_gneiss_output=True)
        return
    has_doubled_quote = bool(re.search(rb'[\w ]""', head))
    for delimiter in [*(delimiter for delimiter in DELIMITER_TITLES if delimiter.encode() in head), None]:
        # A record that is malformed under the first quoting is tried under those that `head` does not rule out.
        if delimiter == "\t" and not ESCAPED_TSV_CELL.search(head):
            yield Dialect(delimiter=delimiter, quotings=("double", "backslash", "none"))
        else:
            yield Dialect(delimiter=delimiter, quotings=("double",) if has_doubled_quote else ("double", "backslash"))
        if b'\\"' in head:
            yield Dialect(delimiter=delimiter, quotings=("backslash",))


def _try_dialect(open_stream: OpenStream, dialect: Dialect, requested: Sequence[str]) -> DialectTrial | None:
    """Return None if the file is no table under `dialect`. With no delimiter, any file with a record is one."""
    if not (top := list(dropwhile(lambda record: not record.cells, _read_first_records(open_stream(), dialect)))):
        return None
    if dialect.delimiter and not dialect.skips_initial_space and _is_padded(top, dialect.delimiter):
        return _try_dialect(open_stream, dialect.model_copy(update={"skips_initial_space": True}), requested)
    records = [record._replace(cells=[cell.strip() for cell in record.cells]) for record in top]
    index, role = (0, Role.NAMED_HEADER) if dialect.is_gneiss_output else locate_table(records, requested)
    widths = Counter(len(record.cells) for record in records[index:] if len(record.cells) > 1)
    column_count = len(records[index].cells) if role.is_header or not widths else widths.most_common(1)[0][0]
    below = [record for record in top[index + role.is_header :] if record.cells]
    rows = [record.cells[:column_count] for record in below if record.extent <= column_count <= len(record.cells)]
    valid_fraction = len(rows) / max(len(below), 1)
    is_well_quoted = all(record.is_well_quoted for record in top)
    has_values = any(all(VALUE.fullmatch(cell.strip()) for cell in column) for column in zip(*rows, strict=True))
    # A space after each delimiter means sentences, unless the table has numbers or was typed under a header.
    is_spaced = dialect.skips_initial_space or 2 * sum(cells[-1][:1] == " " for cells in rows) > len(rows)
    has_names = index == 0 and role.is_header and all(map(NAME.fullmatch, records[0].cells))
    is_prose = is_spaced and not has_values and not (has_names and (dialect.skips_initial_space or valid_fraction == 1))
    is_consistent = valid_fraction > 0.5 or (role.is_header and valid_fraction == 0.5)
    is_named = role == Role.NAMED_HEADER
    # One malformed quote can make any number of lines invalid.
    is_certain = (is_named and index == 0) or (has_names and valid_fraction and not is_well_quoted)
    if dialect.delimiter and not (column_count > 1 and (is_certain or (is_consistent and not is_prose))):
        return None
    needs_no_title = index == 0 and valid_fraction >= 0.75
    rank = (is_well_quoted, column_count > 1, needs_no_title, is_named, valid_fraction, has_values, not is_spaced)
    return DialectTrial(dialect, records, index, role, column_count, rank)


def _is_padded(records: Sequence[Record], delimiter: str) -> bool:
    """Whether a space follows each delimiter of the first row, and later ones too unless a quoted cell does."""
    first, *others = [record.cells for record in records if len(record.cells) > 1] or [["", ""]]
    is_quoted = re.compile(rf'[{delimiter}"\n]').search
    return all(cell[:1] == " " for cell in first[1:]) and all(c[1][:1] in " " or is_quoted(c[1]) for c in others)


def _read_first_records(stream: Any, dialect: Dialect) -> list[Record]:
    """A record whose quotes are malformed has one cell, which is no name."""
    delimiter = re.escape(dialect.delimiter or "\n").encode()
    escape = rb'""' if dialect.quotings[0] == "double" else rb"\\."
    cell = rb'(?: *"(?:%s|[^"])*+"|[^"%s]*+)' % (escape, delimiter)
    well_quoted = re.compile(rb"%s(?:%s%s)*+[\r\n]*" % (cell, delimiter, cell), re.DOTALL)
    start = len(stream.read(3)) if stream.peek(3).startswith(codecs.BOM_UTF8) else 0
    # The quotings compete in separate trials, so one must not stand in for another.
    strict = dialect.model_copy(update={"quotings": dialect.quotings[::2]})
    records: list[Record] = []
    try:
        for scan in scan_records(stream, strict, 0, 1, INSPECTED_SIZE):
            records += [Record(line, [MALFORMED_CELL], start + offset, False) for line, offset in scan.malformed_starts]
            for index, fields in enumerate(scan.records.tolist()):
                cell_count = min(fields[CELL_COUNT], MAX_INSPECTED_COLUMNS) if fields[EXTENT] else 0
                cells = decode_cells(scan.data, scan.records[index : index + 1], dialect, cell_count).to_pylist()
                is_well_quoted = bool(well_quoted.fullmatch(scan.data.data, fields[START], fields[END]))
                texts = [cell[:4000].decode(errors="replace") for cell in cells]
                records.append(Record(fields[LINE], texts, start + scan.offset + fields[START], is_well_quoted))
            if sum(bool(record.cells) for record in records) >= MIN_INSPECTED_RECORDS:
                break
    except Exception as error:  # The reader reports it, after the records that precede it.
        if not records or isinstance(error, UnpackedTooMuch):
            raise
    return sorted(records)
