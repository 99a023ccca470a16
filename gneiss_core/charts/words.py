"""A document coloured by what each word adds to a score, and its strongest words."""

from collections.abc import Sequence
from html import escape

import altair as alt
import numpy as np
import pandas as pd

from gneiss_core.charts import style
from gneiss_core.charts.figure import Data, Figure
from gneiss_core.charts.style import INK, Chart
from gneiss_core.classifiers.explanation import Explanation

# More would slow the page down, and nobody reads that far.
SHOWN_BYTES = 15_000
STRONGEST_OPACITY = 0.62
FAINTEST_OPACITY = 0.04


def coloured_text(explanation: Explanation) -> str:
    """HTML in which the document's own text is always escaped."""
    contributions, data = explanation.contributions, explanation.data
    shown = int(np.searchsorted(explanation.ends, SHOWN_BYTES, side="right"))
    full_strength = np.quantile(np.abs(contributions), 0.97) or np.abs(contributions).max() or 1
    opacities = np.minimum(np.abs(contributions[:shown]) / full_strength, 1) * STRONGEST_OPACITY

    def text(start: int, end: int) -> str:
        return escape(data[start : min(end, start + SHOWN_BYTES)].decode(errors="ignore").replace("\0", " "))

    pieces, position = [], 0
    for start, end, value, opacity in zip(explanation.starts, explanation.ends, contributions, opacities, strict=False):
        word = text(start, end)
        if word and opacity >= FAINTEST_OPACITY:
            colour = f"{style.HQ if value > 0 else style.CC}{round(255 * opacity):02x}"
            word = f'<span title="{value:+.3f}" style="background:{colour};border-radius:3px">{word}</span>'
        pieces += [text(position, start), word]
        position = end
    if shown < len(contributions):
        pieces.append(f"{text(position, SHOWN_BYTES)} …")
    elif explanation.unread.strip():
        unread = text(position, len(data))
        pieces.append(f'<s title="fastText never reads this" style="opacity:0.5">{unread}</s>')
    return (
        f'<div dir="auto" style="white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.7">{"".join(pieces)}</div>'
    )


def strongest_words_figure(strongest: pd.DataFrame) -> Figure:
    data = strongest.sort_values("contribution", ascending=False).assign(
        side=lambda rows: np.where(rows["contribution"] > 0, "For hq", "Against"),
        words=lambda rows: rows["term"],
        term=lambda rows: rows["term"].str.slice(0, 40),
        value=lambda rows: rows["contribution"].map("{:+.3g}".format),
        place=range(len(strongest)),
        opposite=lambda rows: -rows["contribution"],
    )
    return Figure(_strongest_words_layout, (len(data),), {"terms": data})


def _strongest_words_layout(count: int, terms: Data) -> Chart:
    base = alt.Chart(terms).encode(
        y=alt.Y("place:O", axis=None, scale=alt.Scale(paddingInner=0.3)),
        tooltip=style.tooltips(term="Words", times="Times", value="Adds to the log-odds"),
    )
    x = alt.X("contribution:Q", axis=alt.Axis(title="Adds to the log-odds", tickCount=5))
    colour = style.colours("side", style.TOP_LEGEND, **{"For hq": style.HQ, "Against": style.CC})
    names = base.encode(x=alt.datum(0), text="term:N")
    layers = [
        base.mark_bar().encode(x=x, color=colour).add_params(style.pick("words")),
        # Unseen, it keeps zero in the middle, so that the words have room on either side.
        alt.Chart(terms).mark_point(opacity=0, aria=False).encode(x="opposite:Q"),
        names.transform_filter("datum.contribution > 0").mark_text(
            align="right", dx=-6, color=INK, fontSize=13, limit=170
        ),
        names.transform_filter("datum.contribution < 0").mark_text(
            align="left", dx=6, color=INK, fontSize=13, limit=170
        ),
    ]
    return alt.LayerChart(layer=layers, height=21 * count + 100)


def highlighted_text(pieces: Sequence[str], is_struck: bool = False) -> str:
    """HTML from plain text and marked text in turn."""
    opening, closing = (f'<s style="background:{style.DROPPED}40">', "</s>") if is_struck else ("<mark>", "</mark>")
    marked = (opening + escape(piece) + closing if index % 2 else escape(piece) for index, piece in enumerate(pieces))
    return f'<div dir="auto" style="white-space:pre-wrap;overflow-wrap:anywhere">{"".join(marked)}</div>'
