"""The colours, axes and labels that all charts share."""

import json
from typing import Any

import altair as alt
import pandas as pd

from gneiss_core.analysis.counting import UNITS, Unit
from gneiss_core.base.wording import compact, exact, interval, percent
from gneiss_core.signals.scale import Scale

Chart = alt.Chart | alt.LayerChart | alt.VConcatChart | alt.HConcatChart

# Blue against orange can be told apart with every common colour blindness, on light and on dark.
KEPT, DROPPED = "#2b7bba", "#e08432"
TOKENS = "#5cc4b0"
# Most kept documents are cc, so hq and cc must not borrow the colours of kept and dropped.
HQ, CC, NEUTRAL = "#8465c4", "#a39b2c", "#8b919a"
INK = "currentColor"

PICK = "pick"
TOP_LEGEND = alt.Legend(
    orient="top",
    title=None,
    labelFontSize=13,
    offset=16,
    symbolType="square",
    symbolStrokeWidth=0,
    labelColor=INK,
    labelLimit=300,
    symbolOpacity=1,
)
# Streamlit's own greys are too faint for a projector.
READABLE_AXES: dict[str, Any] = {part: {"labelColor": INK, "titleColor": INK} for part in ("axis", "legend")}
IS_NARROW = "windowSize()[0] < 640"
NAMES_AXIS = alt.Axis(
    title=None,
    labelLimit=alt.ExprRef(f"{IS_NARROW} ? 125 : 340"),
    labelFontSize=13,
    labelColor=INK,
    ticks=False,
    domain=False,
)


def colours(field: str, legend: alt.Legend | None = TOP_LEGEND, /, **by_value: str) -> alt.Color:
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(by_value), range=list(by_value.values())), legend=legend)


def verdict_colour(legend: alt.Legend | None = TOP_LEGEND) -> alt.Color:
    return colours("verdict", legend, Kept=KEPT, Dropped=DROPPED)


def unit_colour() -> alt.Color:
    return colours("unit", Documents=KEPT, Tokens=TOKENS)


def verdicts(kept: pd.Series[bool]) -> list[str]:
    return ["Kept" if is_kept else "Dropped" for is_kept in kept]


def pick(*fields: str, nearest: bool = False) -> alt.Parameter:
    """What a click tells the page."""
    return alt.selection_point(name=PICK, fields=list(fields), nearest=nearest, toggle=False, empty=False)


def tooltips(**titles: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:N", title=title) for field, title in titles.items()]


def signal_axis(scale: Scale, title: str | None = None) -> dict[str, Any]:
    """The scale and axis for a field of positions. Vega has no logit scale, so the ticks are placed by hand."""
    positions = scale.position(scale.ticks).tolist()
    labels = json.dumps([exact(tick) for tick in scale.ticks])
    axis = alt.Axis(
        values=positions,
        labelExpr=f"{labels}[indexof({positions}, datum.value)]",
        title=title or scale.title + (" (log-odds scale)" if scale.is_logit else ""),
        labelFlush=False,
        labelOverlap="greedy",
        labelSeparation=6,
        grid=False,
    )
    return {"scale": alt.Scale(domain=scale.domain, nice=False, zero=False), "axis": axis}


def labelled_bars(top: float, title: str) -> dict[str, Any]:
    """The scale and axis of shares up to `top`, with room for a label after the longest bar."""
    scale = alt.Scale(domain=[0, max(top, 0.001)], nice=False, rangeMax=alt.ExprRef("max(width - 100, 20)"))
    return {"scale": scale, "axis": alt.Axis(format="~%", tickCount=4, title=title, labelOverlap="greedy")}


def share_axis(title: str, **axis: Any) -> dict[str, Any]:
    return {"scale": alt.Scale(zero=True), "axis": alt.Axis(format="~%", tickCount=5, title=title, **axis)}


def amounts(counts: pd.DataFrame, unit: Unit) -> list[str]:
    """64.3% (1.2 M) for each row."""
    return [
        f"{percent(share)} ({compact(count)})"
        for share, count in zip(counts[f"{unit}_share"].tolist(), counts[unit].tolist(), strict=True)
    ]


def estimates(counts: pd.DataFrame, prefix: str) -> dict[str, Any]:
    """The columns that draw a share with its interval."""
    share, low, high = (counts[f"{prefix}_{end}"].to_numpy() for end in ("share", "low", "high"))
    return {
        "share": share,
        "low": low,
        "high": high,
        "interval": list(map(interval, low.tolist(), high.tolist(), strict=True)),
    }


def by_unit(counts: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """A row for documents and a row for tokens."""
    parts = [
        pd.DataFrame({**columns, "unit": unit.capitalize(), "kept": amounts(counts, unit), **estimates(counts, unit)})
        for unit in UNITS
        if counts[f"{unit}_share"].notna().any()
    ]
    return pd.concat(parts, ignore_index=True)
