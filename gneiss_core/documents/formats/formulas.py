"""The apostrophe that keeps a spreadsheet from running text in the CSV files that we write."""

import re

# Anything that starts like a formula and is not just a number. With apostrophes before it too, so that
# taking one off always gives the text back.
FORMULA = re.compile(r"'*(?![+-]\d*\.?\d+(?:[eE][+-]?\d+)?\Z)(?:\s*[=+\-@]|[\t\r])")


def guarded(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
