"""One classifier against another, and one sample against another."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from gneiss_core.analysis.counting import Unit
from gneiss_core.charts import style
from gneiss_core.charts.style import INK, Chart
from gneiss_core.charts.tuning import marker_at, threshold_marks
from gneiss_core.signals.scale import Scale


def density_chart(density: pd.DataFrame, scales: Sequence[Scale], thresholds: tuple[float, float]) -> Chart:
    a, b = scales
    data = density.assign(
        left=a.bin_bounds[density["a"]],
        right=a.bin_bounds[density["a"] + 1],
        bottom=b.bin_bounds[density["b"]],
        top=b.bin_bounds[density["b"] + 1],
    )
    colour = alt.Color(
        "documents:Q",
        scale=alt.Scale(type="sqrt", range=["#c9bce6", style.HQ, "#3b2475"], interpolate="lab"),
        legend=alt.Legend(title="Documents", format="~s", tickMinStep=1),
    )
    tiles = (
        alt.Chart(data)
        .mark_rect(aria=False)
        .encode(
            x=alt.X("left:Q", **style.signal_axis(a)),
            x2="right:Q",
            y=alt.Y("bottom:Q", **style.signal_axis(b, b.title)),
            y2="top:Q",
            color=colour,
            tooltip=style.tooltips(documents="Documents"),
        )
    )
    cuts = alt.Chart(pd.DataFrame({"x": a.position([thresholds[0]]), "y": b.position([thresholds[1]])}))
    rule = cuts.mark_rule(color=INK, strokeDash=[4, 3])
    return alt.LayerChart(layer=[tiles, rule.encode(x="x:Q"), rule.encode(y="y:Q")], height=400)


def overlaid_chart(scale: Scale, shares: pd.DataFrame, threshold: float, unit: Unit) -> Chart:
    data = shares.assign(position=(scale.bin_bounds[shares["bin"]] + scale.bin_bounds[shares["bin"] + 1]) / 2)
    colours = dict(zip(data["sample"].unique(), (style.HQ, style.TOKENS), strict=False))
    base = alt.Chart(data).encode(
        x=alt.X("position:Q", **style.signal_axis(scale)),
        y=alt.Y("share:Q", stack=None, axis=alt.Axis(format="~%", tickCount=4, title=f"Share of {unit}")),
        color=style.colours("sample", style.TOP_LEGEND, **colours),
        tooltip=[*style.tooltips(sample="Sample"), alt.Tooltip("share:Q", title="Share", format=".1%")],
    )
    layers = [base.mark_area(opacity=0.25, interpolate="step"), base.mark_line(interpolate="step", strokeWidth=2)]
    return alt.LayerChart(layer=[*layers, *threshold_marks(marker_at(scale, threshold))], height=260)
