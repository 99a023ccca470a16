"""The axis of a threshold: its signal's own, or else one that fits the sample."""

import math

import numpy as np

from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample, per_sample
from gneiss_core.samples.sample_slice import whole_of
from gneiss_core.signals.catalogue import Signal
from gneiss_core.signals.scale import Scale


def scale_of(sample: Sample, setting: Setting, threshold: str) -> Scale:
    return signal_scale(sample, setting.definitions[threshold].signal)


def signal_scale(sample: Sample, signal: Signal) -> Scale:
    return signal.scale or _scale_of_values(whole_of(sample), signal)


@per_sample(32)
def _scale_of_values(sample: Sample, signal: Signal) -> Scale:
    """Round steps over nearly all the values."""
    values = sample.column_of(signal)
    ends = sample.query(f"SELECT quantile_disc({values}, 0.002), quantile_disc({values}, 0.998) FROM signals")
    low, high = np.nan_to_num(ends.to_numpy(float)[0]).clip(-1e300, 1e300)
    span = max(high - low, abs(high) * 1e-9) if high > low else abs(high) or 1

    def multiples(most: int) -> tuple[float, ...]:
        power = math.floor(math.log10(max(span, 1e-290) / most))
        digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power * most >= span)
        first, last = math.floor(low / (digit * 10.0**power)), math.ceil(high / (digit * 10.0**power))
        return tuple(float(f"{count * digit}e{power}") for count in range(first, max(last, first + 2) + 1))

    edges = multiples(50)
    return Scale(
        signal.title, multiples(100), edges, tuple(tick for tick in multiples(8) if edges[0] <= tick <= edges[-1])
    )
