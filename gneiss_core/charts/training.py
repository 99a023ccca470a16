"""How a trained classifier did on the held-out documents."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from gneiss_core.base.wording import exact
from gneiss_core.charts import style
from gneiss_core.charts.style import Chart
from gneiss_core.signals.scale import Scale

HEIGHT = 280


def precision_recall_chart(points: Sequence[Mapping[str, float]]) -> Chart:
    data = pd.DataFrame(points).assign(label=lambda rows: rows["threshold"].map(exact))
    shares = [alt.Tooltip(f"{name}:Q", title=name.capitalize(), format=".1%") for name in ("precision", "recall")]
    chart: alt.Chart = (
        alt.Chart(data, height=HEIGHT)
        .mark_line(color=style.HQ, point=alt.OverlayMarkDef(color=style.HQ))
        .encode(
            x=alt.X("recall:Q", **style.share_axis("Recall")),
            y=alt.Y("precision:Q", **style.share_axis("Precision")),
            order="threshold:Q",
            tooltip=[*style.tooltips(label="Threshold"), *shares],
        )
    )
    return chart


def class_distributions_chart(scale: Scale, positives: Sequence[int], negatives: Sequence[int]) -> Chart:
    bounds = scale.bin_bounds
    data = pd.concat(
        pd.DataFrame({"left": bounds[:-1], "right": bounds[1:], "documents": counts, "side": side})
        for side, counts in (("Positives", positives), ("Negatives", negatives))
    )
    chart: alt.Chart = (
        alt.Chart(data, height=HEIGHT)
        .mark_rect(opacity=0.65)
        .encode(
            x=alt.X("left:Q", **style.signal_axis(scale, "Confidence in hq (log-odds scale)")),
            x2="right:Q",
            y=alt.Y("documents:Q", title="Held-out documents"),
            y2=alt.datum(0),
            color=style.colours("side", style.TOP_LEGEND, Positives=style.HQ, Negatives=style.CC),
            tooltip=style.tooltips(side="Class", documents="Documents"),
        )
    )
    return chart
