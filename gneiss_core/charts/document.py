"""One document's signals against their thresholds."""

from collections.abc import Mapping
from typing import Any, cast

import altair as alt
import pandas as pd

from gneiss_core.analysis.inspection import Inspection
from gneiss_core.base.wording import exact, ordinal, probability
from gneiss_core.charts.figure import Data, Figure
from gneiss_core.charts.style import HQ, INK, KEPT, NAMES_AXIS, NEUTRAL, Chart, signal_axis, tooltips
from gneiss_core.signals.catalogue import Signal
from gneiss_core.signals.scale import Scale, probability_scale

ROW_HEIGHT = 49
BAR_HEIGHT = 11
LABEL_ROOM = 92
TOPIC_SUBJECTS = {"technology": "technology", "science": "science", "medical": "medicine", "education": "education"}


def confidence_figure(document: Inspection, percentiles: Mapping[Signal, float]) -> Figure:
    """A bar a classifier, split into hq and cc at its score, with a tick at its threshold."""
    scale = probability_scale("")
    start, end = scale.domain
    rows = []
    for signal, score in document.signals.items():
        if signal.is_score:
            name, threshold = signal.name, document.bounds(signal.name)[0]
            rows.append(
                {
                    "classifier": signal.title,
                    "percentile": _percentile(percentiles[signal]) if signal in percentiles else "",
                    "start": start,
                    "score": float(scale.position(score)),
                    "end": end,
                    "hq": f"hq {probability(score)}"
                    + (f" (about {TOPIC_SUBJECTS[name]})" if name in TOPIC_SUBJECTS else ""),
                    "cc": f"cc {probability(1 - score)}",
                    "tick": None if threshold is None else float(scale.position(threshold)),
                    "threshold": "not in the rule"
                    if threshold is None
                    else f"{'✓ above' if document.passes[name] else 'not above'} {exact(threshold)}",
                }
            )
    data = pd.DataFrame(rows).astype({"tick": float})
    return Figure(_confidence_layout, (scale, tuple(data["classifier"])), {"rows": data})


def _percentile(share: float) -> str:
    return "<1st" if share < 0.01 else ordinal(min(int(100 * share), 99))


def _confidence_layout(scale: Scale, classifiers: tuple[str, ...], rows: Data) -> Chart:
    names = alt.Axis(title=None, labelFontSize=14, labelColor=INK, minExtent=LABEL_ROOM)
    base = alt.Chart(rows).encode(
        y=alt.Y("classifier:N", scale=alt.Scale(domain=classifiers), axis=names),
        tooltip=[alt.Tooltip(f"{field}:N", title=field.capitalize()) for field in ("classifier", "threshold")],
    )
    axis = signal_axis(scale, "Confidence in hq (log-odds scale)")
    bar: dict[str, Any] = {"height": BAR_HEIGHT, "aria": False}
    label: dict[str, Any] = {"dy": -13, "fontSize": 13, "color": INK}
    ticked = base.transform_filter("isValid(datum.tick)").encode(x="tick:Q")
    layers = [
        base.mark_bar(color=NEUTRAL, opacity=0.3, **bar).encode(x=alt.X("score:Q", **axis), x2="end:Q"),
        base.mark_bar(color=HQ, **bar).encode(x="start:Q", x2="score:Q"),
        base.mark_text(align="left", fontWeight=600, **label).encode(x="start:Q", text="hq:N"),
        base.mark_text(align="right", **label).encode(x="end:Q", text="cc:N"),
        base.mark_text(align="left", dx=10, color=INK, fontSize=12).encode(x="end:Q", text="percentile:N"),
        ticked.mark_tick(color=INK, thickness=2, size=BAR_HEIGHT + 6, opacity=1),
        ticked.mark_text(color=INK, dy=17, fontSize=11.5).encode(text="threshold:N"),
    ]
    return alt.LayerChart(layer=layers, height=ROW_HEIGHT * len(classifiers) + 55)


def band_figure(document: Inspection, gate: str, signal: Signal) -> Figure:
    """A value on its axis, with the band in which its gate passes."""
    scale, value = cast(Scale, signal.scale), document.signals[signal]
    start, end = scale.domain
    low, high = document.bounds(gate)
    row = {
        "value": float(scale.position(value)),
        "label": signal.shown(value, (low, high)),
        "start": start,
        "end": end,
        "low": start if low is None else float(scale.position(low)),
        "high": start if high is None else float(scale.position(high)),
        "band": "not in the rule"
        if high is None
        else f"{'under' if low is None else exact(low) + ' to'} {exact(high)}",
    }
    axis_title = f"{signal.title}: {'' if high is None else 'passes '}{row['band']}"
    return Figure(_band_layout, (signal.title, scale, axis_title), {"row": pd.DataFrame([row])})


def _band_layout(title: str, scale: Scale, axis_title: str, row: Data) -> Chart:
    base = alt.Chart(row).encode(
        y=alt.value(26), tooltip=[alt.Tooltip("label:N", title=title), alt.Tooltip("band:N", title="Passes")]
    )
    axis = signal_axis(scale, axis_title)
    layers = [
        base.mark_bar(color=NEUTRAL, opacity=0.3, height=BAR_HEIGHT).encode(x=alt.X("start:Q", **axis), x2="end:Q"),
        base.mark_bar(color=KEPT, opacity=0.75, height=BAR_HEIGHT).encode(x="low:Q", x2="high:Q"),
        base.mark_point(color=INK, filled=True, size=130, opacity=1, shape="diamond").encode(x="value:Q"),
        base.mark_text(color=INK, dy=-17, fontSize=13, fontWeight=600).encode(x="value:Q", text="label:N"),
    ]
    return alt.LayerChart(layer=layers, height=92)


def top_labels_chart(labels: pd.DataFrame) -> Chart:
    base = alt.Chart(labels.assign(shown=labels["confidence"].map(probability))).encode(
        y=alt.Y("label:N", sort=None, axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.3)),
        x=alt.X(
            "confidence:Q", scale=alt.Scale(domain=[0, 1.25]), axis=alt.Axis(values=[0, 0.5, 1], title="Confidence")
        ),
        tooltip=tooltips(label="Label", shown="Confidence"),
    )
    layers = [
        base.mark_bar(color=HQ, cornerRadiusEnd=3),
        base.mark_text(align="left", dx=5, color=INK).encode(text="shown:N"),
    ]
    return alt.LayerChart(layer=layers, height=24 * len(labels) + 55)
