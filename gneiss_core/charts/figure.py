"""A chart whose layout is kept apart from its data, for charts that change with every slider step or pasted text.

Building and validating a specification takes Altair far longer than the query behind it. And given the same
specification, the browser swaps the data in without building the chart anew.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import altair as alt
import pandas as pd

from gneiss_core.charts.style import READABLE_AXES, Chart

Data = pd.DataFrame | alt.NamedData


@dataclass(frozen=True)
class Figure:
    layout: Callable[..., Chart]  # takes the options, and then each data set by its name
    options: tuple[Hashable, ...]
    data: Mapping[str, pd.DataFrame]

    def chart(self) -> Chart:
        return self.layout(*self.options, **self.data)

    def specification(self) -> dict[str, Any]:
        return _specification(self.layout, self.options, tuple(self.data)) | {"datasets": dict(self.data)}


@lru_cache(maxsize=64)
def _specification(
    layout: Callable[..., Chart], options: tuple[Hashable, ...], names: tuple[str, ...]
) -> dict[str, Any]:
    specification = layout(*options, **{name: alt.NamedData(name) for name in names}).to_dict()
    specification["config"] = READABLE_AXES  # in place of Altair's default size
    return specification
