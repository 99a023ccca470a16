"""Bars that compare settings, slices, reasons and gates. A click on one picks its `row`."""

import altair as alt
import pandas as pd

from gneiss_core.analysis.counting import Unit
from gneiss_core.base.wording import compact, percent
from gneiss_core.charts import style
from gneiss_core.charts.style import INK, NAMES_AXIS, Chart
from gneiss_core.ensemble.recipe_gates import gate_title

MARGINS = 85
MOST_BARS = 16


def _bars_with_intervals(
    base: alt.Chart, colour: alt.Color, axis_title: str, top: float, label_at: str = "high"
) -> list[alt.Chart]:
    x = alt.X("share:Q", **style.labelled_bars(top, axis_title))
    return [
        base.mark_bar(cornerRadiusEnd=3, cursor="pointer").encode(x=x, color=colour).add_params(style.pick("row")),
        base.mark_rule(color=INK, opacity=0.7, strokeWidth=1.3, aria=False).encode(x="low:Q", x2="high:Q"),
        base.mark_text(align="left", dx=5, color=INK, fontSize=11.5, aria=False).encode(
            x=f"{label_at}:Q", text="kept:N"
        ),
    ]


def retention_chart(retention: pd.DataFrame) -> Chart:
    names = {name: retention[name].to_numpy() for name in ("setting", "rule")}
    base = alt.Chart(data := style.by_unit(retention, row=range(len(retention)), **names)).encode(
        y=alt.Y("setting:N", sort=None, axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.25)),
        yOffset="unit:N",
        tooltip=style.tooltips(setting="Setting", rule="Rule", unit="Counting", kept="Kept", interval="95% interval"),
    )
    layers = _bars_with_intervals(base, style.unit_colour(), "Kept, with its 95% interval", data["high"].max())
    return alt.LayerChart(layer=layers, height=36 * len(retention) + MARGINS + 15)


def slices_chart(slices: pd.DataFrame, overall: float, unit: Unit) -> Chart:
    data = pd.DataFrame(
        {
            "row": range(len(slices)),
            "slice": slices["title"],
            "verdict": "Kept",
            "kept": [
                f"{percent(share)} of {compact(size)}"
                for share, size in zip(slices[f"{unit}_share"], slices["size"], strict=True)
            ],
            "mix": [
                f"{percent(a)} before, {percent(b)} after"
                for a, b in zip(slices[f"{unit}_before"], slices[f"{unit}_after"], strict=True)
            ],
            **style.estimates(slices, unit),
        }
    )
    top = max([*data["high"].dropna(), overall])
    # The line of the whole sample would strike out a label that starts just short of it.
    data["label_at"] = data["high"].mask(data["high"].between(overall - top / 2, overall), overall)
    base = alt.Chart(data).encode(
        y=alt.Y("slice:N", sort=None, axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.3)),
        tooltip=style.tooltips(
            slice="Slice", kept=f"{unit.capitalize()} kept", interval="95% interval", mix="Share of the mix"
        ),
    )
    whole = alt.Chart(pd.DataFrame({"share": [overall], "label": [f"Whole sample: {percent(overall)}"]})).encode(
        x="share:Q"
    )
    layers = [
        whole.mark_rule(color=INK, strokeDash=[4, 3], opacity=0.45),
        *_bars_with_intervals(
            base,
            style.verdict_colour(None),
            f"{unit.capitalize()} kept, with the 95% interval",
            top,
            "label_at",
        ),
        whole.mark_text(color=INK, y=0, dy=-8, fontSize=12).encode(text="label:N"),
    ]
    return alt.LayerChart(layer=layers, height=26 * len(slices) + MARGINS)


def reasons_chart(reasons: pd.DataFrame, unit: Unit) -> Chart:
    reasons = reasons.nlargest(MOST_BARS, unit)
    data = pd.DataFrame(
        {
            "row": reasons.index,
            "reason": reasons["title"],
            "amount": style.amounts(reasons, unit),
            **style.estimates(reasons, unit),
        }
    )
    base = alt.Chart(data).encode(
        y=alt.Y("reason:N", sort=None, axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.3)),
        x=alt.X("share:Q", **style.labelled_bars(max([*data["share"], 0]), f"Share of all {unit}")),
        tooltip=style.tooltips(reason="Reason", amount="Dropped", interval="95% interval"),
    )
    layers = [
        base.mark_bar(color=style.DROPPED, cornerRadiusEnd=3, cursor="pointer").add_params(style.pick("row")),
        base.mark_text(align="left", dx=5, color=INK, fontSize=12, aria=False).encode(text="amount:N"),
    ]
    return alt.LayerChart(layer=layers, height=32 * len(data) + MARGINS - 15)


def combinations_chart(combinations: pd.DataFrame, unit: Unit) -> Chart:
    """An UpSet chart on its side: a row a combination, with a dot for each gate that passes and a bar for its size."""
    gates = [name.removeprefix("passes_") for name in combinations.columns if name.startswith("passes_")]
    shown = combinations[combinations["condition"] != ""].nlargest(MOST_BARS, unit)
    top = max([*shown[f"{unit}_share"], 0.01])
    # The dots stand on the bars' own axis, left of zero, so the two halves cannot drift apart.
    spacing = top * min(0.16, 0.9 / len(gates))
    places = {gate: -spacing * (len(gates) - index - 0.35) for index, gate in enumerate(gates)}
    bars = pd.DataFrame(
        {
            "row": shown.index,
            "title": shown["title"],
            "verdict": style.verdicts(shown["kept"]),
            "amount": style.amounts(shown, unit),
            **style.estimates(shown, unit),
        }
    )
    dots = pd.DataFrame(
        [
            {"row": row, "place": place, "passes": bool(shown[f"passes_{gate}"][row])}
            for row in shown.index
            for gate, place in places.items()
        ]
    )
    y = alt.Y("row:N", axis=None, scale=alt.Scale(domain=shown.index.tolist(), paddingInner=0.3))
    axis = alt.Axis(
        format="~%",
        values=[tick for tick in _round_shares(top) if tick <= top],
        title=f"Share of all {unit}",
        titleAnchor="end",
    )
    x = alt.X(
        "share:Q",
        scale=alt.Scale(domain=[-spacing * (len(gates) + 0.1), top], nice=False, rangeMax=alt.ExprRef("width - 100")),
        axis=axis,
    )
    base = alt.Chart(bars).encode(
        y=y,
        x=x,
        tooltip=style.tooltips(title="Gates", verdict="Verdict", amount=unit.capitalize(), interval="95% interval"),
    )
    grid = alt.Chart(dots).encode(y=y, x="place:Q")
    passing = grid.transform_filter("datum.passes")
    names = pd.DataFrame({"place": list(places.values()), "gate": list(map(gate_title, gates))})
    legend = alt.Legend(orient="bottom-right", title=None, labelFontSize=13)
    layers = [
        base.mark_bar(cornerRadiusEnd=3, cursor="pointer")
        .encode(color=style.verdict_colour(legend))
        .add_params(style.pick("row")),
        base.mark_text(align="left", dx=5, color=INK, fontSize=12, aria=False).encode(text="amount:N"),
        grid.mark_circle(color=style.NEUTRAL, opacity=0.25, size=120, aria=False),
        passing.mark_line(color=INK, strokeWidth=2, aria=False).encode(detail="row:N"),
        passing.mark_circle(color=INK, opacity=1, size=120, aria=False),
        alt.Chart(names)
        .mark_text(color=INK, y=0, dx=6, angle=325, align="left", fontSize=12)
        .encode(x="place:Q", text="gate:N"),
    ]
    return alt.LayerChart(layer=layers, height=max(26 * len(shown), 70) + MARGINS + 35)


def _round_shares(top: float) -> list[float]:
    step = next(step for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.25) if top <= 5 * step)
    return [step * count for count in range(6)]


def without_gates_chart(changes: pd.DataFrame, whole: int, unit: Unit) -> Chart:
    """What would change if each gate were taken out of the rule."""
    rows = [
        {
            "row": 2 * index + side,
            "gate": f"Without {changes['title'][index]}",
            "change": words,
            "share": count / max(whole, 1),
            "amount": f"{sign}{percent(count / max(whole, 1))} ({compact(count)})" if count else "",
        }
        for side, (change, words, sign) in enumerate((("gained", "More kept", "+"), ("lost", "More dropped", "−")))
        for index, count in enumerate(changes[f"{change}_{unit}"])
    ]
    data = pd.DataFrame(rows)
    data = data[(data["share"] > 0) | (data["row"] % 2 == 0) & (data.groupby("gate")["share"].transform("max") == 0)]
    data = data.sort_values("row").assign(amount=lambda shown: shown["amount"].replace("", "No change"))
    is_split = data["gate"].duplicated().any()  # a gate that stands both with and without `not`
    base = alt.Chart(data).encode(
        y=alt.Y("gate:N", sort=None, axis=NAMES_AXIS, scale=alt.Scale(paddingInner=0.2)),
        yOffset=alt.YOffset("change:N", sort=None) if is_split else alt.Undefined,
        x=alt.X("share:Q", **style.labelled_bars(data["share"].max(), f"Share of all {unit}")),
        tooltip=style.tooltips(gate="Rule", change="Change", amount=unit.capitalize()),
    )
    colour = style.colours("change", style.TOP_LEGEND, **{"More kept": style.KEPT, "More dropped": style.DROPPED})
    layers = [
        base.mark_bar(cursor="pointer", cornerRadiusEnd=3).encode(color=colour).add_params(style.pick("row")),
        base.mark_text(align="left", dx=6, color=INK, fontSize=12, aria=False).encode(text="amount:N"),
    ]
    return alt.LayerChart(layer=layers, height=36 * len(changes) + MARGINS + 15)
