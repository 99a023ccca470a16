"""The charts of a threshold: where the documents lie, and what moving it would keep."""

import math
from functools import lru_cache

import altair as alt
import numpy as np
import pandas as pd

from gneiss_core.analysis.counting import UNITS, Unit
from gneiss_core.analysis.sweep import Sweep
from gneiss_core.base.wording import compact, exact, percent
from gneiss_core.charts import style
from gneiss_core.charts.figure import Data, Figure
from gneiss_core.charts.style import INK, Chart
from gneiss_core.signals.scale import Scale

# Equal room for every y axis keeps the x axes in line.
AXIS_ROOM = 44


def distribution_figure(sweep: Sweep, unit: Unit = "documents", height: int = 250) -> Figure:
    bars = sweep.histogram.sort_values(["bin", "kept"], ascending=[True, False])
    tops = bars.groupby("bin")[unit].cumsum()
    data = pd.DataFrame(
        {
            "left": sweep.scale.bin_bounds[bars["bin"]],
            "right": sweep.scale.bin_bounds[bars["bin"] + 1],
            "bottom": tops - bars[unit],
            "top": tops,
            "amount": list(map(compact, bars[unit])),
            "verdict": style.verdicts(bars["kept"]),
            "range": list(map(_range, bars["low"], bars["high"], strict=True)),
        }
    )
    marker = marker_at(sweep.scale, sweep.value)
    return Figure(_distribution_layout, (sweep.scale, unit, height), {"bars": data, "marker": marker})


def _distribution_layout(scale: Scale, unit: Unit, height: int, bars: Data, marker: Data) -> Chart:
    count_axis = alt.Axis(
        title=unit.capitalize(), labelExpr="format(datum.value, '~s')", tickMinStep=1, tickCount=4, minExtent=AXIS_ROOM
    )
    chart = alt.Chart(
        bars,
        mark=alt.MarkDef("rect", xOffset=0.5, x2Offset=-0.5, aria=False),
    ).encode(
        x=alt.X("left:Q", **style.signal_axis(scale)),
        x2="right:Q",
        y=alt.Y("top:Q", axis=count_axis),
        y2="bottom:Q",
        color=style.verdict_colour(),
        tooltip=style.tooltips(range="Range", verdict="Verdict", amount=unit.capitalize()),
    )
    return alt.LayerChart(layer=[chart, *threshold_marks(marker)], height=height)


def sweep_figure(sweep: Sweep, height: int = 300) -> Figure:
    # A step of the slider leaves the curve as it is, so its tables are reused.
    figures = ["threshold", *(unit + end for unit in UNITS for end in ("", "_share", "_low", "_high"))]
    tables = _build_sweep_tables(sweep.scale, tuple(figures), sweep.curve[figures].to_numpy(float).tobytes())
    return _curves(
        *tables, sweep.scale, sweep.value, "Kept by the whole rule", height, Documents=style.KEPT, Tokens=style.TOKENS
    )


@lru_cache(maxsize=16)
def _build_sweep_tables(scale: Scale, columns: tuple[str, ...], values: bytes) -> tuple[pd.DataFrame, pd.DataFrame]:
    curve = pd.DataFrame(np.frombuffer(values).reshape(-1, len(columns)), columns=columns)
    points = style.by_unit(curve, threshold=curve["threshold"].to_numpy())
    return _build_curve_tables(points.rename(columns={"unit": "series"}), scale)


def accuracy_figure(curve: pd.DataFrame, scale: Scale, value: float, height: int) -> Figure:
    parts = [
        pd.DataFrame(
            {
                "threshold": curve["threshold"],
                "series": name.capitalize(),
                "kept": list(map(percent, curve[f"{name}_share"])),
                **style.estimates(curve, name),
            }
        )
        for name in ("precision", "recall")
    ]
    tables = _build_curve_tables(pd.concat(parts).dropna(), scale)
    return _curves(*tables, scale, value, "Against the labels", height, Precision=style.HQ, Recall=style.CC)


def _build_curve_tables(points: pd.DataFrame, scale: Scale) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the lines, and a row of tooltips for each threshold."""
    points = points.assign(position=scale.position(points["threshold"]))
    readings: dict[float, dict[str, str]] = {}
    for threshold, name, kept, interval in zip(
        *(points[c].tolist() for c in ("threshold", "series", "kept", "interval")), strict=True
    ):
        readings.setdefault(threshold, {"label": exact(threshold)})[name] = f"{kept}, likely {interval}"
    probes = pd.DataFrame(list(readings.values())).assign(position=scale.position(list(readings)))
    return points[["threshold", "position", "series", "share", "low", "high"]], probes


def _curves(
    lines: pd.DataFrame, probes: pd.DataFrame, scale: Scale, value: float, title: str, height: int, **colours: str
) -> Figure:
    """Lines with their intervals. Hovering reads them off in the browser, and a click picks that threshold."""
    data = {
        "lines": lines,
        "dots": lines[lines["threshold"] == value],
        "probes": probes,
        "marker": marker_at(scale, value),
    }
    shown = tuple((name, colour) for name, colour in colours.items() if name in probes)
    return Figure(_curves_layout, (scale, title, height, shown), data)


def _curves_layout(
    scale: Scale,
    title: str,
    height: int,
    shown: tuple[tuple[str, str], ...],
    lines: Data,
    dots: Data,
    probes: Data,
    marker: Data,
) -> Chart:
    colours = dict(shown)
    series = alt.Chart(lines).encode(
        x=alt.X("position:Q", **style.signal_axis(scale, f"Threshold on {scale.title}")),
        y=alt.Y("share:Q", **style.share_axis(title, minExtent=AXIS_ROOM)),
        color=style.colours("series", style.TOP_LEGEND, **colours),
    )
    hover = alt.selection_point(
        name="hover", fields=["label"], on="pointermove", nearest=True, clear="pointerout", empty=False
    )
    probe = (
        alt.Chart(probes, mark=alt.MarkDef("rule", color=INK, aria=False))
        .encode(
            x="position:Q",
            opacity=alt.when(hover).then(alt.value(0.4)).otherwise(alt.value(0)),
            tooltip=style.tooltips(label="Threshold", **{name: name for name in colours}),
        )
        .add_params(hover, style.pick("label", nearest=True))
    )
    layers = [
        series.mark_area(opacity=0.18, aria=False).encode(y="low:Q", y2="high:Q"),
        series.mark_line(strokeWidth=2.5),
        *threshold_marks(marker),
        alt.Chart(dots, encoding=series.encoding).mark_circle(size=90, opacity=1),
        probe,
    ]
    return alt.LayerChart(layer=layers, height=height)


def heat_map_chart(
    cells: pd.DataFrame, scales: tuple[Scale, Scale], current: tuple[float, float], unit: Unit, height: int
) -> Chart:
    data = pd.DataFrame({"kept": style.amounts(cells, unit), **style.estimates(cells, unit)})
    for name, scale in zip(("across", "down"), scales, strict=True):
        values, index = np.unique(cells[name], return_inverse=True)
        centres = scale.position(values)
        bounds = np.concatenate([scale.domain[:1], (centres[1:] + centres[:-1]) / 2, scale.domain[1:]])
        data[[f"{name}_from", f"{name}_to"]] = np.column_stack([bounds[index], bounds[index + 1]])
        data[name] = np.array([exact(value) for value in values])[index]
    legend = alt.Legend(title=f"{unit.capitalize()} kept", format=".0%", gradientLength=height / 2)
    tiles = (
        alt.Chart(
            data, mark=alt.MarkDef("rect", aria=False, cursor="pointer", strokeWidth=0, xOffset=-0.3, yOffset=0.3)
        )
        .encode(
            x=alt.X("across_from:Q", **style.signal_axis(scales[0], f"Threshold on {scales[0].title}")),
            x2="across_to:Q",
            y=alt.Y("down_from:Q", **style.signal_axis(scales[1], f"Threshold on {scales[1].title}")),
            y2="down_to:Q",
            color=alt.Color(
                "share:Q",
                scale=alt.Scale(range=["#eef4f9", "#7db3dc", style.KEPT, "#123a5c"], interpolate="lab"),
                legend=legend,
            ),
            tooltip=style.tooltips(across="Across", down="Up", kept=f"{unit.capitalize()} kept", interval="Likely"),
        )
        .add_params(style.pick("across", "down"))
    )
    here = pd.DataFrame(
        {"x": scales[0].position([current[0]]), "y": scales[1].position([current[1]]), "label": ["The current setting"]}
    )
    marker = alt.Chart(here).mark_point(size=160, fill="white", stroke="#14181d", strokeWidth=2, opacity=1)
    return alt.LayerChart(layer=[tiles, marker.encode(x="x:Q", y="y:Q", tooltip="label:N")], height=height)


def marker_at(scale: Scale, value: float) -> pd.DataFrame:
    return pd.DataFrame({"position": scale.position([value]), "label": [exact(value)]})


def threshold_marks(marker: Data) -> list[alt.Chart]:
    base = alt.Chart(marker).encode(x="position:Q")
    return [
        base.mark_rule(color=INK, strokeWidth=1.5, strokeDash=[4, 3]),
        base.mark_text(color=INK, y=0, dy=-8, fontSize=13, fontWeight=600).encode(text="label:N"),
    ]


def _range(low: float, high: float) -> str:
    def short(edge: float) -> str:
        return exact(round(edge, 6) if edge > 0.99 else float(f"{edge:.3g}"))

    if math.isinf(low):
        return f"below {short(high)}"
    return f"above {short(low)}" if math.isinf(high) else f"{short(low)} to {short(high)}"
