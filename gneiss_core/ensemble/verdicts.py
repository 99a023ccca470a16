"""Applies a setting to a table of signals."""

from collections.abc import Mapping

import pyarrow as pa

from gneiss_core.base.database import cursor
from gneiss_core.ensemble.setting import Setting
from gneiss_core.ensemble.sql import gate_sql, reason_sql, slice_column, slice_number_sql, verdicts_sql


def verdicts(signals: pa.Table, setting: Setting) -> pa.Table:
    """The gneiss_kept and gneiss_reason of each row."""
    return _query(signals, setting, verdicts_sql(setting, "signals"))


def gate_results(signals: pa.Table, setting: Setting) -> pa.Table:
    """For each gate that the setting uses, whether each row passes it."""
    return _select(signals, setting, {gate: gate_sql(setting, gate) for gate in setting.gates})


def grounds(signals: pa.Table, setting: Setting) -> list[str]:
    """For a kept row, the gates that keep it: they are what stands in the way of the opposite rule."""
    return list(_select(signals, setting, {"grounds": reason_sql(setting, negated=True)})["grounds"].to_pylist())


def _select(signals: pa.Table, setting: Setting, expressions: Mapping[str, str]) -> pa.Table:
    selection = ", ".join(f'{sql} AS "{name}"' for name, sql in expressions.items())
    return _query(signals, setting, f"SELECT {selection} FROM signals")


def _query(signals: pa.Table, setting: Setting, sql: str) -> pa.Table:
    with cursor() as database:
        database.register("given", signals)
        numbered = f", {slice_number_sql(setting.slices)} AS {slice_column(setting.slices)}" if setting.slices else ""
        return database.sql(f"WITH signals AS (SELECT *{numbered} FROM given) {sql}").to_arrow_table()
