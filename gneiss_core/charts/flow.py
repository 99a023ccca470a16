"""A sample's way through the gates, as ribbons as wide as their share."""

import re
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from gneiss_core.analysis.counting import Unit
from gneiss_core.base.wording import compact, percent
from gneiss_core.charts import style
from gneiss_core.charts.style import INK, Chart

# In units of the whole sample's height, and of one stage's width.
LABEL_ROOM, GAP, NODE_WIDTH = 0.17, 0.05, 0.014
KEPT_ROW = 10_000  # the row that a click on the last node picks
BRANCH_AT, REJOIN_FROM = 0.24, 0.78
RIGHT_MARGIN = 0.52
STEPS = np.linspace(0, 1, 17)
EASED = STEPS**2 * (3 - 2 * STEPS)


def flow_chart(flow: pd.DataFrame, unit: Unit, height: int = 380) -> Chart:
    nodes: list[dict[str, Any]] = []
    ribbons: list[pd.DataFrame] = []

    def node(x: float, top: float, row: int, title: str, counts: Any, verdict: str, lowered: float = 0) -> None:
        size, words = (
            counts[f"{unit}_share"],
            f"{compact(counts['documents'])} document{'s' if int(counts['documents']) != 1 else ''}",
        )
        nodes.append(
            {
                "row": row, "x": x, "x2": x + NODE_WIDTH, "top": top, "bottom": top + max(size, 0.004),
                "middle": top + size / 2 + lowered, "verdict": verdict, "title": title and f"{title} · {percent(size)}",
                "short": re.sub(r"^(Passes|Rescued by) |:.*", "", title), "share": title and percent(size),
                "amount": title and words + (f", {compact(counts['tokens'])} tokens" if flow["tokens"].any() else ""),
            }
        )  # fmt: skip

    def ribbon(start: tuple[float, float], end: tuple[float, float], size: float, verdict: str, bend: float) -> None:
        """It runs level as far as `bend`."""
        x = np.append(start[0] + NODE_WIDTH, bend + (end[0] - bend) * STEPS)
        top = np.append(start[1], start[1] + (end[1] - start[1]) * EASED)
        ribbons.append(
            pd.DataFrame({"ribbon": len(ribbons), "x": x, "top": top, "bottom": top + size, "verdict": verdict})
        )

    measures = ["documents", "tokens", f"{unit}_share"]
    node(0, 0, -1, "", flow[flow["stage"] == 0][measures].sum(), "All")
    last = int(flow["stage"].max())
    for stage in range(last + 1):
        branches = flow[flow["stage"] == stage]
        leaves_at = top = 0.0
        for row, branch in zip(branches.index, branches.to_dict("records"), strict=True):
            size, verdict = branch[f"{unit}_share"], "Kept" if branch["goes_on"] else "Dropped"
            # A ribbon too thin to hold its label would strike it out, so the label goes beneath.
            is_beneath = branch["goes_on"] and size < LABEL_ROOM
            slot = size + LABEL_ROOM if is_beneath else max(size, LABEL_ROOM)
            place = (stage + BRANCH_AT, top if is_beneath else top + (slot - size) / 2)
            node(*place, row, branch["title"], branch, verdict, lowered=slot / 2 if is_beneath else 0)
            ribbon((stage, leaves_at), place, size, verdict, stage + NODE_WIDTH)
            if branch["goes_on"]:
                ribbon(place, (stage + 1, leaves_at), size, verdict, stage + REJOIN_FROM)
            leaves_at, top = leaves_at + size, top + slot + GAP
        is_last = stage == last
        node(
            stage + 1,
            0,
            KEPT_ROW if is_last else -1,
            ("Kept" if is_last else ""),
            branches[branches["goes_on"]][measures].sum(),
            "Kept",
        )

    data = pd.DataFrame(nodes)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, last + 1 + RIGHT_MARGIN], nice=False))
    y = alt.Y("top:Q", axis=None, scale=alt.Scale(domain=[(data["bottom"].max() + 0.08), -0.05], nice=False))
    colour = style.colours("verdict", None, Kept=style.KEPT, Dropped=style.DROPPED, All=style.NEUTRAL)
    base = alt.Chart(data).encode(tooltip=style.tooltips(title="Branch", amount="Holds"))
    labels = base.encode(x="x2:Q", y="middle:Q").transform_calculate(
        first_line=f"{style.IS_NARROW} ? datum.short : datum.title",
        second_line=f"{style.IS_NARROW} ? datum.share : datum.amount",
    )
    room = alt.ExprRef(f"width * {(1 - BRANCH_AT / 2) / (last + 1 + RIGHT_MARGIN)}")
    layers = [
        alt.Chart(pd.concat(ribbons))
        .mark_area(opacity=0.24, aria=False)
        .encode(x=x, y=y, y2="bottom:Q", color=colour, detail="ribbon:N"),
        base.mark_rect(cornerRadius=2).encode(x="x:Q", x2="x2:Q", y="top:Q", y2="bottom:Q", color=colour),
        labels.mark_text(
            align="left", dx=8, dy=-8, color=INK, fontSize=14, limit=room, fontWeight=600, cursor="pointer"
        )
        .encode(text="first_line:N")
        .add_params(style.pick("row")),
        labels.mark_text(align="left", dx=8, dy=9, color=INK, fontSize=12.5, limit=room).encode(text="second_line:N"),
    ]
    return alt.LayerChart(layer=layers, height=height)
