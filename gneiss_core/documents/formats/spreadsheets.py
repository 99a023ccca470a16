"""Excel workbooks."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, dropwhile
from typing import IO, Any

from gneiss_core.documents.columns import distinct_names
from gneiss_core.documents.formats.chunks import Row, Rows
from gneiss_core.documents.layout import FileLayout


@contextmanager
def open_sheets(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    import openpyxl

    with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers record a wrong size
        yield {sheet.title: sheet for sheet in workbook.worksheets}


def iter_sheet_cells(sheet: Any) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield each row's number and cells, from the first row that has a value."""
    rows = enumerate(sheet.iter_rows(values_only=True), 1)
    return dropwhile(lambda row: all(cell in (None, "") for cell in row[1]), rows)


def read_sheet(sheet: Any, layout: FileLayout) -> Rows:
    from openpyxl.utils.escape import unescape

    names = list(layout.columns)
    for line, cells in dropwhile(lambda row: row[0] < layout.first_line + layout.has_header, iter_sheet_cells(sheet)):
        if len(cells) > len(names):
            names = distinct_names(names + [""] * (len(cells) - len(names)))
        values = {
            name: unescape(cell).replace("\r\n", "\n") if isinstance(cell, str) else cell
            for position, (name, cell) in enumerate(zip(names, chain(cells, [None] * len(names)), strict=False), 1)
            if cell is not None or name != f"column_{position}" or (name,) == layout.text_path
        }
        if any(cell is not None for cell in values.values()):
            yield Row(line, values, sum(len(cell) for cell in values.values() if isinstance(cell, str)))
