"""What a corpus is made of before and after, and what accounts for a change."""

from itertools import cycle, islice
from typing import Any

import altair as alt
import pandas as pd

from gneiss_core.analysis.counting import Unit
from gneiss_core.analysis.slices import match_remainder
from gneiss_core.charts import style
from gneiss_core.charts.style import INK, NAMES_AXIS, Chart

SETTING_COLOURS = (style.KEPT, style.TOKENS, style.HQ, style.CC, "#c2568c", "#5d7a3a")
SETTING_SHAPES = ("circle", "diamond", "triangle-up", "cross", "triangle-down")
MOST_CHANGES = 8


def mix_chart(mix: pd.DataFrame, unit: Unit) -> Chart:
    """A grey bar for each slice's share before, and a mark for its share after each setting."""
    mix = mix[~match_remainder(mix)]
    data = pd.DataFrame({"slice": mix["slice"], "series": "After " + mix["setting"], "share": mix[f"{unit}_after"]})
    before = mix.drop_duplicates("slice")
    bars = pd.DataFrame({"slice": before["slice"], "series": "Before", "share": before[f"{unit}_before"]})
    colours = {"Before": "#b9bec6", **dict(zip(data["series"].unique(), cycle(SETTING_COLOURS)))}
    encoding: dict[str, Any] = {
        "y": alt.Y("slice:N", sort=bars["slice"].tolist(), axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.35)),
        "x": alt.X("share:Q", axis=alt.Axis(format="~%", tickCount=5, title=f"Share of the corpus's {unit}")),
        "color": style.colours("series", style.TOP_LEGEND, **colours),
        "tooltip": [*style.tooltips(slice="Slice", series="When"), alt.Tooltip("share:Q", title="Share", format=".1%")],
    }
    # The legend joins colours and shapes, so both must list the same series.
    shapes = alt.Scale(domain=list(colours), range=["square", *islice(cycle(SETTING_SHAPES), len(colours) - 1)])
    layers = [
        alt.Chart(bars).mark_bar(cornerRadiusEnd=3).encode(**encoding),
        alt.Chart(data)
        .mark_point(size=110, strokeWidth=2.5, opacity=1)
        .encode(shape=alt.Shape("series:N", scale=shapes, legend=style.TOP_LEGEND), **encoding),
    ]
    return alt.LayerChart(layer=layers, height=26 * len(bars) + 110)


def changes_chart(changes: pd.DataFrame, unit: Unit) -> Chart:
    data = changes[:MOST_CHANGES].assign(
        points=lambda rows: 100 * rows["change"],
        label=lambda rows: rows["points"].map("{:+.1f}".format),
        end=lambda rows: rows["points"].clip(lower=0),
        verdict=lambda rows: style.verdicts(rows["change"] > 0),
    )
    reach = max([*data["points"].abs(), 0.1])
    domain = [min([*data["points"], 0]), max([*data["points"], 0]) + 0.3 * reach]
    causes = {"by_size": "As it grew or shrank", "by_rate": "As its kept share changed"}
    base = alt.Chart(data).encode(
        y=alt.Y("title:N", sort=None, axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.3)),
        tooltip=[
            *style.tooltips(title="What", label="Points"),
            *(alt.Tooltip(f"{name}:Q", title=words, format="+.1%") for name, words in causes.items() if name in data),
        ],
    )
    x = alt.X("points:Q", scale=alt.Scale(domain=domain), axis=alt.Axis(title=f"Points of {unit} kept", tickCount=4))
    layers = [
        base.mark_bar().encode(x=x, color=style.verdict_colour(None)),
        base.mark_text(align="left", dx=5, color=INK, fontSize=12, aria=False).encode(x="end:Q", text="label:N"),
    ]
    return alt.LayerChart(layer=layers, height=28 * len(data) + 60)
