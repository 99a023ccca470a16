"""The input's own columns in DuckDB SQL, with the results of documents/fields.py and documents/conversion.py.

The schema is unknown here, so the SQL finds each column when it runs. It raises wherever it could not match them.
It must parse in DuckDB 1.2, which DPK uses, and in the latest release.
"""

import re
from collections.abc import Callable, Sequence

from gneiss_core.documents.conversion import (
    BOOLEAN_TEXTS,
    CAPITALIZED_BOOLEAN_PATTERN,
    NULL_TEXTS,
    NUMBER_PATTERN,
    SCIENTIFIC_PATTERN,
    WHITESPACE,
    ZERO_FRACTION_PATTERN,
    normalize_category,
)
from gneiss_core.documents.fields import INDEX_PATTERN
from gneiss_core.ensemble.sql import number_sql, text_sql

# DuckDB spells the values of other types differently from Arrow.
CATEGORY_TYPES = "^(VARCHAR|JSON|ENUM.*|BOOLEAN|DATE|DOUBLE|FLOAT|[A-Z]*INT[A-Z]*|.NULL.)$"


def build_struct_sql(paths: Sequence[str], anchor_pattern: str) -> str:
    """Return a struct of the columns that may hold `paths`. `anchor_pattern` matches one that is always present."""
    names = "|".join(dict.fromkeys(escape_pattern(column) for path in paths for column, _ in _list_readings(path)))
    return f"struct_pack(*COLUMNS({text_sql(f'(?i)^({anchor_pattern}|({names})(_[12])?)$')}))"


def bind_columns(condition: str, struct: str) -> str:
    """Give `condition` the `struct` from `build_struct_sql` as f, its names as n, and those in lower case as l."""
    all_nulls = "CASE WHEN false THEN f ELSE {'gneiss_': NULL} END"
    for name, value in (("l", "[lower(c) FOR c IN n]"), ("n", f"json_keys(to_json({all_nulls}))"), ("f", struct)):
        condition = _bind_value(condition, name, value)
    return condition


def build_text_sql(path: str, is_required: bool, is_renamed_sql: Callable[[str], str], type_pattern: str = "") -> str:
    """Return the field `path` as VARCHAR, for use inside `bind_columns`.

    DuckDB renames `score` to `score_1` beside `Score`. Given `score`, `is_renamed_sql` tells whether it did.
    """
    values, conditions = [], []
    for column, keys in _list_readings(path):
        conditions.append(exists := _build_exists_sql(column))
        has_duplicate = f"CASE WHEN {exists} AND {_build_exists_sql(f'{column}_1')} THEN {is_renamed_sql(column)} END"
        value = _build_value_sql(column, keys, is_required, type_pattern)
        exact = _build_error_sql(f"Several columns are called {column!r}, in different letter cases")
        if not keys:
            second = _build_value_sql(f"{column}_1", (), False, type_pattern)
            # A null beside a value may come from a file that had only the other column, which this cannot tell.
            exact = (
                f"coalesce(CASE WHEN {_build_exists_sql(f'{column}_2')} THEN {exact} "
                f"WHEN list_contains(n, {text_sql(column)}) THEN {value} "
                f"WHEN list_contains(n, {text_sql(f'{column}_1')}) THEN {second} END, "
                f"CASE WHEN coalesce({value}, {second}) IS NOT NULL THEN {exact} END)"
            )
        values.append(f"CASE WHEN {has_duplicate} THEN {exact} ELSE {value} END")
    text, absent = f"coalesce({', '.join(values)})", _build_error_sql(f"There is no column {path!r}")
    return f"CASE WHEN {' OR '.join(conditions)} THEN {text} ELSE {absent} END" if is_required else text


def _list_readings(path: str) -> list[tuple[str, list[str]]]:
    """Each dot may be part of the column's name, or lead into its value."""
    parts = path.split(".")
    return [(".".join(parts[:length]), parts[length:]) for length in range(len(parts), 0, -1)]


def _build_exists_sql(column: str) -> str:
    return f"list_contains(l, lower({text_sql(column)}))"


def _build_value_sql(column: str, keys: Sequence[str], is_required: bool, type_pattern: str) -> str:
    default = "NULL"
    for key in reversed(keys) if not is_required and not any(map(INDEX_PATTERN.fullmatch, keys)) else ():
        default = f"{{{quote_identifier(key)}: {default}}}"
    value, checks = f"coalesce(f, {{{quote_identifier(column)}: {default}}})[{text_sql(column)}]", []
    for key in keys:
        if is_index := INDEX_PATTERN.fullmatch(key):  # JSON counts from 0, and a string would give a character.
            checks.append(f"regexp_matches(typeof({value}), '\\]$|NULL')")
        value += f"[{int(key) + 1 if is_index else text_sql(key)}]"
    checks += [f"regexp_matches(typeof({value}), {text_sql(type_pattern)})"] if type_pattern else []
    text = _bind_value("if(typeof(v) = 'JSON', json_extract_string(v::VARCHAR, '$'), v::VARCHAR)", "v", value)
    error = _build_error_sql(f"The column {'.'.join([column, *keys])!r} has a type that this export cannot read")
    return f"CASE WHEN {' AND '.join(checks)} THEN {text} ELSE {error} END" if checks else text


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def build_number_sql(text: str, path: str) -> str:
    """By way of its digits in `text`, a FLOAT's 0.7 equals a threshold of 0.7."""
    nulls, booleans = (", ".join(map(text_sql, texts)) for texts in (NULL_TEXTS, BOOLEAN_TEXTS))
    whitespace = " || ".join(f"chr({ord(character)})" for character in WHITESPACE)
    number = (
        f"CASE WHEN v IS NULL OR v IN ({nulls}) THEN NULL WHEN v IN ({booleans}) THEN v::BOOLEAN::DOUBLE "
        f"WHEN regexp_matches(v, {text_sql(NUMBER_PATTERN)}) AND isfinite(TRY_CAST(v AS DOUBLE)) THEN v::DOUBLE "
        f"ELSE {_build_error_sql(f'The column {path!r} must hold numbers such as 0.95')} END"
    )
    return _bind_value(number, "v", f"lower(trim({text}, {whitespace}))")


def build_category_sql(text: str, values: Sequence[str]) -> str:
    """Return `normalize_category` of `text`, wherever that is one of `values`."""
    numbers = [value for value in values if re.fullmatch(NUMBER_PATTERN, value)]
    numbers = [value for value in numbers if normalize_category(repr(float(value))) == value]
    spellings, doubles = ", ".join(map(text_sql, numbers)), ", ".join(number_sql(float(value)) for value in numbers)
    category = (
        f"CASE WHEN regexp_matches(v, {text_sql(SCIENTIFIC_PATTERN)}) AND isfinite(TRY_CAST(v AS DOUBLE)) "
        f"THEN {f'[{spellings}][list_position([{doubles}], v::DOUBLE)]' if numbers else 'NULL'} "
        f"WHEN regexp_matches(v, {text_sql(CAPITALIZED_BOOLEAN_PATTERN)}) THEN lower(v) "
        f"ELSE nullif(regexp_replace(v, {text_sql(ZERO_FRACTION_PATTERN)}, '\\1'), '') END"
    )
    return _bind_value(category, "v", text)


def _bind_value(expression: str, name: str, value: str) -> str:
    """Evaluate `expression` with `value` as `name`. The two releases share no syntax for a lambda, but share this."""
    return f"list_extract([{expression} FOR {name} IN [{value}]], 1)"


def escape_pattern(name: str) -> str:
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda match: f"\\x{ord(match[0]):02x}", name)


def _build_error_sql(message: str) -> str:
    return f"error({text_sql(message)})"
